"""The `preprocess` and `templates` commands, which turn raw images into templates."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import click

from fvtoolkit.cli import common
from fvtoolkit.cli.common import PATH, echo, say
from fvtoolkit.errors import Failure, InputError, counted


@click.command()
@click.argument("raw", type=PATH)
@click.argument("out", type=PATH)
@click.option(
    "--manifest",
    type=PATH,
    help="CSV file of labels: path, subject, finger, session, capture and view.",
)
@click.option(
    "--pattern", help="Read the labels from the paths, as in '{subject}/{finger}_{capture}.png'."
)
@click.option(
    "--layout",
    metavar="NAME",
    help="Read the labels as in a public database: sdumla-hmt, fv-usm, mmcbnu-6000, utfvp, vera, "
    "vera-attacks, hkpu or plusvein-fv3.",
)
@click.option(
    "--cropped/--no-cropped",
    default=None,
    help="Treat the images as already cropped to the finger (ROIs).",
)
@click.option(
    "--tip",
    type=click.Choice([*common.TIPS, "auto"]),
    help="Direction of the fingertip in the images.  [default: auto, which detects it]",
)
@click.option(
    "--masks",
    metavar="DIR",
    help="Use your own finger masks, from a folder that mirrors RAW. '' goes back to detection.",
)
@click.option(
    "--sheets",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    help="Number of contact sheets to draw. Failed and doubtful captures come first.",
)
@common.jobs_option
@common.scheduler_option
@common.json_option
def preprocess(
    raw: Path,
    out: Path,
    manifest: Path | None,
    pattern: str | None,
    layout: str | None,
    cropped: bool | None,
    tip: str | None,
    masks: str | None,
    sheets: int,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Segment the fingers in RAW and write masks and ROIs to OUT.

    RAW is a folder of images, and OUT becomes the workspace of the later commands. Without
    --manifest, --pattern or --layout, the labels come from a manifest.csv in RAW or from a
    recognised layout; failing that, each folder is one finger. A rerun keeps the workspace's
    earlier options unless you give others.
    """
    runner = common.make_runner(jobs, scheduler)

    from fvtoolkit.data.labels import WORKSPACE_MARKER, label_images
    from fvtoolkit.pipeline.preparation import preprocess_folder
    from fvtoolkit.pipeline.sheets import write_sheets
    from fvtoolkit.pipeline.workspace import Workspace

    named = {"manifest": manifest and manifest.absolute(), "pattern": pattern, "layout": layout}
    source = {kind: str(value) for kind, value in named.items() if value}
    if (out / WORKSPACE_MARKER).is_file():
        earlier = Workspace(out)
        source, tip = source or earlier.label_source, tip or earlier.options["tip"]
        cropped = earlier.options["cropped"] if cropped is None else cropped
        masks = earlier.masks if masks is None else masks
    cropped, tip = bool(cropped), None if tip == "auto" else tip

    labelling = label_images(raw, cropped=cropped, **source)
    captures, unmatched = labelling.captures, labelling.unmatched
    fingers = len({capture.identity for capture in captures})
    found = f"{counted(len(captures), 'image')} of {counted(fingers, 'finger')}"
    say(f"Labels from {labelling.source}: {found}.")
    if fingers == 1 and not source:
        say(
            f"Evaluation needs several fingers. If names such as {captures[0].path!r} tell fingers "
            "apart, describe them, as in --pattern '{subject}-{finger}-{capture}.*'."
        )
    if unmatched:
        say(f"Left out {counted(len(unmatched), 'other image')}, such as {unmatched[0]!r}.")

    workspace, new = preprocess_folder(
        raw,
        out,
        captures,
        cropped=cropped,
        tip=tip,
        masks=masks,
        label_source=source,
        runner=runner,
        say=say,
    )
    with workspace.locked():
        pages = write_sheets(workspace, sheets, runner)
        statuses = Counter(outcome.status for outcome in workspace.outcomes().values())
    if as_json:
        common.print_json({"images": len(captures), "processed": new, "status": statuses})
    else:
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        echo(f"{counts} ({len(captures) - new:,} already current). See {out / 'samples.csv'}")
        if pages:
            say(f"Check the boundaries in {pages[0]}")
    if statuses[Failure.NOT_CROPPED] > statuses["ok"]:
        raise InputError("Most images are whole frames, not ROIs. Run again with --no-cropped.")
    if not statuses["ok"]:
        raise InputError(f"No image holds a usable finger. {out / 'samples.csv'} says why.")


