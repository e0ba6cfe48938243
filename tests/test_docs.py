import re
from pathlib import Path

import pytest

from fvtoolkit.data.layouts import LAYOUTS
from fvtoolkit.data.simulator import DEVICES
from fvtoolkit.errors import Failure
from fvtoolkit.evaluation.fitted_fusion import RULES
from fvtoolkit.evaluation.protocols import PROTOCOLS
from fvtoolkit.fusion.normalisation import NORMALISATIONS
from fvtoolkit.registry import method_names

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.S)), names
    )
    assert len(names["templates"]) == 72


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("methods.md", method_names()),
        ("results.md", method_names()),
        ("data.md", [*LAYOUTS, *Failure]),
        ("evaluation.md", [*PROTOCOLS, *RULES, *NORMALISATIONS]),
    ],
)
def test_the_manual_covers_every_name(page, names):
    assert [name for name in names if f"`{name}`" not in (DOCS / page).read_text()] == []


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("preprocess", LAYOUTS),
        ("simulate", DEVICES),
        ("match", [*PROTOCOLS, *RULES, *NORMALISATIONS]),
    ],
)
def test_help_lists_every_choice(fvtool, command, names):
    unwrapped = re.sub(r"\s", "", fvtool(command, "--help").stdout)
    assert [name for name in names if name not in unwrapped] == []
