"""Keep tokens, keys and webhooks' secrets out of logs, the database and pages."""

import os
import re

ENDPOINT_KEY = "QUANTFRONT_ENDPOINT_KEY_"

_HUB_TOKEN = re.compile(r"hf_(?:oauth_[\w.-]{20,}|[A-Za-z0-9]{30,})")
_WEBHOOK_SECRET = re.compile(r"whsec_[A-Za-z0-9+/]{20,}=*")
_SECRET_VARIABLES = ("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SHORTEST_SECRET = 8


def endpoint_key_variable(name: str) -> str:
    """Return the name of the environment variable that holds an endpoint's API key."""
    return ENDPOINT_KEY + name.upper().replace("-", "_")


def redact(text: str) -> str:
    """Mask what is shaped like a hub token or webhook secret, and this environment's secrets."""
    endpoint_keys = [name for name in os.environ if name.startswith(ENDPOINT_KEY)]
    for name in (*_SECRET_VARIABLES, *endpoint_keys):
        secret = os.environ.get(name, "").strip()
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    return _WEBHOOK_SECRET.sub("[hidden]", _HUB_TOKEN.sub("[hidden]", text))
