"""Keep hub tokens out of logs, the database and pages."""

import os
import re

_HUB_TOKEN = re.compile(r"hf_(?:oauth_[\w.-]{20,}|[A-Za-z0-9]{30,})")
_SHORTEST_SECRET = 8


def redact(text: str) -> str:
    """Hide whatever looks like a hub token, and HF_TOKEN whatever it looks like."""
    if len(own := os.environ.get("HF_TOKEN", "").strip()) >= _SHORTEST_SECRET:
        text = text.replace(own, "[hidden]")
    return _HUB_TOKEN.sub("[hidden]", text)
