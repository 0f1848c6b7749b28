"""Get one score for each instance from any fitted classifier."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from skmil._base.nesting import may_take_nan, takes_bags
from skmil._data.bags import Bags
from skmil._data.inputs import naming_bad_values
from skmil._data.state import stored_as
from skmil._data.tables import Table, with_columns
from skmil._data.views import chunk_positions, describe_instance, regroup

PRECOMPUTED = "precomputed"
_RESPONSE_METHODS = "predict_proba", "decision_function", "predict"


def check_can_score(estimator: Any) -> None:
    """Raise unless ``estimator`` gives higher scores to more positive instances."""
    can_respond = any(hasattr(estimator, name) for name in _RESPONSE_METHODS)
    if not can_respond or _kind(estimator) not in ("classifier", "regressor", None):
        raise ValueError(
            f"estimator must be a classifier with one of {_RESPONSE_METHODS}; got "
            f'{estimator!r}. For other scores, use estimator="precomputed".'
        )


def _kind(estimator: Any) -> str | None:
    has_tags = isinstance(estimator, BaseEstimator)
    return get_tags(estimator).estimator_type if has_tags else None


@stored_as(
    "instance_scorer",
    keys="estimator method positive takes_bags takes_nan rescaling",
)
class InstanceScorer(NamedTuple):
    """A fitted classifier, and how to read the score of the positive class from it.

    ``rescaling``, if any, has two rows: some scores, and what they are to become.
    """

    estimator: Any
    method: str
    positive: Any
    takes_bags: bool
    takes_nan: bool
    rescaling: NDArray | None = None

    @classmethod
    def of(cls, estimator: Any, positive: Any = 1) -> "InstanceScorer":
        """Wrap ``estimator``, whose label for positive instances is ``positive``."""
        if isinstance(estimator, str):
            return cls(estimator, PRECOMPUTED, positive, False, False)
        method = next(name for name in _RESPONSE_METHODS if hasattr(estimator, name))
        traits = takes_bags(estimator), may_take_nan(estimator)
        return cls(estimator, method, positive, *traits)

    def natural_threshold(self, scores: NDArray) -> float:
        """Return the threshold at which the classifier itself would flag."""
        if self.method == PRECOMPUTED:
            return 0.5 if scores.min() >= 0 and scores.max() <= 1 else 0.0
        return 0.0 if self.method == "decision_function" else 0.5

    def score(self, bags: Bags) -> NDArray:
        """Score all instances of checked bags, a chunk at a time."""
        scores = np.empty(bags.n_instances)
        # The caller has looked for NaN already, unless the classifier may want it.
        with naming_bad_values(bags), config_context(assume_finite=not self.takes_nan):
            for rows in chunk_positions(bags):
                scores[rows] = self._respond(self._as_input(bags, rows))
        if np.isnan(scores).any():
            bag = describe_instance(bags, int(np.isnan(scores).argmax()))
            raise ValueError(f"The instance classifier gave a score of NaN in {bag}.")
        # Thresholds lie halfway between scores, which needs them finite.
        return self.rescale(scores.clip(-1e300, 1e300, out=scores))

    def rescale(self, scores: NDArray) -> NDArray:
        """Map the classifier's own scores through ``rescaling``."""
        return scores if self.rescaling is None else np.interp(scores, *self.rescaling)

    def _as_input(self, bags: Bags, rows: slice) -> Any:
        if self.takes_bags:
            positions = np.arange(rows.start, rows.stop)
            return regroup(bags, positions, np.ones_like(positions))
        table = read_instances(bags, rows)
        if self.method == PRECOMPUTED:
            return table.toarray() if bags.is_sparse else table
        return with_columns(table, getattr(self.estimator, "feature_names_in_", None))

    def _respond(self, X: Any) -> NDArray:
        if self.method == PRECOMPUTED:
            return X[:, 0]
        response = np.asarray(getattr(self.estimator, self.method)(X))
        if self.method == "predict":
            is_score = _kind(self.estimator) == "regressor"
            return response.ravel() if is_score else response == self.positive
        classes = list(getattr(self.estimator, "classes_", [0, 1]))
        if self.positive not in classes:
            raise ValueError(
                "The instance classifier kept its own classes when fitted to 0 and 1. "
                "If part of it is frozen, wrap the whole of it in FrozenEstimator."
            )
        column = classes.index(self.positive)
        if response.ndim == 2:
            return response[:, column]
        return response if column == 1 else -response


def read_instances(bags: Bags, rows: slice | NDArray) -> Table:
    """Return some instances, in a type that classifiers compute well in."""
    # scikit-learn would compute in float16, or spend twice the memory on float64.
    table = bags.instances(rows)
    return table.astype(np.float32) if table.dtype == np.float16 else table


def frozen_positive(estimator: Any, classes: NDArray, positive: int) -> Any:
    """Return the label that an already fitted classifier gives positive instances."""
    own = list(getattr(estimator, "classes_", [0, 1]))
    if set(own) in ({0, 1}, {-1, 1}) and set(own) != set(classes.tolist()):
        return 1
    if classes[positive] not in own:
        raise ValueError(
            f"The frozen estimator's classes, {np.array(own).tolist()}, lack the "
            f"positive label {classes.tolist()[positive]!r}. Fit it on the bags' "
            "labels, or on 0 and 1."
        )
    return classes[positive]
