"""What FastMIPLClassifier learns, and what it says about it."""

import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import planted, quick_mipl
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from skmil import Bags, FastMIPLClassifier
from skmil.datasets import load_digit_bags, make_candidates
from skmil.mipl import _constants as constants

TEST = planted(300, n_classes=4, seed=1)


def small_module():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = torch.nn.Linear(6, 16), torch.nn.BatchNorm1d(16), torch.nn.ReLU()
        return torch.nn.Sequential(*layers, torch.nn.Dropout(0.1))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"encoder": "identity"},
        {"encoder": small_module()},
        {"posterior": "full", "n_hidden": 16},
        {"posterior": "full", "encoder": "identity"},
        {"random_effects": False},
        {"encoder": "mlp"},
        {"n_members": 1},
        {"standardize": False},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_every_variant_learns_from_candidates(partial, parameters):
    model = FastMIPLClassifier(random_state=0, **parameters).fit(*partial[:2])
    assert pickle.loads(pickle.dumps(model)).score(*TEST) > 0.95


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_both_precisions_learn(partial, precision):
    assert quick_mipl(precision=precision).fit(*partial[:2]).score(*TEST) > 0.95


def test_without_onednn_the_precision_is_float32(partial, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    auto, single = (
        quick_mipl(device="cpu", precision=precision).fit(*partial[:2]).loss_curve_
        for precision in ("auto", "float32")
    )
    assert_array_equal(auto, single)


@pytest.mark.parametrize("parameters", [{}, {"instance_shape": (8, 8)}])
def test_digits_are_learnt_and_explained(parameters):
    model = FastMIPLClassifier(random_state=0, **parameters).fit(
        *load_digit_bags("train")[:2]
    )
    bags, _, labels = load_digit_bags("test")
    assert model.score(bags, labels) > 0.95
    explained = zip(model.explain(bags), labels // 2, bags.instance_labels, strict=True)
    assert (
        np.mean([marks[e.contributions[:, c].argmax()] for e, c, marks in explained])
        >= 0.95
    )


def test_without_attention_instances_are_averaged(partial):
    model = quick_mipl(attention=False).fit(*partial[:2])
    assert_allclose(model.explain(TEST[0])[0].attention, 1 / TEST[0].sizes[0])
    assert model.score(*TEST) > 0.8


def test_a_module_is_copied_and_seeded(partial):
    module = small_module()
    before, rng_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    first, second = (quick_mipl(encoder=module).fit(*partial[:2]) for _ in range(2))
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert_array_equal(first.predict_proba(TEST[0]), second.predict_proba(TEST[0]))
    assert_allclose(
        first.predict_proba(TEST[0][:1]), first.predict_proba(TEST[0])[:1], atol=1e-10
    )
    with pytest.raises(ValueError, match=r"fails on a batch of shape \(n, 2, 3\)"):
        quick_mipl(encoder=module, instance_shape=(2, 3)).fit(*partial[:2])


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_the_callers_torch_settings_do_not_matter(partial, context):
    expected, n_threads = (
        quick_mipl().fit(*partial[:2]).loss_curve_,
        torch.get_num_threads(),
    )
    torch.set_default_dtype(torch.float64)
    try:
        with context():
            assert_array_equal(quick_mipl().fit(*partial[:2]).loss_curve_, expected)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.get_num_threads() == n_threads


def test_a_diverging_fit_raises(partial):
    model = quick_mipl(learning_rate=1e30)
    with pytest.raises(ValueError, match="Training diverged"):
        model.fit(*partial[:2])
    with pytest.raises(NotFittedError):
        model.predict(partial[0])


def test_a_huge_covariance_is_refused():
    model = FastMIPLClassifier(encoder="identity", posterior="full")
    with pytest.raises(
        ValueError, match=r'limit is 134,217,728\. Use posterior="diagonal"'
    ):
        model.fit(np.ones((4, 2, 50_000), np.float32), [0, 1, 0, 1])


def test_fixed_effects_recover_a_planted_confounder():
    rng = np.random.default_rng(0)
    age, other = rng.normal(60, 10, 1500), rng.normal(size=1500)
    y = rng.random(1500) < 1 / (1 + np.exp(-0.2 * (age - 60)))
    # The instances say nothing of the label, except through the age.
    cube = rng.normal(size=(1500, 5, 3)) + (age[:, None, None] - 60) / 30
    bags = Bags(cube, covariates=np.c_[age, other])
    model = FastMIPLClassifier(random_state=0).fit(bags, y)
    effects = np.diff(model.covariate_coef_, axis=0)[0]
    assert effects[0] == pytest.approx(0.2, abs=0.04)
    assert abs(effects[1]) < 0.2
    baseline = model.intercept_ + model.covariate_coef_ @ bags.covariates[0]
    assert_allclose(model.explain(bags[:1])[0].baseline, baseline)
    with pytest.raises(
        ValueError, match="0 covariates, but the model was fitted with 2"
    ):
        model.predict(cube)


def test_uncertainty_shrinks_with_more_bags():
    models = (
        FastMIPLClassifier(random_state=0).fit(*planted(n, 4, n_witnesses=1))
        for n in (16, 80, 800)
    )
    test = planted(300, 4, n_witnesses=1, seed=1)[0]
    few, some, many = (model.predict_uncertainty(test).mean() for model in models)
    assert few > some > many > 0


def test_uncertainty_is_deterministic_and_for_each_bag(mipl):
    together = mipl.predict_uncertainty(TEST[0])
    assert together.shape == (300, 4)
    assert_allclose(mipl.predict_uncertainty(TEST[0][5:6]), together[5:6], atol=1e-7)


def test_disambiguation(mipl, partial):
    bags, candidates, labels = partial
    inside = mipl.predict_proba(bags) * candidates.to_numpy()
    posterior = mipl.disambiguate(bags, candidates[[3, 1, 0, 2]])
    assert_allclose(posterior, inside / inside.sum(axis=1, keepdims=True))
    assert np.mean(posterior.argmax(axis=1) == labels) > 0.98
    with pytest.raises(ValueError, match="No candidate of bag 1"):
        mipl.disambiguate(bags[:2], [{0}, {9}])


def test_explanations_sum_to_the_scores(mipl):
    bags, expected = TEST[0][:30], mipl.predict_proba(TEST[0][:30])
    bags = Bags([*bags, bags[0].repeat(5000, axis=0)])  # It spans several chunks.
    explanations, expected = mipl.explain(bags), np.r_[expected, expected[:1]]
    assert_allclose(
        [softmax(e.baseline + e.contributions.sum(axis=0)) for e in explanations],
        expected,
    )
    assert_allclose(mipl.predict_proba(bags), expected)
    assert_allclose([e.attention.sum(axis=0) for e in explanations], 1)
    assert_allclose(
        mipl.explain([bags[0][::-1]])[0].contributions,
        explanations[0].contributions[::-1],
    )


def test_class_weights_move_the_decisions():
    rng = np.random.default_rng(0)
    y = (np.arange(1200) % 12 == 0).astype(int)
    cube = rng.normal(size=(1200, 3, 2)) + 0.5 * y[:, None, None]
    recalls = [
        quick_mipl(class_weight=weights)
        .fit(cube[:600], y[:600])
        .predict(cube[600:][y[600:] == 1])
        .mean()
        for weights in (None, "balanced", {1: 1000})
    ]
    assert recalls[0] < 0.4 < 0.55 < recalls[1] < recalls[2]


def test_a_rare_class_is_learnt():
    bags, y = planted(900, n_classes=3)
    kept = (y > 0) | (np.arange(900) < 45)
    candidates = make_candidates(y[kept], np.arange(kept.sum()) % 2, random_state=0)
    model = FastMIPLClassifier(random_state=0).fit(bags[kept], candidates)
    assert model.score(bags[~kept], y[~kept]) > 0.9


def test_a_few_wild_values_set_no_scale(partial):
    bags, candidates, _ = partial
    values = bags.instances().copy()
    values[np.arange(6) * 100, np.arange(6)] = 1e9
    assert quick_mipl().fit(bags.with_instances(values), candidates).score(*TEST) > 0.95


def test_a_signal_outside_the_strong_components_is_found():
    bags, y = planted(400, n_classes=3, n_features=120, n_witnesses=3)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(120, 120)))[0]
    mixing = np.r_[np.ones(40), np.geomspace(6, 30, 80)][:, None] * rotation
    bags = bags.with_instances(bags.instances() @ mixing)
    assert quick_mipl().fit(bags[:300], y[:300]).score(bags[300:], y[300:]) > 0.9


