"""Every method and reader, in every input form, on tiny and on extreme shapes.

Each ratio is to the library calls that do the unavoidable work. Takes six minutes.
"""

import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl
from harness import best_time, run_sections, timed
from planted_data import planted
from scale import bare_products
from scipy import sparse
from scipy.io import loadmat, savemat
from scipy.io.arff import loadarff
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, recall_score, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

from skmil import (
    BagPooling,
    Bags,
    ConformalBagClassifier,
    CRuleBagClassifier,
    FastMIPLClassifier,
    MILogisticRegression,
    PerInstance,
    io,
    metrics,
    preprocessing,
)
from skmil.model_selection import StratifiedBagKFold

SHAPES = {"1 x 10": (1, 10), "100k x 3": (10**5, 3), "1 x 300k": (1, 300_000)}
#: More frames or sparse matrices would take most of the time just to make.
MAX_OBJECTS = 2000
METHODS_WITH_LABELS = "score", "disambiguate"
METHODS = (
    *("predict", "predict_proba", "decision_function", "predict_uncertainty"),
    *("explain", "triage", "report", "transform", "embed"),
    *("p_values", "select", "predict_set", *METHODS_WITH_LABELS),
)
quick_time = partial(best_time, budget=0.05)


def _forms(bags, path):
    """Yield each input form, with the library calls that make one table of it."""
    tables = list(bags)
    few = tables[:MAX_OBJECTS]
    yield "Bags", bags, Bags.instances
    yield "reversed", bags[::-1], Bags.instances
    io.save_bags(path, bags)
    yield "file", io.load_bags(path), Bags.instances
    yield "3-D", np.array(tables), lambda cube: cube.reshape(-1, cube.shape[2])
    yield "list", tables, np.concatenate
    yield (
        "frames",
        list(map(pd.DataFrame, few)),
        lambda frames: np.concatenate([frame.to_numpy() for frame in frames]),
    )
    yield (
        "sparse",
        list(map(sparse.csr_array, few)),
        lambda matrices: sparse.vstack(matrices).toarray(),
    )


def _estimators():
    """Yield each estimator, fitted, with its unavoidable work on a cube of bags."""
    bags, y = planted(200, 10, 8)
    table, labels = bags.instances(), y.repeat(bags.sizes)
    mipl = FastMIPLClassifier(device="cpu").fit(bags, y)
    logistic = LogisticRegression().fit(table, labels)

    def on_rows(function):
        return lambda cube: function(cube.reshape(-1, 8))

    def five_folds(table):
        return [logistic.predict_proba(table) for _ in range(5)]

    yield "FastMIPL", mipl, on_rows(bare_products)
    yield (
        "noisy-or",
        MILogisticRegression().fit(bags, y),
        on_rows(logistic.predict_proba),
    )
    for name, model in (
        ("c-rule", CRuleBagClassifier(LogisticRegression())),
        ("conformal", ConformalBagClassifier(MILogisticRegression())),
    ):
        yield name, model.fit(bags, y), on_rows(five_folds)
    for name, transformer in (
        ("PerInstance", StandardScaler(with_mean=False)),
        ("supervised PerInstance", SelectKBest(k=4)),
    ):
        model = PerInstance(transformer).fit(bags, y)
        yield name, model, on_rows(model.transformer_.transform)
    yield (
        "BagPooling",
        BagPooling(("mean", "max", "std")).fit(bags),
        lambda cube: (cube.mean(axis=1), cube.max(axis=1), cube.std(axis=1)),
    )


def _time_methods(estimators, X, stack):
    """Yield each method's name and seconds, and the seconds of its unavoidable work."""
    cube, y = stack(X).reshape(len(X), -1, 8), np.arange(len(X)) % 2
    stacking = quick_time(stack, X)
    for label, model, work in estimators:
        bare = stacking + quick_time(work, cube)
        for name in filter(partial(hasattr, model), METHODS):
            arguments = (X, y) if name in METHODS_WITH_LABELS else (X,)
            yield f"{label}.{name}", quick_time(getattr(model, name), *arguments), bare


