"""Open what earlier releases stored. No other module knows of them.

Releases 0.1 and 0.2 wrote no state version, and named their private modules and
classes. Those modules are gone, so stand-ins take their place while a pickle loads.
An upgrade maps one stored dict to another, and depends on no field of today's classes.
"""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmil._base.explanation import Explanation
from skmil._data.bags import Bags
from skmil._data.state import CLASS_KEY, PART_KEY, UPGRADES, VERSION_KEY, State
from skmil.crule import DefaultInstanceModel
from skmil.linear_model import MILogisticRegression
from skmil.preprocessing import BagPooling, PerInstance


class _OldObject:
    """Receives the attributes of a private class, or the items of a named tuple."""

    fields: tuple[str, ...] = ()

    def __new__(cls, *items: Any) -> Any:
        old = super().__new__(cls)
        vars(old).update(zip(cls.fields, items, strict=False))
        return old


def _stand_ins(**fields_by_class: str) -> dict[str, type]:
    return {
        name: type(name, (_OldObject,), {"fields": tuple(fields.split())})
        for name, fields in fields_by_class.items()
    }


_OLD_MODULES: dict[str, dict[str, type]] = {
    "skmil._bags": {"Bags": Bags},
    "skmil._bag_pooling": {"BagPooling": BagPooling},
    "skmil._explanation": {"Explanation": Explanation},
    "skmil._logistic": {"MILogisticRegression": MILogisticRegression},
    "skmil._mapped": _stand_ins(
        FileReference="path offset dtype shape strides fingerprint"
    ),
    "skmil._per_instance": {"PerInstance": PerInstance},
    "skmil.crule._default_model": {
        "DefaultInstanceModel": DefaultInstanceModel,
        **_stand_ins(_Reduction=""),
    },
    "skmil.crule._instance_model": _stand_ins(
        InstanceScorer="estimator method positive takes_bags takes_nan"
    ),
    "skmil.crule._null_model": _stand_ins(NullModel="rate correlation"),
    "skmil.crule._operating_point": _stand_ins(Cuts="edges values"),
    "skmil.crule._rules": _stand_ins(
        BinomialRule="", CalibratedRule="", PublishedRule=""
    ),
    "skmil.mipl._encoders": _stand_ins(
        ConvNet="", Encoder="", Perceptrons="", UserModule=""
    ),
    "skmil.mipl._model": _stand_ins(Model="", Network=""),
    "skmil.mipl._network": _stand_ins(Network=""),
    "skmil.mipl._projection": _stand_ins(Projection="centre weights limits_length"),
}
# The old classes whose fields are those of a part that is stored today.
_PART_NAMES = {
    "BinomialRule": "binomial_rule",
    "CalibratedRule": "calibrated_rule",
    "Cuts": "cuts",
    "FileReference": "file_reference",
    "InstanceScorer": "instance_scorer",
    "NullModel": "null_model",
    "PublishedRule": "published_rule",
    "_Reduction": "reduction",
}


def install() -> None:
    """Let pickle find the old modules, and register the upgrades."""
    for path, classes in _OLD_MODULES.items():
        module = sys.modules[path] = ModuleType(path)
        vars(module).update(classes)
    UPGRADES.update({0: _upgrade_unversioned, 1: _upgrade_version_1})


def _upgrade_version_1(class_names: set[str], state: State) -> State:
    """Give a fitted FastMIPL empty reports of its search, which was not recorded."""
    if "BaseFastMIPL" not in class_names or "_model" not in state:
        return state
    columns = "kind", "n_steps", "best_step", "validation_loss", "status", "weight"
    search_results = {name: np.empty(0) for name in columns}
    return state | {"search_results_": search_results, "resolved_params_": {}}


def _upgrade_unversioned(class_names: set[str], state: State) -> State:
    if "FastMIPLClassifier" in class_names:
        return _upgrade_mipl(state)
    state = _as_parts(state)
    if "_positive" in state:
        state["pos_label_"] = state["classes_"][state.pop("_positive")]
    if "CRuleBagClassifier" in class_names and "_rule" in state:
        _upgrade_rule(state)
    if "PerInstance" in class_names and "transformer_" in state:
        state["_labelled_bags"] = np.empty(0, dtype=np.uint64)
    if "DefaultInstanceModel" in class_names:
        _upgrade_default_model(state)
    return state


