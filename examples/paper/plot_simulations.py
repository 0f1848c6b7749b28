"""
Tables 1 and 3 and their heat maps
==================================

Delgado (2025) counts the bags that each rule labels rightly, for a grid of instance
error rates p and q. Bags hold 100 instances, alpha is 0.05 and beta 0.1. This repeats
both simulations, and shows the mended rule beside them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skmil import crule
from skmil.crule import published

SIZE = 100
rng = np.random.default_rng(0)


def successes(counts, is_positive, p, q, sample_size):
    """Score the rules on counts of shape (n_settings, n_bags).

    As in the paper, Algorithm 2 sees only a sample of each bag, and a bag for which
    Algorithm 1 has no answer counts for neither its rule nor the standard one.
    """
    positives = published.estimate_positives(
        SIZE, np.linspace(0, 1, sample_size + 1), p, q
    )
    answers = published.optimal_c(SIZE, positives, p, q, 0.05, 0.1)
    sampled = rng.hypergeometric(counts, SIZE - counts, sample_size)
    c, feasible = (np.take_along_axis(part, sampled, axis=1) for part in answers)
    is_right = {
        "standard": feasible & ((counts >= 1) == is_positive),
        "published": feasible & ((counts >= c) == is_positive),
        "mended": (counts >= crule.optimal_c(SIZE, 1, p, q, 0.05, 0.1).c)
        == is_positive,
    }
    return pd.DataFrame({rule: right.sum(axis=1) for rule, right in is_right.items()})


def grid(rates):
    return (axis.reshape(-1, 1) for axis in np.meshgrid(rates, rates))


def show(table, rates, printed):
    _, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    gains = table[["published", "mended"]].sub(table["standard"], axis=0)
    limit = gains.abs().max(axis=None)
    for ax, rule in zip(axes, gains, strict=True):
        values = gains[rule].to_numpy().reshape(len(rates), -1)
        mesh = ax.pcolormesh(rates, rates, values, cmap="RdBu", vmin=-limit, vmax=limit)
        ax.set(xlabel="p", ylabel="q", title=f"{rule} rule")
    plt.colorbar(mesh, ax=axes, label="successes over the standard rule")
    paper = pd.DataFrame(printed, index=["paper's mean", "paper's deviation"])
    return pd.concat([table.agg(["mean", "std"]), paper]).round(2)


# %%
# Scenario 1 (Table 1)
# --------------------
# Ten bags with witness rates of 0.1% to 1%. The paper's seed gives one bag two
# witnesses and another four. Its code gives the instances at one position the same luck
# in every bag, and so does this.
rates = np.arange(0.001, 0.499, 0.005)
p, q = grid(rates)
is_witness = np.zeros((10, SIZE), bool)
is_witness[0, :2] = is_witness[1, 2:6] = True
luck = rng.random((len(p), 1, SIZE))
flags = np.where(is_witness, luck > p[..., None], luck < q[..., None])
table = successes(flags.sum(axis=2), is_witness.any(axis=1), p, q, sample_size=10)
show(table, rates, {"standard": [2.174, 1.160], "published": [7.936, 1.093]})

# %%
# Scenario 2 (Table 3)
# --------------------
# 670 bags with one witness, and 1,040 with none.
rates = np.arange(0.001, 0.3, 0.01)
p, q = grid(rates)
witnesses = np.repeat([1, 0], [670, 1040])
counts = rng.binomial(witnesses, 1 - p) + rng.binomial(SIZE - witnesses, q)
table = successes(counts, witnesses == 1, p, q, sample_size=20)
show(table, rates, {"standard": [714.4, 161.9], "published": [1042.0, 14.3]})

# %%
# Both versions of the c-rule far outscore the standard rule, which calls nearly every
# bag positive. They do not differ much here: so few witnesses are lost among the false
# flags that each scores about what calling every bag negative would, 8 and 1,040. The
# mending matters with more witnesses, where the published rule raises c needlessly:
counts = rng.binomial(10, 0.9, 100_000) + rng.binomial(90, 0.05, 100_000)
for name, module in ("published", published), ("mended", crule):
    positives = module.estimate_positives(SIZE, counts / SIZE, 0.1, 0.05)
    c = module.optimal_c(SIZE, positives, 0.1, 0.05, 0.05, 0.1).c
    print(
        f"The {name} rule finds {np.mean(counts >= c):.0%} of bags with ten witnesses"
    )
