"""Pickles: what they hold, and that those of earlier releases still open."""

import gzip
import io
import pickle
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import skops.io
from helpers import VALUES, assert_same_bags, planted, rich
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score

import skmil
from skmil import Bags
from skmil.io import load_bags, save_bags

# The files in stored/ were written by released versions. Never write them anew.
STORED = Path(__file__).parent / "stored"

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


@cache
def release(number):
    """Map each name to an estimator, some bags, and what it answered for them."""
    packed = (STORED / f"release_{number}_estimators.pkl.gz").read_bytes()
    return pickle.loads(gzip.decompress(packed))


def answer(model, method, bags):
    if method == "contributions":
        return np.concatenate([e.contributions for e in model.explain(bags)])
    if method == "baseline":
        return np.array([e.baseline for e in model.explain(bags)])
    result = getattr(model, method)(bags)
    return result.instances() if isinstance(result, Bags) else result


def assert_answers(model, bags, answers):
    for method, expected in answers.items():
        actual = answer(model, method, bags)
        if method == "report":
            for column, values in expected.items():
                assert_allclose(actual[column], values, atol=1e-6, err_msg=column)
        elif method == "predict" and expected.dtype.kind != "f":
            assert_array_equal(actual, expected)
        else:
            assert_allclose(actual, expected, atol=1e-6, err_msg=method)


def skmil_names(thing):
    """Return the paths of all that a pickle of ``thing`` takes from skmil."""
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(thing))).load()
    return {path for path in found if path.startswith("skmil")}


def is_public(path):
    module, _, name = path.rpartition(".")
    return "._" not in path and name in sys.modules[module].__all__


@pytest.mark.parametrize("name", ["release_0_1.pkl", "release_0_1_encoders.pkl"])
def test_estimators_from_release_0_1_predict_as_they_did(name):
    for model, bags, probabilities in pickle.loads((STORED / name).read_bytes()):
        assert_allclose(model.predict_proba(bags), probabilities, atol=1e-6)
        assert len(model.explain(bags)) == len(bags)


@pytest.mark.filterwarnings("ignore:No negative training bag")
@pytest.mark.parametrize(
    ("number", "n_estimators"), [("0_2", 19), ("0_3", 16), ("0_4", 32)]
)
def test_estimators_from_earlier_releases_answer_as_they_did(number, n_estimators):
    assert len(release(number)) == n_estimators
    for model, bags, answers in release(number).values():
        assert_answers(model, bags, answers)
        assert_answers(pickle.loads(pickle.dumps(model)), bags, answers)
        assert all(map(is_public, skmil_names(model)))
        assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("number", ["0_2", "0_3", "0_4"])
def test_an_earlier_fastmipl_has_every_attribute_of_a_new_one(mipl, number):
    models = [model for model, _, _ in release(number).values()]
    models = [model for model in models if isinstance(model, type(mipl))]
    assert models
    for model in models:
        assert vars(model).keys() - {"feature_names_in_"} == vars(mipl).keys()
        assert model.search_results_.keys() == mipl.search_results_.keys()


def test_stored_keys_are_independent_of_field_names(mipl):
    state = mipl.__getstate__()
    assert "_log_weights" in state
    assert not hasattr(mipl, "_log_weights")
    assert {"gain", "sharpness"} <= state["_model"]["networks"][0].keys()


def test_all_else_from_release_0_2_opens(monkeypatch):
    stored = pickle.loads((STORED / "release_0_2_others.pkl").read_bytes())
    assert_same_bags(stored["dense"], rich())
    assert_same_bags(stored["subset"], rich()[[3, 0]])
    assert_same_bags(stored["sparse"], rich(sparse.csr_array(VALUES)))
    assert stored["explanation"].attention.sum(axis=0) == pytest.approx(1)
    assert stored["optimal_c"].feasible.tolist() == [False, True]
    assert stored["reader"] is skmil.io.from_frame

    bags, y = planted(40)
    for estimator in stored["unfitted"]:
        if hasattr(estimator.fit(bags, y), "predict"):
            assert accuracy_score(y, estimator.predict(bags)) > 0.8
    assert stored["scorer"](stored["unfitted"][2], bags, y) > 0.8
    with pytest.raises(ValueError, match="Move it inside"):
        stored["unfitted"][1].fit(stored["selected"], planted(24, sizes=(2, 4))[1])

    monkeypatch.chdir(STORED)  # The pickle names its file by a relative path.
    mapped = pickle.loads(Path("release_0_2_file_backed.pkl").read_bytes())
    assert mapped.is_file_backed
    assert_same_bags(mapped, rich()[::-1])


def test_the_default_instance_model_opens_without_the_fields_that_0_1_lacked():
    rule, bags, _ = release("0_2")["default rule"]
    expected = rule.estimator_.predict_proba(bags.instances())

    class As01(pickle._Unpickler):
        def load_build(self):
            if isinstance(state := self.stack[-1], dict) and "trees_" in state:
                state.pop("reduce")
                state["reduction_"] or state.pop("reduction_")
            super().load_build()

        dispatch = pickle._Unpickler.dispatch | {pickle.BUILD[0]: load_build}

    with gzip.open(STORED / "release_0_2_estimators.pkl.gz") as file:
        older = As01(file).load()["default rule"][0].estimator_
    assert_allclose(older.predict_proba(bags.instances()), expected)
    assert repr(older).startswith("DefaultInstanceModel")


def test_an_old_rule_kept_no_bags_to_rank_among_and_so_selects_none():
    rule, bags, _ = release("0_2")["calibrated rule"]
    assert (rule.p_values(bags) == 1).all()
    assert not rule.select(bags).any()


@pytest.mark.filterwarnings("ignore::skmil.exceptions.NoSignalWarning")
def test_a_refit_of_any_estimator_is_stored_under_public_names():
    bags, y = planted(40)
    for name, (old, _, _) in release("0_2").items():
        if "precomputed" in name:
            continue
        labels = (
            np.array(["normal", "cancer"])[y]
            if old.get_params().get("pos_label")
            else y
        )
        model = clone(old).fit(bags, labels)
        assert all(map(is_public, skmil_names(model))), name
        if "module" in name:  # skops cannot store tensors.
            continue
        stored = skops.io.dumps(model)
        untrusted = skops.io.get_untrusted_types(data=stored)
        assert all(is_public(path) for path in untrusted if "skmil" in path), name
        method = "predict_proba" if hasattr(model, "predict") else "transform"
        loaded = skops.io.loads(stored, trusted=untrusted)
        assert_answers(loaded, bags, {method: answer(model, method, bags)})


def test_bags_are_stored_under_their_public_name(tmp_path):
    save_bags(tmp_path / "a.bags", rich())
    for bags in rich(), rich(sparse.csr_array(VALUES)), load_bags(tmp_path / "a.bags"):
        assert skmil_names(bags[::2]) == {"skmil.Bags"}
        stored = skops.io.dumps(bags[::2])
        loaded = skops.io.loads(stored, trusted=["skmil.Bags", sparse.csr_array])
        assert_same_bags(loaded, bags[::2])


def test_a_state_from_a_later_version_is_refused(fitted):
    for thing in fitted, rich():
        state = thing.__getstate__()
        state["skmil_state_version"] += 1
        with pytest.raises(ValueError, match=r"later skmil.*Upgrade skmil"):
            object.__new__(type(thing)).__setstate__(state)