@click.command()
@common.workspace_argument
@click.option(
    "--method",
    "-m",
    "names",
    multiple=True,
    metavar="NAME",
    help="Method to extract, from 'fvtool methods'. Repeatable.  "
    "[default: lmc, wld, emc, kumar, curvcode, veinmap]",
)
@click.option(
    "--model",
    "models",
    type=PATH,
    multiple=True,
    help="Model file from 'fvtool train'. Repeatable.",
)
@click.option(
    "--fuse",
    type=click.Choice(["majority"]),
    help="Also fuse the vein maps by majority vote, and make patch masks.",
)
@click.option(
    "--voters", metavar="A,B,...", help="Methods that vote.  [default: lmc,wld,emc,kumar]"
)
@click.option(
    "--quorum",
    type=click.IntRange(min=1),
    help="Votes that make a pixel a vein.  [default: over half]",
)
@click.option("--patch-size", "-p", type=int, help="Side p of a patch, in pixels.  [default: 10]")
@click.option(
    "--zeta",
    type=click.IntRange(min=1),
    help="Vein pixels needed to mark a patch in the mask.  [default: p*p/4]",
)
@click.option(
    "--surface",
    type=click.Choice(["cylinder", "ellipse", "flat"]),
    help="Shape assumed for unrolling the finger; flat gives ROI3.  [default: cylinder]",
)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="METHOD.KEY=VALUE",
    help="Change a setting. Repeatable.",
)
@click.option(
    "--embeddings",
    type=PATH,
    multiple=True,
    metavar="FILE.npz",
    help="Take your own embeddings, from the arrays paths and embeddings. Repeatable.",
)
@click.option("--png", is_flag=True, help="Also write the feature maps as PNG files.")
@common.device_option
@common.jobs_option
@common.scheduler_option
@common.json_option
def templates(
    folder: Path | None,
    names: tuple[str, ...],
    models: tuple[Path, ...],
    fuse: str | None,
    surface: str | None,
    changes: tuple[str, ...],
    embeddings: tuple[Path, ...],
    png: bool,
    device: str | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **vote: Any,
) -> None:
    """Extract templates in the workspace WS.

    By default, WS is the current folder if that is a workspace, and otherwise out/.
    """
    runner = common.make_runner(jobs, scheduler)

    from fvtoolkit.core.method import require_method
    from fvtoolkit.core.own_code import is_location, load_object
    from fvtoolkit.pipeline.extraction import export_pictures, extract_templates
    from fvtoolkit.registry import DEFAULT_METHODS, create_method, method_class, setting_defaults

    for name in names:
        require_method(name)
    names = tuple(method_class(name).name if is_location(name) else name for name in names)
    settings: dict[str, dict[str, Any]] = {
        name.lower(): {"surface": surface}
        if surface and "surface" in setting_defaults(name)
        else {}
        for name in (
            *(names if names or models or embeddings else DEFAULT_METHODS),
            *([fuse] if fuse else []),
        )
    }
    given = [f"majority.{key}={value}" for key, value in vote.items() if value is not None]
    if surface and not any(settings.values()):
        raise InputError(
            "--surface has no effect on these methods. A trained model keeps its own surface."
        )
    of_onnx: dict[str, Any] = {}
    for target, value in common.parse_changes([*given, *changes]).items():
        name, _, key = target.partition(".")
        if not key:
            raise InputError(f"--set takes METHOD.KEY=VALUE here, such as lmc.{target}={value}.")
        if name == "onnx" and models:
            of_onnx[key] = value
            continue
        if name not in settings:
            raise InputError(f"{target}={value} has no effect without '--method {name}'.")
        settings[name][key] = load_object(value) if is_location(value) else value
    methods = [create_method(name, **values) for name, values in settings.items()]
    methods += (
        common.load_model(m, **of_onnx if m.suffix.lower() == ".onnx" else {}) for m in models
    )
    methods = [method.on_device(device) for method in methods]

    workspace = common.open_workspace(folder)
    with workspace.locked():
        counts = extract_templates(workspace, methods, runner=runner)
        for file in embeddings:
            from fvtoolkit.pipeline.importing import import_embeddings

            name = "embeddings" + f"-{re.sub('[^a-z0-9_]+', '-', file.stem.lower())}" * (
                len(embeddings) > 1
            )
            counts[name] = (import_embeddings(workspace, file, name),) * 2
        for name in counts if png else ():
            export_pictures(workspace, name)
    if as_json:
        common.print_json(
            {n: {"templates": total, "new": new} for n, (total, new) in counts.items()}
        )
    else:
        rows = [[name, f"{total:,}", f"{new:,}"] for name, (total, new) in counts.items()]
        common.print_table(["Method", "Templates", "New"], rows)
