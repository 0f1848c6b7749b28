"""The architecture search, on given learning curves."""

import numpy as np
import pytest
from helpers import run_python

from skmil.mipl._search import ArchitectureSearch

BASELINE_LOSS = 1.0


class CurveTrainer:
    """Gives each kind's mean loss by a function of the step, with noise in each bag."""

    def __init__(self, curves):
        self.curves, self.rng = curves, np.random.default_rng(0)
        self.baseline_losses = np.full(400, BASELINE_LOSS)
        self.checkpoint_steps = {}

    def train(self, kinds, end_step):
        self.step = end_step

    def validate(self, kinds):
        noise = self.rng.normal(0, 0.1, (len(kinds), 400))
        noise -= noise.mean(axis=1, keepdims=True)
        return [
            self.curves[k](self.step) + e for k, e in zip(kinds, noise, strict=True)
        ]

    def save_checkpoint(self, kind):
        self.checkpoint_steps[kind] = self.step

    def update_oversampling(self, ranked_kinds):
        pass

    def compute_z_statistic(self, losses, reference_losses):
        gains = reference_losses - losses
        return gains.sum() / np.sqrt(gains @ gains + 1e-12)

    def compute_reducible_loss(self, loss):
        return loss


def run_search(curves, max_steps=8192, early_stopping=True, **parameters):
    """Return each kind's status, number of steps, and the step of its checkpoint."""
    trainer = CurveTrainer(curves)
    search = ArchitectureSearch(
        list(curves), trainer, trainer, early_stopping, **parameters
    )
    search.run(max_steps)
    return {
        t.kind: (t.status, t.n_steps, trainer.checkpoint_steps[t.kind])
        for t in search.trials
    }


def make_decay(limit, time_constant, delay=0):
    """Return a curve that stays at the baseline for ``delay`` steps, then decays."""

    def compute_loss(step):
        remaining = np.exp(-max(step - delay, 0) / time_constant)
        return limit + (BASELINE_LOSS - limit) * remaining

    return compute_loss


@pytest.mark.parametrize("time_constant", [3, 30, 100, 500])
def test_training_continues_until_little_is_left_to_gain(time_constant):
    curve = make_decay(0.3, time_constant)
    status, n_steps, _ = run_search({"only": curve})["only"]
    assert status == "converged"
    assert curve(n_steps) - 0.3 < 0.005
    assert n_steps <= max(128, 16 * time_constant)


def test_a_curve_that_keeps_falling_reaches_the_cap():
    results = run_search({"only": lambda step: 1 - 0.05 * np.log2(step)})
    assert results["only"] == ("max_iter", 8192, 8192)


def test_a_clear_loser_is_pruned_at_the_first_validation():
    results = run_search({"good": make_decay(0.3, 5), "poor": make_decay(0.9, 5)})
    assert results == {"good": ("converged", 128, 128), "poor": ("pruned", 8, 8)}


def test_a_trial_that_leaves_a_plateau_overtakes_an_early_leader():
    results = run_search({"early": make_decay(0.5, 5), "late": make_decay(0.1, 60, 50)})
    assert (results["early"][0], results["late"][0]) == ("pruned", "converged")


def test_a_slow_start_is_not_pruned_on_its_first_point():
    results = run_search({"fast": make_decay(0.7, 2), "slow": make_decay(0.1, 30, 4)})
    assert (results["fast"][0], results["slow"][0]) == ("pruned", "converged")


def test_a_trial_that_never_leaves_the_plateau_is_pruned():
    results = run_search(
        {"good": make_decay(0.5, 5), "flat": lambda step: BASELINE_LOSS}
    )
    assert results["flat"][:2] == ("pruned", 64)


def test_an_equal_trial_stops_early_and_remains_in_the_ensemble():
    results = run_search({"best": make_decay(0.3, 2), "equal": make_decay(0.303, 2)})
    assert results["equal"][:2] == ("converged", 32)


def test_an_overfitted_trial_keeps_an_earlier_checkpoint():
    results = run_search({"only": lambda step: 0.3 + 0.2 * np.log2(step / 32) ** 2})
    assert results["only"] == ("converged", 128, 32)


def test_a_solved_problem_ends_the_search():
    results = run_search({"best": lambda step: 0.001, "other": lambda step: 0.002})
    assert results == {"best": ("converged", 16, 16), "other": ("pruned", 8, 8)}


def test_without_a_signal_all_trials_get_the_least_steps():
    results = run_search(dict.fromkeys("abc", lambda step: BASELINE_LOSS))
    assert {result[:2] for result in results.values()} == {("converged", 128)}


def test_without_early_stopping_trials_stop_only_by_pruning():
    curves = {"good": make_decay(0.3, 5), "poor": make_decay(0.9, 5)}
    results = run_search(curves, max_steps=1000, early_stopping=False)
    assert results == {"good": ("max_iter", 1000, 1000), "poor": ("pruned", 8, 8)}


def test_trials_are_not_compared_where_outputs_are_stacked_separately():
    curves = {"good": make_decay(0.3, 5), "poor": make_decay(0.9, 5)}
    assert run_search(curves, compares_trials=False)["poor"][0] == "converged"


def test_the_search_imports_no_torch():
    code = "import sys, skmil.mipl._search; print('torch' in sys.modules)"
    assert run_python(code) == "False"
