"""Labels from paths: the layouts of public databases, and users' own patterns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from fvtoolkit.errors import InputError, unknown
from fvtoolkit.records import LABELS, Capture


@dataclass(frozen=True)
class Layout:
    """Regular expressions for the end of a path, without its suffix. Groups are labels."""

    name: str
    images: str

    def label(self, paths: Iterable[str]) -> list[Capture]:
        """The captures for those paths that fit."""
        fits = _matcher(self.images)
        return [_capture(path, match) for path in paths if (match := fits.search(path))]


LAYOUTS = {
    layout.name: layout
    for layout in [
        Layout(
            "sdumla-hmt",
            r"(?P<subject>\d+)/(?P<hand>left|right)/(?P<finger>index|middle|ring)_(?P<capture>\d+)",
        ),
    ]
}


def pattern_layout(pattern: str) -> Layout:
    """The layout for a pattern such as `{subject}/{finger}_{capture}_{view}.png`."""
    text = pattern.replace("\\", "/").removeprefix("./")
    text, suffix = re.fullmatch(r"(.*?)(\.[A-Za-z]+|\.\*)?", text, re.DOTALL).groups()  # type: ignore[union-attr]
    expression, seen = "", set()
    for index, part in enumerate(re.split(r"\{([^{}]*)\}", text)):
        if index % 2 == 0:
            expression += re.escape(part).replace(r"\*", "[^/]*")
        elif part not in LABELS:
            raise unknown("pattern field", part, LABELS)
        else:
            expression += f"(?P={part})" if part in seen else f"(?P<{part}>[^/]+?)"
            seen.add(part)
    if not seen & {"subject", "finger"}:
        raise InputError(f"The pattern {pattern!r} needs {{subject}} or {{finger}}.")
    if suffix and suffix != ".*":
        expression += f"(?={re.escape(suffix)}$)"
    return Layout(pattern, expression)


def _matcher(expression: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|/){expression}\.\w+$", re.IGNORECASE)


def _capture(path: str, match: re.Match[str]) -> Capture:
    labels = match.groupdict()
    if "hand" in labels:
        labels["finger"] = f"{labels.pop('hand')}_{labels['finger']}".lower()
    return Capture(path, **labels)
