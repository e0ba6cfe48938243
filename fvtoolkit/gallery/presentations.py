"""Dividing a stream of frames into presentations, and choosing the best frames of each.

A presentation lasts from when a finger appears until it has left again.
"""

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np

from fvtoolkit.core.records import Finger
from fvtoolkit.errors import CaptureError, Failure
from fvtoolkit.preprocessing.finger import preprocess

_STEADY_FRAMES = 6  # in a row, after which a presentation is complete
_MOST_FRAMES = 90  # of a finger that never holds still, or never lies well
_GONE_FRAMES = 5  # without a finger, which end a presentation
_ADVICE_FRAMES = 4  # in a row with the same problem, before it is named
_KEPT = 2  # of each presentation; every frame more raises the threshold
_THUMBNAIL = 40, 30
_STILL = 0.03  # the difference between the thumbnails of two frames
_DARK_LEVEL, _BRIGHT_LEVEL = 20, 200
_CLIPPED_SHARE = 0.35
_LEAST_LENGTH = 1.1  # in finger widths


class Advice(enum.StrEnum):
    """What the person at a reader should do or change. Each member is the sentence to show."""

    TOO_DARK = "The image is too dark. Raise the exposure or the light."
    TOO_BRIGHT = "The image is too bright. Lower the exposure or the light."
    FURTHER_IN = "Move your finger further in."
    AGAIN = "Lift your finger, and place it again."
    WAIT = "Too many failed attempts. Wait a moment."


class Presentation(NamedTuple):
    moment: float  # in seconds
    fingers: list[Finger]  # the best first


def presentations(
    frames: Iterable[tuple[float, np.ndarray]],
    options: Mapping[str, Any],
    advise: Callable[[Advice], None],
) -> Iterator[Presentation]:
    """Yield each presentation once: when the finger lies well and still, or else when it leaves.

    `options` are those of `preprocess`.
    """
    adviser, rated = _Adviser(advise), list[tuple[float, Finger]]()
    previous = idle = None
    steady = absent = 0
    complete, moment = False, 0.0
    for moment, frame in frames:
        small = _thumbnail(frame)
        motion = math.inf if previous is None else float(np.std(small - previous))
        previous = small
        try:
            finger = preprocess(frame, **options)
        except CaptureError as error:
            absent, steady = absent + 1, 0
            if absent == _GONE_FRAMES and (rated or complete):
                if rated:
                    yield _best(moment, rated)
                rated, complete, idle = [], False, frame.mean()
            # An empty device may well be black or white, which is nothing to complain of.
            looks_idle = idle is not None and abs(frame.mean() - idle) < _DARK_LEVEL / 2
            adviser.note(None if looks_idle else _problem_of_refused(frame, error))
            continue
        absent = 0
        if complete:
            continue
        problem = _problem_of(finger)
        adviser.note(problem)
        steady = steady + 1 if motion < _STILL and not problem else 0
        rated.append((finger.quality.score / (1 + motion / _STILL) - bool(problem), finger))
        if steady >= _STEADY_FRAMES or len(rated) >= _MOST_FRAMES:
            yield _best(moment, rated)
            rated, complete = [], True
    if rated:
        yield _best(moment, rated)


def _thumbnail(frame: np.ndarray) -> np.ndarray:
    """Shrink a frame so far that its noise averages out, and scale it to a mean of 1."""
    small = cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA)
    return small / (small.mean() + 1)


def _best(moment: float, rated: list[tuple[float, Finger]]) -> Presentation:
    ordered = sorted(rated, key=lambda each: -each[0])
    return Presentation(moment, [finger for _, finger in ordered[:_KEPT]])


def _problem_of(finger: Finger) -> Advice | None:
    level, shaft = finger.roi3.mean(), finger.shaft
    if level < _DARK_LEVEL:
        return Advice.TOO_DARK
    if finger.quality.saturation > _CLIPPED_SHARE:
        return Advice.TOO_BRIGHT if level > _BRIGHT_LEVEL / 2 else Advice.TOO_DARK
    short = len(shaft.top) < _LEAST_LENGTH * shaft.mean_width
    return Advice.FURTHER_IN if short else None


def _problem_of_refused(frame: np.ndarray, error: CaptureError) -> Advice | None:
    if frame.max() < _DARK_LEVEL:
        return Advice.TOO_DARK
    if error.failure == Failure.SATURATED:
        return Advice.TOO_BRIGHT if frame.mean() > _DARK_LEVEL else Advice.TOO_DARK
    return None


class _Adviser:
    """Names a problem once, when it has lasted for a few frames."""

    def __init__(self, advise: Callable[[Advice], None]) -> None:
        self.advise, self.frames = advise, 0
        self.problem: Advice | None = None

    def note(self, problem: Advice | None) -> None:
        self.frames = self.frames + 1 if problem == self.problem else 1
        self.problem = problem
        if problem and self.frames == _ADVICE_FRAMES:
            self.advise(problem)
