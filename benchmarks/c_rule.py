"""The c-rule's promise, recall and speed. Takes about a quarter of an hour."""

import tempfile
import warnings

import numpy as np
from harness import best_time, run_sections, timed
from mapie.risk_control import BinaryClassificationController
from planted_data import planted
from real_data import CLASSIC, birdsong_species, classic, colon, panel_set
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmil import BagPooling, Bags, CRuleBagClassifier, MILogisticRegression
from skmil import crule as mended
from skmil.crule import published
from skmil.metrics import false_positive_rate

MODELS = {
    "logistic": make_pipeline(
        StandardScaler(), LogisticRegression(C=0.1, max_iter=500)
    ),
    "trees": ExtraTreesClassifier(30),
    "1-NN": make_pipeline(StandardScaler(), KNeighborsClassifier(1)),
    "default": None,
}
BINARY_PANEL = (
    "fox",
    "mutagenesis1",
    "mutagenesis_atoms",
    "thioredoxin",
    "chickadee",
    "hockey",
)
ALPHAS = 0.01, 0.05, 0.1
#: The rule was chosen on the folds of other seeds.
SEED = 2028
R_BAGS_PER_SECOND = 7000


def _folds(y, n_repeats):
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=n_repeats, random_state=SEED)
    return enumerate(folds.split(y, y))


def _rates(y, called):
    return {"FPR": false_positive_rate(y, called), "recall": np.mean(called[y == 1])}


def cross_validated_rates(rule, bags, y, n_repeats=10):
    """Return the held-out rates over repeats of five folds."""
    truth, called = [], []
    for seed, (train, test) in _folds(y, n_repeats):
        fitted = clone(rule).set_params(random_state=seed).fit(bags[train], y[train])
        truth.extend(y[test])
        called.extend(fitted.predict(bags[test]))
    return _rates(np.array(truth), np.array(called))


def _problems(folder, names):
    yield "colon", "scores", "precomputed", colon(folder)
    for name in CLASSIC:
        for model in names:
            yield name, model, MODELS[model], classic(folder, name)


def _rates_by_alpha(estimator, bags, y, n_repeats):
    with tempfile.TemporaryDirectory() as cache:
        for alpha in ALPHAS:
            if 0.8 * (y == 0).sum() >= 1 / alpha - 1:
                rule = CRuleBagClassifier(estimator, alpha=alpha, memory=cache)
                yield alpha, cross_validated_rates(rule, bags, y, n_repeats)["FPR"]


def promise(folder):
    """The held-out false-positive rate for each alpha that has enough negative bags."""
    names = "logistic", "trees", "1-NN"
    for name, model, estimator, data in _problems(folder, names):
        yield {"set": name, "model": model} | dict(_rates_by_alpha(estimator, *data, 2))
    rates = [
        dict(_rates_by_alpha(MODELS["logistic"], *birdsong_species(folder, species), 1))
        for species in range(1, 14)
    ]
    for summary in np.mean, np.max:
        row = {alpha: summary([r[alpha] for r in rates]) for alpha in ALPHAS}
        yield {"set": f"13 species, {summary.__name__}", "model": "logistic"} | row


def _top_score(model, bag):
    return (bag if isinstance(model, str) else model.predict_proba(bag)[:, 1]).max()


def _top_scores(rule, bags):
    return np.array([_top_score(rule.estimator_, bag) for bag in bags])


def _held_out_top_scores(rule, bags, y):
    scores = np.empty(len(y))
    for _, (train, test) in _folds(y, 1):
        model = rule.estimator_
        if not isinstance(model, str):
            model = clone(model).fit(
                bags[train].instances(), y[train].repeat(bags.sizes[train])
            )
        scores[test] = [_top_score(model, bag) for bag in bags[test]]
    return scores


def _mapie(top_scores, y, new_scores):
    def as_probabilities(scores):
        return np.c_[1 - scores, scores]

    control = BinaryClassificationController(as_probabilities, "fpr", target_level=0.05)
    with warnings.catch_warnings(action="ignore"):
        control.calibrate(top_scores[:, None], y)
    if control.best_predict_param is None:  # It found no threshold that it can certify.
        return np.zeros(len(new_scores), int)
    return control.predict(new_scores[:, None])


