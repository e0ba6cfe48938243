"""Every error that the toolkit raises on purpose."""

import difflib
from collections.abc import Iterable
from enum import StrEnum


class FingerVeinError(Exception):
    """Base of the toolkit's errors. The message says what is wrong and how to mend it."""


class InputError(FingerVeinError, ValueError):
    """An argument, label or setting cannot be used."""


class StorageError(FingerVeinError):
    """A workspace or template is missing, damaged, out of date or cannot be written."""


class Failure(StrEnum):
    """Why a capture gave no finger: the values of `status` in `samples.csv`, beside `ok`."""

    MISSING = "missing"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too-large"
    TOO_SMALL = "too-small"
    BLANK = "blank"
    SATURATED = "saturated"
    NOISE = "noise"
    NO_FINGER = "no-finger"
    NOT_CROPPED = "not-cropped"


class CaptureError(FingerVeinError):
    """An image holds no usable finger. Batches record the `failure` and go on."""

    def __init__(self, failure: Failure, detail: str) -> None:
        super().__init__(failure, detail)
        self.failure = failure
        self.detail = detail
        self.source = ""  # the image's file, where `detail` does not name it

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.failure, self.source, self.detail)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest right one."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def require_within(name: str, value: float, lowest: float, highest: float) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"{name} must be from {lowest:g} to {highest:g}, not {value}.")


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(
        f"{what}. Install fvtoolkit again with the extra '{extra}': in a checkout, "
        f"pip install '.[{extra}]'; for a wheel, add [{extra}] to its path."
    )
