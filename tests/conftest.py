import functools
import shutil

import pytest
from click.testing import CliRunner
from hypothesis import settings

import fvtoolkit as fv
from fvtoolkit.cli import main
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.pipeline.simulation import simulate_database
from fvtoolkit.registry import create_method, method_class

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
def samples(fingers):
    """Those fingers with a view from either side: [finger][capture session][view]."""

    def with_sides(number, middles):
        captures = simulate_finger(number, captures=1, views=[-45, 45])
        sides = (fv.preprocess(each.image) for each in captures)
        return [[next(sides), middle, next(sides)] for middle in middles]

    return [with_sides(*each) for each in enumerate(fingers)]


@pytest.fixture(scope="session")
def training_set():
    """Two captures of each of thirty other fingers, and their labels."""
    captures = [(n, c) for n in range(100, 130) for c in simulate_finger(n, captures=1, views=[0])]
    return [fv.preprocess(c.image) for _, c in captures], [number for number, _ in captures]


@pytest.fixture(scope="session")
def trained(training_set, tmp_path_factory):
    """Gives a method by name, trained, saved and loaded if it needs that. Networks barely learn."""

    @functools.cache
    def make(name):
        kind, (sources, labels), settings = method_class(name), training_set, {}
        if not kind.trained:
            return create_method(name)
        if kind.family == "deep":
            import tiny  # with torch, which most tests do without

            views = len(tiny.VIEWS) if kind.multi_view else 1
            sources = [sources[at : at + 2 * views : 2] for at in range(8)]
            labels, settings = labels[:8], tiny.settings(name)
        path = tmp_path_factory.mktemp("model") / "model.fvm"
        fv.train(name, sources, labels, **settings).model.save(path)
        method = fv.load_model(path)
        path.unlink()
        return method

    return make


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
