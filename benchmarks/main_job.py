"""Both estimators on real data, with default settings. Takes a few minutes."""

import warnings

from c_rule import cross_validated_rates
from fastmipl import REPORTED_SEEDS, evaluate, evaluate_cohort
from harness import run_sections
from real_data import classic, colon, mipl_split

from skmil import CRuleBagClassifier


def fastmipl(folder):
    """Rebuilt Birdsong at r = 1, over ten splits."""
    splits = (mipl_split(folder, "birdsong", 1, seed) for seed in REPORTED_SEEDS)
    yield evaluate(splits, baseline=True)


def tcga_lung(folder):
    """Lung cancer subtypes from whole slides: mean AUC over the official folds."""
    yield evaluate_cohort(folder, "tcga_lung")


def crule(folder):
    """Cross-validated rates at alpha = 0.05."""
    problems = {
        "musk2": (None, classic(folder, "musk2")),
        "colon": ("precomputed", colon(folder)),
    }
    for name, (estimator, data) in problems.items():
        yield {"set": name} | cross_validated_rates(
            CRuleBagClassifier(estimator), *data
        )


if __name__ == "__main__":
    # Musk2 has a few bags far larger than all others.
    warnings.filterwarnings("ignore", "No negative training bag")
    run_sections(__doc__, fastmipl, tcga_lung, crule)
