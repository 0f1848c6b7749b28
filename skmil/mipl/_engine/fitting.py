"""One whole fit: search the architectures, then stack the remaining ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from skmil._data.bags import Bags
from skmil.mipl import _constants as constants
from skmil.mipl._engine.device import resolve_precision, use_matmul_dtype
from skmil.mipl._engine.device_bags import DeviceBags
from skmil.mipl._engine.likelihoods import Likelihood
from skmil.mipl._engine.objective import VARIANCE_EPSILON
from skmil.mipl._engine.prediction import Predictor, check_overflow
from skmil.mipl._engine.problem import Problem
from skmil.mipl._engine.replay import GraphPool
from skmil.mipl._engine.stacking import Stack, fit_stack
from skmil.mipl._engine.training import TrialTrainer
from skmil.mipl._fitted import FittedModel, FittedNetwork
from skmil.mipl._search import ArchitectureSearch
from skmil.mipl._settings import Settings


class Fit(NamedTuple):
    """A fitted model, and what the estimators report about it."""

    model: FittedModel
    stack: Stack
    prior_variances: NDArray
    loss_curve: NDArray
    validation_curve: dict[str, NDArray]
    search_results: dict[str, NDArray]
    resolved_params: dict[str, Any]


class _StandardizedNetwork(NamedTuple):
    """A network whose scores less ``mean`` are standardised in each member."""

    network: FittedNetwork
    mean: NDArray
    scores: NDArray


def fit_model(
    bags: Bags,
    groups: NDArray,
    likelihood: Likelihood,
    settings: Settings,
    device: torch.device,
    rng: np.random.Generator,
) -> Fit:
    """Fit FastMIPL to ``bags``, whose targets ``likelihood`` holds."""
    settings = replace(
        settings, precision=resolve_precision(settings.precision, device)
    )
    n_steps = None if settings.early_stopping else settings.max_iter
    with (
        # Inference mode makes each operation cheaper, but deep encoders need autograd.
        torch.inference_mode(settings.deep_encoder is None),
        torch.no_grad(),
        use_matmul_dtype(torch.float32, device),
        GraphPool(device) as graphs,
        tqdm(
            desc="FastMIPL", total=n_steps, disable=not settings.verbose
        ) as progress_bar,
    ):
        problem = Problem(bags, groups, likelihood, settings, device, rng)
        return _fit_problem(problem, TrialTrainer(problem, graphs, progress_bar))


def _fit_problem(problem: Problem, trainer: TrialTrainer) -> Fit:
    settings = problem.settings
    search = ArchitectureSearch(
        list(settings.architectures),
        trainer,
        problem,
        settings.early_stopping,
        n_batches=len(problem.bags) / settings.batch_size,
        compares_trials=len(problem.likelihood.split_outputs()) == 1,
    )
    search.run(settings.max_iter)
    loss_curve = trainer.get_loss_curve()
    kinds = search.get_remaining_kinds()
    networks, prior_variances = zip(
        *(trainer.trials[kind].export_checkpoint() for kind in kinds), strict=True
    )

    n_scores = len(kinds) * settings.n_members * problem.likelihood.n_outputs
    max_bags = max(constants.STEP_VALUES // n_scores, len(trainer.validation_bags))
    held_out_bags = np.sort(problem.shuffle_held_out_bags()[:max_bags])
    data = (
        problem.data.select_bags(held_out_bags) if len(held_out_bags) else problem.data
    )
    standardized = [_standardize_network(network, data) for network in networks]
    scores = np.stack([entry.scores for entry in standardized], axis=-1)
    stack = fit_stack(problem, held_out_bags, scores)

    fractions = stack.weights.sum(axis=1) / (stack.weights.sum() or 1)
    return Fit(
        model=_assemble_model(problem, standardized, stack),
        stack=stack,
        prior_variances=prior_variances[fractions.argmax()],
        loss_curve=loss_curve,
        validation_curve=search.get_validation_curve(),
        search_results=search.get_results(dict(zip(kinds, fractions, strict=True))),
        resolved_params=settings.get_resolved_params()
        | {"device": str(problem.device), "precision": settings.precision},
    )


def _standardize_network(
    network: FittedNetwork, data: DeviceBags
) -> _StandardizedNetwork:
    """Centre and scale each member on ``data``, and return its scores too."""
    predictor = Predictor(network, data.device, data.dtype)
    shape = len(data.bags), network.center.size
    pooled = torch.empty(shape, dtype=torch.float64, device=data.device)
    for bags, columns in predictor.iterate_pooled(data):
        pooled[bags] = columns
    center = predictor.pooling.compute_center(pooled)
    scores = predictor.score_pooled(pooled - center, data.bags.sizes).numpy(force=True)
    check_overflow(pooled.numpy(force=True)[:, None], data.bags.ids)
    output_scale = 1 / np.sqrt(scores.var(axis=0) + VARIANCE_EPSILON)
    center_array = center.numpy(force=True).reshape(network.center.shape)
    mean = scores.mean(axis=0) * output_scale
    return _StandardizedNetwork(
        replace(network, center=center_array, output_scale=output_scale),
        mean,
        scores * output_scale - mean,
    )


def _assemble_model(
    problem: Problem, standardized: Sequence[_StandardizedNetwork], stack: Stack
) -> FittedModel:
    """Combine the networks that have a positive weight with the fixed effects."""
    effects = problem.fixed_effects.to_original_units @ stack.effects
    intercept, networks = problem.likelihood.initial_intercept + effects[0], []
    for (network, mean, _), weight in zip(standardized, stack.weights, strict=True):
        intercept -= weight * mean.mean(axis=0)
        output_scale = weight * network.output_scale
        networks.append(replace(network, output_scale=output_scale, weight=weight))
    # Without any signal the best network stays, with no weight, to give attention.
    kept = [network for network in networks if network.weight.any()] or networks[:1]
    size_range = np.array([problem.bags.sizes.min(), problem.bags.sizes.max()])
    return FittedModel(kept, intercept, effects[1:-1].T, effects[-1], size_range)
