"""Keep hub tokens out of logs, the database and pages."""

import re

from huggingface_hub import get_token

_HUB_TOKEN = re.compile(r"hf_[A-Za-z0-9]{30,}")
_SHORTEST_SECRET = 8


def redact(text: str) -> str:
    """Hide whatever looks like a hub token, and this machine's own whatever it looks like."""
    if len(own := get_token() or "") >= _SHORTEST_SECRET:
        text = text.replace(own, "[hidden]")
    return _HUB_TOKEN.sub("[hidden]", text)
