"""The three ways from a bag's size and count to its c."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from skmil._data.state import stored_as
from skmil.conformal.size_bands import SIMILAR_SIZE_RATIO, BandedRanking
from skmil.crule import _rates, published
from skmil.crule._beta_binomial import NullModel
from skmil.crule._cuts import Cuts
from skmil.crule._evidence import TIE_MARGIN, evidence_of, evidence_without_flags
from skmil.crule._vectorised import first_where, once_per_distinct


@stored_as("binomial_rule", keys="p q alpha beta")
@dataclass
class BinomialRule:
    """Algorithms 1 and 2, mended: instances are taken to err independently."""

    p: float
    q: float
    alpha: float
    beta: float

    estimate_positives: ClassVar = staticmethod(_rates.estimate_positives)
    false_negative_rate: ClassVar = staticmethod(_rates.false_negative_rate)

    def log_tail(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the log of the chance that a negative bag reaches these counts."""
        log_tail = once_per_distinct(binom.logsf, counts - 1, sizes, self.q)
        return log_tail.clip(min=np.log(np.finfo(np.float64).tiny))

    def evidence(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the evidence against each bag's being negative."""
        evidence = evidence_of(self.log_tail(counts, sizes))
        return np.where(evidence > 0, evidence, evidence_without_flags(sizes))

    def first_count_above(self, cuts: NDArray, sizes: NDArray) -> NDArray:
        """Return the smallest count whose evidence passes the cut, or size + 1."""
        return first_where(
            lambda counts, rows: self.evidence(counts, sizes[rows]) > cuts[rows],
            np.zeros_like(sizes),
            sizes + 1,
        )

    def knows_size(self, sizes: NDArray) -> NDArray:
        """Tell whether the rule has grounds to judge bags of these sizes."""
        return np.ones(len(sizes), dtype=bool)

    def c(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the count that would make each bag positive."""
        return once_per_distinct(_rates.smallest_c, sizes, self.q, self.alpha)

    def evidence_over_cut(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return a distance that is above zero exactly where count >= c."""
        sign = np.where(counts >= self.c(counts, sizes), 1, -1)
        distance = self.evidence(counts, sizes) - evidence_of(np.log(self.alpha))
        return sign * np.maximum(sign * distance, TIE_MARGIN)

    def n_positive(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Run Algorithm 2."""
        return self.estimate_positives(sizes, counts / sizes, self.p, self.q)

    def report(self, counts: NDArray, sizes: NDArray) -> dict[str, NDArray]:
        """Run both algorithms, and give the error rates at the c that they find."""
        c, positives = self.c(counts, sizes), self.n_positive(counts, sizes)
        is_reachable = c <= sizes
        fpr = np.exp(self.log_tail(np.minimum(c, sizes), sizes)) * is_reachable
        fnr = self.false_negative_rate(c, positives, sizes - positives, self.p, self.q)
        return {
            "n_instances": sizes.copy(),
            "n_flagged": counts,
            "c": c,
            "n_positive": positives,
            "p_value": np.exp(self.log_tail(counts, sizes)),
            "false_positive_rate": fpr,
            "false_negative_rate": fnr,
            "feasible": is_reachable & (fnr <= self.beta),
        }


@stored_as("published_rule", keys="p q alpha beta")
class PublishedRule(BinomialRule):
    """Algorithms 1 and 2 as printed, where c depends on the count itself."""

    estimate_positives: ClassVar = staticmethod(published.estimate_positives)
    false_negative_rate: ClassVar = staticmethod(published.false_negative_rate)

    def _solve(self, counts: NDArray, sizes: NDArray) -> _rates.OptimalC:
        positives = self.n_positive(counts, sizes)
        return published.optimal_c(
            sizes, positives, self.p, self.q, self.alpha, self.beta
        )

    def c(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the paper's c*, or where it has none the count that keeps alpha."""
        return self._solve(counts, sizes).c

    def report(self, counts: NDArray, sizes: NDArray) -> dict[str, NDArray]:
        """Run both algorithms, and judge feasibility by the paper's hypotheses."""
        feasible = self._solve(counts, sizes).feasible
        return super().report(counts, sizes) | {"feasible": feasible}


@stored_as("calibrated_rule", keys="p q alpha beta null_model cuts negatives")
@dataclass
class CalibratedRule(BinomialRule):
    """A cut on the beta-binomial evidence, placed among held-out negative bags."""

    null_model: NullModel
    cuts: Cuts
    negatives: BandedRanking

    def log_tail(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the log of the chance that a negative bag reaches these counts."""
        return self.null_model.log_tail(counts, sizes)

    def evidence(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the evidence against each bag's being negative."""
        return self.null_model.evidence(counts, sizes)

    def first_count_above(self, cuts: NDArray, sizes: NDArray) -> NDArray:
        """Return the smallest count whose evidence passes the cut, or size + 1."""
        return self.null_model.first_count_above(cuts, sizes)

    def knows_size(self, sizes: NDArray) -> NDArray:
        """Tell whether these sizes are within, or similar to, the negative bags'."""
        nearest = sizes.clip(self.null_model.smallest, self.null_model.largest)
        return np.maximum(sizes / nearest, nearest / sizes) <= SIMILAR_SIZE_RATIO

    def c(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the smallest count that passes the cut at each size."""
        return self.first_count_above(self.cuts.at(sizes), sizes)

    def evidence_over_cut(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return a distance that is above zero exactly where count >= c."""
        return self.evidence(counts, sizes) - self.cuts.at(sizes)

    def p_values(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Rank each bag's evidence among the held-out negative bags."""
        return self.negatives.p_values(self.evidence(counts, sizes), sizes)
