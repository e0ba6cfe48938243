"""`fvtool preprocess`: turning a folder of labelled images into a workspace."""

import math
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path

from fvtoolkit import preprocessing
from fvtoolkit.core.provenance import Preprocessing
from fvtoolkit.core.records import Capture, FingerBoundary, Quality
from fvtoolkit.data.labels import WORKSPACE_MARKER
from fvtoolkit.data.manifest import COLUMNS
from fvtoolkit.errors import CaptureError, InputError, StorageError
from fvtoolkit.pipeline.parallel import Runner, batches
from fvtoolkit.pipeline.raw_files import find_masks, fingerprint, survey
from fvtoolkit.pipeline.removal import remove_outdated
from fvtoolkit.pipeline.workspace import OK, PICTURES, Outcome, Workspace, name_pictures
from fvtoolkit.preprocessing.orientation import nearest_tip, tip_angle
from fvtoolkit.storage.files import remove_partials, write_bytes
from fvtoolkit.storage.images import encode_png
from fvtoolkit.storage.lock import locked, require_token
from fvtoolkit.storage.store import key_of
from fvtoolkit.storage.tables import write_table

_OWN_NAMES = (*PICTURES, "templates", "results", "sheets", "samples.csv")
_DOUBTFUL_TIP_ODDS = 3.0
_CLEAR_MAJORITY = 0.8
_WORTH_PROCESSES = 600  # images


def preprocess_folder(
    raw: str | Path,
    out: str | Path,
    captures: Sequence[Capture],
    *,
    cropped: bool = False,
    tip: str | None = None,
    masks: str | Path | None = None,
    label_source: Mapping[str, str] | None = None,
    runner: Runner = Runner(),
    say: Callable[[str], None] = lambda _: None,
) -> tuple[Workspace, int]:
    """Preprocess a database into a new workspace, or bring an existing one up to date.

    A capture without a usable finger is recorded with its status, and the others go on. What came
    from captures that have gone or changed is deleted.

    Parameters
    ----------
    raw : str or Path
        The folder of raw images, which is only read.
    out : str or Path
        The folder of the workspace.
    captures : sequence of Capture
        The images with their labels, as `label_images` gives them.
    cropped, tip : optional
        The options of `preprocess`. Without either, a finger whose tip is in doubt is laid like
        the other captures of its camera.
    masks : str or Path, optional
        A folder with your own finger mask of each image, at the same path but with any suffix.
    label_source : mapping, optional
        The arguments of `label_images`, which are stored for a rerun of the command.
    runner : Runner, optional
        Where the work runs.
    say : callable, optional
        This is called with a sentence before any earlier work is deleted.

    Returns
    -------
    workspace : Workspace
        The finished workspace.
    processed : int
        How many captures were new or out of date.

    Raises
    ------
    InputError
        If `out` holds other files that would be overwritten, or another database's templates.
    """
    raw, out = Path(raw), Path(out)
    if tip is not None:
        tip_angle(tip)
    _check_destination(raw, out)
    pictures = name_pictures(capture.path for capture in captures)
    masks = Path(masks).resolve() if masks else None
    if masks and (cropped or masks.is_relative_to(out.resolve())):
        raise InputError("Masks go with whole images, and in a folder outside the workspace.")
    mask_files = find_masks(masks, pictures) if masks else {}
    with locked(out):
        previous = Workspace(out) if (out / WORKSPACE_MARKER).exists() else None
        files, unchanged = survey(raw, pictures, previous, runner)
        if previous and not unchanged and previous.raw != raw.resolve() and previous.method_names():
            raise InputError(
                f"{out} is the workspace of {previous.raw}, and shares no image with {raw}. "
                "Choose another folder, or delete this one."
            )
        keys = {
            path: key_of(preprocessing.REVISION, cropped, tip, picture, files[path].version)
            for path, picture in pictures.items()
        }
        keys |= {
            p: key_of(keys[p], zlib.crc32(file.read_bytes())) for p, file in mask_files.items()
        }
        if previous:
            remove_outdated(previous, keys, say)
        options = Preprocessing(preprocessing.REVISION, cropped, tip)
        workspace = Workspace.create(
            out, raw, captures, keys, options, files, label_source or {}, masks
        )

        stale = _without_pictures(workspace) + workspace.index.keep_current(keys)
        _process(workspace, dict.fromkeys(stale, tip), cropped, mask_files, runner)
        by_vote = tip is None and not cropped
        if by_vote and (turns := _turns_by_vote(captures, workspace.outcomes())):
            _process(workspace, turns, cropped, mask_files, runner)
            turned = workspace.index.load(turns, Outcome.from_bytes)
            workspace.outcomes().update(zip(turns, turned, strict=True))
        _write_samples(workspace, captures)
        remove_partials(*(out / name for name in (*_OWN_NAMES, WORKSPACE_MARKER)))
    return workspace, len(set(stale))


