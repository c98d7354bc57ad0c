"""Start vLLM or SGLang on this worker's loopback interface, and stop it afterwards."""

import os
import re
import shlex
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx2
import torch

from quantfront.core.deployment.destination import Destination
from quantfront.core.evaluation.serving import TENSOR_PARALLEL_FLAGS, Endpoint
from quantfront.core.evaluation.speed_ranking import CPU
from quantfront.server_commands import server_command
from quantfront_worker.serving.server import Busy, Server, ServerError, Unreachable

_START_SECONDS = 3600
_STOP_SECONDS = 60
_WEIGHTS = re.compile(r"Model loading took ([\d.]+) GiB")
_RANKS = re.compile(rf"(?:{'|'.join(TENSOR_PARALLEL_FLAGS)})\W(\d+)")
_ERROR = re.compile(r"\w*(Error|Exception): .*|error: .*")


class NotStarted(ServerError):
    """The server exited before it was ready."""


@contextmanager
def started(destination: Destination, folder: Path, flags: Sequence[str]) -> Iterator[Server]:
    """Run the runtime on `folder` for the duration of the block.

    It stays in the step's process group, so it is killed with the job if the worker dies.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    label, program = destination.label, server_command(destination.runtime)
    command = [*program, str(folder), "--host", "127.0.0.1", "--port", str(port), *flags]
    print(shlex.join(command))
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env={"VLLM_NO_USAGE_STATS": "1"} | os.environ,
    )
    errors: list[str] = []
    sizes: list[float] = []
    reader = threading.Thread(target=_relay_output, args=(process, errors, sizes), daemon=True)
    reader.start()
    server = Server(Endpoint(name="", url=f"http://127.0.0.1:{port}"), folder)
    try:
        with closing(server.http):
            if not _is_up(server, process):
                if process.poll() is None:
                    raise Busy(f"{label} was still loading after {_START_SECONDS // 60} minutes.")
                reader.join(1)
                raise NotStarted(
                    f"{label} did not start. {errors[0] if errors else 'See the log.'}"
                )
            ranks = int(_RANKS.findall(" ".join(flags))[-1])
            server.gpus = ranks if os.environ.get("CUDA_VISIBLE_DEVICES") else None
            server.gpu_name = torch.cuda.get_device_name() if torch.cuda.is_available() else CPU
            server.weights_bytes = round(sizes[0] * 2**30 * ranks) if sizes else None
            yield server
    except Unreachable as error:
        if isinstance(error, Busy) and process.poll() is None:
            raise
        # On loopback there is no network to blame, so the server has died.
        raise ServerError(f"{label} stopped answering. {errors[0] if errors else error}") from error
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
        process.kill()
        process.wait()


def _is_up(server: Server, process: "subprocess.Popen[str]") -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if server.http.get("/health", timeout=5).is_success:
                return True
        time.sleep(0.5)
    return False


def _relay_output(process: "subprocess.Popen[str]", errors: list[str], sizes: list[float]) -> None:
    """Copy the output to the job's log, and collect errors and vLLM's weight sizes in GiB."""
    for line in process.stdout or ():
        print(line, end="")
        if (found := _ERROR.search(line)) and "WARNING" not in line:
            errors.append(found[0][:400])
        if found := _WEIGHTS.search(line):
            sizes.append(float(found[1]))
