"""FastMIPL's accuracy, calibration, speed and ablation. Takes an hour."""

import warnings

import convergence_data
import numpy as np
import pandas as pd
import torch
from attention_peer import AttentionPeer
from awkward_data import SCENARIOS
from baselines import fit_to_candidates, pooled_forest, pooled_linear
from harness import run_sections, timed
from real_data import (
    CLASSIC,
    COHORTS,
    HELD_OUT_SETS,
    TUNING_SETS,
    load_cohort,
    mipl_split,
    panel_set,
)
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from textbook_data import PROBLEMS, textbook_split

from skmil import Bags, FastMIPLClassifier
from skmil.exceptions import NoSignalWarning

#: The defaults were chosen on other seeds.
REPORTED_SEEDS = range(20, 30)
SETS = "fashion_mnist", "birdsong", "corel"


def calibration_error(confidences, is_right, n_bins=10):
    """Return the expected calibration error over bins of equal width."""
    bins = np.minimum(confidences * n_bins, n_bins - 1).astype(int)
    return np.abs(np.bincount(bins, confidences - is_right)).sum() / len(bins)


def evaluate(splits, baseline=False, **parameters):
    """Fit on each split, and pool the test bags."""
    seconds, probabilities, truth, accuracies, rival = [], [], [], [], []
    for seed, (bags, y, test_bags, labels) in enumerate(splits):
        model = FastMIPLClassifier(random_state=seed, **parameters)
        seconds.append(timed(model.fit, bags, y)[0])
        probabilities.append(model.predict_proba(test_bags))
        truth.append(model.classes_ == labels[:, None])
        accuracies.append(
            np.mean(model.classes_[probabilities[-1].argmax(axis=1)] == labels)
        )
        if baseline:
            forest = fit_to_candidates(pooled_forest(seed), bags, y)
            rival.append(forest.score(test_bags, labels))
    probabilities, truth = np.vstack(probabilities), np.vstack(truth)
    is_right = probabilities.argmax(axis=1) == truth.argmax(axis=1)
    return {
        "accuracy": is_right.mean(),
        "worst split": min(accuracies),
        "AUC": roc_auc_score(truth, probabilities),
        "ECE": calibration_error(probabilities.max(axis=1), is_right),
        "seconds": np.median(seconds),
    } | ({"forest": np.mean(rival)} if baseline else {})


def folds(folder, name, n_folds=5, n_repeats=1):
    """Return the training and test parts of each fold of a real set."""
    bags, y = panel_set(folder, name)
    splitter = RepeatedStratifiedKFold(
        n_splits=n_folds, n_repeats=n_repeats, random_state=REPORTED_SEEDS[0]
    )
    return [(bags[a], y[a], bags[b], y[b]) for a, b in splitter.split(bags, y)]


def baseline_auc(baseline, splits):
    """Return the AUC of a baseline's pooled out-of-fold probabilities."""
    probabilities = [baseline.fit(X, y).predict_proba(test) for X, y, test, _ in splits]
    labels = np.concatenate([split[3] for split in splits])
    return roc_auc_score(labels[:, None] == np.unique(labels), np.vstack(probabilities))


def panel(folder):
    """AUC on real sets with plain labels, over five folds."""
    rows = []
    for name in *TUNING_SETS, *HELD_OUT_SETS:
        splits = folds(folder, name)
        own = evaluate(splits)
        rows.append(
            {
                "set": name,
                "AUC": own["AUC"],
                "forest": baseline_auc(pooled_forest(), splits),
                "linear": baseline_auc(pooled_linear(), splits),
                "seconds": own["seconds"],
            }
        )
    mean = {c: np.mean([row[c] for row in rows]) for c in rows[0] if c != "set"}
    return [*rows, {"set": "mean"} | mean]


def evaluate_cohort(data_directory, name):
    """Return the mean AUC over a cohort's folds, of FastMIPL and of the baselines."""
    bags, y, test_masks = load_cohort(data_directory, name)
    splits = [(bags[~test], y[~test], bags[test], y[test]) for test in test_masks]
    results = pd.DataFrame(
        evaluate([split])
        | {
            "forest": baseline_auc(pooled_forest(), [split]),
            "linear": baseline_auc(pooled_linear(), [split]),
        }
        for split in splits
    )
    return {"set": name} | dict(results[["AUC", "forest", "linear", "seconds"]].mean())


def cohorts(folder):
    """Mean AUC over the official folds of TCGA, and over four folds of the others."""
    return (evaluate_cohort(folder, name) for name in COHORTS)


def convergence(_):
    """Three seeds of each problem in convergence_data.py, beside attention pooling."""
    for make_problem in convergence_data.PROBLEMS:
        splits = [make_problem(seed) for seed in REPORTED_SEEDS[:3]]
        peer_accuracies = [
            np.mean(AttentionPeer(0).fit(X, pd.get_dummies(y)).predict(test) == labels)
            for X, y, test, labels in splits
        ]
        row = {"problem": make_problem.__name__} | evaluate(splits)
        yield row | {"peer accuracy": np.mean(peer_accuracies)}


def more_steps(folder):
    """The default, and its kinds of positive weight at five times its steps."""
    problems = {name: list(_rebuilt_splits(folder, name, 1, 3)) for name in SETS}
    problems |= {name: folds(folder, name) for name in ("musk2", "mutagenesis1")}
    for name, splits in problems.items():
        rows = []
        for seed, (bags, y, test_bags, labels) in enumerate(splits):
            model = FastMIPLClassifier(random_state=seed).fit(bags, y)
            row = {"steps": model.n_iter_, "default": model.score(test_bags, labels)}
            kinds = [kind for kind, weight in model.kind_weights_.items() if weight]
            model.set_params(kinds=kinds or "auto", max_iter=5 * model.n_iter_)
            rows.append(
                row | {"five times": model.fit(bags, y).score(test_bags, labels)}
            )
        yield {"set": name} | dict(pd.DataFrame(rows).mean())


