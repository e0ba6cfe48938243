"""The command that fits a model."""

from pathlib import Path
from typing import Any

import click

from fvtoolkit.cli import common
from fvtoolkit.cli.common import PATH


@click.command()
@common.workspace_argument
@click.option("--model", "name", required=True, metavar="NAME", help="See 'fvtool methods'.")
@click.option("--output", "-o", type=PATH, required=True, help="The model file to write.")
@common.protocol_options
@click.option("--fold", type=int, default=1, show_default=True, help="Of open-set or half-split.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Any setting.")
def train(
    folder: Path | None, name: str, output: Path, changes: tuple[str, ...], **split: Any
) -> None:
    """Fit a model to the training side of a protocol in WS.

    Under all and fvc that is the whole workspace, so test the model on another one.
    """
    from fvtoolkit.pipeline import training
    from fvtoolkit.registry import create_method

    settings = dict(change.removeprefix(f"{name}.").partition("=")[::2] for change in changes)
    method = create_method(name, **settings)
    model = training.train(common.open_workspace(folder), method, **split).model
    assert model is not None
    model.save(output)
    click.echo(f"Trained {method.name} on {len(model.trained_on):,} images: {output}")
