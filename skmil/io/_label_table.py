"""The table of labels that goes with a folder: a frame, a file, a dict or a folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from skmil._data.alignment import has_index, may_count_rows
from skmil._data.tables import object_array
from skmil.io._feature_files import read_array
from skmil.io._file_names import list_files
from skmil.io._long_table import (
    as_list,
    frame_columns,
    hashable,
    is_blank,
    require_columns,
    whole_numbers_or_text,
)
from skmil.io._table_file import describe_options, is_unnamed, read_table


class ColumnRoles(NamedTuple):
    """The arguments of ``read_folder`` that name columns."""

    bag_id: Any
    label: Any
    slide: Any
    groups: Any
    covariates: Any


def read_label_table(
    labels: Any,
    roles: ColumnRoles,
    table_options: Mapping[str, Any],
    csv_options: Mapping[str, Any],
) -> tuple[dict[Any, NDArray], ColumnRoles]:
    """Return the columns of ``labels``, and ``roles`` with its defaults resolved."""
    if path := get_table_path(labels):
        return _read_file(path, roles, table_options)
    if isinstance(labels, str | PathLike):
        files = list_files(Path(labels))
        labels = {name: _read_label(file, csv_options) for name, file in files.items()}
    if isinstance(labels, Mapping):
        cells = object_array(map(hashable, labels.values()))
        columns = {"id": object_array(labels), "label": cells}
    else:
        columns = frame_columns(_with_index_as_column(labels))
    return columns, _resolve_roles(columns, roles)


def get_table_path(labels: Any) -> Path | None:
    """Return the path of ``labels`` if it is a table file."""
    is_file = isinstance(labels, str | PathLike) and not Path(labels).is_dir()
    return Path(labels) if is_file else None


@contextmanager
def suggest_table_options(path: Path | None) -> Iterator[None]:
    """Add ``table_options`` to errors that a wrongly parsed table file can cause."""
    try:
        yield
    except ValueError as error:
        if path is None:
            raise
        header = 'None, with "names": [...], for a file without column names'
        raise ValueError(
            f"{path.name}: {str(error).strip()}\nIf the file was parsed wrongly: "
            + describe_options("table_options", path, header=header)
        ) from error


def _read_label(path: Path, csv_options: Mapping[str, Any]) -> Any:
    values = read_array(path, "labels", csv_options).ravel().tolist()
    return values[0] if len(values) == 1 else values


def _with_index_as_column(labels: Any) -> Any:
    """Free the ids that ``groupby`` or ``set_index`` has moved into the index."""
    if not has_index(labels):
        return labels
    if labels.ndim == 1 or labels.shape[1] == 1:
        return labels.reset_index()
    is_named = not may_count_rows(labels.index) and all(labels.index.names)
    is_new = labels.columns.intersection(labels.index.names).empty
    return labels.reset_index() if is_named and is_new else labels


def _resolve_roles(columns: dict[Any, NDArray], roles: ColumnRoles) -> ColumnRoles:
    """Fill in ``bag_id`` and ``label``, which a table of two columns need not name."""
    names = [name for name in columns if not is_unnamed(name)]
    bag_id, label = roles.bag_id, roles.label
    if bag_id is None:
        bag_id = _find_unnamed_ids(columns, len(names))
    if is_unnamed(bag_id):
        names.insert(0, bag_id)
    if bag_id is None and len(names) == 2:
        bag_id = next((name for name in names if name not in as_list(label)), None)
    if bag_id is None or (roles.bag_id is None and bag_id == roles.slide):
        raise ValueError(
            f"Pass bag_id, the column of ids. The columns begin with {names[:20]}."
        )
    used = [bag_id, roles.slide, roles.groups, *as_list(roles.covariates)]
    if label is None and len(names) == 2:
        label = next((name for name in names if name not in used), None)
    require_columns(columns, [n for n in (*used, *as_list(label)) if n is not None])
    return roles._replace(bag_id=bag_id, label=label)


def _find_unnamed_ids(columns: dict[Any, NDArray], named_count: int) -> Any:
    """Return an unnamed first column, unless it is a saved index of row numbers."""
    filled = (name for name, cells in columns.items() if not is_blank(cells).all())
    if not is_unnamed(name := next(filled, None)):
        return None
    cells = columns[name][~is_blank(columns[name])]
    is_text = isinstance(whole_numbers_or_text(list(map(str, cells)))[0], str)
    return name if is_text or named_count == 1 else None


def _read_file(
    path: Path, roles: ColumnRoles, options: Mapping[str, Any]
) -> tuple[dict[Any, NDArray], ColumnRoles]:
    # Ids name files, so they are taken from the table as text: "007" is not 7.
    text = read_table(path, {**options, "dtype": str})
    if text.dropna(how="all").empty:
        raise ValueError("The table has no rows.")
    if "header" not in options and all(map(is_unnamed, text.columns)):
        empty_row_count = 1 + int(text.notna().any(axis=1).argmax())
        return _read_file(path, roles, {**options, "header": empty_row_count})
    has_index_column = not may_count_rows(text.index)
    texts = _extract_columns(text, has_index_column)
    columns = _extract_columns(read_table(path, options), has_index_column)
    roles = _resolve_roles(texts, roles)
    for name in {roles.bag_id, roles.slide, roles.groups} & texts.keys():
        cells = [t.strip() if isinstance(t, str) else None for t in texts[name]]
        columns[name] = whole_numbers_or_text(cells)
    return columns, roles


def _extract_columns(frame: Any, has_index_column: bool) -> dict[Any, NDArray]:
    """Return the columns under their stripped names, with that of ``index_col``."""
    if has_index_column:
        frame = frame.reset_index(names=frame.index.name or "Unnamed: 0")
    names = [name.strip() if isinstance(name, str) else name for name in frame.columns]
    return frame_columns(frame.set_axis(names, axis=1))
