"""The instance model that the c-rule uses when it is given none."""

import math
import warnings
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from skmil._base.parameters import check_option
from skmil._data import budgets
from skmil._data.bags import Bags
from skmil._data.inputs import bags_of_one
from skmil._data.ragged import even_sample, offsets_of, owners
from skmil._data.state import Versioned
from skmil.linear_model import MILogisticRegression
from skmil.preprocessing import InstanceScaler, KernelFeatures, PiecewiseLinearBins

_MAX_INSTANCES = 40_000
_INSTANCES_FOR_A_TRANSFORMER = 3000
# The prior variance of a linear member's log-odds, whatever its number of columns.
_LOG_ODDS_VARIANCE = 10
_BIN_COLUMNS, _MAX_BINS = 1000, 12
_SPARSE_COMPONENTS = 64
_N_TREES = 32
_LEAVES_FOR_RARER_LABEL = 1500
# The members are private, so the user's global settings must not reach them.
_PLAIN_SETTINGS = {"transform_output": "default", "enable_metadata_routing": False}


class _Sample(NamedTuple):
    """Scaled instances, in runs that share one bag and one label."""

    X: Any
    y: NDArray
    sizes: NDArray


def _fit_noisy_or(sample: _Sample, seed: int | None) -> MILogisticRegression:
    bags = Bags.from_offsets(sample.X, offsets_of(sample.sizes))
    model = MILogisticRegression(C=_LOG_ODDS_VARIANCE / bags.shape[1], tol=1e-3)
    with warnings.catch_warnings():
        # The c-rule has already said so if the witnesses lie in the negative class.
        warnings.filterwarnings("ignore", "The positive class is")
        return model.fit(bags, sample.y[bags.offsets[:-1]])


