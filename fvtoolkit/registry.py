"""Methods by name. Other packages add theirs through the entry-point group `fvtoolkit.methods`."""

import dataclasses
import functools
import importlib.metadata
import inspect
import os
import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from fvtoolkit.core.code_digest import code_digest
from fvtoolkit.core.method import Method, completed, require_method
from fvtoolkit.core.model import Model
from fvtoolkit.core.own_code import absolute, is_location, load_object
from fvtoolkit.core.settings import checked, defaults_of
from fvtoolkit.errors import InputError, StorageError, unknown
from fvtoolkit.storage.files import read_toml

DEFAULT_METHOD = "veinmap"
DEFAULT_METHODS = ("lmc", "wld", "emc", "kumar", "curvcode", DEFAULT_METHOD)

_BUILT_IN = {
    "curvcode": "fvtoolkit.handcrafted.curvcode:CurvatureCode",
    "lmc": "fvtoolkit.handcrafted.lmc:MaximumCurvature",
    "wld": "fvtoolkit.handcrafted.wld:WideLine",
    "emc": "fvtoolkit.handcrafted.emc:EnhancedMaximumCurvature",
    "emc-hog": "fvtoolkit.handcrafted.emc_hog:EmcHog",
    "kumar": "fvtoolkit.handcrafted.kumar:Kumar",
    "rlt": "fvtoolkit.handcrafted.rlt:RepeatedLineTracking",
    "pc": "fvtoolkit.handcrafted.pc:PrincipalCurvature",
    "ldc": "fvtoolkit.handcrafted.ldc:LocalDirectionalCode",
    "pwbdc": "fvtoolkit.handcrafted.pwbdc:DepthWeightedCode",
    "sift": "fvtoolkit.handcrafted.sift:Sift",
    "majority": "fvtoolkit.fusion.majority:Majority",
    "esrc": "fvtoolkit.subspace.esrc:Esrc",
    "wsrc": "fvtoolkit.subspace.wsrc:Wsrc",
    "ddbpd": "fvtoolkit.subspace.ddbpd:Ddbpd",
    "lcmfc": "fvtoolkit.subspace.lcmfc:Lcmfc",
    "veinmap": "fvtoolkit.deep.veinmap:LearntStripCode",
    "eifnet": "fvtoolkit.deep.eifnet:EifNet",
    "vpcformer": "fvtoolkit.deep.vpcformer:VpcFormer",
    "rsafvnet": "fvtoolkit.deep.rsafvnet:RsafvNet",
    "resnet18": "fvtoolkit.deep.single_view:ResNet18",
    "resnet50": "fvtoolkit.deep.single_view:ResNet50",
    "senet": "fvtoolkit.deep.single_view:SeNet",
    "sknet": "fvtoolkit.deep.single_view:SkNet",
    "ecanet": "fvtoolkit.deep.single_view:EcaNet",
    "vit": "fvtoolkit.deep.single_view:Vit",
    "hong": "fvtoolkit.deep.single_view:Hong",
    "fvcae": "fvtoolkit.deep.single_view:Fvcae",
    "arcvein": "fvtoolkit.deep.single_view:ArcVein",
    "mrfbcnn": "fvtoolkit.deep.single_view:Mrfbcnn",
    "mvcnn": "fvtoolkit.deep.multi_view:Mvcnn",
    "rotationnet": "fvtoolkit.deep.multi_view:RotationNet",
    "view-gcn": "fvtoolkit.deep.multi_view:ViewGcn",
    "cvr": "fvtoolkit.deep.multi_view:Cvr",
    "hcan": "fvtoolkit.deep.multi_view:Hcan",
    "ovpt": "fvtoolkit.deep.multi_view:Ovpt",
}
BUILT_IN_NAMES = tuple(_BUILT_IN)
# Earlier revisions, as NAME:REVISION, which stored templates, models and galleries may need.
_EARLIER = {"veinmap:1": "fvtoolkit.deep.veinmap_revision_1:StretchedSignCode"}
# These need a file of the user's, so they are not offered by name.
_FROM_FILES = {
    "onnx": "fvtoolkit.deep.foreign:OnnxEmbedding",
    "embeddings": "fvtoolkit.deep.foreign:GivenEmbeddings",
}
_registered: dict[str, type[Method]] = {}
locations: dict[str, str] = {}  # of the methods that were loaded from a user's file, by name

Kind = TypeVar("Kind", bound=type[Method])