@pytest.mark.parametrize(("n_bags", "n_features"), [(50, 700), (200, 256), (300, 128)])
def test_witnesses_in_one_of_many_independent_features(n_bags, n_features):
    bags, y = planted(n_bags + 200, n_classes=3, n_features=n_features)
    model = FastMIPLClassifier(random_state=0).fit(bags[:n_bags], y[:n_bags])
    assert model.score(bags[n_bags:], y[n_bags:]) > 0.85


@pytest.mark.parametrize("strength", [0.3, 2])
def test_witnesses_in_a_floor_of_noise_under_strong_components(strength):
    bags, y = planted(400, n_classes=3, n_features=128, sizes=(40, 60))
    rng = np.random.default_rng(0)
    background = rng.normal(size=(bags.n_instances, 10)) @ rng.normal(size=(10, 128))
    bags = Bags.from_offsets(bags.instances() + strength * background, bags.offsets)
    model = FastMIPLClassifier(random_state=0).fit(bags[:250], y[:250])
    assert model.score(bags[250:], y[250:]) > 0.9


def test_few_witnesses_in_large_bags_that_differ_as_wholes():
    bags, y = planted(160, n_features=32, sizes=(1000, 1100), n_witnesses=20)
    stains = np.random.default_rng(0).normal(0, 0.25, (160, 32))
    bags = Bags(
        [np.float32(bag + stain) for bag, stain in zip(bags, stains, strict=True)]
    )
    model = FastMIPLClassifier(random_state=0).fit(bags[:60], y[:60])
    assert model.score(bags[60:], y[60:]) > 0.9


