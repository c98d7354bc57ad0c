import gc
import os
import shutil

import pytest
from argon2 import PasswordHasher
from hypothesis import settings

from quantfront.services.accounts import users
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from tests.support import lock_watch
from tests.support.scripted import scripted_spec

pytest_plugins = ["tests.fixtures.api", "tests.fixtures.commands", "tests.fixtures.engine"]

gc.set_threshold(50_000)  # collecting at the default rate adds seconds to torch's import
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
for name in [name for name in os.environ if name.startswith(("QUANTFRONT_", "AWS_"))]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "slow" or item.get_closest_marker("real_model"):
            item.add_marker(pytest.mark.slow)
        if "s3_server" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Importing torch makes a million objects, which every garbage collection would visit."""
    gc.freeze()


@pytest.fixture(autouse=True)
def freeze_what_earlier_tests_left():
    """A build collects garbage after each block, and would visit every later import's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_blob_access_under_a_lock(monkeypatch):
    """Fail any test in which the artifact store is used inside a write transaction."""
    with lock_watch.watching(monkeypatch) as offences:
        yield
    assert not offences, offences[0]


def pytest_generate_tests(metafunc):
    """A test that is marked `both_databases` runs on each, unless it names its own."""
    marked = metafunc.definition.get_closest_marker("both_databases")
    named = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if marked and "database_url" in metafunc.fixturenames and "database_url" not in named:
        metafunc.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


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


@pytest.fixture(scope="session")
def s3_server():
    from tests.support import servers

    with servers.S3() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An S3 server on loopback, which boto3 uses in this process and in those that it starts."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture
def database_url(request):
    """None is the embedded SQLite."""
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return None


@pytest.fixture(scope="session", autouse=True)
def quick_password_hashes():
    """Argon2's default settings take a quarter of a second for each password."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(users, "hasher", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))
        yield


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """A migrated SQLite file, which is quicker to copy than to make."""
    opened = Workspace(Settings(home=tmp_path_factory.mktemp("empty")))
    opened.db.engine.dispose()
    return opened.settings.embedded_database


@pytest.fixture
def workspace(tmp_path, database_url, empty_database):
    home, allowed = tmp_path / "home", (tmp_path.parent,)
    if not (database_url or home.exists()):
        home.mkdir()
        shutil.copy(empty_database, home)
    opened = Workspace(Settings(home=home, allowed_paths=allowed, database_url=database_url))
    yield opened
    opened.db.engine.dispose()


@pytest.fixture
def spec(tmp_path):
    return scripted_spec(tmp_path)
