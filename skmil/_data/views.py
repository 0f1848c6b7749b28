"""What the other layers need from the inside of :class:`Bags`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil._data.alignment import ids_in_index, join_by_id
from skmil._data.bags import Bags
from skmil._data.side_information import one_per_bag
from skmil._data.tables import describe_bag


def chunk_positions(bags: Bags) -> Iterator[slice]:
    """Yield the positions of :meth:`Bags.chunks`, without reading any instance."""
    return bags._chunk_positions()


def bag_columns(bags: Bags) -> dict[str, NDArray]:
    """Return the side information that has a row for each bag."""
    return bags._per_bag.copy()


def instance_columns(bags: Bags) -> dict[str, NDArray]:
    """Return the side information that has a row for each instance."""
    return bags._flat_columns()


def slide_names(bags: Bags) -> NDArray | None:
    """Return the names that the numbers in the instance column "slides" stand for."""
    return bags._slide_names


def has_own_ids(bags: Bags) -> bool:
    """Tell whether the ids were given, and are not just positions."""
    return bags._has_own_ids


def restore_description(
    bags: Bags, own_ids: bool, instance_shape: tuple[int, ...] | None
) -> None:
    """Record what a file says of bags, and their arrays do not show."""
    bags._has_own_ids, bags.instance_shape = own_ids, instance_shape


def in_bag_order(y: Any, bags: Any, name: str = "y") -> Any:
    """Return ``y`` with its rows in the order of ``bags``.

    A pandas object that is indexed by the bags' ids is reordered, and one indexed by
    the ids of other bags raises. All else is returned as it is. ``bags`` may be any
    ``X``, and ``name`` is what errors call ``y``.
    """
    if isinstance(bags, Bags):
        return join_by_id(y, bags.ids, name, bags._lineage) if bags._has_own_ids else y
    ids = ids_in_index(bags) if getattr(bags, "ndim", 0) == 1 else None
    return y if ids is None else join_by_id(y, ids, name)


def check_bag_order(y: Any, bags: Any) -> None:
    """Raise if ``y`` needs reordering, where other code will use it by position."""
    if in_bag_order(y, bags) is not y:
        raise ValueError(
            "y is indexed by the bags' ids, but in another order, and scikit-learn "
            "would match it by position. Pass y.loc[bags.ids]."
        )


def is_plain_table(bags: Bags) -> bool:
    """Tell whether the bags are the rows of a plain 2-D table."""
    return bags._is_plain_table


def mark_plain_table(bags: Bags) -> None:
    """Record that the bags are the rows of a plain 2-D table."""
    bags._is_plain_table = True


def regroup(bags: Bags, positions: NDArray, sizes: NDArray) -> Bags:
    """Return a view whose bags are runs of instances, each inside one of ``bags``."""
    return bags[bags._owners(positions)]._derive(
        _starts=bags._rows(positions), sizes=sizes
    )


def with_groups(bags: Bags, groups: Any) -> Bags:
    """Return a view with the ``groups`` given to ``fit``, for an inner model's use."""
    if groups is None:
        return bags
    groups = one_per_bag("groups", in_bag_order(groups, bags, "groups"), len(bags))
    return bags._derive(_per_bag=bags._per_bag | {"groups": groups})


def describe_instance(bags: Bags, position: int) -> str:
    """Name the instance at ``position`` and its bag, for a message."""
    bag = int(bags._owners(np.asarray(position)))
    return f"{describe_bag(bags.ids, bag)} (instance {position - bags.offsets[bag]})"


def saw_labels(bags: Bags) -> bool:
    """Tell whether the features come from a transformer fitted on the bags' labels."""
    return bags._saw_labels


def mark_saw_labels(bags: Bags) -> None:
    """Record that the features come from a transformer fitted on the bags' labels."""
    bags._saw_labels = True
