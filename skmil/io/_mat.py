"""Bags from the MATLAB files that multi-instance benchmarks come in."""

import warnings
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skmil._base.parameters import check_option
from skmil._data.bags import Bags
from skmil._data.labels import as_candidates, as_numbers, candidate_frame
from skmil._data.side_information import Joined
from skmil._data.tables import object_array
from skmil._data.views import has_own_ids
from skmil.io._label_columns import class_numbers, label_columns, restatements
from skmil.io._labels import check_target
from skmil.io._long_table import LongTable, as_list, simplest
from skmil.io._mat_variables import load_variables

Variables = dict[str, Any]
# In a file with fewer bags, one that disagrees is too many to call a column the label.
_FEWEST_TO_OVERLOOK_ONE = 6


class _Content(NamedTuple):
    """The bags, their true labels, and their candidates if they have any."""

    bags: Bags
    y: Any
    candidates: Any = None


def read_mat(
    path: str | PathLike,
    *,
    variables: Any = None,
    features_in: str = "auto",
    labels: str = "candidates",
    target: str = "classes",
) -> tuple[Bags, Any]:
    """Read a MATLAB file in one of four layouts. Version 7.3 needs h5py.

    - A cell array with a row for each bag: its instances and its label; or, as in the
      MIPL benchmarks, its instances, its candidates and its true label.
    - A cell vector of bags beside a vector or cell vector of labels, or a matrix of
      multiple labels.
    - Andrews': ``features``, ``labels`` and ``bag_ids``, with a row for each instance.
    - A PRTools ``dataset`` with ``milbag`` identifiers.

    Where instances have labels, a bag takes the highest. Some files repeat the label as
    the last feature. A column whose maximum in each bag restates the bag's label is
    therefore removed, with a warning unless it is the last and agrees in every bag. If
    it varies within bags, it becomes their ``instance_labels``.

    Parameters
    ----------
    path : str or path
        The file.
    variables : str or list of str, default=None
        The variables to read, such as ``["train_bags", "train_labels"]`` in a file that
        also has test data. By default, all.
    features_in : {"auto", "columns", "rows"}, default="auto"
        Where the features lie in each cell of a cell array. ``"auto"`` takes the rows
        if the bags differ in width but not in height. Bags of one size do not show it,
        and are read with the features in the columns.
    labels : {"candidates", "true"}, default="candidates"
        Which to return from a file that has both.
    target : {"classes", "multilabel", "numeric"}, default="classes"
        What the labels are, as in :func:`from_frame`. Multiple labels are a matrix with
        1 for a true label, and 0 or -1 elsewhere; their classes count from 1.

    Returns
    -------
    bags : Bags
        The bags.
    y : ndarray or DataFrame of bool
        The labels as the file numbers them, or a column for each class if there are
        candidate sets or multiple labels.

    See Also
    --------
    read_arff : Read the files of Weka and KEEL.
    """
    check_option("features_in", features_in, ("auto", "columns", "rows"))
    check_option("labels", labels, ("candidates", "true"))
    check_target(target)
    held = load_variables(path)
    if unknown := [name for name in as_list(variables) if name not in held]:
        raise ValueError(f"{path} has no variables {unknown}; it has {list(held)}.")
    chosen = {name: held[name] for name in as_list(variables) or held}
    if target == "multilabel":
        content = _cell_vector(chosen, features_in, is_multilabel=True)
    else:
        content = (
            _cell_rows(chosen, features_in)
            or _cell_vector(chosen, features_in, is_multilabel=False)
            or _andrews(chosen)
            or _prtools(chosen)
        )
    if content is None:
        found = ", ".join(f"{k} ({v.dtype}, shape {v.shape})" for k, v in held.items())
        raise ValueError(
            f"{path} is in no known layout of bags. It holds: {found}. If these are "
            "several data sets, name one set of bags and their labels in variables. "
            'For a matrix of labels, pass target="multilabel".'
        )
    bags, y, candidates = content
    bags = _without_label_columns(bags, y)
    if target == "numeric":
        return bags, as_numbers(y, bags)
    return bags, y if labels == "true" or candidates is None else candidates


def _dense(array: Any) -> NDArray:
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


def _vector(array: Any) -> NDArray:
    """Flatten numbers, padded text, or a cell array of either."""
    flat = _dense(array).ravel()
    if flat.dtype == object:
        flat = np.array([cell.item() for cell in flat])
    if flat.dtype.kind == "U":
        return np.strings.strip(flat)
    # Integers stay exact, as ids beyond 2**53 need.
    is_whole = flat.dtype.kind in "bi" or (
        flat.dtype.kind == "u" and (flat < 2**63).all()
    )
    return flat.astype(np.int64, copy=False) if is_whole else simplest(flat)


def _cells_of_bags(variables: Variables) -> list[NDArray]:
    cells = (
        v for v in variables.values() if v.dtype == object and v.ndim == 2 and v.size
    )
    return [
        c
        for c in cells
        if c.flat[0].dtype.kind in "biuf" and c.flat[0].ndim == 2
        if any(cell.shape != (1, 1) for cell in c.flat)  # Scalars are labels.
    ]


def _as_bags(cells: NDArray, features_in: str) -> Bags:
    tables = list(map(_dense, cells))
    if features_in == "auto":
        n_heights, n_widths = (len({t.shape[axis] for t in tables}) for axis in (0, 1))
        features_in = "rows" if n_heights == 1 < n_widths else "columns"
    return Bags([table.T for table in tables] if features_in == "rows" else tables)


