"""Saved bags and pickled estimators, including those from earlier releases."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import VALUES, assert_same_bags, rich
from scipy import sparse

from skmil import Bags
from skmil.io import load_bags, load_labels, save_bags

STORED = Path(__file__).parent / "stored"
SETS = [{"x", "y"}, {"x"}, {"y"}, {"x"}]


@pytest.mark.parametrize("key", [slice(None), [3, 0]])
@pytest.mark.parametrize(
    "values",
    [*(VALUES.astype(t) for t in ("u1", "f2", "f4", ">f8")), sparse.csr_array(VALUES)],
)
def test_a_round_trip_keeps_everything(tmp_path, values, key):
    bags = rich(values)[key]
    save_bags(tmp_path / "a.bags", bags)
    loaded = load_bags(tmp_path / "a.bags")
    assert_same_bags(loaded, bags)
    assert loaded.dtype == bags.dtype
    assert loaded.is_file_backed != bags.is_sparse
    assert_same_bags(pickle.loads(pickle.dumps(loaded[::-1])), bags[::-1])
    assert load_labels(tmp_path / "a.bags") is None


def test_labels_and_dates(tmp_path):
    bags = Bags(np.ones((2, 1, 1)), ids=np.array(["2020-01-01", "2021-01-01"], "M8[D]"))
    save_bags(tmp_path / "a.bags", bags, ["é", "b"])
    assert_same_bags(load_bags(tmp_path / "a.bags"), bags)
    assert load_labels(tmp_path / "a.bags").tolist() == ["é", "b"]


def test_a_file_can_be_saved_over_itself(tmp_path):
    save_bags(tmp_path / "a.bags", rich())
    save_bags(tmp_path / "a.bags", load_bags(tmp_path / "a.bags")[::-1])
    assert_same_bags(load_bags(tmp_path / "a.bags"), rich()[::-1])


def test_an_interrupted_save_leaves_the_earlier_copy(tmp_path, monkeypatch):
    def interrupted(self):
        yield slice(0, 1), VALUES[:1]
        raise KeyboardInterrupt

    save_bags(tmp_path / "a.bags", rich())
    monkeypatch.setattr(Bags, "chunks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save_bags(tmp_path / "a.bags", rich()[:2])
    assert_same_bags(load_bags(tmp_path / "a.bags"), rich())
    assert [path.name for path in tmp_path.iterdir()] == ["a.bags"]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_the_next_save_removes_the_file_of_a_terminated_save(tmp_path):
    path = tmp_path / "a[1].bags"
    code = (
        "import os, signal, sys, skmil.io;"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM);"
        "skmil.io.save_bags(sys.argv[1], [[[1.0]]])"
    )
    process = subprocess.run([sys.executable, "-c", code, path], check=False)
    assert process.returncode == -signal.SIGTERM
    assert [file.suffix for file in tmp_path.iterdir()] == [".partial"]
    save_bags(path, rich())
    assert list(tmp_path.iterdir()) == [path]


def test_a_save_keeps_the_file_of_a_running_save(tmp_path, monkeypatch):
    def save_concurrently(descriptor):
        monkeypatch.undo()
        save_bags(tmp_path / "a.bags", rich()[:2])

    monkeypatch.setattr(os, "fsync", save_concurrently)
    save_bags(tmp_path / "a.bags", rich())
    assert_same_bags(load_bags(tmp_path / "a.bags"), rich())


@pytest.mark.parametrize("dtype", [int, str])
def test_a_class_for_each_of_many_bags_is_refused(tmp_path, dtype):
    bags, y = Bags(np.ones((60_000, 1, 1))), np.arange(60_000).astype(dtype)
    with pytest.raises(ValueError, match=r'60000 classes.*target="numeric"'):
        save_bags(tmp_path / "a.bags", bags, y)


def test_multilabel_columns_keep_their_order(tmp_path):
    y = pd.DataFrame(np.tri(4, 3, dtype=bool), columns=["wren", "jay", "owl"])
    save_bags(tmp_path / "a.bags", rich(), y, target="multilabel")
    assert load_labels(tmp_path / "a.bags").equals(y)


def test_damaged_files_are_refused(tmp_path):
    path = tmp_path / "a.bags"
    save_bags(path, rich())
    whole = path.read_bytes()
    damages = [(whole[:end], "truncated") for end in range(0, len(whole), 97)]
    damages += [
        (b"x" * 100, "not a file from save_bags"),
        (whole[:8] + b"\x03" + whole[9:], "version 3; upgrade skmil"),
        (whole[:-5] + b"12345", "damaged"),
    ]
    for content, message in damages:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load_bags(path)


@pytest.mark.parametrize("values", [VALUES, sparse.csr_array(VALUES)])
def test_no_wrong_bit_changes_the_bags_or_labels(tmp_path, values):
    path, bags = tmp_path / "a.bags", rich(values)
    save_bags(path, bags, SETS)
    whole, labels = path.read_bytes(), load_labels(path)
    table = bags.instances().data if bags.is_sparse else VALUES
    unchecked = set()
    for array in table, np.concatenate(bags.coordinates):
        start = whole.index(array.tobytes())
        unchecked |= set(range(start, start + array.nbytes))
    n_refused = 0
    for place in set(range(whole.index(b'{"n_features"'))) - unchecked:
        path = tmp_path / f"{place}.bags"
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = load_bags(path)
        except ValueError:
            n_refused += 1
            continue
        assert_same_bags(loaded, bags)
        assert load_labels(path).equals(labels)
    assert n_refused > 150


def large(seed):
    """Return bags that differ from those of another seed in one value."""
    cube = np.ones((200, 5, 2))
    cube[100, 1, 0] = seed
    return Bags(cube)


def test_each_save_has_its_own_identity(tmp_path):
    path = tmp_path / "a.bags"
    save_bags(path, large(0))
    first = load_bags(path)
    stored, key = pickle.dumps(first), joblib.hash(first)
    assert joblib.hash(load_bags(path)) == key
    save_bags(path, large(1))
    assert joblib.hash(load_bags(path)) != key
    for content in stored, pickle.dumps(first[::2]):
        with pytest.raises(ValueError, match="has changed"):
            pickle.loads(content)


def test_a_worker_never_gets_a_later_save_of_sparse_bags(tmp_path):
    def save(seed):
        save_bags(tmp_path / "a.bags", list(map(sparse.csr_array, large(seed))))

    save(2)
    bags = load_bags(tmp_path / "a.bags")
    save(3)
    task = joblib.delayed(lambda bags: bags.instances().max())(bags)
    assert joblib.Parallel(n_jobs=2)([task]) == [2]


def test_the_new_copy_is_kept_if_the_old_cannot_be_replaced(tmp_path, monkeypatch):
    def as_windows_does(self, target):
        raise PermissionError("Access is denied")

    save_bags(tmp_path / "a.bags", rich())
    monkeypatch.setattr(Path, "replace", as_windows_does)
    with pytest.raises(PermissionError, match="new copy is complete") as caught:
        save_bags(tmp_path / "a.bags", rich()[:2])
    (kept,) = tmp_path.glob("a.*.bags")
    assert kept.name in str(caught.value)
    assert_same_bags(load_bags(kept), rich()[:2])
    assert_same_bags(load_bags(tmp_path / "a.bags"), rich())


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a.bags").touch(0o600)
    save_bags(tmp_path / "a.bags", rich())
    assert (tmp_path / "a.bags").stat().st_mode & 0o777 == 0o600


def test_multiple_labels_and_numbers(tmp_path):
    path = tmp_path / "a.bags"
    save_bags(path, rich(), [{"x", "y"}, set(), {"x"}, {"y"}], target="multilabel")
    assert load_labels(path).sum(axis=1).tolist() == [2, 0, 1, 1]
    save_bags(path, rich(), [0.5, 1, 2, 3], target="numeric")
    assert load_labels(path).tolist() == [0.5, 1, 2, 3]
    intervals = pd.DataFrame({"lower": [0.0, 1, 2, 3], "upper": [1, 1, np.inf, 4]})
    save_bags(path, rich(), intervals, target="numeric")
    assert load_labels(path).equals(intervals)


def images_on_slides():
    cube = np.arange(48, dtype=np.uint8).reshape(3, 2, 2, 4)
    return Bags(cube, slides=[["a", "b"], ["c", "c"], ["d", "e"]])[:0:-1]


def assert_images_on_slides(path):
    bags = load_bags(path)
    assert_same_bags(bags, images_on_slides())
    assert bags.instance_shape == (2, 4)
    assert ["".join(slides) for slides in bags.slides] == ["de", "cc"]
    assert load_labels(path).tolist() == [0.5, 1.5]


def test_slides_and_the_shape_of_images_are_kept(tmp_path):
    save_bags(tmp_path / "a.bags", images_on_slides(), [0.5, 1.5], target="numeric")
    assert_images_on_slides(tmp_path / "a.bags")


# The files in stored/ were written by released versions. Never write them anew.


def test_format_version_1_opens():
    assert_same_bags(load_bags(STORED / "version_1.bags"), rich())
    labels = load_labels(STORED / "version_1.bags")
    assert [set(labels.columns[row]) for row in labels.to_numpy()] == SETS


def test_format_version_2_opens():
    assert_images_on_slides(STORED / "version_2.bags")
