import configparser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_would_hold_every_file():
    """An editable install hides the loss. setuptools globs its patterns in each package."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    patterns = ["*.py", *setup["options.package_data"]["*"].replace(",", " ").split()]
    packages = [path.parent for path in ROOT.glob("fvtoolkit/**/__init__.py")]
    shipped = {path for each in packages for pattern in patterns for path in each.glob(pattern)}
    files = {path for path in ROOT.glob("fvtoolkit/**/[!.]*") if path.is_file()}
    assert [path for path in files - shipped if "__pycache__" not in path.parts] == []
