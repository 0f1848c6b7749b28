"""
The c-rule around FastMIPL
==========================

With few witnesses in a bag, a classifier that gives every instance its bag's label
learns little. A learner of bags finds the witnesses, and the c-rule adds the promise on
false positives.
"""

from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from skmil import Bags, CRuleBagClassifier, FastMIPLClassifier, MILogisticRegression
from skmil.datasets import make_mil_bags
from skmil.metrics import false_positive_rate
from skmil.plot import CRuleDisplay

table = make_classification(
    60_000,
    n_informative=8,
    n_clusters_per_class=1,
    weights=[0.95],
    flip_y=0,
    class_sep=2,
    random_state=0,
)
bags, y = make_mil_bags(
    *table, n_bags=1200, bag_size=(20, 60), witness_rate=0.04, random_state=0
)
bags = Bags(list(bags))  # Forget the instance labels, as real data would lack them.
train, test = slice(300), slice(300, None)

for estimator in LogisticRegression(), MILogisticRegression(), FastMIPLClassifier():
    rule = CRuleBagClassifier(estimator, random_state=0).fit(bags[train], y[train])
    called = rule.predict(bags[test])
    rate, recall = false_positive_rate(y[test], called), called[y[test] == 1].mean()
    print(
        f"{type(estimator).__name__}: false positives {rate:.3f}, recall {recall:.3f}"
    )

# %%
_ = CRuleDisplay.from_estimator(rule, bags[test], y[test])
