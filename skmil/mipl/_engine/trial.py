"""The trainable state of one architecture, and its static training step.

The gradients are written out: at these sizes, autograd costs more than the arithmetic.
"""

import math
import operator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skmil.mipl import _constants as constants
from skmil.mipl._architectures import Architecture
from skmil.mipl._engine.batches import Batch
from skmil.mipl._engine.device import to_tensor
from skmil.mipl._engine.encoders import (
    initialize_conv_net,
    initialize_identity,
    initialize_perceptrons,
)
from skmil.mipl._engine.inputs import DenseInputs
from skmil.mipl._engine.network import Network
from skmil.mipl._engine.noise import NoisePool
from skmil.mipl._engine.objective import Objective
from skmil.mipl._engine.optimizer import Optimizer, ParameterGroup, substitute_values
from skmil.mipl._engine.pooling import POOLINGS
from skmil.mipl._engine.posterior import initialize_posterior
from skmil.mipl._engine.problem import Problem
from skmil.mipl._engine.replay import GraphPool
from skmil.mipl._engine.user_module import initialize_user_module
from skmil.mipl._fitted import FittedNetwork


class Trial:
    """The members of one architecture, with their objective and their optimizer."""

    def __init__(
        self,
        architecture: Architecture,
        inputs: DenseInputs,
        problem: Problem,
        noise_pool: NoisePool,
        graphs: GraphPool,
    ) -> None:
        settings, device = problem.settings, problem.device
        self.architecture, self.inputs = architecture, inputs
        self._problem, self._noise_pool, self._graphs = problem, noise_pool, graphs
        pooling = POOLINGS[architecture.pooling](
            architecture.inverse_temperature, _compute_size_limits(problem.bags.sizes)
        )
        self.network = Network(
            self._initialize_encoder(), pooling, device, torch.float32
        )
        encoder = self.network.encoder
        self.posterior = initialize_posterior(
            (settings.n_members, 2, problem.likelihood.n_outputs, encoder.n_outputs),
            is_full=settings.posterior == "full",
            is_random=(settings.random_effects, pooling.has_gamma),
            device=device,
            rng=problem.rng,
        )
        self.objective = Objective(
            problem.likelihood,
            self.posterior,
            settings.kl_weight / len(problem.bags),
            problem.fixed_effects.design.shape[1],
        )
        # Adding beta to gamma only reparameterises the model, but lets an instance
        # attract attention from the first step at which it raises a score.
        factor = pooling.inverse_temperature * pooling.has_gamma
        mixing = np.tile([[1, 0], [factor, factor]], (settings.n_members, 1, 1))
        self._head_mixing = to_tensor(mixing, device, torch.float32)

        self.optimizer = Optimizer(self._group_parameters())
        self._is_capturable = encoder.is_capturable and not settings.is_sparse
        self._checkpoint: list[Tensor] = []

    def _initialize_encoder(self) -> dict[str, Any]:
        settings, rng = self._problem.settings, self._problem.rng
        sizes = settings.n_members, self.architecture.n_hidden
        if settings.deep_encoder == "cnn":
            return initialize_conv_net(settings.instance_shape, *sizes, rng)
        if settings.deep_encoder is not None:
            return initialize_user_module(
                settings.deep_encoder, settings.instance_shape, rng
            )
        if self.architecture.n_hidden:
            return initialize_perceptrons(self.inputs.width, *sizes, rng)
        return initialize_identity(self.inputs.width)

    def _group_parameters(self) -> list[ParameterGroup]:
        """Scale each layer's learning rate and weight decay by its number of inputs.

        Adam normalises each update. Without this, the outputs of a wide layer would
        grow until its attention had memorised one instance of each bag.
        """
        settings, encoder = self._problem.settings, self.network.encoder
        n_bags = max(len(self._problem.bags), constants.DECAY_REFERENCE_BAGS)

        def make_group(
            parameters: list[Tensor],
            n_inputs: int,
            rate_scale: float,
            decay_scale: float,
        ) -> ParameterGroup:
            decay = self.architecture.weight_decay * n_inputs / n_bags
            return ParameterGroup(
                parameters, settings.learning_rate * rate_scale, decay * decay_scale
            )

        # The layers of a deep encoder are treated as if they had the hidden width.
        is_deep = settings.deep_encoder is not None
        n_inputs = self.architecture.n_hidden if is_deep else self.inputs.n_active
        n_hidden = self.architecture.n_hidden or n_inputs
        # Scaling both keeps the outputs' variance, and bounds the decay in one step.
        encoder_scale = min(
            1, math.sqrt(constants.MAX_FEATURES_TO_EXPAND / 2 / n_inputs)
        )
        effects_scale = min(
            1, math.sqrt(constants.EFFECTS_REFERENCE_WIDTH / encoder.n_outputs)
        )
        mean, *covariance = self.posterior.get_parameters()
        return [
            make_group(
                encoder.get_parameters(), n_inputs, encoder_scale, encoder_scale
            ),
            make_group([mean], n_hidden, effects_scale, 1),
            make_group(covariance, n_hidden, effects_scale, 0),
            ParameterGroup(self.objective.get_parameters(), settings.learning_rate),
        ]

    def _compute_head(self, effects: Tensor) -> Tensor:
        """Turn beta and gamma into the weights of the values and of the logits."""
        return torch.bmm(self._head_mixing, effects.flatten(2)).view_as(effects)

    def compute_gradients(self, inputs: Any, noise: Tensor, batch: Batch) -> Tensor:
        """Write all gradients, and return the members' summed loss of a mean bag."""
        draw = self.posterior.forward(noise)
        head = self._compute_head(draw.effects)
        output = self.network.forward(inputs, head, batch.segments, batch.log_weights)
        scores = self.network.compute_scores(output, batch.bags.sizes)
        objective = self.objective.forward(scores, batch.bags)

        grad_scores = self.objective.backward(objective, batch.bags)
        grad_head = self.network.backward(grad_scores, output, batch.bags.sizes)
        grad_effects = torch.bmm(self._head_mixing.mT, grad_head.flatten(2))
        self.objective.backward_posterior(grad_effects.view_as(head), draw)
        return objective.loss

    def step(self, inputs: Any, noise: Tensor, batch: Batch) -> Tensor:
        """Take one step, and return its loss. No operation depends on any value."""
        loss = self.compute_gradients(inputs, noise, batch)
        self.optimizer.step()
        return loss

    def train(self, table: Any, batches: list[Batch]) -> Tensor:
        """Take a step on each batch of a table of inputs, and return their losses."""
        encoder, rng, losses = self.network.encoder, self._problem.rng, []
        run_step = self._graphs.run_step if self._is_capturable else operator.call
        with encoder.enable_training(self.optimizer.values.device, rng):
            for batch in batches:
                inputs = self.inputs.gather_rows(table, batch.rows)
                if self.architecture.noise:
                    input_noise = self._noise_pool.draw_like(inputs)
                    inputs.add_(input_noise, alpha=self.architecture.noise)
                inputs = encoder.augment_inputs(inputs, rng)
                noise = self._noise_pool.draw_like(self.posterior.mean)
                losses.append(run_step(self.step, inputs, noise, batch))
        return torch.stack(losses)

    def compute_validation_scores(self, table: Any, batches: list[Batch]) -> Tensor:
        """Return (n_outputs, n_members, n_bags), at the averaged posterior mean."""
        with substitute_values([self.optimizer.values], [self.optimizer.averages]):
            head, scores = self._compute_head(self.posterior.mean), []
            for batch in batches:
                inputs = self.inputs.gather_rows(table, batch.rows)
                output = self.network.forward(
                    inputs, head, batch.segments, batch.log_weights
                )
                scores.append(self.network.compute_scores(output, batch.bags.sizes))
            design = torch.cat([batch.bags.design for batch in batches], dim=1)
            return self.objective.compute_relative_scores(torch.cat(scores, 2), design)

    def save_checkpoint(self) -> None:
        """Keep a copy of the averaged parameters, on the device."""
        tensors = self.optimizer.averages, *self.network.encoder.get_buffers()
        self._checkpoint = [tensor.clone() for tensor in tensors]

    def export_checkpoint(self) -> tuple[FittedNetwork, NDArray]:
        """Return the checkpoint's network, not yet standardised, and prior variances.

        The variances have the shape (n_members, 2, n_outputs).
        """
        tensors = [self.optimizer.values, *self.network.encoder.get_buffers()]
        with substitute_values(tensors, self._checkpoint):
            variances = self.posterior.compute_prior_variances()[..., 0]
            return self._export_network(), variances.numpy(force=True)

    def _export_network(self) -> FittedNetwork:
        mean, pooling = self.posterior.mean, self.network.pooling
        noises = [self._noise_pool.draw_like(mean) for _ in range(constants.N_FOLDS)]
        effects = [mean, *(self.posterior.forward(noise).effects for noise in noises)]
        heads = torch.stack(list(map(self._compute_head, effects)))
        stored_heads = heads.permute(0, 1, 4, 2, 3).numpy(force=True)
        n_members, _, n_outputs, _ = mean.shape
        return FittedNetwork(
            transformer=self.inputs.transformer,
            columns=self.inputs.columns,
            n_inputs=self.inputs.n_values,
            encoder=self.network.encoder.export_state(),
            pooling=self.architecture.pooling,
            inverse_temperature=pooling.inverse_temperature,
            size_limits=pooling.size_limits,
            head=stored_heads[0],
            head_draws=stored_heads[1:],
            center=np.zeros((n_members, mean.shape[pooling.pooled_axis])),
            output_scale=np.ones((n_members, n_outputs)),
            weight=np.ones(n_outputs),
        )


def _compute_size_limits(sizes: NDArray) -> tuple[float, float]:
    """Return how far a sum may be extrapolated: by the ratio of the training sizes.

    Among bags of one size, nothing distinguishes a sum from a mean.
    """
    smallest, largest = float(sizes.min()), float(sizes.max())
    return smallest**2 / largest, largest**2 / smallest
