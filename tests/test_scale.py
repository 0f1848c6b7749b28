"""Data on disk, and a cluster."""

import contextlib
import os
import sys
from itertools import chain

import joblib
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from helpers import assert_same_bags, planted, quick_mipl, quick_rule
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmil import Bags, PerInstance
from skmil.io import load_bags, save_bags
from skmil.mipl._engine.blocks import BlockSampler


def on_disk(folder, bags, dtype=np.float32):
    values = (10 * bags.instances() + 100).astype(dtype)
    save_bags(folder / "data.bags", bags.with_instances(values))
    return load_bags(folder / "data.bags")


@pytest.fixture
def rows_read(monkeypatch):
    """Shrink every memory limit, and record how many rows each read takes."""
    lengths, read = [], Bags.instances

    def recorded(self, positions=slice(None)):
        table = read(self, positions)
        lengths.append(len(table))
        return table

    monkeypatch.setattr(Bags, "instances", recorded)
    with config_context(working_memory=0.1):
        yield lengths


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.uint8])
@pytest.mark.parametrize(
    "model", [quick_mipl(max_batch_instances=900), quick_rule(max_instances=900)]
)
@pytest.mark.filterwarnings("ignore:No negative training bag")
def test_file_backed_bags_are_never_read_whole(tmp_path, rows_read, model, dtype):
    bags, y = planted(100, sizes=(20, 40), n_witnesses=8)
    bags = on_disk(tmp_path, Bags([bags[0].repeat(300, axis=0), *bags[1:]]), dtype)
    rows_read.clear()
    assert cross_val_score(model, bags, y, cv=2).min() > 0.9
    pipeline = make_pipeline(PerInstance(StandardScaler()), model).fit(bags, y)
    scaled = pipeline[0].transform(bags)
    assert scaled.is_file_backed
    assert len(pipeline[-1].explain(scaled)[0].contributions) == bags.sizes[0] > 6000
    assert max(rows_read) < 1000


@pytest.mark.parametrize(
    ("sizes", "dtype"), [((4, 12), "f8"), ((4, 12), "f2"), ((300, 400), "f4")]
)
def test_working_memory_never_changes_the_model(working_memory, sizes, dtype):
    def compute_outputs(megabytes):
        working_memory(megabytes)
        model = quick_mipl(device="cpu", max_iter=40).fit(bags, y)
        return np.r_[model.loss_curve_, model.embed(bags).ravel()]

    bags, y = planted(80, sizes=sizes, n_features=20, n_witnesses=3)
    bags, y = bags.with_instances(bags.instances().astype(dtype))[::-1], y[::-1]
    expected = compute_outputs(1024)
    for megabytes in 0.1, 2, 1e5:
        assert_array_equal(compute_outputs(megabytes), expected)


def test_bags_beyond_one_block_are_all_trained_on(monkeypatch):
    def record_bags(sampler, bag_indices, *arguments):
        blocks.append(bag_indices)
        return draw_block(sampler, bag_indices, *arguments)

    blocks, draw_block = [], BlockSampler.draw_block
    monkeypatch.setattr(BlockSampler, "draw_block", record_bags)
    bags, y = planted(2000, sizes=(30, 50))
    model = quick_mipl(kinds="linear", max_iter=64).fit(bags, y)
    assert max(map(len, blocks)) < 1000
    assert len(np.unique(np.concatenate(blocks))) == 2000
    assert model.score(*planted(200, sizes=(30, 50), seed=1)) > 0.95


def test_prediction_uses_every_instance(mipl):
    bag = np.random.default_rng(0).normal(size=(100_000, 6)) / 2
    for label in range(4):
        marked = bag.copy()
        marked[-1, label] += 7
        assert (
            mipl.explain([marked])[0].contributions[:, label].argmax() == len(bag) - 1
        )
        assert (
            mipl.predict_proba([marked])[0, label] > mipl.predict_proba([bag])[0, label]
        )


@pytest.fixture
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as workers, Client(workers):
        yield


def search_scores(rule, bags, y, cv=2):
    grid = {"alpha": [0.1, 0.2], "beta": [0.1, 0.3]}
    search = GridSearchCV(
        rule, grid, cv=cv, scoring="neg_log_loss", n_jobs=2, error_score="raise"
    )
    return search.fit(bags, y).cv_results_["mean_test_score"]


def test_a_cluster_gives_the_local_scores(cluster, tmp_path, binary):
    bags, y = on_disk(tmp_path, binary[0]), binary[1]

    def compute():
        folds = quick_rule(n_jobs=2).fit(bags, y).decision_function(bags)
        return np.r_[search_scores(quick_rule(), bags, y), folds]

    with joblib.parallel_config(backend="sequential"):
        expected = compute()
    with joblib.parallel_config(backend="dask"):
        assert_allclose(compute(), expected)
        (seen,) = joblib.Parallel()(
            [joblib.delayed(lambda b: (os.getpid(), b.is_file_backed))(bags)]
        )
    assert seen[0] != os.getpid()
    assert seen[1]


@pytest.mark.parametrize("level", ["search", "folds"])
def test_work_survives_the_loss_of_a_worker(cluster, tmp_path, level):
    marker, client_pid = tmp_path / "ended", os.getpid()

    class EndsOneWorker(LogisticRegression):
        def fit(self, X, y):
            if os.getpid() != client_pid:
                with contextlib.suppress(FileExistsError):
                    marker.mkdir()
                    os._exit(1)
            return super().fit(X, y)

    rule = quick_rule(estimator=make_pipeline(StandardScaler(), EndsOneWorker()))
    bags, y = planted(400)
    bags, folds = on_disk(tmp_path, bags), list(KFold(2).split(y))

    def compute():
        if level == "search":
            return search_scores(rule, bags, y, folds)
        return rule.set_params(n_jobs=2).fit(bags, y).decision_function(bags)

    with joblib.parallel_config(backend="sequential"):
        expected = compute()
    with joblib.parallel_config(backend="dask", scatter=[y, *chain(*folds)]):
        assert_allclose(compute(), expected)
    assert marker.exists()


def test_workers_share_the_cores():
    counts = joblib.Parallel(n_jobs=2)(
        joblib.delayed(_threads_after_a_fit)() for _ in range(2)
    )
    assert_array_equal(
        counts, int(os.environ.get("OMP_NUM_THREADS", max(1, joblib.cpu_count() // 2)))
    )


def _threads_after_a_fit():
    quick_mipl(max_iter=1).fit(*planted(10))
    return torch.get_num_threads()


def test_float16_is_scored_as_float32(binary):
    half = binary[0].with_instances((binary[0].instances() * 999).astype(np.float16))
    single = half.with_instances(half.instances().astype(np.float32))
    scores = (
        quick_rule().fit(X, binary[1]).explain(X)[0].scores for X in (half, single)
    )
    assert_array_equal(*scores)


def test_a_large_list_of_memory_maps_stays_out_of_memory(tmp_path, working_memory):
    tables = [np.full((size, 3), size, np.float32) for size in (2, 5)]
    for number, table in enumerate(tables):
        np.save(tmp_path / str(number), table)
    maps = [np.load(tmp_path / f"{number}.npy", mmap_mode="r") for number in (0, 1)]
    assert not Bags(maps).is_file_backed
    working_memory(1e-5)
    for given in maps, [np.asarray(table) for table in maps]:
        assert Bags(given).is_file_backed
        assert_same_bags(Bags(given), Bags(tables))
        # Their file has no name, so a cluster must know that they travel whole.
        assert sys.getsizeof(Bags(given)) == sys.getsizeof(Bags(tables))
