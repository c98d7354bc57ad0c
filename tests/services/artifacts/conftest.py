from tests.fixtures.shipping import build, promoted, shelf  # noqa: F401
