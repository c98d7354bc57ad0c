"""The client's calls that help to write a spec."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from quantfront import schemas
from quantfront.client.connection import ApiError, Connection


class SpecCalls(Connection):
    """Plans, surveys and uploads."""

    def plan(self, spec: Mapping[str, Any], *, wait: float = 600) -> schemas.Plan:
        """Estimate a recipe's cost. Waits up to `wait` seconds for a worker to read the config."""
        deadline = time.monotonic() + wait
        while (response := self._send("POST", "/plans", json=dict(spec))).status_code == 202:
            job = self._parse(schemas.Job, response.text)
            if time.monotonic() > deadline:
                raise ApiError(202, "pending", f"Job {job.id} has not ended. {job.stuck or ''}")
            time.sleep(0.5)
        return self._parse(schemas.Plan, response.text)

    def survey(self, path: str) -> schemas.Survey:
        """List what a folder of earlier quantization work on the server holds."""
        return self._call(schemas.Survey, "POST", "/surveys", json={"path": path})

    def upload(self, file: Path | str) -> str:
        """Store a file of questions or text, and return the path by which a spec can name it."""
        return self._upload(schemas.Upload, "/uploads", [("file", Path(file))], {}).path
