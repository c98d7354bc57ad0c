"""Which of the package's optional extras are installed, and how to install a missing one."""

import json
import shlex
import sys
from importlib.metadata import distribution
from importlib.util import find_spec


def can_run_jobs() -> bool:
    """Return True if the packages of the `worker` extra are installed."""
    return all(map(find_spec, ("torch", "transformers", "modelopt", "lm_eval")))


def how_to_install(extra: str) -> str:
    """Return a sentence with the pip command that adds `extra`.

    The command installs from where this copy of Quantfront came from, because a package index may
    hold an unrelated package of the same name.
    """
    origin = json.loads(distribution("quantfront").read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):
        return f"In a checkout, run: pip install '.[{extra}]'"
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if origin.get("dir_info", {}).get("editable"):
        requirement = ["-e", f"{url.removeprefix('file://')}[{extra}]"]
    else:
        requirement = [f"quantfront[{extra}] @ {url}"]
    return f"Run: {shlex.join([sys.executable, '-m', 'pip', 'install', *requirement])}"


NO_WORKER = f"Running jobs needs the worker extra. {how_to_install('worker')}"
NO_WORKER_HERE = f"{NO_WORKER}\nOr give --server URL, to use a server's workers."
