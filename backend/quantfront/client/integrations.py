"""The client's calls that take any checkpoint into a runtime."""

from collections.abc import Iterator, Mapping
from typing import Any

from quantfront import schemas
from quantfront.client.connection import Connection
from quantfront.core.checkpoints.integration import Outcome


class IntegrationCalls(Connection):
    """Inspections, integrations and their verification."""

    def inspect(self, request: Mapping[str, Any]) -> schemas.InspectionResult:
        """Assess whether a runtime can load a checkpoint on the server."""
        return self._call(schemas.InspectionResult, "POST", "/inspections", json=dict(request))

    def adapt(self, request: Mapping[str, Any], *, key: str | None = None) -> schemas.Integration:
        """Start integrating an inspected checkpoint into a runtime."""
        return self._create(schemas.Integration, "/integrations", dict(request), key)

    def integration(self, integration_id: int) -> schemas.Integration:
        return self._call(schemas.Integration, "GET", f"/integrations/{integration_id}")

    def integrations(self) -> Iterator[schemas.Integration]:
        return self._pages(schemas.Page[schemas.Integration], "/integrations", {})

    def integration_plan(self, integration_id: int) -> str:
        """Return an integration's plan as Markdown."""
        return self._send("GET", f"/integrations/{integration_id}/plan").text

    def verify(self, integration_id: int, options: Mapping[str, Any] | None = None) -> schemas.Job:
        """Queue a job that checks that an integrated checkpoint's quantization takes effect."""
        path = f"/integrations/{integration_id}/verify"
        return self._call(schemas.Job, "POST", path, json=dict(options or {}))

    def choose(self, integration_id: int, outcome: Outcome, note: str = "") -> schemas.Integration:
        """End an integration: adopt the checkpoint, skip quantization, or revise and retry."""
        path, body = f"/integrations/{integration_id}/choice", {"outcome": outcome, "note": note}
        return self._call(schemas.Integration, "POST", path, json=body)
