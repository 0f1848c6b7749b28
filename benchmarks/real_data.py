"""Load the real data sets from a data folder, and rebuild the MIPL benchmarks.

``doc/benchmarks.rst`` describes the folder, and credits those who made the data.
"""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, train_test_split

from skmil import Bags
from skmil.datasets import make_candidates, make_mipl_bags
from skmil.io import from_frame, read_mat

#: The target classes, the bag sizes and the witness rate of each rebuilt set.
RECIPES = {
    "fashion_mnist": ([0, 1, 4, 7, 8], (36, 48), 0.08),
    "mnist": ([0, 2, 4, 6, 8], (35, 48), 0.08),
    "birdsong": (list(range(1, 14)), (25, 49), 1 / 12),
}
CLASSIC = "musk1", "musk2", "elephant"
COHORTS = "tcga_lung", "tcga_kidney", "flowcap_aml", "tcr_thyroid"
#: The defaults were chosen on these sets, with other folds.
TUNING_SETS = (
    "musk1",
    "elephant",
    "fox",
    "mutagenesis_atoms",
    "thioredoxin",
    "kidney",
    "hockey",
)
#: These played no part in that.
HELD_OUT_SETS = "musk2", "mutagenesis1", "chickadee", "scene"


@cache
def birdsong_segments(folder: Path) -> pd.DataFrame:
    """Return the segments, with their recording and species (-1 for none)."""
    stem = folder / "birdsong" / "hja_birdsong"
    table = pd.read_csv(f"{stem}_features.txt", header=None, skiprows=1)
    labels = pd.read_csv(f"{stem}_instance_labels.txt", header=None, skiprows=1)
    return table.rename(columns={0: "recording"}).assign(species=labels[1])


@cache
def instance_table(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the labelled rows that a rebuilt set is drawn from."""
    if name == "birdsong":
        table = birdsong_segments(folder)
        features = table.drop(columns=["recording", "species"])
        return features.to_numpy(np.float32), table["species"].to_numpy()
    images = gzip.decompress(
        (folder / name / "train-images-idx3-ubyte.gz").read_bytes()
    )
    labels = gzip.decompress(
        (folder / name / "train-labels-idx1-ubyte.gz").read_bytes()
    )
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


def rebuilt(folder: Path, name: str, n_false: int, seed: int, **changes):
    """Return the bags, candidates and true labels of one draw of a MIPL set."""
    if name == "corel":
        bags, labels = read_mat(folder / "corel" / "imagefeatures.mat")
        return bags, make_candidates(labels, n_false, random_state=seed), labels
    targets, bag_size, witness_rate = RECIPES[name]
    settings = {"bag_size": bag_size, "witness_rate": witness_rate} | changes
    return make_mipl_bags(
        *instance_table(folder, name),
        target_classes=targets,
        n_false=n_false,
        random_state=seed,
        **settings,
    )


def split(bags, candidates, labels, seed: int):
    """Return training bags and candidates, and test bags and true labels, 70 to 30."""
    train, test = train_test_split(
        np.arange(len(labels)), test_size=0.3, stratify=labels, random_state=seed
    )
    return bags[train], candidates.iloc[train], bags[test], labels[test]


def mipl_split(folder: Path, name: str, n_false: int, seed: int):
    """Draw a MIPL set and split it."""
    return split(*rebuilt(folder, name, n_false, seed), seed)


@cache
def classic(folder: Path, name: str) -> tuple[Bags, np.ndarray]:
    """Return Musk1, Musk2 or Elephant."""
    table = pd.read_csv(folder / "classic" / f"{name}.csv", header=None)
    table[0] = table.groupby(1)[0].transform("max")
    return from_frame(table, bag_id=1, label=0)


@cache
def panel_set(folder: Path, name: str) -> tuple[Bags, np.ndarray]:
    """Return a set from the folder ``panel``, or a classic one."""
    if name in CLASSIC:
        return classic(folder, name)
    arrays = np.load(folder / "panel" / f"{name}.npz")
    offsets = np.r_[0, arrays["sizes"].cumsum()]
    bags = Bags.from_offsets(arrays["X"], offsets, covariates=arrays.get("covariates"))
    return bags, arrays["y"]


@cache
def load_cohort(data_directory: Path, name: str):
    """Return a cohort's bags with their patients, its labels, and its test masks.

    The masks are the official folds where there are any, else four stratified folds.
    """
    arrays = np.load(data_directory / "cohorts" / f"{name}.npz")
    offsets, y = np.r_[0, arrays["sizes"].cumsum()], arrays["y"]
    bags = Bags.from_offsets(arrays["X"], offsets, groups=arrays.get("groups"))
    if "split" in arrays:
        return bags, y, arrays["split"].T == 2
    folds = StratifiedKFold(4, shuffle=True, random_state=20).split(y, y)
    return bags, y, np.array([np.isin(range(len(y)), test) for _, test in folds])


def birdsong_recordings(folder: Path) -> tuple[Bags, np.ndarray]:
    """Return the recordings, and which of the 13 species each holds."""
    table = birdsong_segments(folder)
    bags, _ = from_frame(table, "recording", features=list(range(1, 39)))
    labels = (
        pd.read_csv(
            folder / "birdsong" / "hja_birdsong_bag_labels.txt",
            names=range(20),
            skiprows=1,
            index_col=0,
        )
        .loc[bags.ids]
        .to_numpy()
    )
    return bags, (labels[:, :, None] == np.arange(1, 14)).any(axis=1).astype(int)


def colon(folder: Path, **arguments) -> tuple[Bags, np.ndarray]:
    """Return the colon images, with one score for each patch."""
    table = pd.read_csv(folder / "colon" / "instance_scores.csv")
    return from_frame(table, "img", "bag", features=["prediction"], **arguments)


def birdsong_species(
    folder: Path, species: int, **arguments
) -> tuple[Bags, np.ndarray]:
    """Return the recordings, positive if a segment is labelled as ``species``."""
    table = birdsong_segments(folder)
    table = table.assign(witness=(table["species"] == species).astype(int))
    table["label"] = table.groupby("recording")["witness"].transform("max")
    features = list(range(1, 39))
    return from_frame(table, "recording", "label", features=features, **arguments)
