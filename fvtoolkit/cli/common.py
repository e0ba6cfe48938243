"""Options and printing that the commands share. Imports are light, to keep `--help` quick."""

import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fvtoolkit.errors import InputError
from fvtoolkit.reporting.escaping import printable

if TYPE_CHECKING:
    from fvtoolkit.core.method import Method
    from fvtoolkit.pipeline.parallel import Runner
    from fvtoolkit.pipeline.workspace import Workspace

# The toolkit reports damaged images itself. The decoders' own warnings do not name the file.
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")
# Figures keep their labels as text, so the viewer's fonts draw them, not Matplotlib's.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from")

PATH = click.Path(path_type=Path)
TIPS = "right", "down", "left", "up"
_LOOKS_LIKE_AN_ESCAPE = re.compile(r"\\(?=x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")

workspace_argument = click.argument("folder", metavar="[WS]", type=PATH, required=False)
jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(min=1), help="Number of cores to use.  [default: all]"
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on the Dask cluster at this address. Its workers must see the same folders.",
)
device_option = click.option(
    "--device",
    help="Device for networks, such as cpu or cuda:1.  [default: cuda if available and needed]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
cropped_option = click.option(
    "--cropped", is_flag=True, help="Treat the images as already cropped to the finger (ROIs)."
)
tip_option = click.option(
    "--tip",
    type=click.Choice(TIPS),
    help="Direction of the fingertip in the images.  [default: detected]",
)


def protocol_options(
    usual: str = "sessions if fingers were captured in several sessions, otherwise all",
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add --protocol, --by-subject and --seed. `usual` describes the default protocol."""
    names = (
        "Evaluation protocol: all, fvc, sessions, open-set, half-split, cross-view, or VERA's Nom, "
        "B, Fifty or Full"
    )
    protocol = click.option("--protocol", metavar="NAME", help=f"{names}.  [default: {usual}]")
    split = click.option(
        "--by-subject", is_flag=True, help="Split training and test sets by subject, not by finger."
    )
    seed = click.option(
        "--seed", type=int, default=0, show_default=True, help="Seed of the random splits."
    )
    return lambda command: protocol(split(seed(command)))


def parse_changes(changes: Sequence[str]) -> dict[str, str]:
    """Parse the KEY=VALUE pairs of --set. Keys, like method names, are case-insensitive."""
    values = {}
    for change in changes:
        key, _, value = change.partition("=")
        if not key or not value:
            raise InputError(f"--set takes KEY=VALUE, such as lmc.sigma=3, not {change!r}.")
        values[key.lower()] = value
    return values


def make_runner(jobs: int | None, scheduler: str | None = None) -> "Runner":
    """Make the runner. Call this before torch is imported, which fixes its number of threads."""
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS") if jobs else ():
        given = os.environ.get(name, os.environ.get("OMP_NUM_THREADS", ""))
        os.environ[name] = str(min(jobs, int(given)) if jobs and given.isdecimal() else jobs)

    import cv2

    from fvtoolkit.pipeline.parallel import Runner

    cv2.setNumThreads(1)  # the runner already processes one image on each core
    if scheduler:
        from fvtoolkit.execution.cluster import connect

        with connect(scheduler):  # a wrong address fails before anything is changed
            pass
    return Runner(jobs, progress=True, scheduler=scheduler)


def open_workspace(folder: Path | None) -> "Workspace":
    """Open the given workspace. The default is the current folder if it is one, or else `out`."""
    from fvtoolkit.data.labels import WORKSPACE_MARKER
    from fvtoolkit.pipeline.workspace import Workspace

    return Workspace(folder or ("." if Path(WORKSPACE_MARKER).exists() else "out"))


def load_model(path: Path, **settings: Any) -> "Method":
    """Load the trained method from a --model file. A method's name given instead gets a hint."""
    from fvtoolkit import registry

    if not path.is_file() and str(path).lower() in registry.method_names():
        raise InputError(f"--model takes a file from 'fvtool train'. Did you mean --method {path}?")
    return registry.load_model(path, **settings)


def escaped(text: str, err: bool = False) -> str:
    """Make text safe for standard output, or standard error, whatever that stream's encoding."""
    return printable(text, getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8")


def echo(line: str, err: bool = False) -> None:
    """Print one escaped line. Line breaks at its start are kept, as blank lines."""
    text = line.lstrip("\n")
    click.echo("\n" * (len(line) - len(text)) + escaped(text, err), err=err)


def say(message: str) -> None:
    """Print a message on standard error, so that it stays apart from the result."""
    echo(message, err=True)


def print_name(name: str) -> None:
    """Print an enrolled name so that it cannot be mistaken for the escaped form of another."""
    echo(_LOOKS_LIKE_AN_ESCAPE.sub(r"\\x5c", name))


def print_json(value: object) -> None:
    """Print JSON in ASCII, which reads back exactly in any encoding."""
    click.echo(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], words: int = 1) -> None:
    """Print a table. The first `words` columns are text, aligned left; the rest are numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        # Long cells are folded: cutting them would make names alike, and add a non-ASCII ellipsis.
        table.add_column(
            Text(escaped(title).replace(" at ", " at\n")),
            justify="left" if index < words else "right",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(escaped(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
