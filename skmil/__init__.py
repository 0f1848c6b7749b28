"""scikit-learn estimators for learning from bags of instances."""

import sys

from skmil import (
    _migrations,
    crule,
    datasets,
    exceptions,
    io,
    metrics,
    model_selection,
    plot,
    preprocessing,
)
from skmil._base.explanation import Explanation
from skmil._data.bags import Bags
from skmil.crule import CRuleBagClassifier
from skmil.label_sets import ConformalBagClassifier
from skmil.linear_model import MILogisticRegression
from skmil.mipl import FastMIPLClassifier, FastMIPLRegressor
from skmil.preprocessing import BagPooling, PerInstance

__version__ = "0.4.0"

__all__ = [
    "BagPooling",
    "Bags",
    "CRuleBagClassifier",
    "ConformalBagClassifier",
    "Explanation",
    "FastMIPLClassifier",
    "FastMIPLRegressor",
    "MILogisticRegression",
    "PerInstance",
    "crule",
    "datasets",
    "exceptions",
    "io",
    "metrics",
    "model_selection",
    "plot",
    "preprocessing",
]


def _publish(*modules: str) -> None:
    """Make pickles name each public class by its shortest public path."""
    for path in modules:
        module = sys.modules[path]
        for name in module.__all__:
            if isinstance(public := getattr(module, name), type):
                public.__module__ = path


_publish("skmil.crule", "skmil.model_selection", "skmil.preprocessing", "skmil")
_migrations.install()
