"""Pickle objects as public classes and plain data, with a version."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

State = dict[str, Any]

#: Raise this when the stored keys or their values change, and add to ``UPGRADES``.
STATE_VERSION = 2
#: For each earlier version, the function from a state to that of the next version. Its
#: first argument holds the names of the object's class and of its base classes.
UPGRADES: dict[int, Callable[[set[str], State], State]] = {}

#: Marks a dict as the state of a private class, by its name in ``stored_as``.
PART_KEY = "skmil_part"
#: Marks a dict that an upgrade made as the state of a public class, by its name.
CLASS_KEY = "skmil_class"
VERSION_KEY = "skmil_state_version"

Class = TypeVar("Class", bound=type)


class _Schema(NamedTuple):
    name: str
    cls: Any
    fields_by_key: dict[str, str]


_SCHEMAS: dict[str | type, _Schema] = {}
_PUBLIC_CLASSES: dict[str, type["Versioned"]] = {}


def stored_as(name: str, *, keys: str) -> Callable[[Class], Class]:
    """Store a private dataclass or named tuple as a dict that is marked ``name``.

    ``keys`` lists the stored key of each field, in the order of the fields. The class
    can then be moved, and it and its fields can be renamed.
    """

    def register_class(cls: Any) -> Any:
        names = [f.name for f in fields(cls)] if is_dataclass(cls) else cls._fields
        schema = _Schema(name, cls, dict(zip(keys.split(), names, strict=True)))
        _SCHEMAS[name] = _SCHEMAS[cls] = schema
        return cls

    return register_class


def _encode_value(value: Any) -> Any:
    if type(value) is list:
        return [_encode_value(item) for item in value]
    if type(value) is dict:
        return {key: _encode_value(item) for key, item in value.items()}
    if (schema := _SCHEMAS.get(type(value))) is None:
        return value
    state = {key: getattr(value, name) for key, name in schema.fields_by_key.items()}
    return {PART_KEY: schema.name} | _encode_value(state)


def _decode_value(value: Any) -> Any:
    if type(value) is list:
        return [_decode_value(item) for item in value]
    if type(value) is not dict:
        return value
    if CLASS_KEY in value:
        instance = object.__new__(_PUBLIC_CLASSES[value[CLASS_KEY]])
        instance.__setstate__({k: v for k, v in value.items() if k != CLASS_KEY})
        return instance
    state = {key: _decode_value(item) for key, item in value.items()}
    if PART_KEY not in state:
        return state
    schema = _SCHEMAS[state.pop(PART_KEY)]
    return schema.cls(**_rename_keys(state, schema.fields_by_key))


def _rename_keys(state: State, new_keys: dict[str, str]) -> State:
    return {new_keys.get(key, key): value for key, value in state.items()}


class Versioned:
    """Mixin for the classes that users store."""

    #: The stored key of each attribute that is not stored under its own name.
    _stored_keys: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _PUBLIC_CLASSES.setdefault(cls.__name__, cls)

    def _stored_attributes(self) -> State:
        return vars(self).copy()

    def _restore(self, attributes: State) -> None:
        vars(self).update(attributes)

    def __getstate__(self) -> State:
        state = _rename_keys(self._stored_attributes(), self._stored_keys)
        return _encode_value(state) | {VERSION_KEY: STATE_VERSION}

    def __setstate__(self, state: State) -> None:
        state = state.copy()
        version = state.pop(VERSION_KEY, 0)
        if version > STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored by a later skmil, in state "
                f"version {version}; this one reads up to {STATE_VERSION}. Upgrade "
                "skmil to open it."
            )
        for step in range(version, STATE_VERSION):
            state = UPGRADES[step]({cls.__name__ for cls in type(self).__mro__}, state)
        attribute_names = {key: name for name, key in self._stored_keys.items()}
        self._restore(_rename_keys(_decode_value(state), attribute_names))
