"""A digest of a user's own code, by which a change to that code outdates its templates."""

import enum
import functools
import hashlib
import sys
from collections.abc import Iterator, Mapping, Set
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

_PLAIN = str | bytes | int | float | complex | range | slice | PurePath | enum.Enum | None
_SPECIAL = {"__call__", "__init__", "__post_init__"}
# These attributes of a method do not affect its templates.
_DESCRIPTIVE = {"summary", "family", "non_mated", "non_mated_skew", "fusion_weight", "revision"}


def code_digest(owner: object) -> str:
    """Digest a function, class or object by its code, and by all that this code refers to.

    Only the user's own code is followed. The functions and objects of libraries count by name.
    """
    return hashlib.sha256(repr(_essence(owner, set(), {}, given=True)).encode()).hexdigest()[:8]


def _essence(value: Any, names: set[str], seen: dict[Any, Any], given: bool = False) -> Any:
    """Describe a value, unless it has been `seen`. The code around it uses these `names`."""
    if isinstance(value, _PLAIN):
        return value
    # Of a module, only the parts with those names count.
    key = id(value), isinstance(value, ModuleType) and frozenset(names)
    if key in seen:
        return "item", seen[key][0]
    seen[key] = len(seen), value  # keeping the value keeps its id from being used again
    if hasattr(type(value), "tobytes"):
        return getattr(value, "shape", None), hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, FunctionType):
        names = set(_names_in(value.__code__))
    if isinstance(value, Set):  # whose order differs from one process to the next
        return sorted(repr(_essence(each, names, dict(seen))) for each in value)
    return [_essence(part, names, seen) for part in _parts(value, names, given)]


def _parts(value: Any, names: set[str], given: bool) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, functools.partial):
        return [value.func, value.args, sorted(value.keywords.items())]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | functools.cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if isinstance(value, ModuleType):
        return _named(vars(value), names) if _is_own(value.__name__) else [value.__name__]
    if not isinstance(value, FunctionType | type) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]  # a static method, or one that is cached or compiled

    defined = value if isinstance(value, FunctionType | type) else type(value)
    if not (given or _is_own(defined.__module__) or defined is SimpleNamespace):
        return [getattr(value, "__name__", defined.__name__)]
    if isinstance(value, FunctionType):
        cells = [each.cell_contents for each in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return [value.__code__, defaults, cells, _named(value.__globals__, names)]
    if isinstance(value, type):
        written = {key for key in vars(value) if not key.startswith(("__", "_abc"))}
        written -= _DESCRIPTIVE if given else set()  # in another class, these may mean anything
        return [value.__bases__, _named(vars(value), written | _SPECIAL)]
    return [defined, getattr(value, "__dict__", None)]


def _named(values: Mapping[str, Any], names: set[str]) -> list[tuple[str, Any]]:
    return [(name, values[name]) for name in sorted(names) if name in values]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:  # comprehensions and nested functions
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


@functools.cache
def _is_own(name: str) -> bool:
    """Tell the user's modules from those of Python, of installed packages and of the toolkit."""
    package = str(name).partition(".")[0]
    if package == "fvtoolkit" or package in sys.stdlib_module_names:
        return False
    file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    return not {"site-packages", "dist-packages"} & set(file.parts)