def plain_labels(folder):
    """Ten-fold cross-validation, repeated twice."""
    for name in CLASSIC:
        yield {"set": name} | evaluate(folds(folder, name, 10, 2), baseline=True)


def _rebuilt_splits(folder, name, n_false, n_splits=10):
    return (mipl_split(folder, name, n_false, s) for s in REPORTED_SEEDS[:n_splits])


def accuracy(folder):
    """Ten splits of each rebuilt set, with default settings."""
    for name in *SETS, "mnist":
        for n_false in 1, 3:
            splits = _rebuilt_splits(folder, name, n_false)
            yield {"set": name, "r": n_false} | evaluate(splits, baseline=n_false == 1)


def cnn(folder):
    """Three splits of MNIST at r = 1 and 3, with encoder="cnn"."""
    for n_false in 1, 3:
        splits = _rebuilt_splits(folder, "mnist", n_false, 3)
        yield {"r": n_false} | evaluate(splits, instance_shape=(28, 28))


def textbook(_):
    """Accuracy on three seeds of each problem, rotated, by the number of bags."""
    for problem in PROBLEMS:
        row = {"problem": problem.__name__}
        for n_bags in 50, 100, 200, 400:
            splits = (textbook_split(problem, n_bags, s) for s in REPORTED_SEEDS[:3])
            result = evaluate(splits, baseline=n_bags == 200)
            row[n_bags] = result["accuracy"]
            if "forest" in result:
                row["forest at 200"] = result["forest"]
        yield row


def awkward(folder):
    """Two seeds of each problem in awkward_data.py."""
    for scenario in SCENARIOS:
        splits = (scenario(folder, seed) for seed in REPORTED_SEEDS[:2])
        # Pooling would make 100,000 sparse features dense.
        baseline = scenario.__name__ != "marker_words"
        yield {"problem": scenario.__name__} | evaluate(splits, baseline)


def effects(_):
    """A covariate's effect of 1 on the log-odds, in 40 sets of 300 bags of 5 x 10."""
    for shift in 0, 3:
        estimates, errors = np.empty((2, 40))
        for trial in range(40):
            rng = np.random.default_rng(100 + trial)
            covariate, has_witness = rng.normal(size=300), rng.random(300) < 0.5
            y = rng.random(300) < expit(covariate + shift * (has_witness - 0.5))
            cube = rng.normal(size=(300, 5, 10))
            cube[:, 0, 0] += 2 * shift * has_witness
            model = FastMIPLClassifier(random_state=trial)
            model.fit(Bags(cube, covariates=covariate), y)
            estimates[trial] = 2 * model.covariate_coef_[1, 0]
            errors[trial] = 2 * model.covariate_se_[1, 0]
        yield {
            "instances": "informative" if shift else "noise",
            "mean estimate": estimates.mean(),
            "95% intervals cover": np.mean(abs(estimates - 1) < 1.96 * errors),
        }


def speed(folder):
    """Fits beside plain attention pooling, in turn, on three splits at r = 1."""
    on_cpu = {"device": "cpu", "precision": "float32"}
    for name in SETS:
        results = {}
        for seed, (bags, y, test_bags, labels) in enumerate(
            _rebuilt_splits(folder, name, 1, 3)
        ):
            models = {
                "default": FastMIPLClassifier(**on_cpu, random_state=seed),
                "components": FastMIPLClassifier(
                    kinds="components", **on_cpu, random_state=seed
                ),
                "peer": AttentionPeer(seed),
            }
            if torch.cuda.is_available():
                models["GPU"] = FastMIPLClassifier(device="cuda", random_state=seed)
                models["peer, GPU"] = AttentionPeer(seed, "cuda")
            for label, model in models.items():
                seconds, _ = timed(model.fit, bags, y)
                hits = np.mean(model.predict(test_bags) == labels)
                results.setdefault(label, []).append((seconds, hits))
        peer_seconds = np.median(results["peer"], axis=0)[0]
        for label, runs in results.items():
            seconds = np.median(runs, axis=0)[0]
            yield {
                "set": name,
                "model": label,
                "seconds": seconds,
                "accuracy": np.mean(runs, axis=0)[1],
                "times faster": peer_seconds / seconds,
            }


KINDS = "components", "detectors", "bins", "kernel", "whitened", "linear", "sums"
ABLATIONS = {
    "default": {},
    **{f"only {kind}": {"kinds": kind} for kind in KINDS},
    "one member": {"n_members": 1},
    "no attention": {"attention": False},
}


def ablation(folder):
    """AUC on four small sets, and accuracy on two splits of Birdsong at r = 3."""
    for label, parameters in ABLATIONS.items():
        row = {
            name: evaluate(folds(folder, name), **parameters)["AUC"]
            for name in ("musk1", "fox", "hockey", "mutagenesis_atoms")
        }
        birdsong = evaluate(_rebuilt_splits(folder, "birdsong", 3, 2), **parameters)
        yield {"change": label} | row | {"birdsong": birdsong["accuracy"]}


if __name__ == "__main__":
    warnings.simplefilter("ignore", NoSignalWarning)
    run_sections(
        __doc__,
        panel,
        cohorts,
        convergence,
        more_steps,
        plain_labels,
        accuracy,
        cnn,
        textbook,
        awkward,
        effects,
        speed,
        ablation,
    )
