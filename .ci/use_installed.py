"""Check that an installed skmil works with nothing but its required dependencies."""

import sys

import numpy as np

import skmil

assert "site-packages" in skmil.__file__, skmil.__file__
assert "torch" not in sys.modules

bags, candidates, _ = skmil.datasets.load_digit_bags("train")
test_bags, _, labels = skmil.datasets.load_digit_bags("test")
accuracy = (
    skmil.FastMIPLClassifier(random_state=0)
    .fit(bags, candidates)
    .score(test_bags, labels)
)
assert accuracy > 0.9, accuracy

cube, y = np.random.default_rng(0).normal(size=(200, 8, 3)), np.arange(200) % 2
cube[y == 1, :2] += 3
rule = skmil.CRuleBagClassifier(random_state=0).fit(cube[:100], y[:100])
assert rule.score(cube[100:], y[100:]) > 0.9
print(f"skmil {skmil.__version__} fits and predicts")
