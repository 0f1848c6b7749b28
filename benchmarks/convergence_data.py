"""Problems whose witnesses take many steps to find.

Each function returns training bags and labels, and test bags and labels.
"""

import numpy as np
from planted_data import planted

from skmil import Bags


def make_site_slides(seed: int):
    """140 slides of 200 to 600 x 128 from three sites; 5 to 34 witnesses moved by 3."""
    rng, y = np.random.default_rng(seed), np.arange(540) % 2
    tissues, sites = rng.normal(0, 0.8, (6, 128)), rng.normal(0, 0.35, (3, 128))
    direction = rng.normal(size=128)
    tables = []
    for label in y:
        size = rng.integers(200, 601)
        table = tissues[rng.integers(6, size=size)] + rng.normal(size=(size, 128))
        table += sites[rng.integers(3)] + rng.normal(0, 0.2, 128)
        table[: label * rng.integers(5, 35)] += (
            3 * direction / np.linalg.norm(direction)
        )
        tables.append(np.float32(table))
    return _split(Bags(tables), y, 140)


def make_single_witnesses(seed: int):
    """400 bags of 30 x 600 in four classes, each with one witness moved by 6."""
    rng, y = np.random.default_rng(seed), np.arange(800) % 4
    cube = rng.standard_normal((len(y), 30, 600), np.float32)
    directions = rng.normal(size=(4, 600))
    cube[:, 0] += 6 * (directions / np.linalg.norm(directions, axis=1)[:, None])[y]
    return _split(Bags(cube), y, 400)


def make_wide_bags(seed: int):
    """400 bags of 40 x 784 in five classes, four of which have one witness."""
    return _split(*planted(800, 40, 784, n_classes=5, seed=seed), 400)


def _split(bags: Bags, y: np.ndarray, n_train: int):
    return bags[:n_train], y[:n_train], bags[n_train:], y[n_train:]


PROBLEMS = make_site_slides, make_single_witnesses, make_wide_bags
