"""FastMIPL's pooling, posterior and gradients, against plain references."""

import numpy as np
import pytest
import torch
from helpers import planted
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import norm, truncnorm
from torch.distributions import MultivariateNormal, Normal, kl_divergence
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import tqdm

from skmil import FastMIPLClassifier
from skmil.mipl._architectures import ARCHITECTURES
from skmil.mipl._engine.likelihoods import (
    CandidateLikelihood,
    IndicatorLikelihood,
    IntervalLikelihood,
)
from skmil.mipl._engine.objective import VARIANCE_EPSILON
from skmil.mipl._engine.optimizer import Optimizer, ParameterGroup
from skmil.mipl._engine.posterior import DiagonalPosterior, FullPosterior
from skmil.mipl._engine.problem import Problem
from skmil.mipl._engine.replay import GraphPool
from skmil.mipl._engine.segments import Segments, compute_attention
from skmil.mipl._engine.training import TrialTrainer
from skmil.mipl._engine.trial import Trial
from skmil.mipl._settings import resolve_settings


def draw_normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


CPU = torch.device("cpu")


@pytest.mark.parametrize("sizes", [[3, 1, 4], [1, 2500, 1, 1024, 1025]])
@pytest.mark.parametrize("inverse_temperature", [1, 1e4])
def test_pooling_matches_a_loop(inverse_temperature, sizes):
    values = draw_normal(sum(sizes), 3)
    logits = inverse_temperature * (draw_normal(sum(sizes), 3, seed=1) - 5)
    segments = Segments.from_sizes(np.array(sizes), CPU)
    pooled, _, sums, _, weights = compute_attention(values, logits.clone(), segments)
    for bag, rows in enumerate(torch.arange(sum(sizes)).split(sizes)):
        expected = (logits[rows] * np.log(2)).softmax(dim=0)
        torch.testing.assert_close(weights[rows] / sums[bag], expected)
        torch.testing.assert_close(pooled[bag], (expected * values[rows]).sum(dim=0))


def test_the_optimizer_matches_adamw_without_bias_correction():
    parameter, expected = draw_normal(3, 2), draw_normal(3, 2)
    optimizer = Optimizer([ParameterGroup([parameter], 0.1, weight_decay=0.5)])
    reference = torch.optim.AdamW([expected], 0.1, (0.9, 0.97), weight_decay=0.5)
    # After this many steps, torch's bias correction is 1.
    moments = {"exp_avg": 0 * expected, "exp_avg_sq": 0 * expected}
    reference.state[expected] = moments | {"step": torch.tensor(1e4)}
    for seed in range(20):
        expected.grad = draw_normal(3, 2, seed=seed)
        parameter.grad += expected.grad
        optimizer.step()
        reference.step()
    torch.testing.assert_close(parameter, expected)


