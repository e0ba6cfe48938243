"""Turning the text of scores into numbers, however a spreadsheet has written them."""

import re
from pathlib import Path

import numpy as np

from fvtoolkit.errors import InputError
from fvtoolkit.storage.tables import ERROR_VALUE

# The mark in 1,234 or 1.234 may set off decimals or thousands.
_AMBIGUOUS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[-+]?[0-9]{1,3}([.,'\s][0-9]{3})+([.,][0-9]+)?")


class ScoreParser:
    """Reads scores as spreadsheets write them, and notes which decimal marks they use."""

    def __init__(self) -> None:
        self._certain: set[str] = set()  # the decimal marks seen, with "" for whole numbers
        self._ambiguous: dict[str, str] = {}  # for each mark, the first score such as 1,234

    @property
    def has_decimal_points(self) -> bool:
        """Whether a score so far has shown that a point marks the decimals."""
        return "." in self._certain

    def parse(self, cell: str, path: Path, line: int) -> float:
        if "." in self._certain:  # Nearly all scores take this quick way.
            try:
                return float(cell)
            except ValueError:
                pass
        place = f"{path}, line {line}: {cell[:40]!r}"
        try:
            score = _to_number(cell)
        except ValueError:
            if _GROUPED.fullmatch(cell):
                raise InputError(f"{place} has thousands separators. Save without them.") from None
            raise InputError(
                f"{place} is not a score. Write a number, or nan for a failure."
            ) from None
        mark = "," if "," in cell else "." if "." in cell else ""
        if _AMBIGUOUS.fullmatch(cell.replace("\N{MINUS SIGN}", "-")):
            self._ambiguous.setdefault(mark, place)
        elif mark or 0 < abs(score) < np.inf:
            self._certain.add(mark)
        return score

    @property
    def is_ambiguous(self) -> bool:
        """Whether there is a score such as 1,234 or 1.234, and no other shows what its mark is."""
        return bool(self._doubtful_marks())

    def require_unambiguous(self) -> None:
        for mark in self._doubtful_marks():
            raise InputError(
                f"{self._ambiguous[mark]} is ambiguous, since {mark!r} may separate thousands. "
                "Save the scores without thousands separators, and with other than three decimals."
            )

    def _doubtful_marks(self) -> list[str]:
        # If all scores have a point and three digits, those are decimals.
        return [mark for mark in self._ambiguous if mark not in (self._certain or {"."})]


def stands_for_a_score(cell: str) -> bool:
    """Tell a score, even one that `ScoreParser` would refuse, from a column's heading."""
    try:
        _to_number(cell.strip('"'))
    except ValueError:
        return bool(ERROR_VALUE.fullmatch(cell) or _GROUPED.fullmatch(cell))
    return True


def _to_number(cell: str) -> float:
    text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(text.removesuffix("%").rstrip() + "e-2" if text.endswith("%") else text)