def recall(folder):
    """FPR and recall at alpha = 0.05 beside two peers that cut the top score."""
    for name, model, estimator, (bags, y) in _problems(folder, ["logistic", "trees"]):
        outcomes = []
        for seed, (train, test) in _folds(y, 10 if name == "colon" else 4):
            rule = CRuleBagClassifier(estimator, random_state=seed).fit(
                bags[train], y[train]
            )
            seen = _held_out_top_scores(rule, bags[train], y[train])
            negatives, new = np.sort(seen[y[train] == 0]), _top_scores(rule, bags[test])
            cut = negatives[-int(0.05 * (len(negatives) + 1))]
            peers = new > cut, _mapie(seen, y[train], new)
            outcomes.append([y[test], rule.predict(bags[test]), *peers])
        truth, *called = np.hstack(outcomes)
        own, top, mapie = (_rates(truth, column) for column in called)
        row = {"set": name, "model": model} | own
        for peer, rates in ("top", top), ("MAPIE", mapie):
            row |= {f"{peer} {key}": value for key, value in rates.items()}
            row[f"misses / {peer}"] = (1 - own["recall"]) / (1 - rates["recall"])
        yield row


def _pooled_forest_rates(bags, y, n_repeats):
    """Cut extra trees on pooled features at a rank of their out-of-bag scores."""
    table, outcomes = BagPooling(("mean", "min", "max")).fit_transform(bags), []
    for seed, (train, test) in _folds(y, n_repeats):
        forest = ExtraTreesClassifier(bootstrap=True, oob_score=True, random_state=seed)
        seen = forest.fit(table[train], y[train]).oob_decision_function_[:, 1]
        negatives = np.sort(seen[y[train] == 0])
        cut = negatives[-int(0.05 * (len(negatives) + 1))]
        outcomes.append([y[test], forest.predict_proba(table[test])[:, 1] > cut])
    return _rates(*np.hstack(outcomes))


def default_model(folder):
    """FPR and recall at alpha = 0.05 with the default instance model."""
    rows = []
    for name in CLASSIC + BINARY_PANEL:
        bags, y = panel_set(folder, name)
        forest = _pooled_forest_rates(bags, y, 2)
        rows.append(cross_validated_rates(CRuleBagClassifier(), bags, y, 2))
        rows[-1] |= {f"forest {key}": value for key, value in forest.items()}
        yield {"set": name} | rows[-1]
    yield {"set": "mean"} | {
        key: np.mean([row[key] for row in rows]) for key in rows[0]
    }


def _two_sided(n_bags, seed):
    """Return noise bags whose five witnesses lie on either side of the mean."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    cube = rng.standard_normal((n_bags, 100, 100), np.float32)
    cube[y == 1, :5, :4] += 1.8 * rng.choice([-1, 1], (n_bags // 2, 5, 1))
    return Bags(cube), y


def default_speed(folder):
    """The default rule on 1,200 bags of 100 x 100, and its rates on 600 new ones."""
    bags, y = planted(1800, 100, 100)
    linear = (bags[:1200], y[:1200]), (bags[1200:], y[1200:])
    for witnesses, estimator, (train, (new_bags, new_y)) in (
        ("linear", None, linear),
        ("two-sided", None, (_two_sided(1200, 0), _two_sided(600, 1))),
        ("linear", mended.DefaultInstanceModel(), linear),
    ):
        seconds, rule = timed(CRuleBagClassifier(estimator, random_state=0).fit, *train)
        scoring = best_time(rule.predict, new_bags)
        yield {
            "witnesses": witnesses,
            "members": rule.estimator_.kinds,
            "fit (s)": seconds,
            "instances a second": new_bags.n_instances / scoring,
        } | _rates(new_y, rule.predict(new_bags))


def boundary(folder):
    """The time of boundary over all sizes up to the largest of training."""
    rng, y = np.random.default_rng(SEED), np.arange(100) % 2
    for largest in 1000, 10_000, 100_000:
        sizes = np.geomspace(10, largest, len(y)).astype(int)
        bags = [
            rng.normal(0.5 * label, size=(size, 1))
            for size, label in zip(sizes, y, strict=True)
        ]
        rule = CRuleBagClassifier("precomputed").fit(bags, y)
        yield {
            "sizes": largest,
            "seconds": best_time(rule.boundary, np.arange(largest) + 1),
        }


def miss_rate(folder):
    """p_ without instance labels, against the truth at the same threshold."""
    problems = {"colon": ("precomputed", *colon(folder, instance_label="actual"))}
    for species in range(1, 14):
        data = birdsong_species(folder, species, instance_label="witness")
        problems[f"species {species}"] = MODELS["logistic"], *data
    for name, (estimator, bags, y) in problems.items():
        unlabelled, estimates, misses = Bags(list(bags)), [], []
        for seed, (train, test) in _folds(y, 1):
            rule = CRuleBagClassifier(estimator, random_state=seed)
            estimates.append(rule.fit(unlabelled[train], y[train]).p_)
            flags = np.vstack([e.contributions for e in rule.explain(unlabelled[test])])
            misses.extend(1 - flags[np.concatenate(bags[test].instance_labels) == 1, 0])
        yield {"set": name, "p_": np.mean(estimates), "true p": np.mean(misses)}


def _compare_rules(rule, bags, y, test_bags, test_y, **parameters):
    rules = {}
    for method in "published", "binomial", "calibrated":
        settings = {"alpha": 0.1, "beta": 0.1, "method": method} | parameters
        rules[method] = CRuleBagClassifier(rule, **settings).fit(bags, y)
    called = {"any instance": rules["binomial"].report(test_bags)["n_flagged"] > 0}
    called |= {method: fitted.predict(test_bags) for method, fitted in rules.items()}
    return np.array([test_y, *called.values()]), list(called)


def paper(folder):
    """The paper's Musk-2 and colon comparisons at alpha = beta = 0.1, held out."""
    (bags, y), (patches, labels) = (
        classic(folder, "musk2"),
        colon(folder, instance_label="actual"),
    )
    milr = MILogisticRegression(penalty="l1", tol=1e-3)
    studies = {
        "musk2": [
            _compare_rules(milr, bags[a], y[a], bags[b], y[b], random_state=seed)
            for seed, (a, b) in _folds(y, 2)
        ]
    }
    for threshold in 0.05, 0.1, 0.3:
        studies[f"colon at {threshold}"] = [
            _compare_rules(
                "precomputed",
                patches[a],
                labels[a],
                patches[b],
                labels[b],
                threshold=threshold,
            )
            for _, (a, b) in _folds(labels, 5)
        ]
    for study, folds in studies.items():
        truth, *called = np.hstack([outcome for outcome, _ in folds])
        for name, column in zip(folds[0][1], called, strict=True):
            accuracy = np.mean(column == truth)
            yield {"study": study, "rule": name, "accuracy": accuracy} | _rates(
                truth, column
            )


