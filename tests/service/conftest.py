import pytest
from fastapi.testclient import TestClient

from quantfront.cli.server import build_app


@pytest.fixture
def client(workspace):
    return TestClient(build_app(workspace), base_url="http://127.0.0.1")


@pytest.fixture
def spec(tmp_path):
    """Its model is enough to be accepted. Scripted workers never open it."""
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "model.safetensors").touch()
    return {
        "model": str(folder),
        "objective": "memory",
        "family": "w4a16-nvfp4",
        "benchmarks": [{"name": "python-docs", "passages": 20}],
    }


@pytest.fixture
def started(client, spec):
    """The address of a new search."""
    response = client.post("/api/v1/searches", json=spec)
    assert response.status_code == 201, response.text
    return response.headers["Location"]
