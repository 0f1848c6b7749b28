"""Noise bags of any shape, with a signal planted in a few instances."""

import numpy as np

from skmil import Bags


def planted(n_bags, size, n_features, n_classes=2, path=None, seed=0):
    """Return noise bags with 2% witnesses in all classes but 0, on disk if asked."""
    rng, shape = np.random.default_rng(seed), (n_bags, size, n_features)
    y = np.arange(n_bags) % n_classes
    shifts = rng.standard_normal((n_classes, n_features), np.float32)
    shifts *= 6 * (np.arange(n_classes) > 0)[:, None] / np.sqrt(n_features)
    cube = (
        np.empty(shape, np.float32)
        if path is None
        else np.memmap(path, np.float32, "w+", shape=shape)
    )
    rng.standard_normal(dtype=np.float32, out=cube)
    for row in range(max(1, size // 50)):
        cube[:, row] += shifts[y]
    return Bags(cube), y


def planted_slides(sizes, n_features, path):
    """Return float16 noise bags of these sizes on disk; 2% witnesses in class 1."""
    rng, y = np.random.default_rng(0), np.arange(len(sizes)) % 2
    shift = 6 * rng.standard_normal(n_features) / np.sqrt(n_features)
    values = np.memmap(path, np.float16, "w+", shape=(sizes.sum(), n_features))
    bags = Bags.from_offsets(values, np.r_[0, sizes.cumsum()])
    for bag, label in zip(bags, y, strict=True):
        bag[:] = rng.standard_normal(bag.shape, np.float32)
        bag[: label * len(bag) // 50] += shift
    return bags, y
