"""Bags from the ARFF files of Weka and KEEL."""

import warnings
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil._data.bags import Bags
from skmil._data.labels import is_missing
from skmil.io._arff_syntax import Arff, parse_arff
from skmil.io._assembly import assemble, refuse_giveaways, refuse_labels_as_inputs
from skmil.io._labels import is_indicator, read_labels
from skmil.io._long_table import LongTable, as_list

_LABEL_NAMES = "class", "label"


def read_arff(
    path: str | PathLike,
    *,
    bag_id: str | None = None,
    label: Any = None,
    features: Any = None,
    ignore: Any = None,
    covariates: Any = None,
    target: str = "classes",
    encoding: str = "utf-8-sig",
) -> tuple[Bags, Any]:
    """Read a relational or flat ARFF file, as Weka or KEEL writes it.

    A relational file has a row for each bag, with its instances in one attribute. A
    flat file has a row for each instance; a nominal attribute that names the instances
    is left out. Nominal features must have numbers as their values. Weights are not
    read, and a warning says so.

    Parameters
    ----------
    path : str or path
        The file.
    bag_id : str, default=None
        The attribute that names the bag. By default the first; in a flat file it must
        then be nominal or text, and not just 0 and 1, since it could be a feature.
    label : str or list of str, default=None
        The attribute that holds the label, or several of 0 and 1. By default KEEL's
        ``@outputs``, else the one called "class" or "label", else the last. A file that
        ends in several 0/1 attributes needs ``label``, or ``target="multilabel"``.
    features : list of str, default=None
        The features. By default, all that are left.
    ignore : str or list of str, default=None
        Attributes to leave out.
    covariates : str or list of str, default=None
        Attributes that describe whole bags. By default, the further attributes of a
        relational file, except those that may be labels.
    target : {"classes", "multilabel", "numeric"}, default="classes"
        What the labels are, as in :func:`from_frame`.
    encoding : str, default="utf-8-sig"
        The encoding of the text. The default is UTF-8, with or without a byte-order
        mark.

    Returns
    -------
    bags : Bags
        The bags, with their ids, feature names and covariates.
    y : ndarray of shape (n_bags,) or DataFrame of bool
        The labels; integers if they are all written as such. A label written as ``?``
        is None, or NaN for a numeric target.

    See Also
    --------
    read_mat : Read the MATLAB files of multi-instance benchmarks.
    """
    arff = _load(Path(path), encoding)
    outer = [a.name for a in arff.attributes if a.kind != "relational"]
    if len(outer) < max(2, len(arff.attributes) - 1):
        raise ValueError(
            f"{path} must have a bag id, a label, and either features or one "
            f"relational attribute; found {[a.name for a in arff.attributes]}."
        )
    bag_id = bag_id or _get_default_id(arff, outer[0], path)
    table = _long_table(arff, bag_id, path)
    named = [bag_id, *as_list(ignore), *as_list(features), *as_list(covariates)]
    table.require([*named, *as_list(label)])
    possible = _possible_labels(arff, table, [n for n in outer if n not in named])
    if label is None and len(possible) != 1 and target != "multilabel":
        raise ValueError(
            f"{path} has the possible labels {possible}. If they are all true labels, "
            'pass target="multilabel". Otherwise name one, or a list of candidates, in '
            "label."
        )
    labels = as_list(label) or possible
    refuse_labels_as_inputs(labels, [*as_list(features), *as_list(covariates)])

    not_inputs = {*named, *labels, *arff.roles.get("output", [])}
    if len(possible) > 1:  # The user may have chosen just one of several labels.
        not_inputs.update(possible)
    inputs = [
        name
        for name in table.columns
        if name not in not_inputs
        and not (name in outer and _is_label(name))
        and (name not in outer or name in arff.roles.get("input", outer))
        and not (name in outer and _names_rows(arff.columns[name], arff))
    ]
    if arff.inner_columns:
        if covariates is None:
            covariates = [name for name in inputs if name in outer]
        inputs = [name for name in inputs if name not in outer]
    side = table.bag_information(covariates, None)
    bags = assemble(table, inputs if features is None else as_list(features), side)
    y = _read_labels_with_gaps(table, bag_id, labels, target)
    if features is None:
        refuse_giveaways(bags, y, inputs)
    return bags, y


