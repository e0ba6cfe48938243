"""Declaring and checking the settings of a method.

A setting is a dataclass field, and its annotation says what it may be:

    sigma: Annotated[float, within(0.5, 16)] = 2.0
    max_shift: Annotated[tuple[int, int], Role.MATCHER] = (31, 23)
    schedule: Annotated[Literal["cosine", "plateau"], Role.TRAINING] = "cosine"

A subclass that declares a field again, to change its default, keeps its limits and its role.
"""

import dataclasses
import enum
import functools
import typing
from collections.abc import Callable
from typing import Any

import msgspec
import msgspec.inspect as types

from fvtoolkit.core.code_digest import code_digest
from fvtoolkit.errors import InputError, unknown


class Role(enum.Enum):
    """What a setting affects. A setting is taken to affect the template unless it is marked."""

    TEMPLATE = enum.auto()
    MATCHER = enum.auto()
    TRAINING = enum.auto()


class NamedFunction(str):
    """A user's function as the value of a setting. Only its name is stored, so no file runs code.

    The name ends in a digest of the function, so that a change to it outdates its templates.
    """

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "NamedFunction":
        name = getattr(function, "__name__", type(function).__name__)
        named = cls(f"{name}-{code_digest(function)}")
        named.function = function
        return named


# The annotation of a setting that takes a function too, instead of the name of a built-in one.
NameOrFunction = typing.Annotated[str, NamedFunction]


def within(lowest: float, highest: float) -> msgspec.Meta:
    """The limits of a numeric setting, both included."""
    return msgspec.Meta(ge=lowest, le=highest)


@functools.cache
def defaults_of(method: Any) -> dict[str, Any]:
    """The default value of each setting of a method class."""
    return {each.name: each.default for each in dataclasses.fields(method) if not each.kw_only}


@functools.cache
def role_of(method: Any, name: str) -> Role:
    marks = (m for each in _annotations(method, name) for m in getattr(each, "__metadata__", ()))
    return next((mark for mark in marks if isinstance(mark, Role)), Role.TEMPLATE)


def checked(method: Any, name: str, value: Any) -> Any:
    """The value in the setting's own type. It may be given as text, as on a command line."""
    defaults = defaults_of(method)
    if name not in defaults:
        raise unknown(f"setting of {method.name}", name, defaults)
    if value is defaults[name] or isinstance(value, NamedFunction):
        return value
    if callable(value) and NameOrFunction in _annotations(method, name):
        return NamedFunction.of(value)
    converted = value.tolist() if hasattr(value, "tolist") else value  # from NumPy
    if isinstance(defaults[name], tuple) and isinstance(converted, str | tuple | list):
        # Going through text lets views be given as numbers, and numbers as NumPy's scalars.
        converted = converted.split(",") if isinstance(converted, str) else converted
        converted = [part if isinstance(part, tuple | list) else str(part) for part in converted]
    for annotation in _annotations(method, name):
        try:
            converted = msgspec.convert(converted, annotation, strict=False)
        except msgspec.ValidationError:
            raise _refusal(method, name, value, types.type_info(annotation)) from None
    return converted


@functools.cache
def _annotations(method: Any, name: str) -> list[Any]:
    """The setting's annotation in the class and in each base class that declares it."""
    found = []
    for base in method.__mro__:
        if field := vars(base).get("__dataclass_fields__", {}).get(name):
            annotation = field.type
            if isinstance(annotation, str):
                annotation = typing.get_type_hints(base, include_extras=True)[name]
            found += [annotation] * (annotation not in found)
    return found


def _refusal(method: Any, name: str, value: Any, expected: types.Type) -> InputError:
    if isinstance(expected, types.LiteralType):
        return unknown(name, str(value), map(str, expected.values))
    parts = expected.item_types if isinstance(expected, types.TupleType) else [expected]
    ranges = [
        f"from {part.ge:g} to {part.le:g}"
        for part in parts
        if isinstance(part, types.IntType | types.FloatType) and part.le is not None
    ]
    limits = f" It must be {', and '.join(dict.fromkeys(ranges))}." if ranges else ""
    default = defaults_of(method)[name]
    return InputError(
        f"{method.name}.{name} takes a value like {default!r}, not {value!r}.{limits}"
    )