def register(kind: Kind) -> Kind:
    """Make a method of your own known by its name, for the rest of this process.

    Use it as a decorator, above `@dataclass`. Registering a name again replaces the method. Unless
    the class needs training or sets its own `revision`, a change to its code outdates its
    templates.

    Parameters
    ----------
    kind : subclass of Method
        The method's class.

    Returns
    -------
    type
        The same class.

    Raises
    ------
    InputError
        If the class is incomplete, or has the name of one of the toolkit's methods.
    """
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise InputError(f"A method is a subclass of fvtoolkit.Method, which {kind!r} is not.")
    lacking = [
        name for name in ("name", "family", "summary", "non_mated") if not hasattr(kind, name)
    ]
    if lacking or inspect.isabstract(kind):
        raise InputError(
            f"{kind.__name__} lacks {', '.join([*lacking, *kind.__abstractmethods__])}."
        )
    if not re.fullmatch("[a-z0-9][a-z0-9_-]*", kind.name) or kind.name in _BUILT_IN | _FROM_FILES:
        raise InputError(
            f"{kind.__name__} needs a name of its own, of lower-case letters, digits, - and _, "
            f"not {kind.name!r}."
        )
    if "revision" not in vars(kind) and not kind.trained:
        kind.revision = int(code_digest(kind), 16)
    _registered[kind.name] = kind
    return kind


def method_names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *_plug_ins(), *_registered]))


def method_class(name: str) -> type[Method]:
    if is_location(name):
        kind = register(load_object(name))
        locations[kind.name] = absolute(name)
        return kind
    return _registered.get(name.lower()) or _packaged(name.lower())


@functools.cache
def _packaged(name: str) -> type[Method]:
    if re.fullmatch("embeddings-[a-z0-9_-]+", name):
        return type("GivenEmbeddings", (_packaged("embeddings"),), {"name": name})
    location = (_BUILT_IN | _EARLIER | _FROM_FILES).get(name) or _plug_ins().get(name)
    if location is None:
        require_method(name)
        raise unknown("method", name, method_names())
    return pkgutil.resolve_name(location)


def setting_defaults(name: str) -> dict[str, Any]:
    return defaults_of(method_class(name))


def create_method(name: str, /, **settings: Any) -> Method:
    """Make a method from its name.

    Parameters
    ----------
    name : str
        A name that `fvtool methods` lists, or your own method's class as `"FILE.py:Class"`.
    **settings
        The settings that differ from their defaults. A value may be text, as on a command line.

    Returns
    -------
    Method
        The method, without a model.

    Raises
    ------
    InputError
        If the name or a setting is unknown, or a value is out of range.
    """
    kind = method_class(name)
    return kind(**{key: checked(kind, key, value) for key, value in settings.items()})


def restore_method(name: str, revision: int, settings: Mapping[str, Any]) -> Method:
    """Make the method that made something stored, or today's if that revision is gone."""
    if is_location(name):
        raise StorageError(f"A stored method is named {name!r}. Files cannot name code to run.")
    earlier = f"{name}:{revision}"
    name = earlier if earlier in _EARLIER else name
    return create_method(name, **completed(method_class(name), settings))


def read_config(name: str, config: str) -> dict[str, Any]:
    """Read the settings of a preset, or of a TOML file, which may start from a `preset`."""
    settings: dict[str, Any] = {"preset": config}
    if config.lower().endswith(".toml"):
        settings = read_toml(Path(config))
    presets = {"quick": {}, **method_class(name).presets}
    if (preset := str(settings.pop("preset", "quick"))) not in presets:
        raise unknown(f"preset of {name}", preset, presets)
    return {**presets[preset], **settings}


def load_model(path: str | os.PathLike[str], **settings: Any) -> Method:
    """Load a trained method.

    Parameters
    ----------
    path : str or path
        A file from `fvtool train`, `fvtool export` or `Model.save`, of at most 4 GiB. Any other
        file named `*.onnx` is taken for your own embedding network, and gives the method `onnx`.
    **settings
        For your own ONNX file, the settings of `OnnxEmbedding`.

    Returns
    -------
    Method
        The method with the model and the settings that it was trained with.

    Raises
    ------
    StorageError
        If the file is missing or damaged, or belongs to another revision of the method.
    """
    if Path(path).suffix.lower() == ".onnx" and Model.is_foreign(path):
        return create_method("onnx", **settings).with_network(Path(path))  # type: ignore[attr-defined]
    if settings:
        raise InputError(f"{path} keeps the settings that it was trained with.")
    model = Model.load(path)
    method = restore_method(model.method, model.revision, model.settings)
    if model.revision != method.revision:
        raise StorageError(
            f"{path} is for revision {model.revision} of {method.name}. Train again."
        )
    return dataclasses.replace(method, model=model)


@functools.cache
def _plug_ins() -> dict[str, str]:
    found = importlib.metadata.entry_points(group="fvtoolkit.methods")
    return {point.name.lower(): point.value for point in found}
