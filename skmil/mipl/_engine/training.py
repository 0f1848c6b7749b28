"""Train and validate the trials of a fit, as the search directs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from skmil.exceptions import DivergenceError
from skmil.mipl import _constants as constants
from skmil.mipl._engine.batches import Batch, BatchPlanner, plan_validation_batches
from skmil.mipl._engine.blocks import Block, BlockSampler
from skmil.mipl._engine.coefficients import Regression
from skmil.mipl._engine.inputs import DenseInputs, SparseInputs, sample_instances
from skmil.mipl._engine.noise import NoisePool
from skmil.mipl._engine.oversampling import Oversampler
from skmil.mipl._engine.prediction import Predictor
from skmil.mipl._engine.problem import Problem
from skmil.mipl._engine.replay import GraphPool
from skmil.mipl._engine.trial import Trial


class TrialTrainer:
    """Trains all trials on the same batches.

    Attributes
    ----------
    trials : dict of Trial
        The trials, by kind. Without held-out bags, only the first kind has one.
    validation_bags : ndarray of int
        The indices of the held-out bags whose losses the search sees.
    """

    def __init__(self, problem: Problem, graphs: GraphPool, progress_bar: tqdm) -> None:
        settings, data, rng = problem.settings, problem.data, problem.rng
        self._problem, self._progress_bar = problem, progress_bar
        self._sampler = BlockSampler(data, settings, rng)
        training_bags = np.flatnonzero(~problem.is_held_out.all(axis=1))
        self._bag_sets = self._sampler.iterate_bag_sets(training_bags)
        self._planners = {
            dropout: BatchPlanner(problem, self._sampler.quotas[training_bags], dropout)
            for dropout in {a.dropout for a in settings.architectures.values()}
        }
        # A validation should cost less than the steps on one block.
        max_bags = constants.BLOCK_STEPS * settings.batch_size
        held_out_bags = problem.shuffle_held_out_bags()[:max_bags]
        self.validation_bags = np.sort(
            self._sampler.truncate_to_capacity(held_out_bags)
        )
        self._validation: tuple[Block, list[Batch]] | None = None
        self._losses: list[Tensor] = []
        self._n_steps = 0
        self.baseline_losses = self._compute_losses(None)

        sample = sample_instances(data, settings.sample_size, rng)
        self._oversampler = None
        if len(self._sampler.large_bags) and settings.attention:
            self._oversampler = Oversampler(self._sampler, data, sample, rng)
        # Selecting reads every instance, which should not take longer than training.
        n_batches = len(training_bags) / settings.batch_size
        self._next_oversampling_step = max(constants.MIN_STEPS / 4, 2 * n_batches)

        noise_pool, dtype = (
            NoisePool(problem.device, rng),
            getattr(torch, settings.precision),
        )
        inputs_class = SparseInputs if settings.is_sparse else DenseInputs
        kinds = list(settings.architectures)[: None if len(self.validation_bags) else 1]
        self.trials = {}
        for kind in kinds:
            architecture = settings.architectures[kind]
            inputs = inputs_class(architecture, sample, data, dtype, rng)
            self.trials[kind] = Trial(architecture, inputs, problem, noise_pool, graphs)

    def train(self, kinds: Sequence[str], end_step: int) -> None:
        """Train these kinds until each has taken ``end_step`` steps."""
        while n_steps := min(end_step - self._n_steps, constants.BLOCK_STEPS):
            progress = self._n_steps / constants.MIN_STEPS
            weight_exponent = float(np.interp(progress, [0.25, 0.75], [0, 1]))
            bag_indices = next(self._bag_sets)
            block = self._sampler.draw_block(
                bag_indices, self._sampler.quotas[bag_indices], weight_exponent
            )
            for kind in block.tables.keys() - kinds:
                del block.tables[kind]
            batches: dict[float, list[Batch]] = {}
            losses = []
            for kind in kinds:
                trial = self.trials[kind]
                if (dropout := trial.architecture.dropout) not in batches:
                    batches[dropout] = self._planners[dropout].plan_training_batches(
                        block, bag_indices, n_steps
                    )
                losses.append(
                    trial.train(self._get_table(block, kind), batches[dropout])
                )
            self._losses.append(torch.stack(losses).mean(dim=0))
            self._n_steps += n_steps
            self._progress_bar.update(n_steps)

    def _get_table(self, block: Block, kind: str) -> Any:
        """Return a block's inputs. Caching them changes the time, and no result."""
        if kind in block.tables:
            return block.tables[kind]
        table = self.trials[kind].inputs.transform_instances(block.instances)
        n_bytes = sum(cached.nbytes for cached in [table, *block.tables.values()])
        if (
            block is self._sampler.complete_block
            and n_bytes <= self._problem.cache_bytes
        ):
            block.tables[kind] = table
        return table

    def validate(self, kinds: Sequence[str]) -> list[NDArray]:
        """Return, for each of these kinds, the loss of each validation bag."""
        bag_indices = self.validation_bags
        if self._validation is None:
            block = self._sampler.draw_validation_block(bag_indices)
            self._validation = (
                block,
                plan_validation_batches(self._problem, block, bag_indices),
            )
        block, batches = self._validation
        tensors = [
            self.trials[kind].compute_validation_scores(
                self._get_table(block, kind), batches
            )
            for kind in kinds
        ]
        scores = torch.stack(tensors).permute(0, 3, 2, 1).numpy(force=True)
        _check_divergence(scores)
        return [
            self._compute_losses(
                self._problem.compute_out_of_fold_scores(member_scores, bag_indices)
            )
            for member_scores in scores.astype(np.float64)
        ]

    def _compute_losses(self, scores: NDArray | None) -> NDArray:
        """Return each validation bag's loss, at the best weight on out-of-fold scores.

        Without ``scores``, these are the baseline losses of the fixed effects alone.
        """
        if not len(bag_indices := self.validation_bags):
            return np.empty(0)
        return (
            Regression(
                self._problem.likelihood,
                bag_indices,
                np.empty((len(bag_indices), 0)),
                self._problem.fixed_effects.baseline_scores[bag_indices],
                None if scores is None else scores[..., None],
            )
            .fit()
            .losses
        )

    def save_checkpoint(self, kind: str) -> None:
        """Make the current parameters of ``kind`` those that the fit returns."""
        self.trials[kind].save_checkpoint()

    def update_oversampling(self, ranked_kinds: Sequence[str]) -> None:
        """Oversample by the first kind with attention, once the steps have doubled."""
        if self._oversampler is None or self._n_steps < self._next_oversampling_step:
            return
        self._next_oversampling_step = 2 * self._n_steps
        for trial in (self.trials[kind] for kind in ranked_kinds):
            if trial.network.pooling.has_attention:
                data, (network, _) = self._problem.data, trial.export_checkpoint()
                predictor = Predictor(network, data.device, data.dtype)
                self._oversampler.add_attended_instances(predictor)
                self._validation = None
                return

    def get_loss_curve(self) -> NDArray:
        """Return the mean loss of a member and a training bag, at each step."""
        curve = torch.cat(self._losses).numpy(force=True).astype(np.float64)
        _check_divergence(curve)
        return curve / self._problem.settings.n_members


def _check_divergence(values: NDArray) -> None:
    if not np.isfinite(values).all():
        raise DivergenceError(
            "Training diverged: the loss or the weights are no longer finite. Lower "
            "learning_rate, or check the encoder for operations that give NaN."
        )