def test_sparse_bags_give_the_same_fit(binary):
    bags = [bag * (bag > 0) for bag in binary[0]]
    dense, thin = (
        quick_mipl().fit(X, binary[1])
        for X in (bags, list(map(sparse.csr_array, bags)))
    )
    assert_allclose(thin.predict_proba(bags), dense.predict_proba(bags))


def test_search_results_and_resolved_params(mipl):
    results, curve = mipl.search_results_, mipl.validation_curve_
    assert (
        results["kind"].tolist()
        == mipl.resolved_params_["kinds"]
        == list(mipl.kind_weights_)
    )
    assert set(results["status"]) == {"converged", "pruned"}
    assert not results["weight"][results["status"] == "pruned"].any()
    for kind, n_steps, best_step, loss, _, weight in zip(
        *results.values(), strict=True
    ):
        steps, losses = (
            curve[name][curve["kind"] == kind] for name in ("step", "loss")
        )
        assert (n_steps, best_step, loss) == (
            steps[-1],
            steps[losses.argmin()],
            losses.min(),
        )
        assert weight == mipl.kind_weights_[kind]
    automatic = {name for name, value in mipl.get_params().items() if value == "auto"}
    assert automatic <= mipl.resolved_params_.keys()
    assert "auto" not in repr(mipl.resolved_params_)


def test_without_held_out_bags_only_the_first_kind_trains():
    results = FastMIPLClassifier().fit(*planted(4)).search_results_
    assert results["n_steps"].tolist() == [128, 0, 0, 0, 0, 0, 0]
    assert results["status"].tolist() == ["max_iter"] + ["pruned"] * 6
    assert np.isnan(results["validation_loss"]).all()


def test_reaching_the_cap_on_the_steps_warns(partial, monkeypatch):
    monkeypatch.setattr(constants, "MAX_STEPS", 12)
    model = FastMIPLClassifier(kinds="sums", random_state=0)
    with pytest.warns(ConvergenceWarning, match="cap of 12 steps") as caught:
        model.fit(*partial[:2])
    assert caught[0].filename == __file__
    assert model.search_results_["status"].tolist() == ["max_iter"]


def test_single_witnesses_among_many_features_are_trained_to_convergence():
    rng, y = np.random.default_rng(7), np.arange(700) % 4
    cube = rng.standard_normal((700, 30, 300), np.float32)
    cube[:, 0] += 6 * np.linalg.qr(rng.normal(size=(300, 4)))[0].T[y]
    model = FastMIPLClassifier(random_state=0).fit(cube[:300], y[:300])
    assert model.score(cube[300:], y[300:]) >= 0.94


def test_very_wide_dense_bags_train_stably():
    bags, y = planted(100, n_features=20_000, sizes=(2, 4))
    values = np.float32(bags.instances())
    values[:, :2000] += y.repeat(bags.sizes)[:, None]
    bags = bags.with_instances(values)
    model = quick_mipl(kinds="detectors", n_members=8, n_hidden=2, max_iter=32)
    assert model.fit(bags[:60], y[:60]).score(bags[60:], y[60:]) > 0.9


def test_the_fit_reports_what_it_chose(mipl, partial):
    assert mipl.loss_curve_.shape == (mipl.n_iter_,)
    assert sum(mipl.kind_weights_.values()) == pytest.approx(1)
    curve = mipl.validation_curve_
    assert set(curve["kind"]) == set(mipl.kind_weights_)
    assert curve["step"].max() == mipl.n_iter_
    assert mipl.kind_weights_[curve["kind"][curve["loss"].argmin()]] > 0
    losses = quick_mipl(max_iter=137).fit(*partial[:2]).loss_curve_
    assert len(losses) == 137
    assert losses[-10:].mean() < losses[:10].mean() / 2


@pytest.mark.filterwarnings("ignore::skmil.exceptions.NoSignalWarning")
@pytest.mark.parametrize("n_members", [1, 8])
def test_the_training_loss_of_a_coin_toss_is_log_2(n_members):
    model = quick_mipl(kinds="linear", n_members=n_members, noise=0, max_iter=1)
    model.fit(np.ones((64, 2, 3)), np.arange(64) % 2)
    assert model.loss_curve_[0] == pytest.approx(np.log(2), abs=1e-3)


def test_verbose_shows_a_progress_bar(partial, capsys):
    quick_mipl(max_iter=3).fit(*partial[:2])
    assert capsys.readouterr() == ("", "")
    quick_mipl(max_iter=3, verbose=1).fit(*partial[:2])
    assert "3/3" in capsys.readouterr().err
