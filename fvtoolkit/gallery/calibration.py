"""From a false-match rate to a threshold."""

import functools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.gallery.recipe import Recipe

DEFAULTS = Path(__file__).with_name("default_calibration.json")
DEFAULT_FMR = 1e-4
MAX_FMR = 0.1

_RATES = 10.0 ** -np.arange(1, 9)
_ERRORS = 30  # Doddington's rule: thirty errors give a rate to within about 30%


@dataclass(frozen=True)
class Calibration:
    """The scores that one comparison of two different fingers exceeds at given rates."""

    thresholds: Sequence[float]  # at rates of 0.1, 0.01, 0.001 and so on
    supported_fmr: float  # the lowest rate that the data could measure
    origin: str

    def threshold(self, fmr: float) -> float:
        """Linear in the logarithm of the rate, between the known ones and past the last."""
        place = -math.log10(fmr) - 1
        index = min(int(place), len(self.thresholds) - 2)
        lower, upper = self.thresholds[index : index + 2]
        return lower + (upper - lower) * (place - index)

    @classmethod
    def fit(cls, non_mated: np.ndarray, fingers: int, origin: str) -> Self:
        """From the scores of all pairs of different fingers.

        Well-measured rates get the scores' own quantiles. The excess over the last of those is
        modelled as exponential, which is the limit for normal tails and overstates bounded ones.
        """
        scores = non_mated[np.isfinite(non_mated)]
        # Captures of the same two fingers score alike, so pairs of fingers are what counts.
        pairs = min(fingers * (fingers - 1) // 2, len(scores))
        supported = max(_ERRORS / len(scores), 1 / pairs)
        quantiles = np.quantile(scores, 1 - _RATES, method="higher").astype(np.float64)
        last = max(int((_RATES * pairs >= _ERRORS).sum()) - 1, 0)
        excess = scores[scores > quantiles[last]] - quantiles[last]
        if not len(excess):
            raise InputError("The highest non-mated scores are all equal. Are images repeated?")
        scale = excess.mean() * (1 + (_RATES[last] * pairs) ** -0.5)  # one standard error more

        thresholds = quantiles.tolist()
        for index in range(last + 1, len(_RATES)):
            modelled = thresholds[index - 1] + float(scale) * math.log(10)
            thresholds[index] = max(thresholds[index], modelled)
        return cls(thresholds, supported, origin)

    @classmethod
    def strictest(cls, calibrations: Sequence[Self], origin: str, margin: float = 0.0) -> Self:
        """One that holds wherever any of them does, with thresholds higher by `margin`."""
        highest = np.max([each.thresholds for each in calibrations], axis=0) + margin
        return cls(highest.tolist(), min(each.supported_fmr for each in calibrations), origin)


def default_calibration(recipe: Recipe) -> Calibration | None:
    """The one that ships for this method, if its revision and settings are the same."""
    entry = _defaults().get(recipe.method, {})
    made = entry.get("revision"), entry.get("settings"), entry.get("model")
    if made != (recipe.revision, recipe.settings, recipe.model):
        return None
    return Calibration(**entry["calibration"])


def check_fmr(fmr: float) -> None:
    if not 1e-30 <= fmr <= MAX_FMR:
        raise InputError(
            f"The false-match rate is a fraction above 0 and at most {MAX_FMR}, such as "
            f"{DEFAULT_FMR} for {DEFAULT_FMR:.2%}, not {fmr}."
        )


@functools.cache
def _defaults() -> dict[str, Any]:
    return json.loads(DEFAULTS.read_bytes())
