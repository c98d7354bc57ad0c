"""Every test here runs on SQLite without accounts, and on Postgres as an admin."""

import pytest
from fastapi.testclient import TestClient

from quantfront.cli.server import build_app
from quantfront.services import accounts

PASSWORD = "correct horse"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return None


@pytest.fixture
def app(workspace):
    return build_app(workspace)


@pytest.fixture
def stranger(app):
    return TestClient(app, base_url="http://127.0.0.1", follow_redirects=False)


@pytest.fixture
def client_of(app, workspace):
    def add(name, role):
        accounts.add_user(workspace, name, role, PASSWORD)
        headers = {"Authorization": f"Bearer {accounts.create_token(workspace, name)}"}
        return TestClient(app, base_url="http://127.0.0.1", headers=headers)

    return add


@pytest.fixture
def client(workspace, stranger, client_of):
    return client_of("admin", "admin") if accounts.login_is_required(workspace) else stranger


@pytest.fixture
def started(client, spec):
    """The address of a new search."""
    response = client.post("/api/v1/searches", json=spec)
    assert response.status_code == 201, response.text
    return response.headers["Location"]
