"""Read the bags' labels from a table: plain, listed, in text, or as indicators."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil._base.parameters import check_option
from skmil._data.label_text import (
    MISSING_TEXT,
    find_joined,
    find_lookalikes,
    parse_printed,
    tidy,
)
from skmil._data.labels import as_candidates, as_indicators, candidate_frame
from skmil._data.tables import object_array
from skmil.io._long_table import (
    LongTable,
    as_list,
    is_blank,
    is_missing_cell,
    number_rows,
    simplest,
)

_INDICATORS = {
    **dict.fromkeys(["1", "1.0", "true", "yes"], True),
    **dict.fromkeys(["0", "0.0", "false", "no"], False),
}


def check_target(target: str) -> None:
    """Raise unless ``target`` is a kind of ``y`` that the readers know."""
    check_option("target", target, ("classes", "multilabel", "numeric"))


def read_labels(
    table: LongTable, label: Any, separator: str | None, target: str
) -> Any:
    """Return an array of plain labels or numbers, or a frame of several labels."""
    check_target(target)
    names = as_list(label)
    if not names:
        return None
    if target == "numeric":
        return _read_numbers(table, names)
    is_multilabel, column = target == "multilabel", table[names[0]]
    if _are_indicator_columns(table, names, target):
        columns = [table.per_bag(name, _indicator(table, name)) for name in names]
        return _as_frame(table, np.column_stack(columns), names, is_multilabel)
    if column.dtype.kind not in "OU" and not is_multilabel:
        return simplest(table.per_bag(names[0]))
    return _read_cells(table, names[0], separator, is_multilabel)


def find_unlabeled_rows(table: LongTable, label: Any, target: str) -> NDArray:
    """Mark the rows whose label is missing."""
    names, is_unlabeled = as_list(label), np.zeros(len(table.bag), dtype=bool)
    for name in names:
        is_unlabeled |= is_missing_cell(table[name])
        if target == "multilabel" and not _are_indicator_columns(table, names, target):
            is_unlabeled &= ~is_blank(table[name])  # An empty list of labels.
    return is_unlabeled


def _are_indicator_columns(table: LongTable, names: list[Any], target: str) -> bool:
    if len(names) > 1 or target != "multilabel":
        return len(names) > 1
    column = table[names[0]]
    known = column[~is_missing_cell(column)]
    return len(known) > 0 and is_indicator(known)


def is_indicator(column: NDArray) -> bool:
    """Tell whether a column holds only 0 and 1, in any of their spellings."""
    distinct = column[number_rows(column)[0]]
    return all(_spelling(value) in _INDICATORS for value in distinct)


def _read_numbers(table: LongTable, names: list[Any]) -> NDArray:
    if len(names) > 1:
        raise ValueError(f'target="numeric" takes one label column; got {names}.')
    numbers = table.numbers(names[0], 'For classes, leave target="classes".')
    return table.per_bag(names[0], numbers).astype(np.float64)


def _read_cells(
    table: LongTable, name: Any, separator: str | None, is_multilabel: bool
) -> Any:
    """Read a column whose cells are labels, collections of them, or text of either."""
    # Parse each distinct cell once.
    rows, cell_of_row = number_rows(table[name])
    distinct = table[name][rows]
    cells = [
        frozenset() if is_empty else _parse(value, separator)
        for value, is_empty in zip(distinct.tolist(), is_blank(distinct), strict=True)
    ]
    if _are_matrix_rows(cells):
        number = number_rows(object_array(cells))[1]
        rows_of_bags = np.array(cells)[
            _one_cell_a_bag(table, name, number, cell_of_row)
        ]
        return _as_frame(table, rows_of_bags, range(len(cells[0])), is_multilabel)

    sets = object_array(map(frozenset, cells))
    for row, members in zip(rows, sets, strict=True):
        if not (members or is_multilabel) or any(map(_is_missing_label, members)):
            raise ValueError(
                f"Column {name!r} has no label in a row of {table.describe(row)}. "
                "(In a CSV file, NA and None also count as no label.)"
            )
    _refuse_ambiguous(table, name, dict(zip(rows, sets, strict=True)), separator)
    mask, classes = as_indicators(sets, None)
    mask = mask[_one_cell_a_bag(table, name, number_rows(sets)[1], cell_of_row)]
    is_listed = isinstance(distinct[0], tuple | frozenset)
    if is_multilabel or is_listed or mask.sum() > len(mask):
        return candidate_frame(mask, classes)
    return classes[mask.argmax(axis=1)]


def _one_cell_a_bag(
    table: LongTable, name: Any, meaning: NDArray, cell_of_row: NDArray
) -> NDArray:
    """Return a cell for each bag, whose cells must all have the same ``meaning``."""
    table.per_bag(name, meaning[cell_of_row])
    return cell_of_row[table.first_rows]


def _parse(value: Any, separator: str | None) -> tuple | frozenset:
    """Return the labels in a cell: a tuple if it is a list, and otherwise a set."""
    if isinstance(value, str):
        printed = parse_printed(value) if separator else None
        parts = value.split(separator) if separator else [value]
        value = frozenset(parts) if printed is None else printed
    elif not isinstance(value, tuple | frozenset):
        value = frozenset([value])
    labels = map(_plain, value)
    return type(value)(x for x in labels if not isinstance(x, str) or x)


def _plain(label: Any) -> Any:
    if isinstance(label, str):
        return tidy(label)
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _is_missing_label(label: Any) -> bool:
    return label in MISSING_TEXT or is_blank(object_array([label]))[0]


def _are_matrix_rows(cells: list[Any]) -> bool:
    """Tell whether the cells are lists of 0 and 1 of one length, as ``fit`` would."""
    return len(cells[0]) > 1 and all(
        isinstance(cell, tuple) and len(cell) == len(cells[0]) and set(cell) <= {0, 1}
        for cell in cells
    )


def _refuse_ambiguous(
    table: LongTable, name: Any, sets: dict[int, frozenset], separator: str | None
) -> None:
    """Refuse text that would silently become a class of its own."""
    row_of: dict[str, int] = {}
    for row, members in sets.items():
        for text in sorted(m for m in members if isinstance(m, str)):
            row_of.setdefault(text, row)

    def describe(text: str) -> str:
        return f"{text!r} ({table.describe(row_of[text])})"

    if pair := find_lookalikes(row_of):
        raise ValueError(
            f"Column {name!r} has the labels {describe(pair[0])} and "
            f"{describe(pair[1])}, which differ only in how they are typed. Make them "
            "equal, or distinct."
        )
    if separator and (joined := find_joined(list(row_of))):
        raise ValueError(
            f"In column {name!r}, {describe(joined[0])} looks like several candidates. "
            f"Pass separator={joined[1]!r} to split it, or separator=None to keep it "
            "as one class."
        )


def _as_frame(
    table: LongTable, matrix: NDArray, names: Any, is_multilabel: bool
) -> Any:
    classes = object_array(names)
    if is_multilabel:  # scikit-learn's metrics match these columns by position.
        return candidate_frame(matrix == 1, classes)
    as_candidates(matrix, table.ids)  # Each bag needs a candidate.
    order = classes.argsort()
    return candidate_frame(matrix[:, order] == 1, classes[order])


def _spelling(value: Any) -> str:
    return str(value).strip().lower()


def _indicator(table: LongTable, name: Any) -> NDArray:
    rows, cell_of_row = number_rows(table[name])
    spelt = list(map(_spelling, table[name][rows]))
    for row, text in zip(rows, spelt, strict=True):
        if text not in _INDICATORS:
            raise ValueError(
                f"Column {name!r} must hold 1 or 0 (or true or false) to mark a "
                f"label, but has {text!r} in {table.describe(row)}."
            )
    return np.array([_INDICATORS[text] for text in spelt])[cell_of_row]
