from tests.fixtures.shipping import build, hub, promoted, shelf  # noqa: F401
