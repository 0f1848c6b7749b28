"""A table with a row for each instance, whose rows are grouped by a bag id."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from numpy.typing import NDArray

from skmil._data.label_text import MISSING_TEXT, find_lookalikes, tidy
from skmil._data.labels import is_missing
from skmil._data.ragged import number_by_appearance, offsets_of
from skmil._data.side_information import one_per_bag
from skmil._data.tables import describe_bag, object_array

_UNHASHABLE = list, set, np.ndarray
# Below this many rows a dict numbers cells fastest; above it, NumPy and pandas do.
_FEW_ROWS = 300


def as_list(names: Any) -> list[Any]:
    """Read an argument that names no column, one, or several."""
    if names is None:
        return []
    is_one = isinstance(names, str) or not isinstance(names, Iterable)
    return [names] if is_one else list(names)


def frame_columns(frame: Any) -> dict[Any, NDArray]:
    """Return the columns of a frame as arrays, whose cells can all be hashed."""
    if not is_pandas_dataframe(frame) or not frame.columns.is_unique:
        columns = nw.from_native(frame, eager_only=True).iter_columns()
        return {series.name: _as_array(series) for series in columns}
    return {name: pandas_column(series) for name, series in frame.items()}


def pandas_column(series: Any) -> NDArray:
    """Return one column for :func:`frame_columns`, sparing narwhals where it can."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return series.to_numpy()
    if series.dtype.name in ("object", "category"):
        return _as_cells(series.tolist())
    return _as_array(nw.from_native(series, series_only=True))


def _as_array(series: nw.Series) -> NDArray:
    dtype = series.dtype
    is_exact = dtype.is_float() or (dtype.is_numeric() and not series.null_count())
    if is_exact or dtype in (nw.Date, nw.Datetime):
        return series.to_numpy()
    # A list keeps large integers exact where missing values would make them floats.
    return _as_cells(series.to_list())


def _as_cells(cells: list[Any]) -> NDArray:
    if any(issubclass(kind, _UNHASHABLE) for kind in set(map(type, cells))):
        return object_array(map(hashable, cells))
    return object_array(cells)


def hashable(cell: Any) -> Any:
    """Turn a set into a frozenset, and a list or array into a tuple."""
    if not isinstance(cell, _UNHASHABLE):
        return cell
    return frozenset(cell) if isinstance(cell, set) else tuple(cell)


def number_rows(column: NDArray) -> tuple[NDArray, NDArray]:
    """Return the first row of each distinct cell, and the number of each row's cell."""
    if len(column) < _FEW_ROWS:
        return number_by_appearance(column.astype(object))
    if (pandas := get_pandas()) is None or column.dtype != object:
        return number_by_appearance(column)
    numbers = pandas.factorize(column, use_na_sentinel=False)[0]
    is_first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    return np.flatnonzero(is_first), numbers


def require_columns(known: Collection[Any], names: Iterable[Any]) -> None:
    """Raise unless all ``names`` are among the ``known`` columns."""
    for name in names:
        if name not in known:
            every = list(known)
            shown = every if len(every) <= 20 else [*every[:12], "...", *every[-7:]]
            hint = "".join(
                f" {other!r} differs only in letter case or spaces."
                for other in every
                if isinstance(other, str) and isinstance(name, str)
                if find_lookalikes([other, name])
            )
            raise ValueError(f"The table has no column {name!r}; it has {shown}.{hint}")


def is_blank(values: NDArray) -> NDArray:
    """Mark missing values, and text that is only spaces."""
    if values.dtype.kind not in "OU":
        return is_missing(values)
    cells = values.tolist()
    if set(map(type, cells)) == {str} and all(map(str.strip, cells)):
        return np.zeros(len(cells), dtype=bool)
    is_spaces = (isinstance(cell, str) and not cell.strip() for cell in cells)
    return is_missing(values) | np.fromiter(is_spaces, bool)


def is_missing_cell(values: NDArray) -> NDArray:
    """Mark blank cells, and text that stands for a missing value."""
    rows, cell_of_row = number_rows(values)
    cells = values[rows].tolist()
    is_marker = [isinstance(c, str) and tidy(c) in MISSING_TEXT for c in cells]
    return (is_blank(values[rows]) | np.array(is_marker, dtype=bool))[cell_of_row]


def simplest(values: NDArray) -> NDArray:
    """Give complete values their natural type; empty rows turn integers into floats."""
    if values.dtype == object:
        values = one_per_bag("values", values.tolist(), len(values))
    if values.dtype.kind == "f" and (np.abs(values) < 2**53).all():
        whole = values.astype(np.int64)
        return whole if (whole == values).all() else values
    return values


def whole_numbers_or_text(texts: list[Any]) -> NDArray:
    """Read a column of text as integers if that loses nothing, as it would of "007"."""
    if all(re.fullmatch(r"(0|-?[1-9]\d{0,18})(\.0+)?|", text or "") for text in texts):
        return object_array(int(t.partition(".")[0]) if t else None for t in texts)
    return object_array(texts)


