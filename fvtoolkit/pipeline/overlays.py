"""Two fingers' veins, one over the other."""

from collections.abc import Sequence

import cv2
import numpy as np

from fvtoolkit.evaluation.results import Example
from fvtoolkit.handcrafted.code_matcher import CODE_SHAPE, match_codes
from fvtoolkit.images import encode_png
from fvtoolkit.records import Finger
from fvtoolkit.registry import create_method
from fvtoolkit.workspace import Workspace


def overlay(probe: Finger, reference: Finger) -> np.ndarray:
    """The reference in magenta and the probe in green (BGR), where `curvcode` aligns them."""
    code, lines = create_method("curvcode"), create_method("lmc")
    template = code.extract(probe)
    ways = [template.arrays, *code.second_trials([template], [reference.shaft.turned])[0]]
    wanted = np.ones((len(ways), 1), np.bool_)
    scores, rows, columns = match_codes(ways, [code.describe(reference)], wanted)[..., 0]
    way = int(scores.argmax())

    moving, still = (
        cv2.dilate(lines.describe(finger)["veins"] * np.uint8(255), np.ones((2, 2), np.uint8))
        for finger in (probe, reference)
    )
    cell = len(still) / CODE_SHAPE[0]
    move = np.array([[1, 0, -cell * columns[way]], [0, 1, -cell * rows[way]]])
    moved = cv2.warpAffine(np.rot90(moving, 2 * way).copy(), move, still.shape[::-1])
    return np.dstack([still, moved, still])


def draw_example(workspace: Workspace, views: Sequence[str], example: Example) -> bytes | None:
    """A pair's overlay as PNG, from a good capture of each side: in one of `views` if it can."""
    outcomes, fingers = workspace.outcomes(), []
    for sample in example.probe, example.reference:
        own = [c for c in workspace.captures if c.capture == sample.capture and c.sample == sample]
        good = [capture for capture in own if outcomes[capture.path].shaft]
        if not good:
            return None
        fingers.append(workspace.finger(min(good, key=lambda c: c.view not in views).path))
    return encode_png(overlay(*fingers))
