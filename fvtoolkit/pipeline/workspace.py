"""The workspace: the folder that `preprocess` makes, and in which the later commands work."""

import contextlib
import copy
import functools
import json
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from fvtoolkit.core.method import Method
from fvtoolkit.core.own_code import is_location, is_trusted, trust
from fvtoolkit.core.provenance import Preprocessing
from fvtoolkit.core.records import Capture, Finger, FingerBoundary, Quality, Sample, views_of
from fvtoolkit.core.template import Template
from fvtoolkit.data.labels import WORKSPACE_MARKER
from fvtoolkit.errors import InputError, StorageError
from fvtoolkit.preprocessing.finger import restore_finger
from fvtoolkit.registry import (
    create_method,
    load_model,
    locations,
    method_class,
    method_names,
    restore_method,
)
from fvtoolkit.storage.container import pack, unpack
from fvtoolkit.storage.files import write_bytes
from fvtoolkit.storage.images import read_own_png
from fvtoolkit.storage.lock import locked
from fvtoolkit.storage.store import Store, key_of

FORMAT_VERSION = 2
PICTURES = ("masks", "roi1", "roi2", "roi3")
OK = "ok"
BENCHMARK_TEMPLATES = ".templates"  # in a benchmark's folder, while it runs

_HASH_LENGTH = len(key_of())

Command = TypeVar("Command", bound=Callable[..., Any])