class LongTable:
    """Named columns, less the wholly empty rows, and the bag of each row.

    Attributes
    ----------
    ids : ndarray of shape (n_bags,)
        The bags, in order of first appearance.
    bag : ndarray of shape (n_rows,)
        The position in ``ids`` of each row's bag.
    first_rows : ndarray of shape (n_bags,)
        The first row of each bag.
    """

    def __init__(
        self, columns: Mapping[Any, NDArray], bag_id: Any, drop_empty: bool = True
    ) -> None:
        if isinstance(bag_id, list):
            raise ValueError(
                f"bag_id names one column; first combine {bag_id} into one."
            )
        self.columns = dict(columns)
        self.first_rows, self.bag = number_rows(self[bag_id])
        if (is_no_id := is_blank(self[bag_id][self.first_rows])).any():
            if not drop_empty:
                raise ValueError(
                    f"The id in column {bag_id!r} is missing in row "
                    f"{self.first_rows[is_no_id.argmax()]} (counted from 0)."
                )
            self._drop_empty_rows(bag_id, is_no_id[self.bag])
            self.first_rows, self.bag = number_rows(self[bag_id])
        if not len(self.bag):
            raise ValueError("The table has no rows.")
        self.ids = simplest(self[bag_id][self.first_rows])
        _refuse_lookalikes(self[bag_id][self.first_rows], bag_id)

    def __getitem__(self, name: Any) -> NDArray:
        self.require([name])
        return self.columns[name]

    def _drop_empty_rows(self, bag_id: Any, lacks_id: NDArray) -> None:
        for name, column in self.columns.items():
            is_filled = ~is_blank(column[lacks_id])
            if is_filled.any():
                raise ValueError(
                    f"The id in column {bag_id!r} is missing in row "
                    f"{np.flatnonzero(lacks_id)[is_filled.argmax()]} (counted from 0), "
                    f"which has a value in column {name!r}."
                )
        self.columns = {name: c[~lacks_id] for name, c in self.columns.items()}

    @cached_property
    def order(self) -> NDArray | slice:
        """The index that puts the rows in bag order."""
        is_sorted = (self.bag[1:] >= self.bag[:-1]).all()
        return slice(None) if is_sorted else self.bag.argsort(kind="stable")

    @cached_property
    def offsets(self) -> NDArray:
        """Where each bag starts once the rows are in bag order."""
        return offsets_of(np.bincount(self.bag))

    def require(self, names: Iterable[Any]) -> None:
        """Raise unless the table has these columns."""
        require_columns(self.columns, names)

    def describe(self, row: Any) -> str:
        """Name the bag of ``row``, for a message."""
        return describe_bag(self.ids, self.bag[row])

    def numbers(self, name: Any, remedy: str) -> NDArray:
        """Return a column as numbers, with NaN for its blanks."""
        column = self[name]
        if column.dtype.kind in "biuf":
            return column
        column = column.astype(str if column.dtype.kind in "mM" else object)
        numbers = np.full(len(column), np.nan)
        for row in np.flatnonzero(~is_blank(column)):
            try:
                numbers[row] = float(column[row])
            except TypeError:
                raise ValueError(
                    f"Column {name!r} holds {type(column[row]).__name__} values, as in "
                    f"{self.describe(row)}; each number needs its own column. {remedy}"
                ) from None
            except ValueError:
                raise ValueError(
                    f"Column {name!r} holds text: {str(column[row])!r} in "
                    f"{self.describe(row)} is no number. If it has a comma, read the "
                    f'file with pandas\' option decimal="," or thousands=",". {remedy}'
                ) from None
        return numbers

    def per_bag(self, name: Any, values: NDArray | None = None) -> NDArray:
        """Return the one value that each bag has in a column.

        ``values`` stands in for the column, after the caller's conversions.
        """
        values = self[name] if values is None else values
        if (blank := is_blank(values)).any():
            bag = self.describe(blank.argmax())
            raise ValueError(f"Column {name!r} has no value in a row of {bag}.")
        first = values[self.first_rows]
        if (differs := values != first[self.bag]).any():
            rows = [self.first_rows[self.bag[differs.argmax()]], differs.argmax()]
            one, other = self[name][rows].tolist()
            raise ValueError(
                f"Column {name!r} must have one value for each bag, but "
                f"{self.describe(rows[0])} has both {one!r} and {other!r}."
            )
        return first

    def bag_information(self, covariates: Any, groups: Any) -> dict[str, Any]:
        """Read the columns that describe whole bags, as arguments for ``Bags``."""
        information: dict[str, Any] = {"ids": self.ids}
        if names := as_list(covariates):
            columns = [self._covariate(name) for name in names]
            information["covariates"] = np.column_stack(columns)
            information["covariate_names"] = names
        if groups is not None:
            information["groups"] = self.read_groups(groups)
        return information

    def read_groups(self, name: Any) -> NDArray:
        """Return each bag's group, refusing text that would merge or split groups."""
        groups = simplest(self.per_bag(name))
        if groups.dtype.kind not in "OU":
            return groups
        if (is_marker := is_missing_cell(groups)).any():
            bag = describe_bag(self.ids, is_marker.argmax())
            raise ValueError(f"Column {name!r} has no value in a row of {bag}.")
        texts = (group for group in groups.tolist() if isinstance(group, str))
        if pair := find_lookalikes(dict.fromkeys(texts)):
            raise ValueError(
                f"Column {name!r} has both {pair[0]!r} and {pair[1]!r}, which differ "
                "only in letter case or spelling. Make them equal or, if they are "
                "distinct, replace the column by integer codes."
            )
        return groups

    def _covariate(self, name: Any) -> NDArray:
        if self[name].dtype.kind in "OU":
            return self.per_bag(name).astype(object)
        return self.per_bag(name, self.numbers(name, "Turn a date into a number."))


def _refuse_lookalikes(values: NDArray, name: Any) -> None:
    """Refuse ids that a stray space would split in two."""
    if values.dtype.kind not in "OU":
        return
    texts = [value for value in values.tolist() if isinstance(value, str)]
    # One look at them all is much faster, and mostly enough.
    if tidy(joined := " ".join(texts)) == joined:
        return
    seen: dict[str, str] = {}
    for text in texts:
        if (other := seen.setdefault(tidy(text), text)) != text:
            raise ValueError(
                f"Column {name!r} has both {other!r} and {text!r}, which differ only "
                "in spaces or in the encoding of accents. Make them equal, or distinct."
            )
