"""Bags from a folder with one file of features for each bag or slide."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skmil._base.parameters import check_option
from skmil._data.bags import Bags
from skmil._data.label_text import MISSING_TEXT, tidy
from skmil._data.mapped import allocate
from skmil._data.ragged import offsets_of, owners, split
from skmil._data.side_information import Joined
from skmil._data.tables import check_widths, describe_bag, describe_items, text_only
from skmil.io._assembly import refuse_labels_as_inputs
from skmil.io._feature_files import FEATURE_KEYS, open_array, read_array
from skmil.io._file_names import INDEX_SUFFIXES, FileMatches, list_files, match_files
from skmil.io._label_table import (
    ColumnRoles,
    get_table_path,
    read_label_table,
    suggest_table_options,
)
from skmil.io._labels import find_unlabeled_rows, read_labels
from skmil.io._long_table import LongTable, as_list, number_rows

_FEW_VALUES = 1000


class _File(NamedTuple):
    """What is known of a file before its features are read."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    coordinates: NDArray | None
    column_names: list[Any] | None
    #: The features themselves, if they are too few to be worth a second opening.
    content: NDArray | None


def read_folder(
    folder: str | PathLike,
    labels: Any = None,
    *,
    bag_id: Any = None,
    label: Any = None,
    slide: Any = None,
    covariates: Any = None,
    groups: Any = None,
    coordinates: str | PathLike | None = None,
    instance_labels: str | PathLike | None = None,
    separator: str | None = ";",
    target: str = "classes",
    unmatched: str = "raise",
    skip_empty: bool = False,
    table_options: Mapping[str, Any] | None = None,
    csv_options: Mapping[str, Any] | None = None,
) -> tuple[Bags, Any]:
    """Read one ``.npy``, ``.h5``, ``.pt`` or ``.csv`` file for each bag or slide.

    A file holds an array of shape (n_instances, n_features), bare or under the key
    ``features``, ``feats`` or ``patch_embeddings``, beside optional ``coords``.
    :ref:`tool_files` shows the call for each tool's output. No pickle is executed.
    Beyond 512 MB, the features go to a temporary file (in ``TMPDIR``) instead of
    memory; use :func:`save_bags` to keep them. CSV and Excel files need pandas.

    Parameters
    ----------
    folder : str or path
        The folder. A subfolder is searched only if an id is a path into it.
    labels : frame, Series, dict or path, default=None
        A table with a row for each file, or a mapping from id to label. A path leads to
        such a table as a CSV, TSV or Excel file, or to a folder with a file for each
        label. An id is a file's name without its suffix. It may end in the suffix of a
        known file format: ``"a.svs"`` finds ``a.h5``, but ``"a.left"`` does not.
    bag_id : column name, default=None
        The column of ids. By default, a first column without a name that is no row
        index, or the first of two columns.
    label : column name or list of column names, default=None
        The labels, in any form that :func:`from_frame` takes. By default, the column of
        a table of two that no argument names. Without one, or with ``label=[]``, ``y``
        is None.
    slide : column name, default=None
        The column that names the files, where ``bag_id`` is the patient. A patient's
        files then form one bag, and ``bags.slides`` keeps each instance's slide.
    covariates : column name or list of column names, default=None
        Columns of numbers or text that describe the bags.
    groups : column name, default=None
        The group of each bag, such as its patient.
    coordinates : str or path, default=None
        A folder with the coordinates for each file, under the same name or as
        ``NAME_patches.h5``. By default, those inside the file, or in a ``.index.npz``
        or ``.index.npy`` beside it.
    instance_labels : str or path, default=None
        A folder with the instance labels for each file, under the same name.
    separator : str or None, default=";"
        The delimiter between candidate labels in a text cell.
    target : {"classes", "multilabel", "numeric"}, default="classes"
        What the labels are, as in :func:`from_frame`.
    unmatched : {"raise", "warn"}, default="raise"
        What to do about files without a label, labels without a file, and bags whose
        label is missing in the table. Both name them; ``"warn"`` reads the rest.
    skip_empty : bool, default=False
        Whether to leave out the files that hold no instance. Otherwise they raise an
        error that names them.
    table_options : dict, default=None
        Arguments of ``pandas.read_csv`` or ``pandas.read_excel`` for the file in
        ``labels``, such as ``{"sep": ";", "encoding": "cp1252"}``.
    csv_options : dict, default=None
        Arguments of ``pandas.read_csv`` for the ``.csv`` file of each bag, such as
        ``{"header": 0}``. By default these files have commas and no header.

    Returns
    -------
    bags : Bags
        The bags, in the order of the table, or of the file names without one. They have
        coordinates if every file does.
    y : ndarray, DataFrame of bool, or None
        The labels, as :func:`from_frame` returns them.

    See Also
    --------
    save_bags : Keep the result in one file that opens at once.
    """
    check_option("unmatched", unmatched, ("raise", "warn"))
    folder, label_file = Path(folder), get_table_path(labels)
    csv_options = csv_options or {}
    if table_options and label_file is None:
        raise ValueError("table_options requires labels to be the path of a file.")
    paths: list[Any]
    if labels is None:
        if any(name is not None for name in (label, slide, covariates, groups)):
            raise ValueError("The columns that you name need a table: pass labels.")
        listing, bag_id = list_files(folder), "id"
        by_file = LongTable({bag_id: np.array(list(listing))}, bag_id)
        paths = list(listing.values())
    else:
        roles = ColumnRoles(bag_id, label, slide, groups, covariates)
        # Markers would turn numbers into text. In a list of labels, NaN means none.
        markers = None if target == "multilabel" else sorted(MISSING_TEXT)
        table_options = {"na_values": markers, **(table_options or {})}
        with suggest_table_options(label_file):
            columns, roles = read_label_table(labels, roles, table_options, csv_options)
            bag_id, label = roles.bag_id, roles.label
            refuse_labels_as_inputs(as_list(label), as_list(covariates))
            by_file = LongTable(columns, bag_id if slide is None else slide)
            if slide is not None:
                by_file.read_groups(bag_id)  # A slide has one patient.
            matches = match_files(by_file.ids.tolist(), folder, label_file)
            is_unlabeled = _find_unlabeled_files(by_file, roles, target)
            paths = _select_matched_files(matches, by_file.ids, is_unlabeled, unmatched)

    found = {i: _inspect(path, csv_options) for i, path in enumerate(paths) if path}
    numbers = _without_empty(found, by_file.ids, skip_empty)
    table = by_file
    if slide is not None or len(numbers) < len(paths):
        rows = np.isin(by_file.bag, numbers)
        table = LongTable(
            {n: cells[rows] for n, cells in table.columns.items()}, bag_id
        )
        # Put the files in bag order.
        numbers = list(dict.fromkeys(by_file.bag[rows][table.order].tolist()))
    with suggest_table_options(label_file):
        side = table.bag_information(covariates, groups)
        y = read_labels(table, label, separator, target)

    files, names = [found[number] for number in numbers], by_file.ids[numbers]
    sizes = np.array([file.shape[0] for file in files])
    offsets = offsets_of(sizes)
    if slide is not None:
        side["slides"] = Joined(owners(sizes), names)
        patients = by_file.per_bag(bag_id)[numbers]
        offsets = offsets[[*number_rows(patients)[0], -1]]
    side |= _instance_information(files, coordinates, instance_labels, csv_options)
    side["feature_names"] = _get_feature_names(files)
    values = _read_features(files, sizes, names, csv_options)
    return Bags.from_offsets(values, offsets, **side), y


