"""Turn one table, or a sequence of them, into a numeric 2-D array."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe
from numpy.typing import NDArray
from scipy import sparse

from skmil._data.mapped import allocate, memory_map

#: A 2-D NumPy array, memory map or CSR matrix. SciPy has no types to name.
Table: TypeAlias = Any


def describe_bag(ids: NDArray | None, position: int | np.integer) -> str:
    """Name a bag in a message: by its id, or by its position if it has none."""
    name = position if ids is None else ids[position : position + 1].tolist()[0]
    return f"bag {name!r}"


def describe_items(items: Sequence[Any], limit: int = 5) -> str:
    """List the first ``limit`` items for a message, and the count of all."""
    count = f" (the first {limit} of {len(items)})" if len(items) > limit else ""
    return f"{list(items[:limit])}{count}"


def object_array(items: Iterable[Any]) -> NDArray:
    """Return a 1-D array of the items as they are, even if they are sequences."""
    return np.fromiter(items, dtype=object)


def column_names(table: Any) -> list[Any] | None:
    """Return the columns of a frame, and None for any other table."""
    if is_pandas_dataframe(table):
        return table.columns.tolist()
    # The first test spares arrays the second, which is slow.
    if not hasattr(type(table), "columns") or not is_into_dataframe(table):
        return None
    return list(getattr(table, "column_names", None) or table.columns)


def text_only(columns: Any) -> Any:
    """Return the names of columns, unless they are mere numbers."""
    is_text = columns is not None and all(isinstance(c, str) for c in columns)
    return columns if is_text else None


def refuse_anndata(X: Any) -> None:
    """Raise for an AnnData, which NumPy would take minutes to find is no array."""
    if hasattr(type(X), "obsm"):
        raise ValueError(
            "X is an AnnData. Group its observations into bags first, as in "
            'skmil.io.from_anndata(adata, bag_id="sample", label="diagnosis").'
        )


def as_table(table: Any, what: str) -> Table:
    """Return ``table`` as a 2-D array or CSR matrix of real numbers.

    An array that already is one is not copied. ``what`` starts the error messages.
    """
    if sparse.issparse(table):
        table = table.tocsr()
    elif np.ma.isMaskedArray(table):
        table = np.ma.filled(table.astype(np.float64), np.nan)
    elif not isinstance(table, np.memmap):
        try:
            table = np.asarray(table)
        except ValueError as error:
            raise ValueError(f"{what} has rows of different lengths.") from error
    if table.ndim == 1 and table.shape[0] == 0:
        raise ValueError(f"{what} is empty: every bag needs at least one instance.")
    if table.ndim != 2:
        raise ValueError(
            f"{what} has shape {table.shape}; expected a 2-D table with one row for "
            "each instance. Reshape your data with array.reshape(len(array), -1) for "
            "scores or images, or array.reshape(1, -1) for a single instance."
        )
    if table.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} is {table.dtype}.")
    if table.dtype.kind in "biuf":
        return table
    if table.dtype.kind != "O":
        raise ValueError(f"{what} holds {table.dtype} values; expected numbers.")
    try:
        return table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{what} holds a value that is no number: {error}") from error


def frame_values(frame: Any) -> NDArray:
    """Return a frame's values, with NaN for each kind of missing number."""
    values = frame.to_numpy() if is_pandas_dataframe(frame) else np.asarray(frame)
    if values.dtype == object:
        columns = nw.from_native(frame, eager_only=True)
        if all(t.is_numeric() or t == nw.Boolean for t in columns.schema.values()):
            cast = [c.cast(nw.Float64).to_numpy() for c in columns.iter_columns()]
            return np.column_stack(cast)
    return values


def with_columns(table: Table, names: NDArray | None) -> Any:
    """Wrap ``table`` in a pandas frame, so that an estimator can select by name."""
    if names is None or sparse.issparse(table):
        return table
    try:
        import pandas
    except ImportError:
        return table
    return pandas.DataFrame(table, columns=names, copy=False)


def stack_tables(
    tables: Sequence[Any], ids: NDArray | None
) -> tuple[Table, NDArray, list[Any] | None]:
    """Stack one table for each bag.

    Returns
    -------
    values : ndarray or CSR matrix of shape (n_instances, n_features)
        The instances, bag after bag. Images keep their further dimensions.
    sizes : ndarray of shape (n_bags,)
        The number of rows of each table.
    columns : list or None
        The column names, if the tables are frames.
    """
    if not tables:
        raise ValueError("Found 0 bags while a minimum of 1 is required.")
    if all(getattr(table, "ndim", 0) > 2 for table in tables):
        tables = [np.asarray(images) for images in tables]
        check_widths([images.shape[1:] for images in tables], ids)
    # Plain arrays that stack need no look at each one, which would take longer.
    if set(map(type, tables)) == {np.ndarray}:
        with suppress(TypeError, ValueError):
            values = _concatenate(tables)
            if values.ndim >= 2 and values.dtype.kind in "biuf":
                return values, np.fromiter(map(len, tables), np.int64), None

    tables, columns = _convert_each(tables, ids)
    sizes, widths = np.array([table.shape for table in tables], np.int64).T.copy()
    check_widths(widths.tolist(), ids)
    if any(map(sparse.issparse, tables)):
        tables = [t if sparse.issparse(t) else sparse.csr_array(t) for t in tables]
        return sparse.vstack(tables, format="csr"), sizes, columns
    return _concatenate(tables), sizes, columns


def _concatenate(tables: Sequence[NDArray]) -> NDArray:
    """Stack arrays; those from files may be too large for memory."""
    if memory_map(tables[0]) is None:
        return np.concatenate(tables)
    shape = sum(map(len, tables)), *tables[0].shape[1:]
    dtype = np.result_type(*{table.dtype for table in tables})
    return np.concatenate(tables, out=allocate(shape, dtype))


def check_widths(widths: list[Any], ids: NDArray | None) -> None:
    """Raise unless all bags have the same number of features, or shape of image."""
    if len(set(widths)) > 1:
        usual = Counter(widths).most_common(1)[0][0]
        odd = next(i for i, width in enumerate(widths) if width != usual)
        raise ValueError(
            f"Bags differ in width: {describe_bag(ids, odd)} has {widths[odd]} "
            f"features, but {describe_bag(ids, widths.index(usual))} has {usual}."
        )


def _convert_each(
    tables: Sequence[Any], ids: NDArray | None
) -> tuple[list[Table], list[Any] | None]:
    converted, expected, first_frame = [], None, 0
    for position, table in enumerate(tables):
        bag = describe_bag(ids, position)
        if (columns := column_names(table)) is not None:
            if expected is None:
                expected, first_frame = columns, position
            if columns != expected:
                odd = [c for c in columns if c not in expected]
                odd += [c for c in expected if c not in columns]
                raise ValueError(
                    f"The columns of {bag} differ from those of "
                    f"{describe_bag(ids, first_frame)}: "
                    + (f"only one has {odd[:5]}." if odd else "the order differs.")
                )
            table = frame_values(table)
        converted.append(as_table(table, f"In X, {bag}"))
    return converted, expected


def check_same_names(kind: str, names: Any, fitted: Any) -> None:
    """Raise if equally many columns are named, now and in ``fit``, but differently."""
    if names is None or fitted is None or len(names) != len(fitted):
        return
    if (differs := names != fitted).any():
        column = differs.argmax()
        raise ValueError(
            f"The {kind} names should match those that were passed during fit, in "
            f"order. {kind.title()} {column} is {names[column]!r}, but was "
            f"{fitted[column]!r}."
        )
