import pytest

from quantfront.services.webhooks import outbox
from quantfront.settings import Settings
from tests.support.webhook_receiver import SECRET, Receiver


@pytest.fixture
def list_receivers(workspace):
    """Sets the workspace's receivers, as if it had been started with them."""

    def change(secret=SECRET, **urls):
        workspace.settings = Settings(
            **workspace.settings.model_dump(include={"home", "allowed_paths", "database_url"}),
            webhooks=" ".join(f"{name}={url}" for name, url in urls.items()),
            webhook_secret=secret,
            public_url="https://quantfront.example/",
        )
        outbox.register(workspace.db, urls)

    return change


@pytest.fixture
def receiver(list_receivers):
    with Receiver() as server:
        list_receivers(ci=server.url)
        yield server
