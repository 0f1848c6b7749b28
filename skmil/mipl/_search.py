"""Decide from validation losses which architectures train for more steps.

No torch is needed.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from skmil.mipl import _constants as constants


class Trainer(Protocol):
    """What the search needs from the engine."""

    #: The loss of each validation bag under the fixed effects alone.
    baseline_losses: NDArray

    def train(self, kinds: Sequence[str], end_step: int) -> None:
        """Train these kinds until each has taken ``end_step`` steps."""

    def validate(self, kinds: Sequence[str]) -> list[NDArray]:
        """Return, for each of these kinds, the loss of each validation bag."""

    def save_checkpoint(self, kind: str) -> None:
        """Make the current parameters of ``kind`` those that the fit returns."""

    def update_oversampling(self, ranked_kinds: Sequence[str]) -> None:
        """Select the oversampled instances of large bags by the best of these kinds."""


class LossComparison(Protocol):
    """How validation losses compare, given the likelihood and the bags' groups."""

    def compute_z_statistic(self, losses: NDArray, reference_losses: NDArray) -> float:
        """Return by how many standard errors ``losses`` are below the reference."""

    def compute_reducible_loss(self, loss: float) -> float:
        """Map a mean loss to a scale on which a perfect model has 0."""


@dataclass(eq=False)
class TrialRecord:
    """The history of one architecture.

    Attributes
    ----------
    status : {"running", "converged", "pruned", "max_iter"}
        Why the trial stopped, once it has.
    losses : dict of ndarray
        The loss of each validation bag, by step.
    """

    kind: str
    status: str = "running"
    n_steps: int = 0
    losses: dict[int, NDArray] = field(default_factory=dict)

    def find_best_step(self, last_step: int) -> int | None:
        """Return the step up to ``last_step`` with the lowest mean loss, if any."""
        steps = (step for step in self.losses if step <= last_step)
        return min(steps, key=lambda step: self.losses[step].mean(), default=None)

    @property
    def best_step(self) -> int:
        """The step with the lowest mean loss; without validation, the last step."""
        return self.find_best_step(self.n_steps) or self.n_steps

    @property
    def best_losses(self) -> NDArray:
        """The loss of each validation bag at ``best_step``."""
        return self.losses.get(self.best_step, np.full(1, np.nan))

    @property
    def best_loss(self) -> float:
        """The lowest mean validation loss."""
        return float(self.best_losses.mean())


def iterate_validation_steps(max_steps: int) -> Iterator[int]:
    """Yield 8, 16, 24, 32, 48, 64, 96 and so on, and last ``max_steps``."""
    first = constants.BLOCK_STEPS // 2
    later = (first * factor * 2**n for n in itertools.count() for factor in (2, 3))
    steps = itertools.chain([first], later)
    yield from itertools.takewhile(lambda step: step < max_steps, steps)
    yield max_steps


