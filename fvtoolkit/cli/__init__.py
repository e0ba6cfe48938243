"""The command `fvtool`. Commands parse, call the library and print."""

import atexit
import gc
from typing import Any

import click

import fvtoolkit
from fvtoolkit.cli import benchmark, gallery, inspection, main_job, scores, synthetic, training
from fvtoolkit.errors import FingerVeinError


class _Failed(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        # The libraries make a million lasting objects, which the collector would keep rescanning.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except FingerVeinError as error:
            raise _Failed(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(fvtoolkit.__version__, prog_name="fvtool")
def main() -> None:
    """Finger-vein recognition, from raw near-infrared images to error rates.

    \b
    Try 'fvtool demo'. On your own images:
      fvtool preprocess raw/ out/
      fvtool templates --fuse majority
      fvtool match --fusion sum
    """


for command in (
    synthetic.demo,
    main_job.preprocess,
    main_job.templates,
    scores.match,
    scores.evaluate,
    training.train,
    benchmark.benchmark,
    gallery.enroll,
    gallery.verify,
    gallery.identify,
    gallery.gallery,
    inspection.show,
    inspection.methods,
    synthetic.simulate,
):
    main.add_command(command)
