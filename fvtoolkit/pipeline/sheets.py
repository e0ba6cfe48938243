"""Contact sheets: the boundaries of a workspace at a glance, the doubtful ones first."""

from pathlib import Path

import numpy as np

from fvtoolkit.errors import CaptureError
from fvtoolkit.files import write_bytes
from fvtoolkit.images import encode_png, read_image
from fvtoolkit.pipeline.drawing import grid, tile
from fvtoolkit.pipeline.parallel import batches
from fvtoolkit.workspace import Outcome, Workspace

_COLUMNS, _ROWS = 8, 6
_TILE = (200, 150)
_PATH_CHARACTERS = 28


def write_sheets(workspace: Workspace, pages: int = 1) -> list[Path]:
    """Failed captures come first, then those whose edges were least clear."""
    outcomes = workspace.outcomes()
    order = sorted(outcomes, key=lambda path: _confidence(outcomes[path]))
    for old in workspace.folder.glob("sheets/sheet-*.png"):
        old.unlink()
    written = []
    for number, paths in enumerate(batches(order, _COLUMNS * _ROWS)[:pages], 1):
        tiles = [_capture_tile(workspace.raw, path, outcomes[path]) for path in paths]
        written.append(workspace.folder / "sheets" / f"sheet-{number:03}.png")
        write_bytes(written[-1], encode_png(grid(batches(tiles, _COLUMNS))))
    return written


def _confidence(outcome: Outcome) -> tuple[float, float]:
    return (outcome.quality.boundary, outcome.quality.score) if outcome.quality else (-1, 0)


def _capture_tile(raw: Path, path: str, outcome: Outcome) -> np.ndarray:
    try:
        image = read_image(raw / path)
    except CaptureError:
        image = np.zeros(_TILE[::-1], np.uint8)
    quality = outcome.quality
    verdict = f"FAILED: {outcome.status}"
    if quality:
        verdict = f"edges {quality.boundary:.2f}  quality {quality.score:.2f}"
    return tile(image, f"{path[-_PATH_CHARACTERS:]}\n{verdict}", _TILE, outcome.shaft)