def _find_unlabeled_files(
    by_file: LongTable, roles: ColumnRoles, target: str
) -> NDArray:
    """Mark the files of the bags that have a label in none of their rows."""
    bag_of_row = number_rows(by_file[roles.bag_id])[1]
    is_labeled = ~find_unlabeled_rows(by_file, roles.label, target)
    return np.bincount(bag_of_row, is_labeled)[bag_of_row[by_file.first_rows]] == 0


def _select_matched_files(
    matches: FileMatches, ids: NDArray, is_unlabeled: NDArray, unmatched: str
) -> list[Path | None]:
    """Return the file of each labeled id, and report the other ids and files."""
    has_file = np.array([path is not None for path in matches.paths])
    faults = {
        "Labels without a file": ids[~has_file & ~is_unlabeled].tolist(),
        "Files without a label": [path.name for path in matches.unused_paths],
        "Ids whose label is missing": ids[is_unlabeled].tolist(),
    }
    message = " ".join(
        f"{fault}: {describe_items(names)}." for fault, names in faults.items() if names
    )
    if not (is_selected := has_file & ~is_unlabeled).any():
        raise ValueError(f"{message} To read bags without labels, pass label=[].")
    if message and unmatched == "raise":
        raise ValueError(f'{message} Pass unmatched="warn" to read the rest.')
    if message:
        warnings.warn(message, stacklevel=3)
    return [path if is_selected[i] else None for i, path in enumerate(matches.paths)]


