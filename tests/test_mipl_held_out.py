"""What FastMIPL's held-out bags decide: kinds, effects, and when to say nothing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import planted, quick_mipl
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone

from skmil import Bags, FastMIPLClassifier, FastMIPLRegressor, MILogisticRegression
from skmil.exceptions import NoSignalWarning
from skmil.mipl._engine.oversampling import Oversampler

allow_no_signal = pytest.mark.filterwarnings("ignore::skmil.exceptions.NoSignalWarning")


def accuracy(bags, y, n_train, **parameters):
    model = FastMIPLClassifier(random_state=0, **parameters)
    return model.fit(bags[:n_train], y[:n_train]).score(bags[n_train:], y[n_train:])


def rotated(cube, rng):
    return np.float32(cube @ np.linalg.qr(rng.normal(size=(cube.shape[2],) * 2))[0])


def test_a_single_witness_in_any_direction():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    cube = rng.normal(size=(600, 30, 100))
    cube[:, 0, 0] += 6 * y
    assert accuracy(rotated(cube, rng), y, 200) >= 0.93


def test_witnesses_of_two_kinds():
    rng, bag = np.random.default_rng(0), np.arange(600)
    cube, axis = rng.normal(size=(600, 20, 10)), rng.integers(2, size=600)
    cube[bag, 0, axis] += 5
    cube[bag, 1, axis ^ bag % 2] += 5
    assert accuracy(rotated(cube, rng), bag % 2, 200) >= 0.9


def test_a_weak_and_easy_signal_does_not_crowd_out_one_that_is_slow_to_find():
    cube = np.random.default_rng(0).normal(size=(1600, 8, 12)).astype(np.float32)
    y = (cube[..., :3].prod(axis=2) + 0.6 * cube[..., 3]).sum(axis=1)
    for seed in range(3):
        model = FastMIPLRegressor(random_state=seed).fit(cube[:1200], y[:1200])
        assert model.score(cube[1200:], y[1200:]) > 0.85


def test_size_is_a_fixed_effect_that_is_flat_beyond_the_training_sizes():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    bags = [rng.normal(size=(rng.integers(5, 15) + 25 * label, 3)) for label in y]
    model = quick_mipl(kinds="linear").fit(bags[:100], y[:100])
    assert model.score(bags[100:], y[100:]) >= 0.95
    assert model.size_coef_[1] > 0
    large, huge = model.explain([np.zeros((50, 3)), np.zeros((5000, 3))])
    assert_array_equal(large.baseline, huge.baseline)


def test_an_uninformative_size_has_no_effect(mipl):
    assert not mipl.size_coef_.any()


def test_rare_witnesses_in_large_bags_with_candidates():
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    tissues = rng.normal(size=(6, 16))
    cube = rng.normal(size=(150, 1000, 16)) + rng.normal(0, 0.25, (150, 1, 16))
    cube += tissues[rng.integers(6, size=(150, 1000))]
    cube[np.arange(150), -2:, y] += 8
    candidates = [{label, (label + rng.integers(1, 3)) % 3} for label in y]
    model = FastMIPLClassifier(max_batch_instances=2048, random_state=0)
    model.fit(np.float32(cube[:100]), candidates[:100])
    assert model.score(cube[100:], y[100:]) >= 0.95


@pytest.mark.parametrize(("shift", "n_updates"), [(0.3, 3), (30, 0)])
def test_oversampling_is_updated_at_each_doubling_until_the_bags_are_solved(
    shift, n_updates, monkeypatch
):
    updates, y = [], np.arange(60) % 2
    monkeypatch.setattr(Oversampler, "add_attended_instances", updates.append)
    cube = np.random.default_rng(0).normal(size=(60, 200, 4))
    cube[:, :, 0] += shift * y[:, None]
    quick_mipl(kinds="linear", max_iter=200, max_batch_instances=512).fit(cube, y)
    assert len(updates) == n_updates


def test_a_diffuse_signal_survives_condensing():
    y = np.arange(200) % 2
    cube = np.random.default_rng(0).normal(size=(200, 1000, 4))
    cube[:, :, 0] += 0.25 * y[:, None]
    settings = {"kinds": ["components", "linear"], "max_batch_instances": 4096}
    assert accuracy(np.float32(cube), y, 100, **settings) >= 0.95


@pytest.mark.parametrize(
    "model", [FastMIPLClassifier(random_state=0), MILogisticRegression()], ids=str
)
def test_marker_words_among_very_many_stay_sparse(model, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    words = rng.integers(5, 100_000, (400, 10, 20))
    words[y == 1, :2, :2] = rng.integers(5, size=(200, 2, 2))
    parts = np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 20)
    bags = Bags.from_offsets(sparse.csr_array(parts), np.arange(0, 4001, 10))
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    model = clone(model).fit(bags[:200], y[:200])
    assert model.score(bags[200:], y[200:]) >= 0.95
    assert model.explain(bags[1:2])[0].contributions[:, 1].argmax() < 2


def patients(n_patients, n_bags, rng):
    """Bags that show whose they are, with a random label for each patient."""
    cube = rng.normal(size=(n_patients, 1, 1, 20))
    cube = cube + rng.normal(0, 0.5, (n_patients, n_bags, 4, 20))
    groups = np.arange(n_patients).repeat(n_bags)
    return cube.reshape(-1, 4, 20), groups % 2, groups


@allow_no_signal
@pytest.mark.parametrize(
    "parameters",
    [{}, {"instance_shape": (4, 5)}, {"encoder": torch.nn.LazyLinear(32)}],
    ids=["default", "cnn", "module"],
)
def test_new_patients_get_no_confidence_from_random_labels(parameters):
    rng = np.random.default_rng(0)
    (cube, y, groups), new = patients(40, 6, rng), patients(200, 1, rng)[0]

    def confidence(X, **arguments):
        model = quick_mipl(**parameters).fit(X, y, **arguments)
        return model.predict_proba(new).max(axis=1).mean()

    assert confidence(cube) > 0.7
    assert (
        confidence(Bags(cube, groups=groups)) == confidence(cube, groups=groups) <= 0.6
    )


@allow_no_signal
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_copies_of_a_bag_are_held_out_together(convert):
    rng = np.random.default_rng(0)
    cube, y, _ = patients(40, 1, rng)
    copies = [convert(rng.permutation(bag)) for bag in cube.repeat(6, axis=0)]
    model = quick_mipl().fit(copies, y.repeat(6))
    assert model.predict_proba(patients(200, 1, rng)[0]).max(axis=1).mean() <= 0.6


def test_two_sites_that_have_both_classes_are_enough(binary):
    model = quick_mipl().fit(*binary, groups=np.arange(120) < 60)
    bags, y = planted(200, seed=1)
    assert model.predict_proba(bags)[np.arange(200), y].mean() > 0.9


@pytest.mark.parametrize("y", [np.arange(10), np.r_[1, np.zeros(50, int)]])
def test_the_only_example_of_a_class_is_not_held_out(y):
    def bags(labels, seed):
        noise = np.random.default_rng(seed).normal(size=(len(labels), 8, 10))
        return noise + 3 * np.eye(10)[labels, None]

    model, classes = quick_mipl(class_weight="balanced"), np.unique(y).repeat(20)
    assert model.fit(bags(y, 0), y).score(bags(classes, 1), classes) > 0.9


def test_zero_padded_ids_match_the_numbers_that_pandas_reads(binary):
    bags = Bags(binary[0], ids=[f"{number:05}" for number in range(1, 121)])
    labels = pd.Series(binary[1], pd.RangeIndex(1, 121, name="slide"))[::-1]
    assert quick_mipl(kinds="linear").fit(bags, labels).score(*binary) > 0.95


def test_a_few_distinct_bags_can_still_be_learnt():
    cube = np.tile([[[0, 0]], [[0, 1]], [[1, 0]], [[1, 1]]], (25, 1, 1))
    y = np.tile([0, 1, 1, 0], 25)
    assert quick_mipl().fit(cube, y).score(cube, y) == 1


def test_without_a_signal_the_prior_is_predicted_and_announced():
    """Chance passes for a signal in about one training set of twenty."""
    new, *cubes = np.random.default_rng(0).normal(size=(11, 200, 5, 20))
    with pytest.warns(NoSignalWarning, match="predicts the prior") as caught:
        models = [quick_mipl().fit(cube, np.arange(200) % 4 == 0) for cube in cubes]
    assert caught[0].filename == __file__
    silent = [model for model in models if not any(model.kind_weights_.values())]
    assert len(silent) == len(caught) >= 8
    for model in silent:
        assert_allclose(model.predict_proba(new), [[0.75, 0.25]] * 200)
        assert_allclose(model.explain(new[:1])[0].attention.sum(axis=0), 1)


def test_bags_that_admit_every_class_change_nothing():
    bags, y = planted(3030, n_classes=3)
    sets = [{label} for label in y[:30]] + [{0, 1, 2}] * 3000
    alone, padded = (quick_mipl().fit(bags[:n], sets[:n]) for n in (30, 3030))
    assert_array_equal(padded.predict_proba(bags), alone.predict_proba(bags))


def test_classes_that_are_only_candidates_together_are_equally_likely():
    bags, y = planted(90, n_classes=3)
    with pytest.warns(UserWarning, match="only ever candidates together"):
        model = quick_mipl().fit(bags, [{0, 3} if c == 0 else {c} for c in y])
    probabilities = model.predict_proba(bags[y == 0])
    assert_allclose(probabilities[:, 0], probabilities[:, 3])
    assert probabilities[:, 0].mean() > 0.45


def test_covariate_effects_are_unbiased_and_their_intervals_cover():
    rng, estimates, errors = np.random.default_rng(0), [], []
    for _ in range(40):
        age = rng.normal(60, 10, 300)
        y = rng.random(300) < expit(0.1 * (age - 65))
        bags = Bags(rng.normal(size=(300, 3, 10)), covariates=age)
        model = quick_mipl(kinds="components", max_iter=24).fit(bags, y)
        estimates.append(model.covariate_coef_[1, 0])
        errors.append(model.covariate_se_[1, 0])
    assert np.mean(estimates) == pytest.approx(0.05, rel=0.1)
    assert np.mean(errors) == pytest.approx(np.std(estimates), rel=0.3)
    assert (
        np.mean(np.abs(np.subtract(estimates, 0.05)) < 1.96 * np.array(errors)) >= 0.9
    )


def test_text_covariates_have_finite_errors_and_predict_one_bag(binary):
    bags = Bags(binary[0], covariates=np.array(["a", "b", "c"])[np.arange(120) % 3])
    model = quick_mipl(kinds="linear").fit(bags, binary[1])
    assert (model.covariate_se_ < 2).all()
    alone = Bags([bags[1]], covariates=["b"])
    assert_allclose(model.predict_proba(alone), model.predict_proba(bags[1:2]))


def test_a_frozen_module_keeps_its_batch_norm_statistics(partial):
    class Watched(torch.nn.BatchNorm1d):
        def forward(self, inputs):
            outputs = super().forward(inputs)
            means.append(self.running_mean.abs().max().item())
            return outputs

    for is_frozen in True, False:
        means = []
        layers = Watched(6).requires_grad_(not is_frozen), torch.nn.LazyLinear(8)
        quick_mipl(encoder=torch.nn.Sequential(*layers)).fit(*partial[:2])
        assert (max(means) == 0) == is_frozen


def test_a_frozen_module_may_have_unused_trainable_parameters(partial):
    module = torch.nn.Identity()
    module.unused_head = torch.nn.Linear(6, 2)
    assert quick_mipl(encoder=module).fit(*partial[:2]).score(*partial[::2]) > 0.9


def test_a_module_that_works_in_place_leaves_the_bags_alone(binary):
    bags, y = binary[0].with_instances(np.float32(binary[0].instances())), binary[1]
    before = bags.instances().copy()
    module = torch.nn.Sequential(torch.nn.ReLU(inplace=True), torch.nn.Linear(6, 4))
    quick_mipl(encoder=module, standardize=False).fit(bags, y).predict(bags)
    assert_array_equal(bags.instances(), before)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("encoder", ["auto", torch.nn.Linear(6, 4)], ids=str)
def test_the_callers_autocast_changes_nothing(binary, encoder, dtype):
    def outcome():
        model = quick_mipl(encoder=encoder, max_iter=20, device="cpu").fit(bags, y)
        return np.r_[model.loss_curve_, model.predict_proba(bags)[:, 1]]

    bags, y = binary[0].with_instances(np.float32(binary[0].instances())), binary[1]
    expected = outcome()
    with torch.autocast("cpu", dtype):
        assert_array_equal(outcome(), expected)


def test_lazy_layers_and_dropout_repeat_under_threads(partial):
    module = torch.nn.Sequential(torch.nn.LazyLinear(8), torch.nn.Dropout(0.2))

    def losses(seed):
        model = quick_mipl(encoder=module, random_state=seed, device="cpu")
        return model.fit(*partial[:2]).loss_curve_

    before = torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(losses, range(4)))
    assert_array_equal(together, list(map(losses, range(4))))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "kind", ["components", "detectors", "bins", "kernel", "whitened", "linear", "sums"]
)
def test_every_kind_learns_and_explains_its_scores(partial, kind):
    model = FastMIPLClassifier(kinds=kind, random_state=0).fit(*partial[:2])
    bags, y = planted(200, n_classes=4, seed=1)
    assert model.kind_weights_ == {kind: 1}
    assert model.score(bags, y) > 0.8
    expected = np.log(model.predict_proba(bags))
    assert model.predict_uncertainty(bags).min() > 0
    # The last bag spans several chunks.
    long = Bags([*bags[:20], bags[0].repeat(5000, axis=0)])
    explanations = model.explain(long)
    scores = np.array([e.baseline + e.contributions.sum(axis=0) for e in explanations])
    assert_allclose(np.diff(scores[:20]), np.diff(expected[:20]), atol=1e-8)
    assert_allclose(softmax(scores, axis=1), model.predict_proba(long), atol=1e-8)
    assert_allclose([e.attention.sum(axis=0) for e in explanations], 1)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kinds": "forest"}, "Each of kinds must be one of"),
        ({"kinds": None}, "Each of kinds must be one of"),
        ({"kinds": []}, "Each of kinds must be one of"),
        ({"kinds": "bins", "encoder": "mlp"}, "requires encoder='auto'"),
        ({"kinds": "bins", "instance_shape": (25, 15)}, "requires encoder='auto'"),
        ({"instance_shape": (5, 25, 3)}, "channels last"),
        ({"precision": "half"}, "precision must be one of"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        quick_mipl(**parameters).fit(np.ones((4, 1, 375)), [0, 1, 0, 1])


def test_bags_of_images_get_the_cnn():
    y = np.arange(40) % 2
    images = np.random.default_rng(0).normal(size=(40, 2, 40, 40, 3))
    images[:, 0, 10:30, 10:30, 0] += 3 * y[:, None, None]
    torch.use_deterministic_algorithms(True)
    try:
        model = quick_mipl(device="cpu").fit(list(images), y)
    finally:
        torch.use_deterministic_algorithms(False)
    assert list(model.kind_weights_) == ["deep"]
    assert model.score(list(images), y) > 0.9
