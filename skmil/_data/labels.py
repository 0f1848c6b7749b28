"""The one path from any accepted ``y`` to a mask of candidate labels."""

import warnings
from collections.abc import Mapping, Set
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.validation import check_consistent_length, column_or_1d

from skmil._data.bags import Bags
from skmil._data.label_text import (
    MISSING_TEXT,
    find_joined,
    find_lookalikes,
    parse_printed,
)
from skmil._data.positive_class import positive_column
from skmil._data.ragged import number_by_appearance, owners
from skmil._data.tables import column_names, describe_bag, frame_values, object_array
from skmil._data.views import in_bag_order, is_plain_table
from skmil._data.witness_side import witnesses_are_negative

_COLLECTIONS = (Set, list, tuple, np.ndarray)
_USE_THE_REGRESSOR = "To predict a number, use FastMIPLRegressor."
# Up to this many distinct numbers may be classes, however few the bags.
_FEW_CLASSES = 10
# The limit on n_bags * n_classes: a mask of 1 GiB.
_MAX_MASK_SIZE = 2**30


class Candidates(NamedTuple):
    """The candidate labels of some bags.

    Attributes
    ----------
    mask : ndarray of bool, shape (n_bags, n_classes)
        Whether each class is a candidate for each bag.
    classes : ndarray of shape (n_classes,)
        The class of each column.
    """

    mask: NDArray
    classes: NDArray


def as_candidates(
    y: Any, ids: NDArray | None = None, classes: ArrayLike | None = None
) -> Candidates:
    """Read plain labels, sets, a 0/1 matrix or a boolean frame.

    Parameters
    ----------
    y : array-like, sequence of sets or frame
        The labels.
    ids : ndarray of shape (n_bags,), default=None
        The bags that ``y`` must match in number, to be named in errors.
    classes : array-like of shape (n_classes,), default=None
        The columns to return, which also name the columns of a bare matrix. Labels
        outside them are left out. By default, the classes in ``y``, sorted.

    Returns
    -------
    Candidates
        The mask and its classes.
    """
    found = _read(y, ids, classes)
    has_candidate = found.mask.any(axis=1)
    if not has_candidate.all():
        bag = describe_bag(ids, int(has_candidate.argmin()))
        raise ValueError(
            f"The candidate set of {bag} is empty. If nothing is known of its label, "
            "make every class a candidate. If all the labels of a bag are true, and it "
            'may have none, use FastMIPLClassifier(multilabel=True), and target="multi'
            'label" in skmil.io.'
        )
    return _select(found, classes)


def bag_candidates(y: Any, bags: Bags, classes: ArrayLike | None = None) -> Candidates:
    """Read the labels of ``bags``, as :func:`as_candidates` does."""
    return as_candidates(in_bag_order(y, bags), bags.ids, classes)


def as_indicators(
    y: Any, bags: Bags | None, classes: ArrayLike | None = None
) -> Candidates:
    """Read the true labels of ``bags``, of which each may have several or none.

    ``y`` and ``classes`` are as in :func:`as_candidates`, but a frame of one column is
    a matrix too. Without ``bags``, errors name a bag by its position.
    """
    ids = None if bags is None else bags.ids
    return _select(_read(in_bag_order(y, bags), ids, classes, narrowest=1), classes)


def share_inside(y: Any, predicted: Any, classes: Any, weights: Any) -> float:
    """Return the weighted share of predicted labels that are candidates in ``y``."""
    mask, classes = as_candidates(y, classes=classes)
    is_predicted = as_candidates(predicted, classes=classes).mask
    check_consistent_length(mask, is_predicted, weights)
    return float(np.average((mask & is_predicted).any(axis=1), weights=weights))


def training_candidates(y: Any, bags: Bags) -> Candidates:
    """Read ``y`` for a fit, which needs two classes and a bag for each of them."""
    mask, classes = bag_candidates(y, bags)
    is_used = mask.any(axis=0)
    if is_used.sum() < 2:
        raise ValueError(
            f"y has only one class, {classes[is_used].tolist()[0]!r}; a classifier "
            "needs bags of at least two classes."
        )
    if not is_used.all():
        raise ValueError(
            f"The classes {classes[~is_used].tolist()} are never a candidate, so they "
            "cannot be learnt. Drop their columns from y. (cross_val_predict also "
            "blanks a column that is a candidate for every bag.)"
        )
    are_many = len(classes) > max(_FEW_CLASSES, len(bags) / 2)
    if are_many and classes.dtype.kind in "iuf" and mask.sum() == len(bags):
        raise ValueError(
            f"Unknown label type: y has {len(classes)} different numbers for "
            f"{len(bags)} bags, so they seem to be measurements. {_USE_THE_REGRESSOR} "
            "If they are classes, pass them as text."
        )
    twin = first_twin(mask)
    if len(classes) > 2 and (is_copy := twin != np.arange(len(twin))).any():
        warnings.warn(
            f"The classes {classes[twin == twin[is_copy.argmax()]].tolist()} are only "
            "ever candidates together, so nothing in y tells them apart. Merge them, "
            "or add bags that have one without the other.",
            stacklevel=4,
        )
    return Candidates(mask, classes)


