import os

import pytest
from hypothesis import settings

from quantfront.services.workspace import Workspace
from quantfront.settings import Settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
for name in [name for name in os.environ if name.startswith("QUANTFRONT_")]:
    del os.environ[name]


@pytest.fixture
def workspace(tmp_path):
    allowed = (tmp_path.parent,)
    opened = Workspace(Settings(home=tmp_path / "home", allowed_paths=allowed))
    yield opened
    opened.db.engine.dispose()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A two-block Llama, trained for a moment so that it has some accuracy to lose."""
    from tests.support.models import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"), training_steps=120)
