"""Read the numbers in the CSV file of one bag."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil.io._table_file import describe_options, is_unnamed, read_table

# Only empty cells count as missing, so that they differ from a written "nan".
_DEFAULTS = {"header": None, "keep_default_na": False, "na_values": [""]}


def read_csv_array(
    path: Path, options: Mapping[str, Any]
) -> tuple[NDArray, list[Any] | None]:
    """Return the rows as floats, and the column names if ``options`` gives a header."""
    try:
        frame = _drop_padding(read_table(path, {**_DEFAULTS, **options}))
        values = _convert_to_floats(frame, allow_missing="na_values" in options)
    except ValueError as error:
        examples = {"header": "0 for a row of column names", "comment": '"#"'}
        raise ValueError(
            f"{path.name} cannot be read as a table of numbers. {str(error).strip()} "
            + describe_options("csv_options", path, **examples)
        ) from error
    if "header" not in options and len(values) and _is_column_numbering(values[0]):
        raise ValueError(
            f"The first row of {path.name} counts up from {values[0, 0]:.0f}, so it "
            'may be a header or an instance. Pass csv_options={"header": 0} if the '
            "files have a header, as DSMIL's do, and otherwise "
            'csv_options={"header": None}.'
        )
    has_names = options.get("header") is not None or "names" in options
    return values, frame.columns.tolist() if has_names else None


def _drop_padding(frame: Any) -> Any:
    """Drop empty rows, and empty columns without a name at either side."""
    is_filled = frame.notna().to_numpy(dtype=bool)
    is_named = [isinstance(name, str) and not is_unnamed(name) for name in frame]
    columns = np.flatnonzero(is_filled.any(axis=0) | np.array(is_named, dtype=bool))
    if not len(columns):
        return frame.iloc[:0]
    return frame.iloc[is_filled.any(axis=1), columns[0] : columns[-1] + 1]


def _convert_to_floats(frame: Any, allow_missing: bool) -> NDArray:
    if len(frame) and is_unnamed(frame.columns[0]):
        raise ValueError(
            'Its first column has no name. For a row index, pass "index_col": 0.'
        )
    try:
        values = frame.to_numpy(dtype=np.float64)
    except ValueError as error:
        raise ValueError(f"It holds text ({str(error)[:100]}).") from error
    if not allow_missing and (is_empty := frame.isna().to_numpy(dtype=bool)).any():
        row, column = np.argwhere(is_empty)[0]
        raise ValueError(
            f"Row {row}, column {column} (counted from 0) is empty. To read empty "
            'cells as NaN, pass "na_values": [""]. For a row index, pass "header": 0 '
            'and "index_col": 0.'
        )
    return values


def _is_column_numbering(row: NDArray) -> bool:
    return row[0] in (0, 1) and bool((np.diff(row) == 1).all())