def methods():
    """Milliseconds on Bags of 8 features, then the ratio for each input form."""
    estimators = list(_estimators())
    for label, shape in SHAPES.items():
        bags, rows = planted(*shape, 8)[0], {}
        with tempfile.TemporaryDirectory() as folder:
            for form, X, stack in _forms(bags, Path(folder, "a.bags")):
                for method, own, bare in _time_methods(estimators, X, stack):
                    first = {"input": label, "method": method, "ms": 1000 * own}
                    rows.setdefault(method, first)[form] = round(own / bare, 1)
        yield from rows.values()


def fits():
    """Seconds to fit 8 features, and the accuracy on the training bags."""
    small, y = planted(200, 10, 8)
    problems = {
        "200 x 10": (small, y),
        "10k x 3": planted(10**4, 3, 8),
        "100k x 3": planted(10**5, 3, 8),
        "200 x 10 and 1 x 300k": (Bags([*planted(1, 300_000, 8)[0], *small[1:]]), y),
    }
    models = {
        "FastMIPL": FastMIPLClassifier(device="cpu"),
        "noisy-or": MILogisticRegression(),
        "c-rule": CRuleBagClassifier(LogisticRegression()),
        "default c-rule": CRuleBagClassifier(),
        "conformal": ConformalBagClassifier(MILogisticRegression()),
        "PerInstance": PerInstance(StandardScaler(with_mean=False)),
        "supervised PerInstance": PerInstance(SelectKBest(k=4)),
        "BagPooling": BagPooling(),
    }
    for label, data in problems.items():
        for name, model in models.items():
            yield {
                "input": label,
                "model": name,
                "seconds": timed(model.fit, *data)[0],
                "accuracy": model.score(*data) if hasattr(model, "score") else np.nan,
            }


def transformers():
    """Each instance transformer's time over that of its nearest in scikit-learn."""
    for shape in (300, 8), (100_000, 8), (3000, 500):
        table = planted(1, *shape)[0].instances()
        for own, peer in (
            (preprocessing.InstanceScaler(), StandardScaler()),
            (preprocessing.InstanceWhitener(), PCA(whiten=True)),
            (preprocessing.KernelFeatures(), Nystroem(n_components=256)),
            (
                preprocessing.PiecewiseLinearBins(),
                KBinsDiscretizer(8, encode="onehot-dense"),
            ),
        ):
            row = {"input": shape, "transformer": type(own).__name__}
            for name in "fit", "transform":
                seconds = quick_time(getattr(own, name), table)
                row[f"{name} ms"] = 1000 * seconds
                row[name] = seconds / quick_time(getattr(peer, name), table)
            yield row


def _metrics(n_bags):
    """Yield each call of a metric, with scikit-learn's nearest on plain labels."""
    rng, y = np.random.default_rng(0), np.arange(n_bags) % 2
    called, probabilities = rng.permutation(y), rng.dirichlet([1, 1], n_bags)
    forms = {
        "labels": y,
        "sets": [{label} for label in y.tolist()],
        "matrix": np.eye(2, dtype=int)[y],
        "frame": pd.DataFrame(np.eye(2, dtype=bool)[y]),
    }
    for metric, peer, predicted in (
        (metrics.candidate_accuracy, accuracy_score, called),
        (metrics.candidate_log_loss, log_loss, probabilities),
        (metrics.false_positive_rate, recall_score, called),
        (metrics.capped_recall, recall_score, called),
    ):
        for form, truth in forms.items():
            yield form, partial(metric, truth, predicted), partial(peer, y, predicted)
    labels, scores = np.tile([0, 0, 1], (n_bags, 1)), rng.random((n_bags, 3))
    call = partial(metrics.instance_roc_auc, list(labels), list(scores))
    peer = partial(roc_auc_score, labels.ravel(), scores.ravel())
    yield "all bags", call, peer
    yield "within bags", partial(call, within_bags=True), peer