@dataclass(frozen=True)
class Outcome:
    """The result of preprocessing one capture: its outline and quality, or why it failed."""

    status: str  # "ok", or a `Failure`
    detail: str = ""
    shaft: FingerBoundary | None = None
    quality: Quality | None = None
    digest: str = ""  # of the image's pixels

    def to_bytes(self) -> bytes:
        fields, arrays = dict(vars(self)), {}
        if self.shaft and self.quality:
            fields |= {"shaft": dict(vars(self.shaft)), "quality": vars(self.quality)}
            names = "top", "bottom", "to_raw", "hidden"
            arrays = {name: fields["shaft"].pop(name) for name in names}
        return pack("capture record", fields, arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Outcome":
        fields, arrays = unpack("capture record", content)
        if arrays:
            fields["shaft"].pop("taper", None)  # format 1 has this in the place of the tip's odds
            fields["shaft"] = FingerBoundary(**{"tip_odds": 0.0} | fields["shaft"] | arrays)
            fields["quality"] = Quality(**fields["quality"])
        return cls(**fields)

    def finger(self, roi1: Path, preprocessing: Preprocessing) -> Finger:
        """Rebuild the finger of a usable capture from the file that holds its ROI1."""
        if self.shaft is None or self.quality is None:
            raise InputError(f"The capture has no finger ({self.status}: {self.detail}).")
        if not roi1.exists():
            raise StorageError(f"{roi1} is missing. Run 'fvtool preprocess' again.")
        return restore_finger(
            read_own_png(roi1), self.shaft, self.quality, self.digest, preprocessing
        )


class RawFile(NamedTuple):
    """What a workspace knows of a raw image's file."""

    stamp: str  # changes with the file's size, dates and place on the disk
    version: str  # changes with its pixels


def name_pictures(paths: Iterable[str]) -> dict[str, str]:
    """Change the suffix of each path to `.png`, or append that if two paths would become one."""
    stems = {path: posixpath.splitext(path)[0] for path in paths}
    taken = Counter(name.casefold() for name in (*stems.values(), *stems))
    return {p: f"{stem if taken[stem.casefold()] == 1 else p}.png" for p, stem in stems.items()}


class Workspace:
    """A folder of preprocessed captures and their templates, as `fvtool preprocess` makes it.

    A capture is named by its path relative to the raw folder, as in `samples.csv`.

    Parameters
    ----------
    folder : str or path
        An existing workspace.

    Attributes
    ----------
    folder : Path
        The workspace's folder.
    raw : Path
        The folder of raw images that it was made from.
    captures : list of Capture
        Every capture with its labels, including those that failed.
    preprocessing : Preprocessing
        The revision and options with which the captures were preprocessed.

    Raises
    ------
    StorageError
        If the folder is not a workspace, or is damaged.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = self._derived = Path(folder)
        marker = self.folder / WORKSPACE_MARKER
        try:
            self._plan = marker.read_bytes()
            plan = json.loads(self._plan)
            if plan["format"] not in (1, FORMAT_VERSION):
                raise StorageError(f"{folder} has format {plan['format']}. Upgrade fvtoolkit.")
            self.raw, self.options = Path(plan["raw"]), dict(plan["options"])
            self.preprocessing = Preprocessing(plan.get("revision", 1), **self.options)
            self.captures = [Capture(*row[1:]) for row in plan["captures"]]
            self.keys: dict[str, str] = {row[1]: row[0] for row in plan["captures"]}
            self.files = {path: RawFile(*each) for path, each in plan.get("files", {}).items()}
            # The manifest, pattern or layout that the labels came from, if one was named.
            self.label_source: dict[str, str] = dict(plan.get("labels", {}))
            self.masks: str | None = plan.get("masks")  # the folder of the user's own
        except OSError:
            raise StorageError(f"{folder} is not a workspace. {_way_out(self.folder)}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise StorageError(f"{marker} is damaged. Delete it and preprocess again.") from None
        self.picture_names = name_pictures(self.keys)
        self.index = Store(self.folder / "captures.db")
        self._outcomes: dict[str, Outcome] | None = None

    @classmethod
    def create(
        cls,
        folder: Path,
        raw: Path,
        captures: Sequence[Capture],
        keys: Mapping[str, str],
        preprocessing: Preprocessing,
        files: Mapping[str, RawFile],
        label_source: Mapping[str, str],
        masks: Path | None = None,
    ) -> "Workspace":
        """Record which captures the workspace is to hold, and the key of each one's inputs."""
        rows = [[keys[capture.path], *capture.fields.values()] for capture in captures]
        plan = {
            "format": FORMAT_VERSION,
            "raw": str(raw.resolve()),
            "revision": preprocessing.revision,
            "options": preprocessing.options,
            "captures": rows,
            "files": files,
            "labels": label_source,
            "masks": masks and str(masks),
        }
        write_bytes(folder / WORKSPACE_MARKER, json.dumps(plan).encode())
        return cls(folder)

    @functools.cached_property
    def key(self) -> str:
        """A hash that changes with any capture's image, labels or preprocessing."""
        return key_of(self.keys, [capture.fields for capture in self.captures])

    @property
    def data_name(self) -> str:
        """The raw folder's name, after its parent's if it would not tell databases apart."""
        vague = self.raw.name.lower() in ("raw", "images", "data")
        return "/".join(self.raw.parts[-2:]) if vague else self.raw.name

    @property
    def cache(self) -> Path:
        """The folder of cached scores and error rates."""
        return self._derived / "results" / "cache"

    def with_templates_in(self, folder: Path) -> "Workspace":
        """Give the same captures, with templates and scores that are kept in another folder."""
        other = copy.copy(self)
        other._derived = folder
        return other

    @contextlib.contextmanager
    def locked(self) -> Iterator[Path]:
        """Keep other commands and threads out of the workspace for the length of a `with` block.

        Raises
        ------
        StorageError
            If the workspace is in use, or has been preprocessed again since it was opened.
        """
        with locked(self._derived) as token:
            marker = self.folder / WORKSPACE_MARKER
            if not marker.exists() or marker.read_bytes() != self._plan:
                raise StorageError(f"{self.folder} has changed since it was opened. Open it again.")
            yield token

    def outcomes(self) -> dict[str, Outcome]:
        """Give the status, outline and quality of every capture, by path. They are read once."""
        if self._outcomes is None:
            if self.index.keys() != self.keys:
                raise StorageError(f"{self.folder} is unfinished. Run 'fvtool preprocess' again.")
            stored = self.index.load(self.keys, Outcome.from_bytes)
            self._outcomes = dict(zip(self.keys, stored, strict=True))
        return self._outcomes

    def duplicates(self) -> list[list[str]]:
        """Find the groups of captures whose images are identical, pixel for pixel."""
        groups = defaultdict(list)
        for path, outcome in self.outcomes().items():
            groups[outcome.digest or path].append(path)
        return [paths for paths in groups.values() if len(paths) > 1]

    def picture(self, kind: str, path: str) -> Path:
        return self.folder.joinpath(kind, self.picture_names[path])

    def good_paths(self, samples: Iterable[Sample], view: str) -> list[str]:
        """Give the path of each sample's capture in a view, or "" if it has no usable one."""
        return [self._good.get((sample, view), "") for sample in samples]

    @functools.cached_property
    def _good(self) -> dict[tuple[Sample, str], str]:
        outcomes = self.outcomes()
        return {(c.sample, c.view): c.path for c in self.captures if outcomes[c.path].shaft}

    def finger(self, path: str) -> Finger:
        """Load a preprocessed finger.

        Parameters
        ----------
        path : str
            The path of a capture, relative to the raw folder.

        Returns
        -------
        Finger
            What `preprocess` gave for that capture.

        Raises
        ------
        InputError
            If there is no such capture, or it holds no usable finger.
        """
        if path not in self.keys:
            raise InputError(f"{self.folder} has no capture {path!r}.")
        return self.outcomes()[path].finger(self.picture("roi1", path), self.preprocessing)

    def template_store(self, method: str) -> Store:
        return Store(self._derived / "templates" / f"{method}.db")

    def model_path(self, method: str) -> Path:
        """The copy of the model that a trained method's templates were made with."""
        return self._derived / "templates" / f"{method}.model"

    def sources(self, method: Method) -> dict[str, Sequence[str]]:
        """Give the paths of the views that make each template, by the path of the first.

        A sample that lacks one of a multi-view method's views has no template.
        """
        if not method.joint_views:
            return {path: [path] for path, outcome in self.outcomes().items() if outcome.shaft}
        for view in set(method.joint_views) - set(known := views_of(self.captures)):
            raise InputError(
                f"{method.name} needs the view {view!r}, but {self.folder} has "
                f"{', '.join(known) or 'no view labels'}."
            )
        samples = dict.fromkeys(sample for sample, _ in self._good)
        groups = zip(*(self.good_paths(samples, view) for view in method.joint_views), strict=True)
        return {group[0]: group for group in groups if all(group)}

    def template_keys(self, method: Method) -> dict[str, str]:
        """Give the key that each of a method's templates has when it is up to date.

        A key is a hash that stands for the provenance, followed by the keys of the captures.
        """
        provenance = method.provenance(self.preprocessing)
        made = key_of(provenance)
        # Equal provenances keep their hash, even if an earlier release computed it otherwise.
        for key, example in self._example(method.name):
            if method.interpret(example.provenance).extractor == provenance.extractor:
                made = key[:_HASH_LENGTH]
        keys = {
            path: f"{self.keys[path]}{outcome.shaft.turned:d}"
            for path, outcome in self.outcomes().items()
            if outcome.shaft
        }
        sources = self.sources(method).items()
        return {path: made + "".join(map(keys.__getitem__, views)) for path, views in sources}

    def record_method(self, method: Method) -> None:
        """Store what the matcher needs besides the templates: its settings and any model."""
        write_bytes(self._matcher_path(method.name), json.dumps(method.matcher_settings).encode())
        if location := locations.get(method.name):
            trust(location)
            write_bytes(self._source_path(method.name), os.fsencode(location))
        if method.model:
            write_bytes(self.model_path(method.name), method.model.to_bytes())

    def method_names(self) -> list[str]:
        """List the methods that have templates here, whether or not those are up to date."""
        return sorted(path.stem for path in self._derived.glob("templates/*.db"))

    def current_method(self, name: str) -> Method:
        """Give a method with the settings and model that its templates here were made with.

        Raises
        ------
        StorageError
            If its templates are missing, unfinished or out of date.
        """
        self._load_own_code(name)
        name, state = create_method(name).name, "missing"
        for _, example in self._example(name):
            settings = example.settings | self._matcher_settings(name)
            trained = example.provenance.model and self.model_path(name).exists()
            method = (
                self._trained(name)
                if trained
                else restore_method(name, example.provenance.revision, settings)
            )
            if self.template_store(name).keys() == self.template_keys(method):
                return method
            state = "unfinished or out of date"
        raise StorageError(
            f"The templates of {name} are {state}. "
            f"Run 'fvtool templates {self.folder}' with --method {name}, or with its --model."
        )

    def templates(self, name: str) -> dict[str, Template]:
        """Load all templates of one method.

        Parameters
        ----------
        name : str
            The name of the method.

        Returns
        -------
        dict of str to Template
            The templates by the path of their capture. A capture that failed has none.

        Raises
        ------
        StorageError
            If the templates are missing, unfinished or out of date.
        """
        method = self.current_method(name)
        provenance, paths = method.provenance(self.preprocessing), self.sources(method)
        stored = self.template_store(method.name).load(paths, Template.from_bytes)
        return {
            path: Template(provenance, each.arrays, each.turned, method.matcher_settings)
            for path, each in zip(paths, stored, strict=True)
        }

    def _example(self, name: str) -> list[tuple[str, Template]]:
        """The key and template of one stored item, if there is any. All have one provenance."""
        return self.template_store(name).first(Template.from_bytes)

    def _source_path(self, name: str) -> Path:
        return self._derived / "templates" / f"{name}.source"

    def _load_own_code(self, name: str) -> None:
        """Load a method from the file that made its templates, if this user has named that file."""
        source = self._source_path(name)
        if is_location(name) or not os.access(source, os.R_OK) or name in method_names():
            return
        location = os.fsdecode(source.read_bytes())
        if not is_trusted(location):
            raise InputError(
                f"The templates of {name} were made by the code in {location}, which you have not "
                "run here. If you trust it, give that as --method."
            )
        method_class(location)

    def _matcher_path(self, name: str) -> Path:
        return self._derived / "templates" / f"{name}.json"

    def _matcher_settings(self, name: str) -> dict[str, Any]:
        path = self._matcher_path(name)
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (OSError, ValueError, TypeError, RecursionError):
            raise StorageError(f"{path} is damaged. Run 'fvtool templates' again.") from None

    def _trained(self, name: str) -> Method:
        try:
            return load_model(self.model_path(name))
        except StorageError as error:
            raise StorageError(f"{error} Run 'fvtool templates' with its --model.") from error


def _way_out(folder: Path) -> str:
    """Advise a user who gave a folder that is no workspace. Often one lies a level up or down."""
    with contextlib.suppress(OSError):
        near = [*sorted(folder.glob("*/")), folder.parent] if folder.exists() else []
        if found := [str(each) for each in near if (each / WORKSPACE_MARKER).exists()]:
            return f"Did you mean {' or '.join(found[:3])}?"
    return "Make one from raw images with 'fvtool preprocess RAW OUT', and give its OUT here."


def exclusive(command: Command) -> Command:
    """Make a function hold the lock of its first argument, a workspace."""

    @functools.wraps(command)
    def holding(workspace: Workspace, *arguments: Any, **options: Any) -> Any:
        if not isinstance(workspace, Workspace):
            raise InputError(f"{command.__name__} takes a Workspace. Give it Workspace(FOLDER).")
        with workspace.locked():
            return command(workspace, *arguments, **options)

    return cast(Command, holding)
