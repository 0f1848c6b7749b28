"""
From candidate labels to explained predictions
==============================================

Every training bag has four candidates out of five classes, so a label only says what
the bag is *not*. That is enough to learn from.
"""

import matplotlib.pyplot as plt

from skmil import FastMIPLClassifier
from skmil.datasets import load_digit_bags
from skmil.plot import ContributionDisplay, DisambiguationDisplay, LossCurveDisplay

bags, candidates, labels = load_digit_bags("train", n_false=3)
model = FastMIPLClassifier(random_state=0).fit(bags, candidates)
candidates.head()

# %%
# Which candidate was the true one? The model has an opinion on each training bag.
resolved = model.classes_[model.disambiguate(bags, candidates).argmax(axis=1)]
print(f"Rightly resolved: {(resolved == labels).mean():.3f}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
LossCurveDisplay.from_estimator(model, ax=left)
_ = DisambiguationDisplay.from_estimator(model, bags, candidates, max_bags=20, ax=right)

# %%
# On new bags, look at the one that the model is least sure of, and at why.
test_bags, _, test_labels = load_digit_bags("test")
print(f"Accuracy on new images: {model.score(test_bags, test_labels):.3f}")
doubtful = model.predict_uncertainty(test_bags).max(axis=1).argmax()
print(f"Bag {doubtful} is a {test_labels[doubtful]}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
display = ContributionDisplay.from_estimator(
    model, test_bags, doubtful, instance_shape=(8, 8), ax=left
)
_ = display.plot(right, kind="bars")
