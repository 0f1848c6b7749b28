"""List the files of a folder, and find the one that an id names."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from skmil._data.label_text import tidy
from skmil._data.tables import describe_items

_ARRAY_SUFFIXES = ".npy", ".h5", ".hdf5", ".pt"
#: What Slideflow appends to a slide's name, for the file of its coordinates.
INDEX_SUFFIXES = ".index.npz", ".index.npy"
#: The suffixes that an id may have beyond the name of its file.
_ID_SUFFIXES = frozenset(
    {
        *(*_ARRAY_SUFFIXES, ".csv", ".tsv", ".txt", ".gz", ".npz", ".h5ad", ".fcs"),
        *(".svs", ".tif", ".tiff", ".ome", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu"),
        *(".svslide", ".bif", ".czi", ".vsi", ".isyntax", ".qptiff", ".btf", ".sdpc"),
        *(".kfb", ".zarr", ".dcm", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".jpeg"),
        *(".jp2", ".bmp", ".wav", ".flac", ".mp3", ".ogg", ".mp4", ".avi", ".sdf"),
    }
)
_SLASH = re.compile(r"[/\\]")


class FileMatches(NamedTuple):
    """The file of each id, or None, and the files that no id names."""

    paths: list[Path | None]
    unused_paths: list[Path]


def list_files(folder: Path, other_than: Path | None = None) -> dict[str, Path]:
    """Map the name of each bag in ``folder`` to its file.

    CSV files count only where there are no others: beside those, they are tables.
    """
    paths = [
        folder / name
        for name in sorted(os.listdir(folder))
        if not name.startswith(".") and not name.endswith(INDEX_SUFFIXES)
    ]
    chosen = [path for path in paths if path.suffix.lower() in _ARRAY_SUFFIXES] or [
        path
        for path in paths
        if path.suffix.lower() == ".csv"
        and not (other_than and path.samefile(other_than))
    ]
    if not chosen:
        raise ValueError(
            f"{folder} has no file that ends in one of {(*_ARRAY_SUFFIXES, '.csv')}."
        )
    files: dict[str, Path] = {}
    for path in chosen:
        if (twin := files.setdefault(tidy(path.stem), path)) is not path:
            raise ValueError(f"{twin.name} and {path.name} are the same bag; keep one.")
    return files


def match_files(ids: list[Any], folder: Path, label_file: Path | None) -> FileMatches:
    """Find the file of each id. At least one id must have a file."""
    names = [tidy(str(name)) for name in ids]
    listings: dict[Path, dict[str, Path]] = {}
    paths = []
    for name in names:
        *parents, last = _SLASH.split(name)
        place = _subfolder(folder, parents)
        if place not in listings:
            listings[place] = list_files(place, label_file)
        paths.append(_find_file(last, listings[place]))

    uses = Counter(filter(None, paths))
    if repeated := [path.name for path, count in uses.items() if count > 1]:
        raise ValueError(f"Several ids in the table name the file {repeated[0]!r}.")
    unused = [p for files in listings.values() for p in files.values() if p not in uses]
    if not uses:
        raise ValueError(
            f"No id names a file. The ids are {describe_items(names)}, and the files "
            f"are {describe_items([path.name for path in unused])}. Name the column of "
            "file names in bag_id, or in slide."
        )
    return FileMatches(paths, unused)


def _subfolder(folder: Path, parents: list[str]) -> Path:
    """Follow as much of the end of an id's path as exists inside ``folder``."""
    tails = (folder.joinpath(*parents[start:]) for start in range(len(parents)))
    return next((place for place in tails if place.is_dir()), folder)


def _find_file(name: str, files: dict[str, Path]) -> Path | None:
    """Look a name up, dropping known suffixes such as ".svs" as needed."""
    while name not in files:
        stem, suffix = os.path.splitext(name)
        if suffix.lower() not in _ID_SUFFIXES:
            # Tools that drop one suffix write the slide s1.ome.tiff to s1.ome.h5.
            return files.get(f"{name}.ome")
        name = stem
    return files[name]