class ArchitectureSearch:
    """Trains all architectures in rounds, and stops each as soon as it can.

    Parameters
    ----------
    kinds : sequence of str
        The names of the architectures.
    trainer : Trainer
        Trains and validates them.
    comparison : LossComparison
        Compares their losses.
    early_stopping : bool
        Whether trials can converge. If not, they stop early only by being pruned.
    n_batches : float, default=1
        The number of batches in an epoch. The least steps of the best trial grow with
        its square root.
    compares_trials : bool, default=True
        Whether a trial stops because it trails the best one. Unset it where outputs are
        stacked separately, since a trial that trails overall may be best for one.
    """

    def __init__(
        self,
        kinds: Sequence[str],
        trainer: Trainer,
        comparison: LossComparison,
        early_stopping: bool,
        n_batches: float = 1,
        compares_trials: bool = True,
    ) -> None:
        self.trials = [TrialRecord(kind) for kind in kinds]
        self._trainer, self._early_stopping = trainer, early_stopping
        self._min_best_steps = constants.MIN_STEPS * max(1, math.sqrt(n_batches) / 2)
        self._compares_trials = compares_trials
        self._compute_z = comparison.compute_z_statistic
        self._compute_reducible = comparison.compute_reducible_loss

    def run(self, max_steps: int) -> None:
        """Search until no trial is running, or until ``max_steps``."""
        if not len(self._trainer.baseline_losses):
            self._run_without_validation(max_steps)
            return
        running = self.trials
        for step in iterate_validation_steps(max_steps):
            kinds = [trial.kind for trial in running]
            self._trainer.train(kinds, step)
            all_losses = self._trainer.validate(kinds)
            for trial, losses in zip(running, all_losses, strict=True):
                self._record_losses(trial, step, losses)
            remaining = self._rank_remaining_trials()
            for trial in remaining:
                trial.status = self._decide_status(trial, remaining[0])
            running = [trial for trial in running if trial.status == "running"]
            if not running or step == max_steps:
                break
            if not self._is_solved(remaining[0].best_loss):
                self._trainer.update_oversampling(self.get_remaining_kinds())
        for trial in running:
            trial.status = "max_iter"

    def _run_without_validation(self, max_steps: int) -> None:
        """Train the first architecture for a fixed number of steps."""
        first, *others = self.trials
        n_steps = constants.MIN_STEPS if self._early_stopping else max_steps
        self._trainer.train([first.kind], n_steps)
        self._trainer.save_checkpoint(first.kind)
        first.status, first.n_steps = "max_iter", n_steps
        for trial in others:
            trial.status = "pruned"

    def _record_losses(self, trial: TrialRecord, step: int, losses: NDArray) -> None:
        trial.losses[step], trial.n_steps = losses, step
        # Averaging the members offsets some overfitting, so later steps are preferred.
        if self._compute_z(trial.best_losses, losses) <= constants.PRUNING_Z:
            self._trainer.save_checkpoint(trial.kind)

    def _decide_status(self, trial: TrialRecord, best: TrialRecord) -> str:
        """Return the status of a trial that has not been pruned, after a validation."""
        deficit = self._compute_deficit(trial, best)
        is_beaten = deficit > constants.PRUNING_Z or self._is_solved(best.best_loss)
        if is_beaten and trial is not best:
            return "pruned"
        if self._early_stopping and self._has_converged(trial, best, deficit):
            return "converged"
        return trial.status

    def _compute_deficit(self, trial: TrialRecord, best: TrialRecord) -> float:
        """Return the z-statistic by which ``trial`` is projected to trail ``best``.

        A running trial is projected to gain half as much as in its last doubling of
        steps, and at first twice as much. The deficit is 0 for one whose curve cannot
        be extrapolated yet.
        """
        if not self._compares_trials:
            return 0.0
        if trial.status != "running":
            return self._compute_z(best.best_losses, trial.best_losses)
        earlier_loss = self._get_earlier_losses(trial).mean()
        gain = earlier_loss - trial.best_loss
        earlier_gain = self._trainer.baseline_losses.mean() - earlier_loss
        if len(trial.losses) == 1:  # One point cannot show whether a curve accelerates.
            is_accelerating, projected_gain = False, 2 * gain
        else:
            is_accelerating = gain > max(earlier_gain, constants.LOSS_TOLERANCE)
            projected_gain = gain / 2
        if is_accelerating or self._may_leave_plateau(trial):
            return 0.0
        return self._compute_z(best.best_losses, trial.best_losses - projected_gain)

    def _has_converged(
        self, trial: TrialRecord, best: TrialRecord, deficit: float
    ) -> bool:
        """Tell whether more steps of ``trial`` are unlikely to improve the ensemble."""
        earlier_losses = self._get_earlier_losses(trial)
        if self._is_solved(earlier_losses.mean()):
            return True
        gain = self._compute_reducible(earlier_losses.mean())
        gain -= self._compute_reducible(trial.best_loss)
        has_leveled_off = gain < constants.LOSS_TOLERANCE
        min_steps = self._min_best_steps if trial is best else constants.MIN_STEPS
        if trial.n_steps >= min_steps:
            z_statistic = self._compute_z(trial.best_losses, earlier_losses)
            if has_leveled_off or z_statistic < constants.PRUNING_Z:
                return True
        # Once the best trial has a signal, the others may stop sooner.
        return (
            trial is not best
            and trial.n_steps >= constants.MIN_STEPS // 4
            and (has_leveled_off or deficit > constants.PRUNING_Z / 2)
            and self._has_signal(best)
            and not self._may_leave_plateau(trial)
        )

    def _get_earlier_losses(self, trial: TrialRecord) -> NDArray:
        """Return the best losses in the first half of the steps, or the baseline's."""
        step = trial.find_best_step(trial.n_steps // 2)
        return self._trainer.baseline_losses if step is None else trial.losses[step]

    def _is_solved(self, loss: float) -> bool:
        return self._compute_reducible(loss) < constants.LOSS_TOLERANCE

    def _has_signal(self, trial: TrialRecord) -> bool:
        z_statistic = self._compute_z(trial.best_losses, self._trainer.baseline_losses)
        return z_statistic > constants.SIGNIFICANT_Z

    def _may_leave_plateau(self, trial: TrialRecord) -> bool:
        return trial.n_steps < constants.MIN_STEPS // 2 and not self._has_signal(trial)

    def _rank_remaining_trials(self) -> list[TrialRecord]:
        remaining = [trial for trial in self.trials if trial.status != "pruned"]
        return sorted(remaining, key=lambda trial: trial.best_loss)

    def get_remaining_kinds(self) -> list[str]:
        """Return the kinds that were not pruned, by ascending validation loss."""
        return [trial.kind for trial in self._rank_remaining_trials()]

    def get_validation_curve(self) -> dict[str, NDArray]:
        """Return the loss of each kind at each of its validations, as a table."""
        return {
            "kind": np.array([t.kind for t in self.trials for _ in t.losses], str),
            "step": np.array([step for t in self.trials for step in t.losses], int),
            "loss": np.array(
                [x.mean() for t in self.trials for x in t.losses.values()]
            ),
        }

    def get_results(self, weights: dict[str, float]) -> dict[str, NDArray]:
        """Return a table with a row for each kind, given the stack's weights."""
        return {
            "kind": np.array([trial.kind for trial in self.trials]),
            "n_steps": np.array([trial.n_steps for trial in self.trials]),
            "best_step": np.array([trial.best_step for trial in self.trials]),
            "validation_loss": np.array([trial.best_loss for trial in self.trials]),
            "status": np.array([trial.status for trial in self.trials]),
            "weight": np.array([weights.get(trial.kind, 0.0) for trial in self.trials]),
        }