def _fit_bins(sample: _Sample, seed: int | None) -> Pipeline:
    n_bins = int(np.clip(_BIN_COLUMNS // sample.X.shape[1], 1, _MAX_BINS))
    return _fit_logistic(PiecewiseLinearBins(n_bins), sample, seed)


def _fit_kernel(sample: _Sample, seed: int | None) -> Pipeline:
    return _fit_logistic(KernelFeatures(random_state=seed), sample, seed)


def _fit_logistic(transformer: Any, sample: _Sample, seed: int | None) -> Pipeline:
    X, y, sizes = sample
    if sparse.issparse(X) and X.shape[1] > _SPARSE_COMPONENTS:
        compress = TruncatedSVD(_SPARSE_COMPONENTS, random_state=seed)
        transformer = make_pipeline(compress, transformer)
    transformer.fit(X[:: math.ceil(len(y) / _INSTANCES_FOR_A_TRANSFORMER)])
    features = transformer.transform(X)
    C = _LOG_ODDS_VARIANCE / features.shape[1]
    each_bag_once = (sizes.mean() / sizes).repeat(sizes)
    model = LogisticRegression(C=C, tol=1e-3, max_iter=1000)
    return make_pipeline(transformer, model.fit(features, y, each_bag_once))


def _fit_trees(sample: _Sample, seed: int | None) -> ExtraTreesClassifier:
    """Fit extra trees; on many instances in large bags, fewer and smaller ones.

    Full trees would then be slow, and memorise the inherited labels.
    """
    n_instances, n_features = sample.X.shape
    leaf = math.ceil(np.bincount(sample.y).min() / _LEAVES_FOR_RARER_LABEL)
    # The smaller the bags, the truer the inherited labels, and the more detail pays.
    coarseness = min(leaf, int(sample.sizes.mean()))
    # Fewer trees choose each split among more features, which keeps their product.
    trees = ExtraTreesClassifier(
        round(_N_TREES / math.sqrt(coarseness)),
        max_features=min(math.isqrt(n_features * coarseness), n_features),
        min_samples_leaf=leaf,
        max_leaf_nodes=n_instances // coarseness**2,
        random_state=seed,
    )
    # A split reads one feature of many instances, which is faster down a column.
    by_column = sample.X if sparse.issparse(sample.X) else np.asfortranarray(sample.X)
    return trees.fit(by_column, sample.y)


def _probabilities(member: Any, X: Any) -> NDArray:
    """Return a member's probabilities of 0 and 1 for scaled instances."""
    if isinstance(member, MILogisticRegression):
        return member.predict_proba(bags_of_one(X, None))
    if isinstance(member, Pipeline) and isinstance(member[0], KernelFeatures):
        # Both steps end in a matrix product. Joined, they need one column, not 256.
        kernel, logistic = copy(member[0]), member[1]
        kernel.normalization_ = kernel.normalization_ @ logistic.coef_.T
        return expit((kernel.transform(X) + logistic.intercept_) * [-1, 1])
    return member.predict_proba(X)


def _tidy(X: Any) -> Any:
    """Give a sparse matrix one entry a cell, and the 32-bit indices that trees need."""
    if sparse.issparse(X):
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape, copy=True)
        X.sum_duplicates()
    return X


#: How to fit each kind of member, from the quickest to the slowest.
MEMBERS = {
    "noisy_or": _fit_noisy_or,
    "bins": _fit_bins,
    "kernel": _fit_kernel,
    "trees": _fit_trees,
}


class DefaultInstanceModel(Versioned, ClassifierMixin, BaseEstimator):
    """The mean of up to four classifiers that fail in different ways.

    All read features from :class:`~skmil.preprocessing.InstanceScaler`, and are fitted
    on at most 40,000 instances.

    - ``"noisy_or"``: :class:`~skmil.MILogisticRegression`. It learns from the bags, and
      does best where few instances of a positive bag stand out.
    - ``"bins"``: logistic regression on
      :class:`~skmil.preprocessing.PiecewiseLinearBins`.
    - ``"kernel"``: logistic regression on :class:`~skmil.preprocessing.KernelFeatures`.
    - ``"trees"``: 32 extra trees. Beyond 1,500 instances of the rarer label, they get
      smaller and, unless the bags are tiny, fewer: down to 9.

    The last three learn from the labels that instances inherit. For bins and kernel,
    wide sparse features are first reduced to 64 components.

    Parameters
    ----------
    kinds : sequence of str, default=("noisy_or", "bins", "kernel", "trees")
        The members to fit. :class:`~skmil.CRuleBagClassifier` leaves out those that
        lose a trial on held-out bags.
    random_state : int, default=None
        The seed.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        0 and 1.
    scaler_ : transformer
        What prepares the features for all members.
    members_ : list of classifiers
        The fitted members.
    weights_ : ndarray of shape (n_members,)
        Their weights in the mean.

    See Also
    --------
    skmil.CRuleBagClassifier : Fits this model when it is given no other.
    """

    def __init__(
        self, kinds: Sequence[str] = tuple(MEMBERS), random_state: int | None = None
    ) -> None:
        self.kinds = kinds
        self.random_state = random_state

    @config_context(**_PLAIN_SETTINGS)
    def fit(self, X: Any, y: NDArray, bag: NDArray | None = None) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_instances, n_features)
            The instances.
        y : ndarray of shape (n_instances,)
            Their labels, 0 or 1.
        bag : ndarray of int, shape (n_instances,), default=None
            The number of each instance's bag. By default, each is its own.

        Returns
        -------
        self
            The fitted estimator.
        """
        for kind in self.kinds:
            check_option("Each of kinds", kind, MEMBERS)
        X, y = validate_data(self, X, y, accept_sparse="csr")
        if np.unique(y).tolist() != [0, 1]:
            raise ValueError(f"y must hold 0 and 1; got {np.unique(y)}.")
        y = y.astype(np.int64)
        # The instances of one bag and one label form a bag for the noisy-or model.
        run = 2 * (np.arange(len(y)) if bag is None else bag) + y
        order, sizes = run.argsort(kind="stable"), np.unique(run, return_counts=True)[1]
        rng = np.random.default_rng(self.random_state)
        drawn = even_sample(sizes, _MAX_INSTANCES, rng)
        sizes = np.unique(owners(sizes)[drawn], return_counts=True)[1]

        self.classes_ = np.array([0, 1])
        self.scaler_ = InstanceScaler(keep_sparse=sparse.issparse(X))
        scaled = self.scaler_.fit_transform(_tidy(X[order[drawn]])).astype(np.float32)
        sample = _Sample(scaled, y[order[drawn]], sizes)
        self.members_ = [MEMBERS[k](sample, self.random_state) for k in self.kinds]
        self.weights_ = np.ones(len(self.members_))
        self._takes_sparse = sparse.issparse(X)
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probabilities of 0 and 1 for each instance.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_instances, n_features)
            The instances.

        Returns
        -------
        ndarray of shape (n_instances, 2)
            The probabilities.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        batches = gen_batches(X.shape[0], budgets.chunk_rows(_BIN_COLUMNS))
        return np.vstack([self._blend(X[rows]) for rows in batches])

    @config_context(**_PLAIN_SETTINGS)
    def _blend(self, X: Any) -> NDArray:
        if sparse.issparse(X) and not self._takes_sparse:
            X = X.toarray()
        X = self.scaler_.transform(_tidy(X))
        opinions = [_probabilities(member, X) for member in self.members_]
        return np.average(opinions, axis=0, weights=self.weights_)

    def predict(self, X: Any) -> NDArray:
        """Return 0 or 1 for each instance.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_instances, n_features)
            The instances.

        Returns
        -------
        ndarray of shape (n_instances,)
            The more probable label.
        """
        return self.predict_proba(X).argmax(axis=1)
