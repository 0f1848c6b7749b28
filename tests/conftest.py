import os

# SciPy reads this on import; without it, check_estimator skips its array API check.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"
if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already take all the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from helpers import CLASSIFIERS, planted
from sklearn import config_context, set_config

from skmil import FastMIPLClassifier
from skmil.datasets import make_candidates


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    """Each classifier, unfitted and quick."""
    return CLASSIFIERS[request.param]()


@pytest.fixture(scope="session", params=CLASSIFIERS)
def fitted(request, binary):
    """Each classifier, fitted on the binary bags."""
    return CLASSIFIERS[request.param]().fit(*binary)


@pytest.fixture(scope="session")
def binary():
    return planted(120)


@pytest.fixture(scope="session")
def partial():
    """Bags of four classes, their candidate frame, and their true labels."""
    bags, labels = planted(160, n_classes=4)
    return bags, make_candidates(labels, 1, random_state=0), labels


@pytest.fixture(scope="session")
def mipl(partial):
    return FastMIPLClassifier(random_state=0).fit(*partial[:2])


@pytest.fixture
def working_memory():
    """A function that sets scikit-learn's working memory, in MB, for one test."""
    with config_context():
        yield lambda megabytes: set_config(working_memory=megabytes)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