def scores():
    """Milliseconds for each metric, and the ratio to scikit-learn's nearest."""
    for n_bags in 10, 100_000:
        for form, call, peer in _metrics(n_bags):
            own = quick_time(call)
            yield {
                "bags": n_bags,
                "metric": call.func.__name__,
                "form": form,
                "ms": 1000 * own,
                "ratio": own / quick_time(peer),
            }


def _save_durably(path, *arrays):
    with open(path, "wb") as file:
        for array in arrays:
            np.save(file, array)
        file.flush()
        os.fsync(file.fileno())


def _readers(bags, folder):
    """Yield each reader, with the library call that parses the same container."""
    table = pd.DataFrame(bags.instances()).add_prefix("f")
    table["bag"] = np.char.add("b", bags.ids.astype(str)).repeat(bags.sizes)
    table["y"] = (bags.ids % 2).repeat(bags.sizes)
    for frame in table, pl.DataFrame({name: table[name].to_numpy() for name in table}):
        name = f"from_frame, {type(frame).__module__.split('.')[0]}"
        yield (
            name,
            lambda f=frame: io.from_frame(f, "bag", "y"),
            lambda: (
                pd.factorize(table["bag"]),
                np.array(table.iloc[:, :8], order="C"),
            ),
        )

    obs = table[["bag", "y"]].astype({"bag": "category"}).rename(index=str)
    adata = anndata.AnnData(bags.instances(), obs)
    yield (
        "from_anndata",
        lambda: io.from_anndata(adata, "bag", "y"),
        lambda: (pd.factorize(table["bag"]), np.array(adata.X)),
    )

    path = folder / "a.bags"
    yield (
        "save_bags",
        lambda: io.save_bags(path, bags),
        lambda: _save_durably(
            folder / "a.npy", bags.instances(), bags.offsets, bags.ids
        ),
    )
    yield "load_bags", lambda: io.load_bags(path), lambda: np.load(folder / "a.npy")

    mat = folder / "a.mat"
    savemat(
        mat,
        {
            "features": bags.instances(),
            "bag_ids": bags.ids.repeat(bags.sizes),
            "labels": table["y"],
        },
    )
    yield "read_mat", lambda: io.read_mat(mat), lambda: loadmat(mat)

    arff, rows = (
        folder / "a.arff",
        table[:100_000].assign(bag=lambda t: t["bag"].str[1:]),
    )
    header = "".join(f"@attribute {name} numeric\n" for name in table)
    arff.write_text(
        f"@relation a\n{header}@data\n{rows.to_csv(header=False, index=False)}"
    )
    yield "read_arff", lambda: io.read_arff(arff, bag_id="bag"), lambda: loadarff(arff)

    files = folder / "files"
    files.mkdir()
    for number, bag in enumerate(bags[:10_000]):
        np.save(files / str(number), bag)
    yield (
        "read_folder",
        lambda: io.read_folder(files),
        lambda: list(map(np.load, files.iterdir())),
    )


def readers():
    """Milliseconds for each reader (up to 100,000 ARFF rows or 10,000 files)."""
    for label, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            for name, call, bare in _readers(planted(*shape, 8)[0], Path(folder)):
                own, reference = quick_time(call), quick_time(bare)
                yield {
                    "input": label,
                    "reader": name,
                    "ms": 1000 * own,
                    "ratio": own / reference,
                }


def folds():
    """Seconds to make five stratified folds of bags in groups of two."""
    for n_bags in 1000, 10_000:
        bags, y = planted(n_bags, 10, 8)
        bags = Bags(bags, groups=np.arange(n_bags) // 2)
        for splitter in StratifiedBagKFold(), StratifiedGroupKFold(shuffle=True):
            seconds, _ = timed(list, splitter.split(bags, y, bags.groups))
            yield {"bags": n_bags, "splitter": type(splitter).__name__, "s": seconds}


if __name__ == "__main__":
    # The rule is timed on bags of other sizes than it was fitted on.
    warnings.filterwarnings("ignore", "No negative training bag")
    sections = methods, fits, transformers, scores, readers, folds
    run_sections(__doc__, *sections, needs_data=False)
