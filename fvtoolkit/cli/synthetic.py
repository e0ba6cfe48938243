"""The commands `simulate` and `demo`, which work with synthetic fingers."""

import contextlib
from pathlib import Path
from typing import Any

import click

from fvtoolkit.cli import common, main_job, scores
from fvtoolkit.cli.common import PATH, say

_COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--fingers", type=_COUNT, default=20, help="Fingers, up to 1,000,000.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Chooses the fingers.")
@click.option("--sessions", type=_COUNT, default=2, help="Capture sessions, up to 100.")
@click.option("--captures", type=_COUNT, default=3, help="Captures in each session, up to 1,000.")
@click.option(
    "--view",
    "views",
    type=click.FloatRange(-360, 360),
    multiple=True,
    default=(-45.0, 0.0, 45.0),
    help="The camera's angle around the finger, in degrees. Repeatable.",
)
@click.option(
    "--device",
    default="slot",
    help="The capture device: slot, backlit, upright, rimlit, glare, tilted, overhang, mirrored, "
    "filled, dorsal or walled.",
)
@click.option("--truth", type=PATH, help="Write the true finger and vein masks to this folder.")
@common.jobs_option
def simulate(folder: Path, fingers: int, jobs: int | None, **options: Any) -> None:
    """Write a labelled database of synthetic fingers to DIR.

    The database may have up to 2 million images.
    """
    from fvtoolkit.pipeline.simulation import simulate_database

    captures = simulate_database(folder, fingers, runner=common.make_runner(jobs), **options)
    say(f"Simulated {len(captures):,} images of {fingers:,} fingers in {folder}")


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="demo")
@common.jobs_option
@click.pass_context
def demo(context: click.Context, folder: Path, jobs: int | None) -> None:
    """Simulate fingers, then run every step up to the error rates."""
    common.make_runner(jobs)  # which sets the number of threads before the libraries load

    from fvtoolkit.execution.processes import usable_cores
    from fvtoolkit.pipeline.rehearsal import rehearsing
    from fvtoolkit.registry import DEFAULT_METHODS

    raw, out, alone = folder / "raw", folder / "out", (jobs or usable_cores()) == 1
    with contextlib.nullcontext() if alone else rehearsing([*DEFAULT_METHODS, "majority"]):
        context.invoke(simulate, folder=raw, captures=2, jobs=jobs)
        say(f"\n$ fvtool preprocess {raw} {out}  # the first run also compiles the kernels")
        context.invoke(main_job.preprocess, raw=raw, out=out, jobs=jobs)
        say(f"\n$ fvtool templates {out} --fuse majority")
        context.invoke(main_job.templates, folder=out, fuse="majority", jobs=jobs)
        say(f"\n$ fvtool match {out} --fusion sum")
        context.invoke(scores.match, folder=out, fusion="sum", jobs=jobs)
    say("These fingers are synthetic: the figures say nothing about real ones.")
