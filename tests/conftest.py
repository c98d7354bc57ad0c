import functools
import os
import signal

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from quantfront.cli.main import app
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from tests.support.scripted import scripted_spec

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
for name in [name for name in os.environ if name.startswith("QUANTFRONT_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    from tests.support import servers  # the engine's tests run without the team extra

    with servers.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    from tests.support import servers

    with servers.Redis() as server:
        yield server


@pytest.fixture
def database_url():
    """None is the embedded SQLite. Folders and modules override this."""


@pytest.fixture
def workspace(tmp_path, database_url):
    home, allowed = tmp_path / "home", (tmp_path.parent,)
    opened = Workspace(Settings(home=home, allowed_paths=allowed, database_url=database_url))
    yield opened
    opened.db.engine.dispose()


@pytest.fixture
def spec(tmp_path):
    return scripted_spec(tmp_path)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A two-block Llama, trained for a moment so that it has some accuracy to lose."""
    from tests.support.models import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"), training_steps=120)


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    """Untrained tiny models, by architecture."""
    from tests.support.models import ARCHITECTURES, save_tiny_model

    @functools.cache
    def saved(name):
        return save_tiny_model(tmp_path_factory.mktemp(name), 0, name, **ARCHITECTURES[name])

    return saved


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTFRONT_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False
    )
