"""Describe each instance by its similarity to some others."""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from skmil._base.parameters import check_number, local_generator
from skmil._data.feature_statistics import FeatureStatistics, get_namespace, to_numpy
from skmil.preprocessing._instance_transformer import (
    ArrayFunction,
    InstanceTransformer,
)
from skmil.preprocessing._scaler import InstanceScaler

# Added to the kernel's eigenvalues, since equal landmarks make it singular.
_RIDGE = 0.01
# So many instances give the features' means to within 2% of their deviations.
_N_TO_STANDARDISE = 2048


class KernelFeatures(InstanceTransformer):
    r"""Approximate a Gaussian kernel whose width follows the data.

    After :class:`InstanceScaler`, an instance is compared with randomly drawn
    landmarks by :math:`\exp(-\mathrm{gamma} \cdot d^2 / m)`, where :math:`d` is their
    distance and :math:`m` the median of :math:`d^2` among the landmarks. The Nystroem
    method turns those similarities into features, which are centred and scaled to a
    mean variance of 1.

    Parameters
    ----------
    n_landmarks : int, default=256
        The most landmarks, and so the most output features.
    gamma : float, default=4.0
        Larger values make the similarity more local.
    random_state : int, RandomState or None, default=None
        Seeds the choice of landmarks.

    Attributes
    ----------
    scaler_ : InstanceScaler
        The scaling of the features.
    landmarks_ : ndarray of shape (n_landmarks, n_features)
        The scaled landmarks.
    gamma_ : float
        The factor on squared distances.
    mean_ : ndarray of shape (n_landmarks,)
        What is subtracted from the similarities.
    normalization_ : ndarray of shape (n_landmarks, n_landmarks)
        The matrix that then turns them into features.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    See Also
    --------
    sklearn.kernel_approximation.Nystroem : The same method, for a given kernel.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skmil.preprocessing import KernelFeatures
    >>> KernelFeatures(n_landmarks=50).fit_transform(load_digits().data).shape
    (1797, 50)
    """

    def __init__(
        self, n_landmarks: int = 256, *, gamma: float = 4.0, random_state: Any = None
    ) -> None:
        self.n_landmarks = n_landmarks
        self.gamma = gamma
        self.random_state = random_state

    def _fit(self, statistics: FeatureStatistics) -> None:
        check_number("n_landmarks", self.n_landmarks, "[1, inf)", whole=True)
        check_number("gamma", self.gamma, "(0, inf)")
        X, convert = statistics.instances, statistics.convert_array
        self.scaler_ = InstanceScaler().fit_statistics(statistics)
        drawn = local_generator(self.random_state).permutation(len(X))
        scale = self.scaler_.as_function(np.asarray)
        self.landmarks_ = scale(to_numpy(X[drawn[: self.n_landmarks]]))
        squared = euclidean_distances(self.landmarks_, squared=True)
        distinct = squared[squared > 1e-9]
        self.gamma_ = self.gamma / (np.median(distinct) if len(distinct) else 1.0)

        kernel = convert(np.exp(-self.gamma_ * squared), statistics.xp.float64)
        eigenvalues, axes = map(to_numpy, statistics.xp.linalg.eigh(kernel))
        self.normalization_ = axes / np.sqrt(eigenvalues.clip(min=0) + _RIDGE)
        similarities = self._similarity(convert)(X[drawn[:_N_TO_STANDARDISE]])
        self.mean_ = to_numpy(similarities.mean(axis=0, dtype=statistics.xp.float64))
        features = (similarities - convert(self.mean_)) @ convert(self.normalization_)
        self.normalization_ /= float((features * features).mean()) ** 0.5 or 1.0

    @property
    def _n_features_out(self) -> int:
        return len(self.landmarks_)

    def _similarity(self, convert: ArrayFunction) -> ArrayFunction:
        scale, gamma = self.scaler_.as_function(convert), float(self.gamma_)
        landmarks = convert(2 * gamma * self.landmarks_.T)
        lengths = convert(gamma * np.square(self.landmarks_).sum(axis=1))

        def similarity(instances: Any) -> Any:
            scaled = scale(instances)
            exponents = scaled @ landmarks
            exponents -= lengths
            exponents -= gamma * (scaled * scaled).sum(axis=1, keepdims=True)
            # The lower limit keeps out subnormal numbers, which are very slow.
            return get_namespace(exponents).exp(exponents.clip(-50, 0))

        return similarity

    def _function(self, convert: ArrayFunction) -> ArrayFunction:
        similarity = self._similarity(convert)
        mean, normalization = convert(self.mean_), convert(self.normalization_)
        return lambda instances: (similarity(instances) - mean) @ normalization
