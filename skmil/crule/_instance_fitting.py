"""Train any classifier on the instances of bags."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil._base.nesting import takes_bags
from skmil._data import budgets
from skmil._data.bags import Bags
from skmil._data.inputs import naming_bad_values
from skmil._data.ragged import even_sample, offsets_of, owners
from skmil._data.tables import with_columns
from skmil._data.views import regroup
from skmil.conformal.cross_fitting import seeded_clone
from skmil.crule._default_classifier import DefaultInstanceModel
from skmil.crule._instance_scoring import InstanceScorer, read_instances
from skmil.crule._scored_bags import count_flags

_NEVER_THINNED = 16
_QUANTILES = 0.5, 0.9, 0.97, 0.99
_INSTANCES_FOR_QUANTILES = 10_000
# With fewer bags that show a positive instance, some folds would have none.
_BAGS_TO_TRUST_LABELS = 5


def instance_targets(
    bags: Bags, is_positive: NDArray, labels: NDArray | None
) -> NDArray:
    """Return the label that each instance trains on, or -1 to leave it out."""
    inherited = is_positive.astype(np.int8).repeat(bags.sizes)
    if labels is None:
        return inherited
    best_label = np.maximum.reduceat(labels, bags.offsets[:-1])
    if (best_label == 1).sum() >= min(_BAGS_TO_TRUST_LABELS, is_positive.sum()):
        return inherited * labels
    return inherited * (labels != 0)


def fit_instance_model(
    estimator: Any,
    bags: Bags,
    is_positive: NDArray,
    targets: NDArray,
    max_instances: int | str,
    seed: int,
) -> InstanceScorer:
    """Fit a clone of ``estimator`` to the labels 0 and 1.

    An estimator of bags gets the bags. Any other gets a table of at most
    ``max_instances`` instances, to which all bags contribute as evenly as they can.
    """
    model = seeded_clone(estimator, seed)
    with naming_bad_values(bags):
        if takes_bags(model):
            model.fit(*_with_lone_negatives(bags, is_positive, seed))
        else:
            budget = _budget(bags, is_positive, targets, max_instances)
            rows = _training_rows(bags, targets, budget, seed)
            if targets[rows].min() == targets[rows].max():
                raise ValueError(
                    "A training fold has no positive instance. Label positive "
                    "instances in more bags or groups, or pass no instance_labels."
                )
            table = with_columns(read_instances(bags, rows), bags.feature_names)
            is_default = isinstance(model, DefaultInstanceModel)
            extra = {"bag": owners(bags.sizes)[rows]} if is_default else {}
            model.fit(table, targets[rows].astype(np.int64), **extra)
    return InstanceScorer.of(model)


def negative_quantiles(
    model: InstanceScorer, bags: Bags, is_positive: NDArray
) -> NDArray:
    """Return 0, some upper quantiles of the negative instances' scores, and 1."""
    drawn = np.unique(_draw_negatives(bags, is_positive, _INSTANCES_FOR_QUANTILES, 0))
    scores = model.score(regroup(bags, drawn, np.ones_like(drawn)))
    return np.r_[0, np.quantile(scores, _QUANTILES), 1]


def _draw_negatives(bags: Bags, is_positive: NDArray, count: int, seed: int) -> NDArray:
    """Draw the positions of some instances of negative bags."""
    rng = np.random.default_rng(seed)
    donors = rng.choice(np.flatnonzero(~is_positive), count)
    return bags.offsets[donors] + rng.integers(bags.sizes[donors])


def _with_lone_negatives(
    bags: Bags, is_positive: NDArray, seed: int
) -> tuple[Bags, NDArray]:
    """Add some instances of negative bags as bags of one, and return all labels.

    An attention model never learns the score of an instance that it does not attend to,
    and would give such instances arbitrary scores once they stand alone.
    """
    lone = _draw_negatives(bags, is_positive, len(bags) // 2, seed)
    sizes = np.r_[bags.sizes, np.ones_like(lone)]
    extended = regroup(bags, np.r_[bags.offsets[:-1], lone], sizes)
    return extended, np.r_[is_positive, np.zeros_like(lone)]


def _budget(
    bags: Bags, is_positive: NDArray, targets: NDArray, max_instances: int | str
) -> int:
    if max_instances != "auto":
        return int(max_instances)
    budget = budgets.table_values() * bags.n_instances // bags.n_values
    if not np.array_equal(targets, is_positive.repeat(bags.sizes)):
        return budget
    # A huge bag still has only one label, and must not drown out the others.
    level = max(_NEVER_THINNED, np.median(bags.sizes))
    return min(budget, int(np.minimum(bags.sizes, level).sum()))


def _training_rows(bags: Bags, targets: NDArray, budget: int, seed: int) -> NDArray:
    if np.count_nonzero(targets >= 0) <= budget:
        return np.flatnonzero(targets >= 0)
    # A bag's positives form a stratum of their own, so that rare witnesses stay in.
    counts = np.column_stack([count_flags(targets == t, bags.sizes) for t in (0, 1)])
    drawn = even_sample(counts[counts > 0], budget, np.random.default_rng(seed))
    # Find the rows by counting: to sort all instances would take far more memory.
    starts = offsets_of(counts.ravel())
    stratum = starts.searchsorted(drawn, "right") - 1
    in_earlier_bags = counts.cumsum(axis=0) - counts
    rank = in_earlier_bags.ravel()[stratum] + drawn - starts[stratum]
    rows = [np.flatnonzero(targets == t)[rank[stratum % 2 == t]] for t in (0, 1)]
    return np.sort(np.concatenate(rows))