def _check_destination(raw: Path, out: Path) -> None:
    if out.is_file():
        raise InputError(f"{out} is a file. The workspace needs a folder, which may be new.")
    inside = raw.resolve().is_relative_to
    if raw.resolve() == out.resolve() or any(inside((out / n).resolve()) for n in _OWN_NAMES):
        raise InputError(f"The workspace {out} would overwrite {raw}. Choose another folder.")
    if not (out / WORKSPACE_MARKER).exists() and not (out / "captures.db").exists():
        for name in _OWN_NAMES:
            if (out / name).exists():
                raise InputError(f"{out} is no workspace but has its own {name}. Choose another.")


def _without_pictures(workspace: Workspace) -> list[str]:
    """Find the usable captures of which a mask or ROI file has been deleted."""
    done = [path for path in workspace.index.keys() if path in workspace.keys]  # noqa: SIM118
    # Making a Path would take longer than looking for its file.
    folders, names = [f"{workspace.folder / kind}/" for kind in PICTURES], workspace.picture_names
    lacking = [p for p in done if not all(os.access(each + names[p], os.F_OK) for each in folders)]
    stored = workspace.index.load(lacking, Outcome.from_bytes)
    return [path for path, outcome in zip(lacking, stored, strict=True) if outcome.shaft]


def _process(
    workspace: Workspace,
    tips: Mapping[str, str | None],
    cropped: bool,
    masks: Mapping[str, Path],
    runner: Runner,
) -> None:
    # A capture's record is deleted first and written last, so that an interrupted run cannot
    # leave a record whose pictures are only partly replaced.
    workspace.index.discard(tips)
    groups = batches(list(tips))

    def image(path: str) -> tuple[Path, bool, str, str | None, Path | None]:
        file = workspace.raw / path
        return (
            file,
            bool(fingerprint(file)),
            workspace.picture_names[path],
            tips[path],
            masks.get(path),
        )

    with workspace.locked() as token:
        tasks = ((token, list(map(image, group)), cropped) for group in groups)
        many = len(tips) >= _WORTH_PROCESSES
        made = runner.run("Preprocessing", _process_batch, tasks, len(groups), many)
        for group, records in zip(groups, made, strict=True):
            workspace.index.put(
                zip(group, map(workspace.keys.__getitem__, group), records, strict=True)
            )


def _process_batch(
    token: Path, images: Sequence[tuple[Path, bool, str, str | None, Path | None]], cropped: bool
) -> list[bytes]:
    outcomes, folder = [], token.parent
    for path, exists, name, tip, given in images:
        if exists and not fingerprint(path):  # it must not be recorded as a missing capture
            raise StorageError(
                f"A worker does not see {path}. All workers must share its folder, at that path."
            )
        try:
            finger = preprocessing.preprocess(path, cropped=cropped, tip=tip, mask=given)
        except CaptureError as error:
            outcomes.append(Outcome(error.failure, error.detail))
            continue
        require_token(token)
        mask = finger.mask  # `finger.roi2` would make it a second time
        pictures = mask, finger.roi1, finger.roi1 * mask, finger.roi3
        for kind, picture in zip(PICTURES, pictures, strict=True):
            # Deflating grey images would take as long as all the rest, to save two thirds.
            content = encode_png(picture, compress=kind == "masks")
            write_bytes(f"{folder}/{kind}/{name}", content)
        outcomes.append(Outcome(OK, "", finger.shaft, finger.quality, finger.digest))
    return [outcome.to_bytes() for outcome in outcomes]


def _turns_by_vote(captures: Sequence[Capture], outcomes: Mapping[str, Outcome]) -> dict[str, str]:
    """Choose the captures to turn round. A doubtful tip follows the majority of its camera."""
    cameras: defaultdict[object, dict[str, FingerBoundary]] = defaultdict(dict)
    for capture in captures:
        if shaft := outcomes[capture.path].shaft:
            upright = abs(shaft.to_raw[1, 0]) > abs(shaft.to_raw[0, 0])
            cameras[capture.view, upright][capture.path] = shaft
    turns = {}
    for shafts in cameras.values():
        # This is the network's own guess, even if an earlier vote has turned the capture round.
        guesses = {path: shaft.turned == (shaft.tip_odds >= 0) for path, shaft in shafts.items()}
        share = sum(guesses.values()) / len(guesses)
        decided = max(share, 1 - share) >= _CLEAR_MAJORITY
        for path, shaft in shafts.items():
            turned = (
                share > 0.5
                if decided and abs(shaft.tip_odds) < _DOUBTFUL_TIP_ODDS
                else guesses[path]
            )
            if turned != shaft.turned:
                turns[path] = nearest_tip(math.atan2(-shaft.to_raw[1, 0], -shaft.to_raw[0, 0]))
    return turns


def _write_samples(workspace: Workspace, captures: Sequence[Capture]) -> None:
    measures = ["quality", *(field.name for field in fields(Quality)[1:])]
    header, rows = [*COLUMNS, "status", *measures, "detail"], []
    further = dict.fromkeys(
        name for each in captures for name in each.further if name not in header
    )
    for capture in captures:
        outcome = workspace.outcomes()[capture.path]
        values = vars(outcome.quality).values() if outcome.quality else ()
        quality = [round(value, 3) for value in values] or [""] * len(measures)
        others = [capture.further.get(name, "") for name in further]
        rows.append([*capture.fields.values(), outcome.status, *quality, outcome.detail, *others])
    write_table(workspace.folder / "samples.csv", [*header, *further], rows)