def algorithms(folder):
    """Algorithms 1 and 2 on a million bags of 1 to 1,000 instances."""
    rng = np.random.default_rng(SEED)
    sizes = rng.integers(1, 1001, 10**6)
    shares = rng.binomial(sizes, 0.05 + 0.5 * rng.random(10**6) ** 4) / sizes

    def solve(module):
        positives = module.estimate_positives(sizes, shares, 0.1, 0.05)
        return module.optimal_c(sizes, positives, 0.1, 0.05, 0.05, 0.1)

    for module in mended, published:
        rate = 10**6 / best_time(solve, module)
        yield {
            "module": module.__name__,
            "bags a second": rate,
            "times R": rate / R_BAGS_PER_SECOND,
        }


def overhead(folder):
    """The time of the rule over that of the instance model's own work."""
    rng, y = np.random.default_rng(SEED), np.arange(4000) % 2
    cube = rng.standard_normal((4000, 100, 64))
    cube[y == 1, :10, :8] += 1
    problems = {"musk2": classic(folder, "musk2"), "400,000 x 64": (Bags(cube), y)}
    for name, (bags, y) in problems.items():
        for model in ["logistic", "trees"][: 1 + (name == "musk2")]:
            estimator = MODELS[model]
            # Without thinning, the rule fits the very tables that it is compared with.
            rule = CRuleBagClassifier(estimator, max_instances=10**9, random_state=0)
            own = best_time(_own_work, estimator, bags, y, budget=2)
            fit = best_time(rule.fit, bags, y, budget=2)
            scoring = sum(
                best_time(m.predict_proba, bags.instances()) for m in rule.estimators_
            )
            yield {
                "set": name,
                "model": model,
                "fit": fit / own,
                "predict": best_time(rule.predict, bags) / scoring,
                "4 x 4 grid": _grid_time(rule, bags, y, 4)
                / _grid_time(rule, bags, y, 1),
            }


def _own_work(estimator, bags, y):
    """Fit and score five folds and fit all the data, as any c-rule must."""
    table, labels = bags.instances(), y.repeat(bags.sizes)
    fold = (np.arange(len(y)) % 5).repeat(bags.sizes)
    for k in range(5):
        fitted = clone(estimator).fit(table[fold != k], labels[fold != k])
        fitted.predict_proba(table[fold == k])
    clone(estimator).fit(table, labels)


def _grid_time(rule, bags, y, side):
    grid = {
        "alpha": [0.05, 0.1, 0.15, 0.2][:side],
        "beta": [0.05, 0.1, 0.2, 0.3][:side],
    }
    with tempfile.TemporaryDirectory() as cache:
        search = GridSearchCV(clone(rule).set_params(memory=cache), grid, cv=3)
        return timed(search.fit, bags, y)[0]


if __name__ == "__main__":
    # Musk2 has a few bags far larger than all others.
    warnings.filterwarnings("ignore", "No negative training bag")
    run_sections(
        __doc__,
        promise,
        recall,
        default_model,
        miss_rate,
        paper,
        algorithms,
        overhead,
        default_speed,
        boundary,
    )
