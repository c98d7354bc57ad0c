"""The commands with which a worker starts an inference server."""

import os
import shlex
import shutil

# For each runtime: the operator's variable, and its default. The model's folder is put after it.
COMMANDS = {
    "vllm": ("QUANTFRONT_VLLM_COMMAND", "vllm serve"),
    "sglang": ("QUANTFRONT_SGLANG_COMMAND", "sglang serve --model-path"),
}


def server_command(runtime: str) -> list[str]:
    variable, default = COMMANDS[runtime]
    return shlex.split(os.environ.get(variable) or default)


def can_start(runtime: str) -> bool:
    """True if the command that starts this runtime is on this machine's PATH."""
    return runtime in COMMANDS and bool(shutil.which(next(iter(server_command(runtime)), "")))


def why_cannot_start(runtime: str, label: str) -> str:
    """A message for a machine that lacks the runtime, which `label` names."""
    if runtime not in COMMANDS:
        return f"A worker can start only vLLM and SGLang, not {label}."
    return f"{label} is not on the PATH. Install it, or set {COMMANDS[runtime][0]}."
