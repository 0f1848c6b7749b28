"""The architectures that compete in a fit. Users know them as kinds."""

from collections.abc import Callable
from typing import Any, NamedTuple

from skmil.mipl import _constants as constants
from skmil.preprocessing import (
    InstanceScaler,
    InstanceWhitener,
    KernelFeatures,
    PiecewiseLinearBins,
)


class Architecture(NamedTuple):
    """The preprocessing, width, pooling and regularisation of an ensemble member.

    Attributes
    ----------
    make_transformer : callable or None
        Given the number of features, returns the transformer of the instances.
    n_hidden : int
        The width of the hidden layer; 0 for a linear model.
    pooling : {"class", "unit", "mean", "sum"}
        The name of the pooling.
    inverse_temperature : float
        The factor on the attention logits.
    noise : float
        The standard deviation of the noise that training adds to the inputs.
    weight_decay : float
        A layer's weight decay is this times its inputs, divided by the number of bags.
    dropout : float
        The fraction of a bag's instances that a step omits, unless the bag is small.
    """

    make_transformer: Callable[[int], Any] | None
    n_hidden: int
    pooling: str
    inverse_temperature: float = 0.0
    noise: float = 0.0
    weight_decay: float = 1.8
    dropout: float = 0.0


def _make_bins(n_features: int) -> PiecewiseLinearBins:
    n_bins = constants.MAX_FEATURES_TO_EXPAND // (2 * n_features)
    return PiecewiseLinearBins(min(max(n_bins, 2), 12))


def _make_shared_scaler(n_features: int) -> InstanceScaler:
    return InstanceScaler(per_feature=False)


def _make_robust_scaler(n_features: int) -> InstanceScaler:
    return InstanceScaler(by_quartiles=True, limit_length=True)


ARCHITECTURES = {
    "components": Architecture(
        lambda _: InstanceWhitener(48, strength=0.4), 64, "class", 1.5, dropout=0.2
    ),
    "detectors": Architecture(
        _make_shared_scaler, 16, "unit", 3, noise=0.6, weight_decay=3.0
    ),
    "bins": Architecture(_make_bins, 16, "unit", 1, noise=0.6, weight_decay=0.6),
    "kernel": Architecture(lambda _: KernelFeatures(), 0, "class", 1.75, noise=0.6),
    "whitened": Architecture(lambda _: InstanceWhitener(), 0, "class", 3, noise=0.6),
    "linear": Architecture(_make_robust_scaler, 0, "class", 3, noise=0.6),
    "sums": Architecture(
        lambda _: InstanceScaler(), 16, "sum", noise=0.3, weight_decay=0.6
    ),
}
#: For a CNN or a user's module. One scale for all pixels preserves an image.
DEEP_ARCHITECTURE = Architecture(
    _make_shared_scaler, 64, "class", 1.75, noise=0.1, weight_decay=0.6, dropout=0.2
)
#: The channels of the CNN's two convolutions, and the longest side of its last map.
CNN_CHANNELS, CNN_MAX_GRID_SIZE = (16, 32), 8