def _upgrade_default_model(state: State) -> None:
    """Describe the three old classifiers as members behind one scaler."""
    state.pop("reduce", None)
    state["kinds"] = ("noisy_or", "bins", "kernel", "trees")
    if "trees_" not in state:
        return
    state["_takes_sparse"] = not state["scaler_"].with_mean
    if reduction := state.pop("reduction_", None):
        centre = _fitted(StandardScaler(with_std=False), mean_=reduction["centre"])
        project = _fitted(TruncatedSVD(), components_=reduction["matrix"].T)
        state["scaler_"] = make_pipeline(centre, project, state["scaler_"])
    # For a bag of one, the noisy-or model is a logistic regression.
    noisy_or = state.pop("noisy_or_")
    logistic = _fitted(
        LogisticRegression(),
        classes_=noisy_or.classes_,
        coef_=noisy_or.coef_,
        intercept_=noisy_or.intercept_,
    )
    by_kernel = make_pipeline(state.pop("kernel_"), logistic)
    state["members_"] = [state.pop("trees_"), state.pop("by_rank_"), by_kernel]
    state["weights_"] = np.array([1.0, 2.5, 1.0])


def _fitted(estimator: Any, **attributes: Any) -> Any:
    vars(estimator).update(attributes)
    return estimator


def _upgrade_rule(state: State) -> None:
    """Describe one model and one lower cut, trusted at every size, in today's terms."""
    no_edges = np.empty(0)
    state["_scorers"] = [state.pop("_scorer")]
    lower_cut = np.array([state.pop("_lower_cut")])
    state["_lower_cuts"] = {PART_KEY: "cuts", "edges": no_edges, "values": lower_cut}
    if "null_model" in (rule := state["_rule"]):
        rule["null_model"] |= {"smallest": 1, "largest": np.iinfo(np.int64).max}
        # No held-out bags were kept, and among none every p-value is 1.
        nobody = {
            PART_KEY: "ranking",
            "values": np.empty(0),
            "weight_above": np.zeros(1),
        }
        rule["negatives"] = {
            PART_KEY: "banded_ranking",
            "edges": no_edges,
            "rankings": [nobody],
            "overall": nobody,
        }


def _as_parts(value: Any) -> Any:
    """Replace old objects by the dicts that today's parts are stored as."""
    if type(value) is dict:
        return {name: _as_parts(item) for name, item in value.items()}
    if not isinstance(value, _OldObject):
        return value
    return {PART_KEY: _PART_NAMES[type(value).__name__], **_as_parts(vars(value))}


_ENCODER_TYPES = {
    "Encoder": "identity",
    "Perceptrons": "mlp",
    "ConvNet": "cnn",
    "UserModule": "module",
}


def _upgrade_mipl(state: State) -> State:
    """Express a FastMIPL of one kind as today's model of several."""
    state = state | {"kinds": "auto", "multilabel": False, "precision": "auto"}
    if "_model" not in state:
        return state
    old = state["_model"]
    no_effect = np.zeros_like(old.intercept)
    model = {
        PART_KEY: "mipl_model",
        "networks": [_network(old)],
        "intercept": old.intercept,
        "covariate_coef": old.covariate_coef,
        "size_coef": no_effect,
        "size_range": np.array([1, 1]),
    }
    return state | {
        "_model": model,
        "_is_multilabel": False,
        "size_coef_": no_effect,
        "covariate_se_": np.full_like(old.covariate_coef, np.nan),
        "kind_weights_": {},
        "validation_curve_": {name: np.empty(0) for name in ("kind", "step", "loss")},
    }


def _network(model: Any) -> State:
    old = model.network
    n_members, n_hidden, _ = old.head.shape
    shape = n_members, n_hidden, 2, len(model.intercept)
    return {
        PART_KEY: "mipl_network",
        "transformer": _transformer(old.projection),
        "columns": None,
        "n_inputs": len(old.projection.centre),
        "encoder": _encoder(old.encoder),
        "pooling": "class",
        "sharpness": 0.0,
        "size_limits": (1.0, 1.0),
        "head": old.head.reshape(shape),
        "head_draws": model.head_draws.reshape(-1, *shape),
        "center": model.centre,
        "gain": model.gain,
        "weight": np.ones_like(model.intercept),
    }


def _transformer(projection: Any) -> State:
    state = {
        VERSION_KEY: 1,
        "center_": projection.centre,
        "n_features_in_": len(projection.centre),
    }
    if projection.weights.ndim == 2:
        return state | {
            CLASS_KEY: "InstanceWhitener",
            "n_components": projection.weights.shape[1],
            "strength": 1.0,
            "components_": projection.weights.T,
        }
    return state | {
        CLASS_KEY: "InstanceScaler",
        "per_feature": True,
        "by_quartiles": False,
        "keep_sparse": False,
        "limit_length": projection.limits_length,
        "factors_": projection.weights,
    }


def _encoder(old: Any) -> State:
    encoder = vars(old) | {"type": _ENCODER_TYPES[type(old).__name__]}
    encoder.pop("placement", None)
    for name in {"matrix", "bias"} & encoder["weights"].keys():
        if (stack := encoder["weights"][name]).ndim == 3:  # Release 0.1.
            encoder["weights"][name] = np.hstack(stack).T.copy()
    return encoder
