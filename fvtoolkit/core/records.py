"""The records that pass from stage to stage: labelled captures and preprocessed fingers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fvtoolkit.core.provenance import Preprocessing

LABELS = ("subject", "finger", "session", "capture", "view")
_NUMBER_OR_DATE = re.compile(r"[0-9]{4}([-_./][0-9]{1,2}){2}|[0-9]+")


@dataclass(frozen=True)
class Capture:
    """One image of a database, with its labels. A label that is unknown is empty.

    Attributes
    ----------
    path : str
        The image's path relative to the raw folder, with forward slashes.
    subject, finger : str
        The person, and which of their fingers it is. Together they identify the finger.
    session : str
        The visit at which the image was captured.
    capture : str
        Which presentation of the finger it is within that session.
    view : str
        The camera or angle, if each presentation gives several images.
    further : mapping of str to str
        Any further columns of its manifest, such as an age. `samples.csv` keeps them.
    """

    path: str
    subject: str = ""
    finger: str = ""
    session: str = ""
    capture: str = ""
    view: str = ""
    further: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def fields(self) -> dict[str, str]:
        """The path and the labels, by name."""
        return {name: getattr(self, name) for name in ("path", *LABELS)}

    @property
    def identity(self) -> str:
        """The name of the finger. Captures with the same identity should match."""
        return "/".join(filter(None, (self.subject, self.finger)))

    @property
    def sample(self) -> "Sample":
        return Sample(self.identity, self.session, self.capture, self.subject or self.identity)


@dataclass(frozen=True)
class Sample:
    """One presentation of a finger. Its captures differ only in their view."""

    identity: str
    session: str
    capture: str
    subject: str

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.identity, self.session, self.capture)))


@dataclass(frozen=True)
class Quality:
    """How likely a capture is to match, and why. Every value runs from 0 to 1.

    Attributes
    ----------
    score : float
        The overall quality, `contrast * (1 - saturation) * boundary`. Higher is better.
    contrast : float
        How clearly the veins stand out from the noise. A usual finger has about 0.5.
    saturation : float
        The share of the finger that is clipped to white or black.
    boundary : float
        How clearly the less certain of the finger's two edges was seen.
    """

    score: float
    contrast: float
    saturation: float
    boundary: float


@dataclass(frozen=True, eq=False)
class FingerBoundary:
    """The outline of the finger's shaft, which is the finger without its tip, in ROI1.

    Attributes
    ----------
    left : int
        The first column of the shaft.
    top, bottom : ndarray of float32, shape (columns,)
        The row of the upper and of the lower edge, in each column from `left` on.
    to_raw : ndarray, shape (2, 3)
        The affine map from ROI1 to the raw image: the pixel (x, y) lies at `to_raw @ (x, y, 1)`.
    turned : bool
        Whether the fingertip was taken to point left or up in the raw image.
    tip_odds : float
        The log odds, according to the boundary network, that this direction is right. For an
        image that was a ROI already it is 0.
    hidden : ndarray of float32, shape (2, columns) or (2, 1)
        How many rows of the finger lie outside the image, at the upper and at the lower edge.
    """

    left: int
    top: np.ndarray
    bottom: np.ndarray
    to_raw: np.ndarray
    turned: bool
    tip_odds: float
    hidden: np.ndarray = field(default_factory=lambda: np.zeros((2, 1), np.float32))

    @property
    def mean_width(self) -> float:
        """The finger's mean width in pixels, which is 0 if the shaft has no columns."""
        return float((self.bottom - self.top).sum()) / max(len(self.top), 1)

    def visible(self) -> "FingerBoundary":
        """Give the outline of the part of the shaft that lies inside the image."""
        top, bottom = self.top + self.hidden[0], self.bottom - self.hidden[1]
        return FingerBoundary(self.left, top, bottom, self.to_raw, self.turned, self.tip_odds)


@dataclass(frozen=True, eq=False)
class Finger:
    """A preprocessed capture: the finger lies horizontal, with its tip to the right.

    Attributes
    ----------
    roi1 : ndarray of uint8, shape (rows, columns)
        The whole capture, rotated so that the finger's centre line is the middle row.
    roi3 : ndarray of uint8, shape (100, 200)
        The finger's shaft, with each column stretched to the full height.
    shaft : FingerBoundary
        The outline of the shaft in `roi1`.
    quality : Quality
        How likely the capture is to match.
    digest : str
        A hash of the raw image's pixels.
    preprocessing : Preprocessing
        The revision and options of `preprocess` that made it.
    """

    roi1: np.ndarray = field(repr=False)
    roi3: np.ndarray = field(repr=False)
    shaft: FingerBoundary = field(repr=False)
    quality: Quality
    digest: str = field(default="", repr=False)
    preprocessing: Preprocessing = field(default=Preprocessing(), repr=False)
    # Intermediate images that several methods share. A copy by `replace` starts without them.
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    # The mask and ROI2 are computed on demand, because no method reads them.
    @property
    def mask(self) -> np.ndarray:
        """A boolean array of ROI1's shape that marks the visible part of the shaft."""
        shaft, mask = self.shaft.visible(), np.zeros(self.roi1.shape, np.bool_)
        rows = np.arange(len(mask), dtype=np.float32)
        stretch = mask[:, shaft.left : shaft.left + len(shaft.top)]
        # Only the rows that an edge passes through need a look at every column.
        whole = (rows > shaft.top.max()) & (rows < shaft.bottom.min())
        partly = (rows > shaft.top.min()) & (rows < shaft.bottom.max()) & ~whole
        stretch[whole] = True
        stretch[partly] = (shaft.top < rows[partly, None]) & (rows[partly, None] < shaft.bottom)
        return mask

    @property
    def roi2(self) -> np.ndarray:
        """ROI1, with every pixel outside the mask set to 0."""
        return self.roi1 * self.mask


def natural_key(text: str) -> tuple[list[Any], str]:
    """A sort key that puts `2.bmp` before `10.bmp`."""
    parts = re.split(r"([0-9]+)", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def samples_of(captures: Iterable[Capture]) -> list[Sample]:
    """The distinct samples, sorted by finger, then by capture session, then by capture."""
    captures = list(captures)
    order = {session: place for place, session in enumerate(sessions_of(captures))}
    return sorted(
        {capture.sample for capture in captures},
        key=lambda s: (natural_key(s.identity), order[s.session], natural_key(s.capture)),
    )


def sessions_of(captures: Iterable[Capture]) -> list[str]:
    """The distinct capture sessions, beginning with the one that enrols.

    Sessions that differ only in a number or in a date that starts with its year are sorted by it.
    Others, such as `reference` and `probe`, keep the order in which they first appear.
    """
    sessions = list(dict.fromkeys(capture.session for capture in captures))
    wordings = {_NUMBER_OR_DATE.sub("0", session, count=1) for session in sessions}
    return sorted(sessions, key=natural_key) if len(wordings) == 1 else sessions


def views_of(captures: Iterable[Capture]) -> list[str]:
    """The distinct views, sorted by angle if they are numbers and otherwise by name."""
    views = {capture.view for capture in captures}
    try:
        return sorted(views, key=lambda view: (float(view), view))
    except ValueError:
        return sorted(views, key=natural_key)
