"""Check the estimator's parameters, and resolve every "auto". No torch is needed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmil._base.parameters import check_number, check_option
from skmil._data.bags import Bags
from skmil._data.images import check_channels_first
from skmil.mipl import _constants as constants
from skmil.mipl._architectures import ARCHITECTURES, DEEP_ARCHITECTURE, Architecture
from skmil.preprocessing import InstanceScaler

_SHALLOW_ENCODERS = "auto", "mlp", "identity"
_COUNTS = "n_members", "n_hidden", "max_iter", "max_batch_instances"
_RATES = {"learning_rate": "(0, inf)", "noise": "[0, inf)"}
_FLAGS = "standardize", "attention", "random_effects"


@dataclass(frozen=True)
class Settings:
    """The settings of one fit. The estimators document those that are parameters.

    Attributes
    ----------
    architectures : dict of Architecture
        The architectures that compete, by the name of their kind.
    deep_encoder : "cnn", torch.nn.Module or None
        The encoder that all members share, if there is one.
    trains_shared_encoder : bool
        Whether that encoder is trained, so that all members must hold out one fold.
    is_sparse : bool
        Whether the encoders' inputs are sparse.
    batch_size : int
        The number of bags in a step.
    sample_size : int
        The number of instances that the transformers are fitted on.
    block_size : int
        The most instances in a block that is one of several.
    early_stopping : bool
        Whether the user left ``max_iter`` at "auto".
    """

    architectures: dict[str, Architecture]
    deep_encoder: Any
    trains_shared_encoder: bool
    is_sparse: bool
    batch_size: int
    sample_size: int
    block_size: int
    early_stopping: bool
    instance_shape: tuple[int, ...]
    posterior: str
    attention: bool
    random_effects: bool
    n_members: int
    max_iter: int
    learning_rate: float
    kl_weight: float
    max_batch_instances: int
    precision: str
    verbose: int

    def get_resolved_params(self) -> dict[str, Any]:
        """Return the value of each parameter that can be "auto" and needs no device."""
        encoders, widths, noises = {}, {}, {}
        for kind, architecture in self.architectures.items():
            widths[kind], noises[kind] = architecture.n_hidden, architecture.noise
            encoders[kind] = "mlp" if architecture.n_hidden else "identity"
        if self.deep_encoder is not None:
            encoders["deep"] = "cnn" if self.deep_encoder == "cnn" else "module"
        scalars = "n_members", "max_iter", "learning_rate", "max_batch_instances"
        return {
            "kinds": list(self.architectures),
            "encoder": encoders,
            "n_hidden": widths,
            "noise": noises,
            "batch_size": self.batch_size,
        } | {name: getattr(self, name) for name in scalars}


def resolve_settings(parameters: dict[str, Any], bags: Bags) -> Settings:
    """Return the settings that an estimator's parameters mean for these bags."""
    _check_parameters(parameters)
    n_bags, n_features = bags.shape
    shape = _check_shape(parameters, bags)
    deep_encoder = _resolve_deep_encoder(parameters["encoder"], shape)
    is_deep = deep_encoder is not None
    if not _is_auto(parameters["kinds"]) and (
        is_deep or parameters["encoder"] != "auto"
    ):
        raise ValueError(
            f"kinds={parameters['kinds']!r} requires encoder='auto' and instances that "
            f"are not images; got encoder={parameters['encoder']!r} and an "
            f"instance_shape of {shape}."
        )
    is_wide = n_features > constants.MAX_FEATURES_TO_EXPAND
    is_sparse = bags.is_sparse and is_wide and not is_deep
    architectures = (
        {"deep": DEEP_ARCHITECTURE}
        if is_deep
        else _select_architectures(parameters, is_wide)
    )

    # A step on a few small bags would be all overhead, so such batches are larger.
    n_small_bags = min(600 / bags.sizes.mean(), n_bags / 6)
    batch_size = int(np.clip(max(n_small_bags, math.sqrt(n_bags) / 2), 64, 512))
    width = bags.n_values // bags.n_instances if is_sparse else n_features
    n_step_rows = max(constants.STEP_VALUES // max(width, 512), 256)
    # N_FOLDS members hold out every bag once. Half as many suffice for large data.
    is_large = n_bags >= 300 and bags.n_instances >= 10_000 and bags.covariates is None
    defaults = {
        "n_members": constants.N_FOLDS // 2 if is_large else constants.N_FOLDS,
        "max_iter": constants.MAX_STEPS,
        "learning_rate": 0.006 if is_deep else 0.024,
        "max_batch_instances": min(
            64 * batch_size, max(n_step_rows // 4, 256) if is_deep else n_step_rows
        ),
    }
    resolved: dict[str, Any] = {
        name: default if parameters[name] == "auto" else parameters[name]
        for name, default in defaults.items()
    }
    unchanged = "posterior", "attention", "random_effects", "kl_weight", "precision"
    return Settings(
        architectures={
            kind: _apply_overrides(architecture, parameters, is_sparse)
            for kind, architecture in architectures.items()
        },
        deep_encoder=deep_encoder,
        trains_shared_encoder=is_deep and not _is_frozen(deep_encoder),
        is_sparse=is_sparse,
        batch_size=batch_size,
        sample_size=n_step_rows if is_sparse else n_step_rows // 2,
        block_size=max(2 * n_step_rows, resolved["max_batch_instances"]),
        early_stopping=parameters["max_iter"] == "auto",
        instance_shape=shape,
        verbose=parameters["verbose"],
        **resolved,
        **{name: parameters[name] for name in unchanged},
    )


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _select_architectures(
    parameters: dict[str, Any], is_wide: bool
) -> dict[str, Architecture]:
    """Return those that ``kinds`` names, or all that suit the other parameters."""
    kinds, encoder = parameters["kinds"], parameters["encoder"]
    if not _is_auto(kinds):
        kinds = np.ravel(kinds).tolist()
        for kind in kinds or [[]]:
            check_option("Each of kinds", kind, ARCHITECTURES)
    elif encoder == "identity":
        kinds = ["linear"]
    elif not parameters["standardize"]:
        kinds = ["components", "detectors", "linear", "sums"]
    elif is_wide:
        kinds = ["detectors", "linear", "sums"]
    else:
        kinds = list(ARCHITECTURES)
    if _is_auto(parameters["kinds"]) and encoder != "identity":
        # A full covariance grows with the square of a linear model's inputs.
        needs_hidden = encoder == "mlp" or parameters["posterior"] == "full"
        kinds = [k for k in kinds if ARCHITECTURES[k].n_hidden or not needs_hidden]
    return {kind: ARCHITECTURES[kind] for kind in kinds}


def _apply_overrides(
    architecture: Architecture, parameters: dict[str, Any], is_sparse: bool
) -> Architecture:
    """Apply the parameters that override an architecture's own values."""
    changes: dict[str, Any] = {}
    if is_sparse:
        changes.update(make_transformer=lambda _: InstanceScaler(keep_sparse=True))
    if not parameters["standardize"]:
        changes.update(make_transformer=None, noise=0.0)
    if not parameters["attention"]:
        changes.update(pooling="mean")
    if parameters["noise"] != "auto":
        changes.update(noise=parameters["noise"])
    if is_sparse:  # Noise would make the inputs dense.
        changes.update(noise=0.0)
    if parameters["n_hidden"] != "auto" and architecture.n_hidden:
        changes.update(n_hidden=parameters["n_hidden"])
    return architecture._replace(**changes)


def _resolve_deep_encoder(encoder: Any, shape: tuple[int, ...]) -> Any:
    is_image = len(shape) in (2, 3)
    if encoder == "cnn" and not is_image:
        raise ValueError(
            'encoder="cnn" needs instance_shape=(height, width) or (channels, height, '
            "width)."
        )
    if encoder == "auto" and is_image:
        return "cnn"
    return None if encoder in _SHALLOW_ENCODERS else encoder


def _is_frozen(encoder: Any) -> bool:
    return encoder != "cnn" and not any(w.requires_grad for w in encoder.parameters())


def _check_parameters(parameters: dict[str, Any]) -> None:
    encoder = parameters["encoder"]
    is_module = hasattr(encoder, "forward") and hasattr(encoder, "state_dict")
    if not is_module and encoder not in (*_SHALLOW_ENCODERS, "cnn"):
        raise ValueError(
            'encoder must be "auto", "mlp", "cnn", "identity" or a torch.nn.Module; '
            f"got {encoder!r}."
        )
    for name in _COUNTS:
        if parameters[name] != "auto":
            check_number(name, parameters[name], "[1, inf)", whole=True)
    for name, interval in _RATES.items():
        if parameters[name] != "auto":
            check_number(name, parameters[name], interval)
    for name in _FLAGS:
        check_option(name, parameters[name], (True, False, np.True_, np.False_))
    check_number("kl_weight", parameters["kl_weight"], "[0, inf)")
    check_option("posterior", parameters["posterior"], ("diagonal", "full"))
    check_option("precision", parameters["precision"], ("auto", "float32", "bfloat16"))


def _check_shape(parameters: dict[str, Any], bags: Bags) -> tuple[int, ...]:
    shape, n_features = parameters["instance_shape"], bags.shape[1]
    if shape is None:
        return bags.instance_shape or (n_features,)
    sides = tuple(np.atleast_1d(shape).tolist())
    for side in sides:
        check_number("Each entry of instance_shape", side, "[1, inf)", whole=True)
    if math.prod(sides) != n_features:
        raise ValueError(
            f"instance_shape={sides} holds {math.prod(sides)} values, but X has "
            f"{n_features} features."
        )
    if parameters["encoder"] in ("auto", "cnn"):
        check_channels_first(sides)
    return sides
