"""Bags from an AnnData object, such as the cells of each patient."""

from typing import Any

import numpy as np

from skmil._data.bags import Bags
from skmil._data.side_information import Joined
from skmil._data.tables import as_table, column_names, frame_values, text_only
from skmil.io._assembly import instance_information, refuse_labels_as_inputs
from skmil.io._labels import read_labels
from skmil.io._long_table import LongTable, as_list, pandas_column, require_columns


def from_anndata(
    adata: Any,
    bag_id: Any,
    label: Any = None,
    *,
    layer: str | None = None,
    obsm: str | None = None,
    covariates: Any = None,
    groups: Any = None,
    instance_label: Any = None,
    coordinates: Any = None,
    slide: Any = None,
    separator: str | None = ";",
    target: str = "classes",
) -> tuple[Bags, Any]:
    """Group the observations of an AnnData object into bags.

    Bags are in order of first appearance. A sparse matrix stays sparse. The matrix of a
    backed or lazily read object is loaded into memory.

    Parameters
    ----------
    adata : AnnData or Raw
        One observation, such as a cell, for each instance. Pass ``adata.raw`` to use
        its matrix and genes.
    bag_id : column name
        The column of ``adata.obs`` that names the bag, such as the sample.
    label : column name or list of column names, default=None
        The labels in ``adata.obs``, in any form that :func:`from_frame` takes.
    layer : str, default=None
        The entry of ``adata.layers`` to use as features, in place of ``adata.X``.
    obsm : str, default=None
        The entry of ``adata.obsm`` to use as features, such as ``"X_pca"``.
    covariates, groups, instance_label : column names, default=None
        Columns of ``adata.obs``, as in :func:`from_frame`.
    coordinates : str or pair of column names, default=None
        An entry of ``adata.obsm``, such as ``"spatial"``, or two columns of
        ``adata.obs``.
    slide : column name, default=None
        The slide or section of each observation, where a bag joins several.
    separator : str or None, default=";"
        The delimiter between candidate labels in a text cell.
    target : {"classes", "multilabel", "numeric"}, default="classes"
        What the labels are, as in :func:`from_frame`.

    Returns
    -------
    bags : Bags
        The bags, with their ids, feature names and side information.
    y : ndarray, DataFrame of bool, or None
        The labels, as :func:`from_frame` returns them.

    See Also
    --------
    from_frame : Group the rows of a long table.
    """
    if hasattr(adata, "to_adata"):  # Raw has no obs of its own.
        if not hasattr(adata.X, "copy"):
            raise ValueError(
                "adata.raw is backed by a file. Pass adata.to_memory().raw instead."
            )
        adata = adata.to_adata()
    obs = _load_into_memory(adata.obs)
    values, names = _features(adata, layer, obsm)
    refuse_labels_as_inputs(as_list(label), [*as_list(covariates), *(names or [])])
    positions = None
    if isinstance(coordinates, str):
        positions, coordinates = np.asarray(_entry(adata, "obsm", coordinates)), None
        if positions.shape[1:] != (2,):
            raise ValueError(f"coordinates need two columns; got {positions.shape}.")
    roles = bag_id, label, covariates, groups, instance_label, coordinates, slide
    used = [name for role in roles for name in as_list(role)]
    require_columns(obs.columns, used)
    columns = {name: pandas_column(obs[name]) for name in used}
    table = LongTable(columns, bag_id, drop_empty=False)
    side = table.bag_information(covariates, groups)
    side |= instance_information(table, instance_label, coordinates, slide)
    if positions is not None:
        side["coordinates"] = Joined(positions[table.order])
    if not isinstance(table.order, slice):  # Even a full slice copies a sparse matrix.
        values = values[table.order]
    bags = Bags.from_offsets(values, table.offsets, feature_names=names, **side)
    return bags, read_labels(table, label, separator, target)


def _features(adata: Any, layer: str | None, obsm: str | None) -> tuple[Any, Any]:
    """Return the table of features, and their names if it has any."""
    if layer is not None and obsm is not None:
        raise ValueError("Pass either layer or obsm, not both.")
    if obsm is not None:
        matrix = _entry(adata, "obsm", obsm)
        if (names := column_names(matrix)) is not None:
            matrix = frame_values(matrix)
        return as_table(matrix, f"adata.obsm[{obsm!r}]"), text_only(names)
    matrix = adata.X if layer is None else _entry(adata, "layers", layer)
    if matrix is None:
        raise ValueError("adata.X is None. Name a layer, or an entry of obsm.")
    return as_table(_load_into_memory(matrix), "adata.X"), adata.var_names.tolist()


def _entry(adata: Any, attribute: str, key: str) -> Any:
    entries = getattr(adata, attribute)
    if key not in entries:
        raise ValueError(f"adata.{attribute} has no {key!r}; it has {list(entries)}.")
    return _load_into_memory(entries[key])


def _load_into_memory(element: Any) -> Any:
    """Load one of anndata's on-disk matrices or frames, or a Dask array."""
    for method in "to_memory", "compute":
        if hasattr(type(element), method):
            return getattr(element, method)()
    return element
