import shutil

import pytest
from click.testing import CliRunner
from hypothesis import settings

import fvtoolkit as fv
from fvtoolkit.cli import main
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.pipeline.simulation import simulate_database

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def images():
    """Two captures, one from each capture session, of each of eight fingers."""
    return [[s.image for s in simulate_finger(n, captures=1, views=[0])] for n in range(8)]


@pytest.fixture(scope="session")
def image(images):
    return images[0][0]


@pytest.fixture(scope="session")
def fingers(images):
    return [[fv.preprocess(each) for each in pair] for pair in images]


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("database")
    simulate_database(folder, 4, captures=2, views=[0, 45])
    return folder


@pytest.fixture
def raw(database, tmp_path, monkeypatch):
    """`raw/` in the current folder: 4 fingers x 2 sessions x 2 captures x 2 views."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(database, tmp_path / "raw")


@pytest.fixture(scope="session")
def fvtool():
    def run(*arguments, status=0):
        words = [word for a in arguments for word in (a.split() if type(a) is str else [str(a)])]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
