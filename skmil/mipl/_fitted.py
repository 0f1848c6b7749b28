"""A fitted model, held as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil._data.state import stored_as


@stored_as(
    "mipl_network",
    keys="transformer columns n_inputs encoder pooling sharpness size_limits head "
    "head_draws center gain weight",
)
@dataclass(eq=False)
class FittedNetwork:
    """The members of one kind. Each pools some columns, and reads scores from them.

    Attributes
    ----------
    transformer : transformer or None
        The fixed map of the features.
    columns : ndarray of int or None
        For instances that stay sparse, the features that the members read.
    n_inputs : int
        The most values that an instance has before the encoder.
    encoder : dict
        The learnt map, in its stored form.
    pooling : {"class", "unit", "mean", "sum"}
        How instances are pooled. The columns are hidden units under "unit", and
        otherwise the outputs themselves.
    inverse_temperature : float
        Under "unit", the factor that makes a unit's activation its attention logit.
    size_limits : tuple of float
        Under "sum", a bag counts as at least and at most this many instances.
    head : ndarray of shape (n_members, n_hidden, 2, n_outputs)
        The weights that give values and attention logits, at the posterior mean.
    head_draws : ndarray of shape (n_draws, n_members, n_hidden, 2, n_outputs)
        Heads drawn from the posterior, once.
    center : ndarray of shape (n_members, n_columns)
        What is subtracted from the pooled columns.
    output_scale : ndarray of shape (n_members, n_outputs)
        The factor on each member's score. It includes ``weight``.
    weight : ndarray of shape (n_outputs,)
        The weight of the kind.
    """

    transformer: Any
    columns: NDArray | None
    n_inputs: int
    encoder: dict[str, Any]
    pooling: str
    inverse_temperature: float
    size_limits: tuple[float, float]
    head: NDArray
    head_draws: NDArray
    center: NDArray
    output_scale: NDArray
    weight: NDArray

    def select_outputs(self, outputs: NDArray, scale: float) -> "FittedNetwork":
        """Return the network with its outputs selected by index, and scaled."""
        return replace(
            self,
            head=self.head.take(outputs, axis=-1),
            head_draws=self.head_draws.take(outputs, axis=-1),
            center=self.center if self.pooling == "unit" else self.center[:, outputs],
            output_scale=scale * self.output_scale[:, outputs],
            weight=self.weight[outputs],
        )


@stored_as(
    "mipl_model",
    keys="networks intercept covariate_coef size_coef size_range",
)
@dataclass
class FittedModel:
    """Scores as fixed effects, plus the mean score of each network's members.

    Attributes
    ----------
    networks : list of FittedNetwork
        One for each kind with a positive weight.
    intercept : ndarray of shape (n_outputs,)
        The constant fixed effect.
    covariate_coef : ndarray of shape (n_outputs, n_covariates)
        The effects of the covariates, in their own units.
    size_coef : ndarray of shape (n_outputs,)
        The effect of the log of a bag's size.
    size_range : ndarray of shape (2,)
        The smallest and largest size in training. The effect is flat beyond them.
    """

    networks: list[FittedNetwork]
    intercept: NDArray
    covariate_coef: NDArray
    size_coef: NDArray
    size_range: NDArray

    def select_outputs(
        self, outputs: NDArray, scale: float, shift: Any
    ) -> "FittedModel":
        """Return the model with its outputs selected by index, scaled and shifted."""
        return FittedModel(
            [network.select_outputs(outputs, scale) for network in self.networks],
            scale * self.intercept[outputs] + shift,
            scale * self.covariate_coef[outputs],
            scale * self.size_coef[outputs],
            self.size_range,
        )

    def compute_baseline(self, covariates: NDArray, sizes: NDArray) -> NDArray:
        """Return the fixed effects, of shape (n_bags, n_outputs)."""
        size_effect = np.outer(np.log(sizes.clip(*self.size_range)), self.size_coef)
        return self.intercept + covariates @ self.covariate_coef.T + size_effect
