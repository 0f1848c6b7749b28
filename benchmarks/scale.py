"""Data beyond memory, growth with size, and the overhead of prediction.

Takes about twenty minutes, and 10 GB in the temporary folder.
"""

import tempfile
import threading
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import torch
from attention_peer import AttentionPeer
from fastmipl import KINDS
from harness import best_time, run_sections, time_ratio, timed
from planted_data import planted, planted_slides
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from skmil import CRuleBagClassifier, FastMIPLClassifier
from skmil.exceptions import NoSignalWarning


@contextmanager
def private_memory():
    """Record the peak of the process's memory that no file backs, in GB."""
    peak, stop = [0.0], threading.Event()

    def watch():
        while not stop.wait(0.02):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], (memory.rss - memory.shared) / 1e9)

    threading.Thread(target=watch).start()
    try:
        yield peak
    finally:
        stop.set()


def _fit_and_predict(bags, y, n_train, instance_model):
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:n_train], order[n_train:]
    for model in (
        FastMIPLClassifier(device="cpu", random_state=0),
        CRuleBagClassifier(instance_model, random_state=0),
    ):
        with private_memory() as peak:
            fit, _ = timed(model.fit, bags[train], y[train])
            predict, predicted = timed(model.predict, bags)
            if isinstance(model, FastMIPLClassifier):  # The whole file as one bag.
                model.predict(bags.instances()[None])
        yield {
            "model": type(model).__name__,
            "fit s": fit,
            "predict all s": predict,
            "private GB": peak[0],
            "accuracy": np.mean(predicted[test] == y[test]),
        }


def beyond_memory():
    """10,000 bags x 1,000 instances x 256 float32 on disk; 8,000 of them train."""
    with tempfile.TemporaryDirectory() as folder:
        bags, y = planted(10_000, 1000, 256, path=Path(folder, "values"))
        yield from _fit_and_predict(bags, y, 8000, LogisticRegression())


def slides():
    """120 bags of 1,000 to 100,000 instances x 1,024 float16 on disk; 80 train."""
    sizes = np.random.default_rng(0).permutation(
        np.geomspace(1e3, 1e5, 120).astype(int)
    )
    with tempfile.TemporaryDirectory() as folder:
        bags, y = planted_slides(sizes, 1024, Path(folder, "values"))
        yield from _fit_and_predict(bags, y, 80, None)


def large_bags():
    """A fit on 300 bags of 3,000 x 96, beside one prediction of them."""
    bags, y = planted(400, 3000, 96)
    for seed in range(3):
        model = FastMIPLClassifier(device="cpu", random_state=seed)
        fit = timed(model.fit, bags[:300], y[:300])[0]
        predict = best_time(model.predict, bags[:300])
        yield {
            "kind": max(model.kind_weights_, key=model.kind_weights_.get),
            "fit s": fit,
            "predict s": predict,
            "ratio": fit / predict,
            "accuracy": model.score(bags[300:], y[300:]),
        }


def beside_attention(bags, y, n_train, models):
    """Yield the time and accuracy of each named model."""
    candidates = pd.get_dummies(y[:n_train])
    for name, model in models.items():
        yield {
            "model": name,
            "fit s": timed(model.fit, bags[:n_train], candidates)[0],
            "accuracy": np.mean(model.predict(bags[n_train:]) == y[n_train:]),
        }


def slide_peer():
    """160 slides of 4,000 x 1,024, beside attention pooling with one slide a step."""
    models = {
        "FastMIPL": FastMIPLClassifier(device="cpu", random_state=0),
        "attention pooling": AttentionPeer(0, batch_size=1),
    }
    return beside_attention(*planted(220, 4000, 1024), 160, models)


def growth():
    """The time for ten times the data, over the time for the base problem."""
    base = {"n_bags": 500, "size": 40, "n_features": 32, "n_classes": 3}

    def calls(shape):
        data, model = planted(**shape), FastMIPLClassifier(device="cpu", random_state=0)
        # Two default fits may keep different kinds, whose predictions do not compare.
        one_kind = clone(model).set_params(kinds="components").fit(*data)
        return partial(model.fit, *data), partial(one_kind.predict, data[0])

    base_fit, base_predict = calls(base)
    for axis, length in base.items():
        fit, predict = calls(base | {axis: 10 * length})
        yield {
            "axis": axis,
            "fit": time_ratio(fit, base_fit, n_rounds=1),
            "predict": time_ratio(predict, base_predict),
        }


def bare_products(table, n_outputs=256, n_rows=4096):
    """Multiply the instances by one matrix, as wide as the usual hidden layers."""
    layer = torch.ones(n_outputs, table.shape[1])
    hidden = torch.empty(0)  # One buffer, so that the allocator plays no part.
    for chunk in torch.from_numpy(table).split(n_rows):
        torch.mm(layer, chunk.T, out=hidden.resize_(0))


def prediction():
    """Each kind's predict_proba on the CPU, with eight members and 256 features."""
    bags, y = planted(100, 500, 256)
    bag = bags[0][:10]
    peer = MLPClassifier().partial_fit(bag, np.arange(10) % 2, classes=[0, 1])
    for kind in KINDS:
        model = FastMIPLClassifier(kinds=kind, max_iter=8, device="cpu").fit(bags, y)
        yield {
            "kind": kind,
            "instances a second": bags.n_instances / best_time(model.predict, bags),
            "one bag of 10, over MLPClassifier": time_ratio(
                partial(model.predict_proba, [bag]), partial(peer.predict_proba, bag)
            ),
        }


if __name__ == "__main__":
    # The models whose prediction is timed are barely trained.
    warnings.simplefilter("ignore", NoSignalWarning)
    run_sections(
        __doc__,
        beyond_memory,
        slides,
        large_bags,
        slide_peer,
        growth,
        prediction,
        needs_data=False,
    )
