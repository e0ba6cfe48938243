"""The gallery: enrolment, verification and identification."""

import contextlib
import dataclasses
import functools
import itertools
import os
import sqlite3
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fvtoolkit.core.method import Method, require_method
from fvtoolkit.core.provenance import Preprocessing
from fvtoolkit.core.template import Template
from fvtoolkit.errors import CaptureError, Failure, InputError
from fvtoolkit.gallery.calibration import DEFAULT_FMR, Calibration, check_fmr, default_calibration
from fvtoolkit.gallery.captures import (
    Captures,
    Extracted,
    Source,
    listed,
    read_samples,
    screened,
    separate_placements,
)
from fvtoolkit.gallery.cohort import choose_cohort
from fvtoolkit.gallery.contents import Contents, Entry, packed
from fvtoolkit.gallery.decision import Decider, Decision
from fvtoolkit.gallery.enrolment import EnrolmentError, require_one_finger, valid_name
from fvtoolkit.gallery.file import GalleryFile
from fvtoolkit.gallery.seals import Key
from fvtoolkit.gallery.specification import Specification
from fvtoolkit.preprocessing import REVISION
from fvtoolkit.preprocessing.orientation import tip_angle
from fvtoolkit.registry import DEFAULT_METHOD, create_method, method_class, restore_method

if TYPE_CHECKING:
    from fvtoolkit.pipeline.parallel import Runner
    from fvtoolkit.pipeline.workspace import Workspace