def _inspect(path: Path, csv_options: Mapping[str, Any]) -> _File:
    with open_array(path, FEATURE_KEYS, csv_options) as (features, coords, names):
        shape = features.shape
        if len(shape) == 3 and shape[0] == 1:  # A batch of one slide.
            shape = shape[1:]
        if len(shape) not in (2, 4) and shape != (0,):
            raise ValueError(
                f"{path.name} has shape {features.shape}; expected (n_instances, "
                "n_features)."
            )
        if (dtype := features.dtype).kind not in "biuf":
            raise ValueError(f"{path.name} holds {dtype} values; expected numbers.")
        coords = None if coords is None else np.asarray(coords).copy()
        content = np.array(features[...]) if features.size <= _FEW_VALUES else None
        return _File(path, shape, dtype, coords, names, content)


def _without_empty(found: dict[int, _File], ids: NDArray, skip: bool) -> list[int]:
    empty = [number for number, file in found.items() if not file.shape[0]]
    if empty and (not skip or len(empty) == len(found)):
        raise ValueError(
            f"The file of {describe_bag(ids, empty[0])} is empty. These files hold no "
            f"instance: {describe_items([found[n].path.name for n in empty])}. Pass "
            "skip_empty=True to read the others."
        )
    return sorted(found.keys() - empty)


def _get_feature_names(files: list[_File]) -> list[str] | None:
    """Return the header of the CSV files, which must be the same in all."""
    first = files[0]
    for file in files:
        if file.column_names != first.column_names:
            raise ValueError(
                f"The header of {file.path.name}, "
                f"{describe_items(file.column_names or [])}, differs from that of "
                f"{first.path.name}, {describe_items(first.column_names or [])}. If "
                'the files have no header, pass csv_options={"header": None}.'
            )
    return text_only(first.column_names)


def _read_features(
    files: list[_File], sizes: NDArray, names: NDArray, csv_options: Mapping[str, Any]
) -> NDArray:
    """Read each file straight to its place in one table."""
    check_widths(
        [f.shape[1] if len(f.shape) == 2 else f.shape[1:] for f in files], names
    )
    dtype = np.result_type(*{file.dtype for file in files})
    values = allocate((int(sizes.sum()), *files[0].shape[1:]), dtype)
    for file, place in zip(files, split(values, offsets_of(sizes)), strict=True):
        if file.content is not None:
            place[:] = file.content
            continue
        with open_array(file.path, FEATURE_KEYS, csv_options) as content:
            place[:] = content.array[...]
    return values


def _instance_information(
    files: list[_File],
    coordinates: Any,
    instance_labels: Any,
    csv_options: Mapping[str, Any],
) -> dict[str, Joined]:
    information = {}
    if coordinates is not None:
        arrays: list[Any] = _from_namesakes(
            files, Path(coordinates), "coords", csv_options
        )
    else:
        arrays = _own_coordinates(files)
    if arrays:
        information["coordinates"] = _join(files, arrays, "coordinates", 2)
    if instance_labels is not None:
        arrays = _from_namesakes(
            files, Path(instance_labels), "inst_labels", csv_options
        )
        information["instance_labels"] = _join(files, arrays, "instance labels")
    return information


def _own_coordinates(files: list[_File]) -> list[NDArray]:
    """Return the coordinates inside or beside the files; none, unless all have them."""
    arrays = []
    for file in files:
        beside = (file.path.with_suffix(suffix) for suffix in INDEX_SUFFIXES)
        if file.coordinates is not None:
            arrays.append(file.coordinates)
        elif index := next(filter(Path.exists, beside), None):
            arrays.append(read_array(index, "arr_0", {}))
        else:
            return []
    return arrays


def _from_namesakes(
    files: list[_File], folder: Path, key: str, csv_options: Mapping[str, Any]
) -> list[NDArray]:
    listing = list_files(folder)
    # Trident writes the coordinates of the slide NAME to NAME_patches.h5.
    listing = {n.removesuffix("_patches"): p for n, p in listing.items()} | listing
    names = [tidy(file.path.stem) for file in files]
    if missing := [name for name in names if name not in listing]:
        raise ValueError(f"{folder} has no file for {describe_items(missing)}.")
    return [read_array(listing[name], key, csv_options) for name in names]


def _join(files: list[_File], arrays: list[NDArray], what: str, *row: int) -> Joined:
    for file, array in zip(files, arrays, strict=True):
        needed = file.shape[0], *row
        if array.squeeze().shape != tuple(length for length in needed if length != 1):
            raise ValueError(
                f"The {what} of {file.path.name} have shape {array.shape}; its "
                f"instances need {needed}."
            )
    return Joined(np.concatenate([array.reshape(-1, *row) for array in arrays]))