def first_twin(mask: NDArray) -> NDArray:
    """Return, for each class, the first that is a candidate for just the same bags."""
    first, number = number_by_appearance(object_array(c.tobytes() for c in mask.T))
    return first[number]


def binary_labels(y: Any, bags: Bags, pos_label: Any) -> tuple[NDArray, NDArray, Any]:
    """Read ``y`` for a binary fit.

    Returns
    -------
    is_positive : ndarray of bool, shape (n_bags,)
        Whether each bag has the positive label.
    classes : ndarray of shape (2,)
        The two classes, sorted.
    pos_label : label
        The positive class.
    """
    mask, classes = training_candidates(y, bags)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes. "
            "Use FastMIPLClassifier, or OneVsRestClassifier with a 0/1 column for each "
            "finding and none for the healthy bags. Given plain labels, that wrapper "
            "always picks a class, and so keeps no false-positive rate."
        )
    is_ambiguous = mask.all(axis=1)
    if is_ambiguous.any():
        bag = describe_bag(bags.ids, is_ambiguous.argmax())
        raise ValueError(
            f"Both classes are candidates for {bag}. Drop such bags, or use "
            "FastMIPLClassifier."
        )
    positive = positive_column(classes, pos_label, strict=not is_plain_table(bags))
    if witnesses_are_negative(bags, mask[:, positive]):
        chosen, other = classes[[positive, 1 - positive]].tolist()
        warnings.warn(
            f"The positive class is {chosen!r}, but the instances that set the classes "
            f"apart lie in the negative class, {other!r}. You may want "
            f"pos_label={other!r}. Note that cross_val_predict, voting and stacking "
            "recode the labels as 0 and 1 in sorted order; give them a y that is True "
            "for the positive class.",
            stacklevel=4,
        )
    return mask[:, positive], classes, classes[positive]


def as_numbers(y: Any, bags: Bags | None) -> NDArray:
    """Read a numeric target as floats: a vector, or a matrix such as of intervals."""
    entries = label_array(in_bag_order(y, bags))
    _check_length(entries, None if bags is None else bags.ids)
    try:
        return entries.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A numeric y must hold only numbers: {error}") from error


def candidate_frame(mask: NDArray, classes: NDArray) -> Any:
    """Return a boolean pandas frame, or an array of sets if pandas is absent."""
    try:
        import pandas
    except ImportError:
        return object_array(frozenset(classes[row].tolist()) for row in mask)
    return pandas.DataFrame(mask, columns=classes.tolist())


def label_array(y: Any) -> NDArray:
    """Return a 2-D array for a matrix, and otherwise one entry for each bag."""
    if y is None:
        raise ValueError("This call requires y to be passed, but the target y is None.")
    if isinstance(y, Mapping) and not sparse.issparse(y):
        raise ValueError("y is a dict. Pass its values, in the order of the bags.")
    if column_names(y) is not None:
        return frame_values(y)
    if sparse.issparse(y):
        return y.toarray()
    entries = np.asarray(y) if hasattr(y, "__array__") else object_array(y)
    if entries.ndim not in (1, 2):
        raise ValueError(f"y must have one or two dimensions, not {entries.shape}.")
    if entries.ndim == 1 and entries.dtype == object:
        kinds = set(map(type, entries))
        are_rows = all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds)
        if are_rows and len(set(map(len, entries))) == 1:
            return np.array(entries.tolist())
    return entries


def _read(y: Any, ids: NDArray | None, classes: Any, narrowest: int = 2) -> Candidates:
    """Read ``y`` as a matrix if it has at least ``narrowest`` columns."""
    names, entries = column_names(y), label_array(y)
    _check_length(entries, ids)
    if entries.dtype.names:
        raise ValueError(
            f"Unknown label type: y has the fields {entries.dtype.names}, as survival "
            f"times do. {_USE_THE_REGRESSOR} It takes censored times as intervals."
        )
    if entries.ndim == 2 and entries.shape[1] >= narrowest:
        if names is None:
            names = _name_columns(entries.shape[1], classes)
        return _from_matrix(entries, names, ids)
    if entries.ndim == 2:
        entries = column_or_1d(entries, warn=True)
    found = _from_labels(entries, ids)
    if any(isinstance(label, str) for label in found.classes[:1]):
        _refuse_misleading_text(entries, ids, [] if classes is None else list(classes))
    return found


def _check_length(entries: NDArray, ids: NDArray | None) -> None:
    if ids is not None and len(entries) != len(ids):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(ids)} bags, but y has "
            f"length {len(entries)}. y needs one label or candidate set for each bag, "
            "not for each instance."
        )