def _get_default_id(arff: Arff, name: str, path: Any) -> str:
    """Return ``name``, the first attribute, unless it could be a feature."""
    if not arff.inner_columns and (
        arff.attributes[0].is_numeric or is_indicator(arff.columns[name])
    ):
        raise ValueError(
            f"The first attribute of {path}, {name!r}, holds numbers, so it may be a "
            "feature. Name the attribute that identifies the bags in bag_id. A file "
            "without one, such as Mulan's, holds single instances and no bags."
        )
    return name


def _load(path: Path, encoding: str) -> Arff:
    try:
        arff = parse_arff(path.read_text(encoding=encoding))
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not in encoding={encoding!r} ({error}). Pass its encoding, "
            'such as encoding="cp1252" or encoding="utf-16".'
        ) from error
    except ValueError as error:
        raise ValueError(f"{path} is not valid ARFF: {error}.") from error
    if arff.has_weights:
        warnings.warn(
            f"{path} gives weights to its rows. skmil's estimators take none, so every "
            "row will count alike.",
            stacklevel=3,
        )
    return arff


def _long_table(arff: Arff, bag_id: str, path: Any) -> LongTable:
    """Return a row for each instance, whatever the layout of the file."""
    columns = arff.columns.copy()
    relation = next((a.name for a in arff.attributes if a.kind == "relational"), None)
    if relation is None:
        return LongTable(columns, bag_id)
    sizes = columns.pop(relation)
    if len(LongTable(columns, bag_id).ids) < len(sizes):
        raise ValueError(f"In {path}, the attribute {bag_id!r} repeats a bag id.")
    repeated = {name: column.repeat(sizes) for name, column in columns.items()}
    inner = {
        f"{relation}.{name}" if name in columns else name: column
        for name, column in arff.inner_columns.items()
    }
    return LongTable(inner | repeated, bag_id)


def _is_label(name: str) -> bool:
    return name.casefold() in _LABEL_NAMES


def _possible_labels(arff: Arff, table: LongTable, names: list[str]) -> list[str]:
    """Return the attributes, among ``names``, that the file offers as labels."""
    if "output" in arff.roles:
        return arff.roles["output"]
    if "input" in arff.roles:
        return [name for name in names if name not in arff.roles["input"]]
    if called_label := list(filter(_is_label, names)):
        return called_label[-1:]

    def marks_bags(name: str) -> bool:
        known = ~is_missing(table[name])
        own = table[name][known]
        is_constant = (own == table[name][table.first_rows][table.bag][known]).all()
        return is_constant and is_indicator(own)

    if arff.inner_columns:
        marks = list(filter(marks_bags, names))
    else:
        marks = list(takewhile(marks_bags, reversed(names[1:])))[::-1]
    return marks if len(marks) > 1 else names[-1:]


def _names_rows(column: NDArray, arff: Arff) -> bool:
    """Recognise a nominal attribute that is a name, and so no input."""
    if column.dtype != object:
        return False
    n_distinct = len(set(column.tolist()))
    # The instances of different bags may share a name. Bags may not.
    is_name = (
        n_distinct == len(column)
        if arff.inner_columns
        else n_distinct > len(column) / 2
    )
    return is_name and n_distinct > 2


def _read_labels_with_gaps(
    table: LongTable, bag_id: str, names: list[str], target: str
) -> Any:
    """Read the labels, leaving a gap for each bag whose label is "?"."""
    is_known = ~is_missing(table[names[0]])
    has_label = np.bincount(table.bag, is_known) > 0
    if has_label.all() or len(names) > 1 or target == "multilabel":
        return read_labels(table, names, None, target)
    y = np.full(len(has_label), np.nan if target == "numeric" else None)
    if has_label.any():
        rows = has_label[table.bag]
        labelled = LongTable({n: table[n][rows] for n in (bag_id, *names)}, bag_id)
        y[has_label] = read_labels(labelled, names, None, target)
    return y
