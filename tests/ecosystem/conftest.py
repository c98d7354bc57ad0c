import pytest

from quantfront.services import reading, searches
from quantfront.services.actors import local_user
from quantfront.services.validation import parse_spec
from tests.support.scripted import Scripted
from tests.support.workers import drain


@pytest.fixture
def searched(workspace, spec):
    """A finished search, in the home that `cli` uses."""

    def run(**changes):
        key = searches.create(workspace, local_user(), parse_spec(spec | changes))
        drain(workspace, Scripted())
        return reading.get_search(workspace, key)

    return run