def _refuse_misleading_text(entries: NDArray, ids: NDArray | None, known: list) -> None:
    """Refuse text that would silently become a class of its own.

    The ``known`` classes, and labels inside a set, are taken as they are written.
    """
    labels = entries.tolist()
    distinct = dict.fromkeys(label for label in labels if isinstance(label, str))
    texts = [text for text in distinct if text not in known]
    known = [label for label in known if isinstance(label, str)]

    def refuse(text: str, fault: str) -> ValueError:
        return ValueError(
            f"In y, the label {text!r} of {describe_bag(ids, labels.index(text))} "
            f"{fault}. If it is a class of its own, put each label in a set: "
            "[{label} for label in y]."
        )

    use_sets = "Write candidates as sets, or let a reader in skmil.io parse the text"
    for text in texts:
        if text.strip() in MISSING_TEXT:
            raise refuse(text, "stands for a missing label")
        if parse_printed(text) is not None:
            raise refuse(text, f"looks like a printed list. {use_sets}")
    if joined := find_joined(texts, known):
        raise refuse(joined[0], f"looks like several candidates. {use_sets}")
    # Known classes that look alike are meant to differ.
    if pair := find_lookalikes(texts if find_lookalikes(known) else known + texts):
        raise refuse(pair[1], f"differs from {pair[0]!r} only in how it is typed")


def _name_columns(n_columns: int, classes: ArrayLike | None) -> list[Any]:
    names = list(range(n_columns)) if classes is None else np.asarray(classes).tolist()
    if len(names) != n_columns:
        raise ValueError(
            f"y has {n_columns} columns, but there are {len(names)} classes."
        )
    return names


def _from_matrix(matrix: NDArray, names: list[Any], ids: NDArray | None) -> Candidates:
    mask = matrix == 1
    is_valid = (mask | (matrix == 0)).all(axis=1)
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"A 2-D y is a matrix of 0 and 1 with a column for each class, but the row "
            f"of {describe_bag(ids, row)} is {matrix[row]}. To list each bag's "
            "candidates, use sets: [set(row) for row in y]. " + _USE_THE_REGRESSOR
        )
    classes, codes = _encode(object_array(names))
    if len(classes) < len(names):
        raise ValueError(f"The columns of y repeat a class: {names}.")
    return Candidates(mask[:, codes.argsort()], classes)


def _from_labels(entries: NDArray, ids: NDArray | None) -> Candidates:
    labels, bag = entries, np.arange(len(entries))
    if entries.dtype == object and any(
        issubclass(kind, _COLLECTIONS) for kind in set(map(type, entries))
    ):
        sets = [e if isinstance(e, _COLLECTIONS) else (e,) for e in entries]
        labels = object_array(chain.from_iterable(sets))
        bag = owners(np.fromiter(map(len, sets), np.int64))
    if (missing := is_missing(labels)).any():
        raise ValueError(
            "Input y contains NaN, infinity or a missing label, first for "
            f"{describe_bag(ids, bag[missing.argmax()])}."
        )
    classes, codes = _encode(labels)
    if classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise ValueError(
            "Unknown label type: continuous. y must hold classes, not measurements. "
            f'{_USE_THE_REGRESSOR} In skmil.io, pass target="numeric".'
        )
    if len(entries) * len(classes) > _MAX_MASK_SIZE:
        raise ValueError(
            f"y has {len(classes)} classes for {len(entries)} bags, but their product "
            f"is limited to {_MAX_MASK_SIZE:,}. Check that y holds classes, not ids or "
            f'measurements. {_USE_THE_REGRESSOR} In skmil.io, pass target="numeric".'
        )
    mask = np.zeros((len(entries), len(classes)), dtype=bool)
    mask[bag, codes] = True
    return Candidates(mask, classes)


def is_missing(values: NDArray) -> NDArray:
    """Mark None, NaN, infinity and pandas' missing values."""
    if values.dtype.kind in "fmM":
        return ~np.isfinite(values)
    if values.dtype == object and set(map(type, values)) != {str}:
        spellings = {"None", "nan", "inf", "-inf", "<NA>", "NaT"}
        gaps = {
            v for v in set(values) if not isinstance(v, str) and str(v) in spellings
        }
        if gaps:
            return np.fromiter((value in gaps for value in values), bool)
    return np.zeros(len(values), dtype=bool)


def _encode(labels: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sorted classes, and the position of each label among them."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    try:
        classes = sorted(
            set(labels), key=lambda c: c.value if isinstance(c, Enum) else c
        )
    except TypeError as error:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"Unknown label type: y mixes labels that cannot be sorted, of {kinds}."
        ) from error
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int64)
    if all(np.isscalar(c) and not isinstance(c, Enum) for c in classes):
        return np.array(classes), codes
    return object_array(classes), codes


def _select(found: Candidates, wanted: ArrayLike | None) -> Candidates:
    if wanted is None:
        return found
    classes = np.asarray(wanted)
    column_of = {label: column for column, label in enumerate(found.classes.tolist())}
    columns = [column_of.get(label, -1) for label in classes.tolist()]
    if len({isinstance(c, str) for c in (*found.classes[:1], *classes[:1])}) > 1:
        raise ValueError(
            f"Mix of label types: y holds {found.classes[:5].tolist()}, but the "
            f"classes are {classes[:5].tolist()}."
        )
    # The padding is column -1: a class that y never names.
    return Candidates(np.pad(found.mask, ((0, 0), (0, 1)))[:, columns], classes)
