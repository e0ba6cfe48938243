"""The commands of a reader: enrol fingers, then verify and identify."""

import contextlib
import os
import traceback
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fvtoolkit as fv
from fvtoolkit.cli import common
from fvtoolkit.cli.common import PATH, say
from fvtoolkit.errors import FingerVeinError, counted

if TYPE_CHECKING:
    from fvtoolkit.gallery.decision import Decision


@contextlib.contextmanager
def _only_no_match_exits_with_1() -> Iterator[None]:
    try:
        yield
    except (FingerVeinError, click.exceptions.Exit):
        raise
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        raise click.exceptions.Exit(2) from None


def _rate(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a rate such as 0.01% or 0.0001.") from None


def _percent(rate: float) -> str:
    return f"{100 * rate:.3g}%"


gallery_argument = click.argument("path", metavar="GALLERY", type=PATH)
images_argument = click.argument("images", metavar="IMAGE...", type=PATH, nargs=-1, required=True)
fmr_option = click.option(
    "--fmr",
    type=_rate,
    default="0.01%",
    show_default=True,
    metavar="RATE",
    help="The chance that a stranger is accepted, as a fraction or with %.",
)


def method_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--model", type=PATH, help="For a new gallery: a trained model.")(
        command
    )
    return click.option(
        "--method", "-m", metavar="NAME", help="For a new gallery.  [default: veinmap]"
    )(command)


def _choose(method: str | None, model: Path | None) -> "str | fv.Method | None":
    if method and model:
        raise fv.InputError("A model names its own method. Give --method or --model, not both.")
    return common.load_model(model) if model else method


def _check_order(path: Path, name: str, images: tuple[Path, ...]) -> None:
    """With NAME left out or swapped with GALLERY, an enrolment would still succeed."""
    from fvtoolkit.data.labels import SUFFIXES

    # Naming a finger after its own image is deliberate.
    left_out = name.lower().endswith(SUFFIXES) and Path(name) not in images
    swapped = name.lower().endswith(".db") and not path.suffix
    if (left_out and os.path.lexists(name)) or swapped:
        raise fv.InputError(f"{name} stands in the place of NAME. Give GALLERY NAME IMAGE...")


@click.command()
@gallery_argument
@click.argument("name")
@images_argument
@method_options
@click.option(
    "--view",
    "views",
    multiple=True,
    metavar="LABEL",
    help="Once for each image. Different views need not match each other.",
)
@click.option("--replace", is_flag=True, help="Erase what NAME holds, instead of adding to it.")
@click.option("--allow-duplicate", is_flag=True, help="Accept a finger that has another name.")
@click.option(
    "--empty",
    type=PATH,
    multiple=True,
    help="A frame of the device with no finger, which no image may match.",
)
@fmr_option
@common.cropped_option
@common.tip_option
@common.jobs_option
@common.json_option
def enroll(
    path: Path,
    name: str,
    images: tuple[Path, ...],
    method: str | None,
    model: Path | None,
    views: tuple[str, ...],
    empty: tuple[Path, ...],
    cropped: bool,
    tip: str | None,
    jobs: int | None,
    as_json: bool,
    **checks: Any,
) -> None:
    """Store captures of one finger under NAME. The first call makes GALLERY."""
    _check_order(path, name, images)
    people = fv.Gallery(path, _choose(method, model), cropped=cropped or None, tip=tip, jobs=jobs)
    count = people.enroll(name, images, views=views or None, empty=empty or None, **checks)
    if as_json:
        common.print_json({"name": name, "templates": count})
    else:
        click.echo(f"Enrolled {name}: {counted(count, 'template')}")


@click.command()
@gallery_argument
@click.argument("name")
@images_argument
@fmr_option
@common.json_option
@_only_no_match_exits_with_1()
def verify(path: Path, name: str, images: tuple[Path, ...], fmr: float, as_json: bool) -> None:
    """Check that the images show NAME's finger.

    Exits with 0 on a match, 1 on no match and 2 on an error.
    """
    _conclude(fv.Gallery(path, create=False).verify(name, images, fmr=fmr), "no match", as_json)


@click.command()
@gallery_argument
@images_argument
@fmr_option
@common.jobs_option
@common.json_option
@_only_no_match_exits_with_1()
def identify(
    path: Path, images: tuple[Path, ...], fmr: float, jobs: int | None, as_json: bool
) -> None:
    """Say whose finger the images show, or nobody's.

    Exits with 0 on a match, 1 on no match and 2 on an error.
    """
    people = fv.Gallery(path, create=False, jobs=jobs)
    _conclude(people.identify(images, fmr=fmr), "nobody", as_json)


def _conclude(decision: "Decision", otherwise: str, as_json: bool) -> None:
    if as_json:
        common.print_json(asdict(decision))
    else:
        click.echo(decision.name or otherwise)
        if decision.score is not None:
            say(
                f"Score {decision.score:.3f}; a false-match rate of {_percent(decision.fmr)} "
                f"needs over {decision.threshold:.3f}."
            )
    if decision.extrapolated:
        share = _percent(decision.fmr / max(decision.comparisons, 1))
        say(f"The threshold is extrapolated: no calibration data reach {share} per comparison.")
    click.get_current_context().exit(0 if decision else 1)


@click.group()
def gallery() -> None:
    """List, remove and calibrate in a gallery."""


@gallery.command("list")
@gallery_argument
@common.json_option
def list_names(path: Path, as_json: bool) -> None:
    """Print the enrolled names, one a line."""
    names = fv.Gallery(path, create=False).names()
    if as_json:
        common.print_json(names)
    elif names:
        click.echo("\n".join(names))


@gallery.command()
@gallery_argument
@click.argument("name")
@common.json_option
def remove(path: Path, name: str, as_json: bool) -> None:
    """Erase NAME and its templates from the file."""
    fv.Gallery(path, create=False).remove(name)
    if as_json:
        common.print_json({"removed": name})
    else:
        click.echo(f"Removed {name}")


@gallery.command()
@gallery_argument
@common.workspace_argument
@method_options
@common.jobs_option
@common.json_option
def calibrate(
    path: Path,
    folder: Path | None,
    method: str | None,
    model: Path | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Fit GALLERY's thresholds to your device, from the labelled captures in WS.

    A new gallery takes the settings of the method's templates in WS, if it has any.
    """
    from fvtoolkit.registry import DEFAULT_METHOD

    workspace, chosen = common.open_workspace(folder), _choose(method, model)
    name = (method or DEFAULT_METHOD).lower()
    if not model and not path.exists() and name in workspace.method_names():
        chosen = workspace.current_method(name)
    options: dict[str, Any] = {} if path.exists() else workspace.options
    people = fv.Gallery(path, chosen, **options)
    calibration = people.calibrate(workspace, runner=common.make_runner(jobs))
    if as_json:
        common.print_json(asdict(calibration))
    else:
        click.echo(
            f"Calibrated {people.method.name} on {calibration.origin}. They support rates down to "
            f"{_percent(calibration.supported_fmr)} per comparison; lower ones are extrapolated."
        )
