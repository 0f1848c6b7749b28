"""How many instances of a negative bag get flagged: a beta-binomial count."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, gammaln

from skmil._data.state import stored_as
from skmil.crule._evidence import evidence_of, evidence_without_flags, log_tail_of

# The law is only defined for correlations strictly between 0 and 1.
_CORRELATION_RANGE = 1e-5, 0.95
_LARGEST_EXPONENT = 700


@stored_as("null_model", keys="rate correlation smallest largest")
class NullModel(NamedTuple):
    """A beta-binomial law for the count of a negative bag.

    Attributes
    ----------
    rate : float
        The chance that an instance is flagged.
    correlation : float
        The correlation between the flags of two instances of one bag.
    smallest, largest : int
        The range of sizes that the law was fitted on.
    """

    rate: float
    correlation: float
    smallest: int
    largest: int

    def log_tail(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the log of the chance that a negative bag reaches these counts."""
        flagged, unflagged = self._log_weights(sizes.max())
        log_tails = np.empty(len(counts))
        for size in np.unique(sizes):
            # Summing from the highest count down keeps the smallest tails exact.
            terms = flagged[size::-1] + unflagged[: size + 1]
            sums = np.logaddexp.accumulate(terms)[::-1]
            has_size = sizes == size
            log_tails[has_size] = sums[counts[has_size]] - sums[0]
        return log_tails

    def evidence(self, counts: NDArray, sizes: NDArray) -> NDArray:
        """Return the evidence against each bag's being negative.

        The law is not trusted beyond the sizes that it was fitted on. A bag outside
        them is judged at the nearest such size: a smaller one with its count, and a
        larger one with its share of flags, rounded down.
        """
        judged = sizes.clip(self.smallest, self.largest)
        counts = counts * np.minimum(judged, sizes) // sizes
        evidence = evidence_of(self.log_tail(counts, judged))
        return np.where(counts > 0, evidence, evidence_without_flags(judged))

    def first_count_above(self, cuts: NDArray, sizes: NDArray) -> NDArray:
        """Return the smallest count whose evidence passes the cut, or size + 1."""
        judged = sizes.clip(self.smallest, self.largest)
        counts = (evidence_without_flags(judged) <= cuts).astype(np.int64)
        for cut in np.unique(cuts[cuts > 0]):
            wanted = judged[cuts == cut]
            by_size = self._critical_counts(log_tail_of(cut), int(wanted.max()))
            counts[cuts == cut] = by_size[wanted]
        scaled_up = -(-counts * np.maximum(judged, sizes) // judged)
        return np.minimum(scaled_up, sizes + 1)

    def _critical_counts(self, log_limit: float, largest: int) -> NDArray:
        """Return, for each size from 0 up, the first count with a tail below a limit.

        One more instance moves that count by at most one, and changes its tail by one
        term. So a walk along the sizes takes linear time.
        """
        a, b = self._shape
        sizes = np.arange(largest + 1)
        log_totals = betaln(a, b) + gammaln(sizes + a + b) - gammaln(sizes + 1)
        flagged, unflagged = (w.tolist() for w in self._log_weights(largest))
        log_units = (log_totals + log_limit).tolist()

        def chance(count: int, size: int) -> float:  # In units of the limit.
            exponent = flagged[count] + unflagged[size - count] - log_units[size]
            return math.exp(min(exponent, _LARGEST_EXPONENT))

        count, tail, counts = 1, 0.0, [1]
        for size in range(largest):
            next_is_flagged = (a + count - 1) / (a + b + size)
            tail += chance(count - 1, size) * next_is_flagged
            if tail >= 1:
                tail = tail - chance(count, size + 1) if count <= size else 0.0
                count += 1
            counts.append(count)
        return np.array(counts)

    @property
    def _shape(self) -> tuple[float, float]:
        """The two parameters of the beta law."""
        total = 1 / self.correlation - 1
        return self.rate * total, (1 - self.rate) * total

    def _log_weights(self, largest: int) -> list[NDArray]:
        """Return f and u, where P(k flags in m) is exp(f[k] + u[m - k]) / total(m)."""
        counts = np.arange(largest + 1)
        log_factorials = gammaln(counts + 1)
        return [gammaln(counts + shape) - log_factorials for shape in self._shape]


def fit_null_model(counts: NDArray, sizes: NDArray, rate: float | None) -> NullModel:
    """Fit the counts of negative bags by iteratively weighted moments.

    ``rate`` is the flag rate, if it is known.
    """
    share, correlation = counts / sizes, 0.1
    for _ in range(3):
        # A bag weighs as much as that many independent instances would.
        weight = sizes / (1 + (sizes - 1) * correlation)
        total = weight.sum()
        # Half a flag either way (Jeffreys' prior) keeps the rate off 0 and 1.
        mean = (weight @ share + 0.5) / (total + 1)
        if rate is not None:
            mean = np.clip(rate, 1e-12, 1 - 1e-12)
        spread = weight @ (share - mean) ** 2
        free = weight * (1 - weight / (total + 1))
        binomial_part = (free / sizes).sum()
        shared_part = free.sum() - binomial_part
        excess = spread / (mean * (1 - mean)) - binomial_part
        correlation = np.clip(excess / (shared_part + 1), *_CORRELATION_RANGE)
    if rate is None:
        # All instances of a new bag share the error in the estimated rate.
        correlation += (1 - correlation) / (total + 2)
    return NullModel(
        float(mean), float(correlation), int(sizes.min()), int(sizes.max())
    )