def _cell_rows(variables: Variables, features_in: str) -> _Content | None:
    tables = [
        cells
        for cells in _cells_of_bags(variables)
        if cells.shape[1] in (2, 3) and all(cell.size == 1 for cell in cells[:, -1])
    ]
    if len(tables) != 1:
        return None
    cells, candidates = tables[0], None
    y = _vector(cells[:, -1])
    if cells.shape[1] == 3:
        sets = object_array(set(_vector(cell).tolist()) for cell in cells[:, 1])
        for bag, (members, label) in enumerate(zip(sets, y.tolist(), strict=True)):
            if label not in members:
                raise ValueError(
                    f"The true label of bag {bag}, {label!r}, is not among its "
                    f"candidates {members}. Candidates must be listed by label."
                )
        candidates = candidate_frame(*as_candidates(sets))
    return _Content(_as_bags(cells[:, 0], features_in), y, candidates)


def _cell_vector(
    variables: Variables, features_in: str, *, is_multilabel: bool
) -> _Content | None:
    vectors = [cells for cells in _cells_of_bags(variables) if 1 in cells.shape]
    if len(vectors) != 1:
        return None
    cells = vectors[0].ravel()
    labels = [
        v
        for v in variables.values()
        if v is not vectors[0] and v.ndim == 2 and len(cells) in v.shape
        if (min(v.shape) > 1) == is_multilabel
    ]
    if len(labels) != 1:
        return None
    y = _label_matrix(labels[0], len(cells)) if is_multilabel else _vector(labels[0])
    return _Content(_as_bags(cells, features_in), y)


def _label_matrix(variable: Any, n_bags: int) -> Any:
    matrix = _dense(variable)
    if matrix.shape == (n_bags, n_bags) or not np.isin(matrix, (-1, 0, 1)).all():
        raise ValueError(
            "A matrix of labels must hold only 1, 0 and -1, and have one side that "
            f"matches the {n_bags} bags; this one has shape {matrix.shape}."
        )
    mask = (matrix if len(matrix) == n_bags else matrix.T) == 1
    return candidate_frame(mask, np.arange(1, mask.shape[1] + 1))


def _andrews(variables: Variables) -> _Content | None:
    if not {"features", "labels", "bag_ids"} <= variables.keys():
        return None
    ids, labels = _vector(variables["bag_ids"]), _vector(variables["labels"])
    return _group(_dense(variables["features"]), ids, labels)


def _prtools(variables: Variables) -> _Content | None:
    fields = {"data", "nlab", "lablist", "ident"}
    found = [
        v.flat[0] for v in variables.values() if fields <= set(v.dtype.names or ())
    ]
    if len(found) != 1 or "milbag" not in (found[0]["ident"].dtype.names or ()):
        return None
    dataset = found[0]
    ids, numbers = _vector(dataset["ident"].flat[0]["milbag"]), _vector(dataset["nlab"])
    bags, numbers, _ = _group(_dense(dataset["data"]), ids, numbers)
    if numbers.min() < 1:
        raise ValueError(f"The file has no label for bag {bags.ids[numbers.argmin()]}.")
    names = dataset["lablist"]
    classes = _vector(names.flat[0] if names.dtype == object else names)
    return _Content(bags, classes[numbers - 1])


def _group(features: NDArray, ids: NDArray, labels: NDArray) -> _Content:
    """Group rows by id. A bag takes the higher of two instance labels."""
    if not len(features) == len(ids) == len(labels):
        raise ValueError(
            f"The file has {len(features)} instances, but {len(ids)} bag ids and "
            f"{len(labels)} labels."
        )
    table = LongTable({"bag id": ids, "label": labels}, "bag id")
    others = labels[labels != labels[0]]
    if (others != others[:1]).any():
        y = table.per_bag("label")
    else:
        y = np.maximum.reduceat(labels[table.order], table.offsets[:-1])
    bags = Bags.from_offsets(features[table.order], table.offsets, ids=table.ids)
    return _Content(bags, y)


def _without_label_columns(bags: Bags, y: Any) -> Bags:
    values, last, classes = bags.instances(), bags.shape[1] - 1, class_numbers(y)
    columns = label_columns(bags, y, classes)
    # The last column is so often the label that it needs less proof than the others.
    n_wrong = restatements(bags.with_instances(values[:, last:]), classes).get(0)
    is_label = n_wrong == 0 or (n_wrong and len(bags) >= _FEWEST_TO_OVERLOOK_ONE)
    if is_label and (values[:, last] == values[:, last] // 1).all():
        columns = sorted({*columns, last})
    if len(columns) in (0, bags.shape[1]):
        return bags
    if columns != [last] or n_wrong:
        warnings.warn(
            f"The columns {columns} (counted from 0) restate the label in all or "
            "nearly all bags, so they are left out of the features.",
            stacklevel=3,
        )
    marks = values[:, columns[-1]]
    highest = np.maximum.reduceat(marks, bags.offsets[:-1])
    marks_witnesses = classes.max() == 1 and (marks != highest.repeat(bags.sizes)).any()
    return Bags.from_offsets(
        np.delete(values, columns, axis=1),
        bags.offsets,
        ids=bags.ids if has_own_ids(bags) else None,
        instance_labels=Joined(marks == marks.max()) if marks_witnesses else None,
    )