class Gallery:
    """A file of enrolled fingers, which verifies and identifies at a stated false-match rate.

    Threads and processes may share the file. The first enrolment or calibration makes it, and
    fixes the method and the preprocessing options. Later they may be left out, but may not differ.

    Parameters
    ----------
    path : str or path
        The gallery's file.
    method : str or Method, optional
        A method's name, or a method from `create_method` or `load_model`. A new gallery uses
        `veinmap` by default.
    cropped, tip : optional
        The options of `preprocess` for the images that the gallery is given.
    create : bool, optional
        Whether a file that does not exist yet is an empty gallery, rather than an error.
    jobs : int, optional
        How many cores a search may use. The default is all.
    key : bytes or str, optional
        The secret, of at least 12 bytes, with which the file is encrypted.

    Raises
    ------
    InputError
        If the method or options differ from those that the gallery was made with.
    StorageError
        If the file is damaged or is not a gallery, or the key is wrong, missing or needless.

    Examples
    --------
    >>> gallery = fv.Gallery("people.db")
    >>> gallery.enroll("ana", ["a0.png"])
    1
    >>> gallery.identify("a1.png").name
    'ana'
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        method: str | Method | None = None,
        *,
        cropped: bool | None = None,
        tip: str | None = None,
        create: bool = True,
        jobs: int | None = None,
        key: Key | None = None,
    ) -> None:
        if method is not None:
            require_method(method)
        if tip is not None:
            tip_angle(tip)
        self.path, self.jobs = Path(os.path.realpath(path)), jobs
        self._file = GalleryFile(self.path, key, must_exist=not create)
        self._name_given = None if isinstance(method, Method) else method or DEFAULT_METHOD
        if self._file.exists():
            with self._file.open() as (connection, contents):
                self._specification = contents.header.specification
                self._model = contents.model(connection)
        else:
            if not isinstance(method, Method):
                method = create_method(method or DEFAULT_METHOD)
            self._specification = Specification.of(
                method, Preprocessing(REVISION, bool(cropped), tip)
            )

        if isinstance(method, Method):
            self._specification.require_method(method)
            self.method = method
        elif method:
            self._specification.require("this call", method=method_class(method).name)
        options = {"cropped": cropped, "tip": tip}.items()
        self._specification.require("this call", **{k: v for k, v in options if v is not None})

    @functools.cached_property
    def method(self) -> Method:
        """The method, with its settings and model, that makes this gallery's templates."""
        return self._specification.restore_method(self._model)

    @property
    def calibration(self) -> Calibration:
        """The calibration in use: the gallery's own, or else the default for its method."""
        return self._decider(self._look(), DEFAULT_FMR).calibration

    @property
    def preprocessing_options(self) -> dict[str, Any]:
        """The options `cropped` and `tip` with which this gallery calls `preprocess`."""
        return self._specification.preprocessing.options

    def names(self) -> list[str]:
        """List the enrolled names, sorted."""
        contents = self._look()
        return sorted(set(contents.names)) if contents else []

    def __len__(self) -> int:
        return len(self.names())

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __contains__(self, name: str) -> bool:
        contents = self._look()
        return bool(contents and contents.span(unicodedata.normalize("NFC", name)))

    def enroll(
        self,
        name: str,
        captures: Captures,
        *,
        views: Sequence[Hashable] | None = None,
        replace: bool = False,
        allow_duplicate: bool = False,
        empty: Captures | None = None,
        fmr: float = DEFAULT_FMR,
    ) -> int:
        """Enrol captures of one finger under a name. Either all are stored, or none.

        The captures must match each other, and any that the name holds already. If the method can
        merge, as `veinmap` can, the captures of one call that overlap are stored as one template.
        Images that show the same placement, and differ only by noise, count as one.

        Parameters
        ----------
        name : str
            One line of up to 200 characters. A name stands for one finger.
        captures : capture or iterable of captures
            Images in any form that `preprocess` takes, or `Finger` or `Template` objects. A
            multi-view network takes one image for each of its views, in their order.
        views : sequence, optional
            A label for each capture. Captures with different labels need not match each other.
        replace : bool, optional
            Erase what the name holds, instead of adding to it.
        allow_duplicate : bool, optional
            Accept a finger that is enrolled under another name.
        empty : capture or iterable of captures, optional
            Frames of the device with no finger in it, which no capture may match.
        fmr : float, optional
            The false-match rate at which these checks decide, as a fraction.

        Returns
        -------
        int
            How many templates the name holds now.

        Raises
        ------
        CaptureError
            If an image holds no usable finger.
        EnrolmentError
            If the captures show different fingers, or one that has another name.
        """
        check_fmr(fmr)
        name, captures = valid_name(name), listed(captures)
        if not self._file.exists():
            self._adopt_revisions(captures)
        samples = self._samples(captures)
        views = [None] * len(samples) if views is None else list(views)
        if len(views) != len(samples):
            raise InputError(f"There are {len(views)} views for {len(samples)} templates.")
        templates = [sample.template for sample in samples]
        new, decider = self._entries(name, templates), self._decider(self._look(), fmr)
        if empty is not None:
            self._refuse_empty(templates, empty, decider)
        if not self._file.exists():  # so that a refusal leaves no file
            require_one_finger(name, decider.links(templates, packed(new)), views)

        separate = separate_placements([sample.fingers for sample in samples])
        merged = self.method.merge(list(itertools.compress(templates, separate)))
        with self._write() as (connection, contents):
            decider, span = self._decider(contents, fmr), contents.span(name)
            held = [] if replace else contents.entries(connection, span)
            require_one_finger(name, decider.links(templates, packed([*held, *new])), views)
            if not allow_duplicate:
                others = np.r_[: span.start, span.stop : len(contents.names)]
                names = contents.names[: span.start] + contents.names[span.stop :]
                references = contents.references(connection, self.jobs)[others]
                if known := decider.search(templates, references, names):
                    raise EnrolmentError(
                        f"This finger is already enrolled as {known.name!r}. Remove that name, "
                        "or allow both (--allow-duplicate)."
                    )
            # Repeating an enrolment changes nothing.
            held = list(dict.fromkeys([*held, *self._entries(name, [each for _, each in merged])]))
            contents.write(connection, name, held)
        return len(held)

    def verify(self, name: str, captures: Captures, *, fmr: float = DEFAULT_FMR) -> Decision:
        """Decide whether captures show the finger that is enrolled under a name.

        Parameters
        ----------
        name : str
            The claimed name.
        captures : capture or iterable of captures
            One or more probes, in any form that `enroll` takes. The best score decides.
        fmr : float, optional
            The chance that a stranger is accepted by this call, as a fraction.

        Returns
        -------
        Decision
            The decision, which is true if there is a match.

        Raises
        ------
        CaptureError
            If an image holds no usable finger.
        InputError
            If the name is not enrolled.
        """
        check_fmr(fmr)
        name, samples = valid_name(name), self._samples(captures)
        with self._holding(name) as (connection, contents):
            span = contents.span(name)
            own = packed(contents.entries(connection, span))
            cohort = packed(contents.entries(connection, choose_cohort(contents.names, span[0])))
        probes, suspected = screened(samples, contents.header.detector)
        decision = self._decider(contents, fmr).decide(
            probes, own, [name] * len(own), lambda _: cohort
        )
        return decision.after_attack_check(suspected)

    def identify(
        self, captures: Captures, *, fmr: float = DEFAULT_FMR, candidates: int = 5
    ) -> Decision:
        """Search all enrolled fingers for the one that captures show.

        Parameters
        ----------
        captures : capture or iterable of captures
            One or more probes, in any form that `enroll` takes. The best score decides.
        fmr : float, optional
            The chance that a stranger is given any name by this call, as a fraction.
        candidates : int, optional
            How many of the best names the decision lists, whether they match or not.

        Returns
        -------
        Decision
            The decision, which is true if there is a match.

        Raises
        ------
        CaptureError
            If an image holds no usable finger.
        """
        check_fmr(fmr)
        if candidates < 0:
            raise InputError(f"The number of candidates cannot be {candidates}.")
        samples = self._samples(captures)
        if not self._file.exists():
            return self._decider(None, fmr).search([], packed([]), [])
        with self._open() as (connection, contents):
            references = contents.references(connection, self.jobs)
        probes, suspected = screened(samples, contents.header.detector)
        decision = self._decider(contents, fmr).search(
            probes, references, contents.names, candidates
        )
        return decision.after_attack_check(suspected)

    def remove(self, name: str) -> None:
        """Erase a name and its templates from the file. An unknown name raises `InputError`."""
        name = valid_name(name)
        with self._holding(name, write=True) as (connection, contents):
            contents.write(connection, name, [])

    def calibrate(
        self,
        workspace: "Workspace | str | os.PathLike[str]",
        *,
        attacks: "Workspace | str | os.PathLike[str] | None" = None,
        runner: "Runner | None" = None,
    ) -> Calibration:
        """Fit the gallery's thresholds to labelled captures from your own device.

        The gallery also learns what live fingers look like on that device. From then on, a capture
        that it suspects to be a presentation attack is no match.

        Parameters
        ----------
        workspace : Workspace, str or path
            Preprocessed captures of at least ten fingers, and better a hundred.
        attacks : Workspace, str or path, optional
            Preprocessed captures of artefacts, such as printed fingers, on the same device.
        runner : Runner, optional
            Where the extraction and the comparisons run.

        Returns
        -------
        Calibration
            The calibration, which the gallery stores and uses for all later decisions.
        """
        from fvtoolkit.gallery.measurement import learn_liveness, measure
        from fvtoolkit.pipeline.parallel import Runner
        from fvtoolkit.pipeline.workspace import Workspace

        given = [workspace] if attacks is None else [workspace, attacks]
        opened = [each if isinstance(each, Workspace) else Workspace(each) for each in given]
        for each in opened:
            self._specification.require("the workspace", **each.options)
        runner = runner or Runner(self.jobs)
        calibration = measure(opened[0], self.method, runner)
        detector, revision = learn_liveness(runner, *opened), self.method.matcher_revision
        with self._write() as (connection, contents):
            contents.amend(
                connection, calibration=calibration, calibrated_matcher=revision, detector=detector
            )
        return calibration

    def change_key(self, key: Key | None) -> None:
        """Encrypt the file with a new key, or with None decrypt it. A kill leaves it as it was.

        Parameters
        ----------
        key : bytes, str or None
            The new secret, of at least 12 bytes.
        """
        self._file.change_key(key)

    def close(self) -> None:
        """Free the templates in memory. The file itself is open only during a call."""
        self._file.forget()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _adopt_revisions(self, captures: Sequence[Source]) -> None:
        """Let a new gallery take the revisions of its first templates, whose images may be gone."""
        given = [each.provenance for each in captures if isinstance(each, Template)]
        if self._name_given:
            self.method = create_method(self._name_given)
            if given and given[0].method == self.method.name:
                self.method = restore_method(self.method.name, given[0].revision, {})
        revision = min([REVISION, *(each.preprocessing.revision for each in given)])
        preprocessing = dataclasses.replace(self._specification.preprocessing, revision=revision)
        self._specification = Specification.of(self.method, preprocessing)

    def _samples(self, captures: Captures) -> list[Extracted]:
        return read_samples(captures, self.method, self._specification)

    def _entries(self, name: str, templates: Sequence[Template]) -> list[Entry]:
        return [Entry(name, bool(each.turned), self.method.pack(each)) for each in templates]

    def _refuse_empty(
        self, templates: Sequence[Template], empty: Captures, decider: Decider
    ) -> None:
        sources, frames = listed(empty), []
        joined = 1 if isinstance(sources[0], Template) else self.method.view_count
        for start in range(0, len(sources), joined):
            try:
                frames += [each.template for each in self._samples(sources[start : start + joined])]
            except CaptureError as error:  # a frame in which no finger is found is harmless
                if error.failure in (Failure.MISSING, Failure.UNREADABLE):
                    raise
        if decider.decide(templates, packed(self._entries("", frames)), [""] * len(frames)):
            raise CaptureError(Failure.NO_FINGER, "a capture matches the empty device")

    def _decider(self, contents: Contents | None, fmr: float) -> Decider:
        own = contents.header.calibration if contents else None
        if own and contents and contents.header.calibrated_matcher != self.method.matcher_revision:
            own = None
        if calibration := own or default_calibration(self.method):
            return Decider(self.method, calibration, fmr, bool(own), self.jobs)
        raise InputError(
            f"There is no default calibration for {self.method.name} with this model or these "
            f"settings. Run 'fvtool gallery calibrate {self.path} WS' on labelled captures first; "
            "in Python, Gallery.calibrate."
        )

    @contextlib.contextmanager
    def _open(self, write: bool = False) -> Iterator[tuple[sqlite3.Connection, Contents]]:
        with self._file.open(write) as (connection, contents):
            own = self._specification.to_fields()
            contents.header.specification.require("this Gallery object", **own)
            yield connection, contents

    def _look(self) -> Contents | None:
        if not self._file.exists():
            return None
        with self._open() as (_, contents):
            return contents

    def _write(self) -> contextlib.AbstractContextManager[tuple[sqlite3.Connection, Contents]]:
        if not self._file.exists():
            model = self.method.model
            self._file.create(self._specification, model.to_bytes() if model else b"")
        return self._open(write=True)

    @contextlib.contextmanager
    def _holding(
        self, name: str, write: bool = False
    ) -> Iterator[tuple[sqlite3.Connection, Contents]]:
        if self._file.exists():
            with self._open(write) as (connection, contents):
                if contents.span(name):
                    yield connection, contents
                    return
        raise InputError(f"{name!r} is not enrolled. See 'fvtool gallery list {self.path}'.")