@pytest.mark.parametrize("is_random", [(1, 1), (0, 1), (1, 0)])
@pytest.mark.parametrize("family", [DiagonalPosterior, FullPosterior])
def test_the_kl_gradient_matches_torch_distributions(family, is_random):
    shape = n_members, _, n_classes, n_hidden = 3, 2, 4, 3
    flags = torch.tensor(is_random).double().view(2, 1, 1)
    posterior = family(draw_normal(*shape), 0.5, flags)
    for seed, parameter in enumerate(parameters := posterior.get_parameters()):
        step = 0.5 * draw_normal(*parameter.shape, seed=seed)
        parameter += step.tril(-1) if seed == 2 else step
        parameter.grad = torch.zeros_like(parameter)
    noise, grad_effects = draw_normal(*shape, seed=7), draw_normal(*shape, seed=8)
    posterior.backward(grad_effects, posterior.forward(noise), 0.3 * flags)

    for parameter in parameters:
        parameter.requires_grad_()
    # Draws are linear in the noise, so unit vectors reveal the covariance factor.
    units = torch.eye(2 * n_hidden).double().view(-1, 1, 2, 1, n_hidden)
    factor = torch.stack(
        [posterior.forward(u.expand(shape)).effects - posterior.mean for u in units], -1
    )
    kept = flags.bool().repeat_interleave(n_hidden)

    def compute_kl(prior_variances):
        total = 0
        for member, label in np.ndindex(n_members, n_classes):
            rows = factor[member, :, label].flatten(0, 1)[kept]
            mean = posterior.mean[member, :, label].flatten()[kept]
            variances = prior_variances[member, :, label].repeat_interleave(n_hidden)
            prior = MultivariateNormal(0 * mean, variances[kept].diag())
            total += kl_divergence(MultivariateNormal(mean, rows @ rows.T), prior)
        return total

    best = posterior.compute_prior_variances()
    assert compute_kl(best) < min(compute_kl(0.9 * best), compute_kl(1.1 * best))
    loss = (posterior.forward(noise).effects * grad_effects).sum() + 0.3 * compute_kl(
        best
    )
    expected = list(torch.autograd.grad(loss, parameters))
    expected[2:] = [lower.tril(-1) for lower in expected[2:]]
    torch.testing.assert_close([p.grad for p in parameters], expected)


def compute_reference_losses(likelihood, scores, targets, log_std):
    """Return the training loss of each member and bag, from torch's own functions."""
    if isinstance(likelihood, CandidateLikelihood):
        masked = scores + targets
        logistic = binary_cross_entropy_with_logits(
            scores, masked.detach().softmax(dim=0), reduction="none"
        )
        return scores.logsumexp(0) - masked.logsumexp(0) + logistic.sum(dim=0) / 2
    if isinstance(likelihood, IndicatorLikelihood):
        labels = targets.expand_as(scores)
        return binary_cross_entropy_with_logits(scores, labels, reduction="none").sum(0)
    distribution = Normal(scores[0].double(), log_std.exp())
    lower, upper, is_exact = targets
    probabilities = distribution.cdf(upper) - distribution.cdf(lower) + is_exact
    return -distribution.log_prob(lower).where(is_exact > 0, probabilities.log())


def compute_reference_loss(trial, inputs, batch):
    """Return the loss at the posterior mean, by a loop over the bags."""
    architecture, objective, bags = trial.architecture, trial.objective, batch.bags
    if not isinstance(inputs, torch.Tensor):
        inputs = torch.tensor(inputs.matrix.toarray()).float()
    beta, gamma = trial.posterior.mean.unbind(dim=1)
    hidden = trial.network.encoder.forward(inputs).movedim(-1, 0)
    hidden = hidden.reshape(len(inputs), -1, beta.shape[2])
    values = (hidden[:, :, None] * beta).sum(dim=3)
    logits = (hidden[:, :, None] * (beta + gamma)).sum(dim=3)
    if architecture.pooling == "unit":
        values = logits = hidden
    has_attention = architecture.pooling in ("class", "unit")
    logits = architecture.inverse_temperature * logits * has_attention
    logits = np.log(2) * (logits + batch.log_weights[..., None])
    masks = [batch.segments.ids == bag for bag in range(len(bags.sizes))]
    pooled = torch.stack([(logits[m].softmax(dim=0) * values[m]).sum(0) for m in masks])
    if architecture.pooling == "unit":
        pooled = (pooled[:, :, None] * beta).sum(dim=3)
    scores = pooled.permute(2, 1, 0) * (
        bags.sizes if architecture.pooling == "sum" else 1
    )

    scores = scores - (bags.weights * scores).sum(dim=2, keepdim=True)
    variance = (bags.weights * scores**2).sum(dim=2, keepdim=True)
    scores = (
        scores * objective.log_output_scale.exp() / (variance + VARIANCE_EPSILON).sqrt()
    )
    scores = scores + bags.baseline_scores + objective.fixed_effects @ bags.design
    losses = compute_reference_losses(
        objective.likelihood, scores, bags.targets, objective.log_residual_std
    )
    return (losses * bags.weights).sum()


def make_likelihoods(y):
    is_class = y[:, None] == np.arange(3)
    return {
        "candidates": CandidateLikelihood(is_class | np.roll(is_class, 1, axis=0)),
        "labels": IndicatorLikelihood(is_class),
        "intervals": IntervalLikelihood(np.c_[y - 1.0, y - 1 + np.arange(len(y)) % 2]),
    }


@pytest.mark.parametrize(
    ("parameters", "target", "form"),
    [
        *(({"kinds": kind}, "candidates", "dense") for kind in ARCHITECTURES),
        *(
            ({"kinds": k}, "candidates", "sparse")
            for k in ("components", "detectors", "linear")
        ),
        ({"kinds": "components", "attention": False}, "labels", "dense"),
        ({"kinds": "detectors"}, "intervals", "dense"),
        ({"kinds": "components"}, "labels", "large"),
        ({"kinds": "detectors"}, "labels", "large"),
        ({"instance_shape": (2, 3)}, "candidates", "dense"),
        ({"encoder": torch.nn.Linear(6, 4)}, "candidates", "dense"),
    ],
)
def test_written_out_gradients_match_autograd(parameters, target, form, monkeypatch):
    bags, y = planted(24, n_classes=3)
    if form == "sparse":
        table = sparse.hstack(
            [bags.instances(), sparse.csr_array((bags.n_instances, 3000))]
        )
        bags = bags.with_instances(table.tocsr())
    model = FastMIPLClassifier(precision="float32", kl_weight=0, **parameters)
    model.set_params(max_batch_instances=120 if form == "large" else "auto")
    settings = resolve_settings(model.get_params(deep=False), bags)
    likelihood, rng = make_likelihoods(y)[target], np.random.default_rng(0)
    problem = Problem(bags, np.arange(24), likelihood, settings, CPU, rng)

    def record_step(trial, inputs, noise, batch):
        steps.append((trial, inputs, batch))
        return take_step(trial, inputs, noise, batch)

    steps, take_step = [], Trial.step
    monkeypatch.setattr(Trial, "step", record_step)
    with torch.no_grad():
        trainer = TrialTrainer(problem, GraphPool(CPU), tqdm(disable=True))
        trainer.train(list(trainer.trials), 5)
    trial, inputs, batch = steps[-1]
    assert (len(batch.log_weights.unique()) > 2) == (form == "large")

    with torch.no_grad(), trial.network.encoder.enable_training(CPU, rng):
        trial.compute_gradients(inputs, torch.zeros_like(trial.posterior.mean), batch)
    parameters = [
        trial.posterior.mean,
        *trial.network.encoder.get_parameters(),
        *trial.objective.get_parameters(),
    ]
    for parameter in parameters:
        parameter.requires_grad_()
    loss = compute_reference_loss(trial, inputs, batch)
    expected = torch.autograd.grad(loss, parameters, materialize_grads=True)
    assert expected[0].abs().max() > 0.01
    actual = [parameter.grad for parameter in parameters]
    torch.testing.assert_close(actual, list(expected), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_interval_loss_is_accurate_in_the_far_tails(sign):
    bounds = np.sort(sign * np.array([[50, np.inf], [-np.inf, 50], [30, 30.5]]))
    likelihood = IntervalLikelihood(bounds)
    targets = torch.from_numpy(likelihood.targets.T[:, None])
    scores, log_std = torch.zeros(1, 1, 3).double(), torch.tensor(0.0).double()
    losses, grad_scores, _ = likelihood.compute_loss(scores, targets, log_std)
    assert_allclose(losses[0], -norm.logsf([50, -np.inf, 30]), atol=1e-6)
    assert_allclose(-grad_scores[0, 0], truncnorm.mean(*bounds.T), atol=1e-6)
