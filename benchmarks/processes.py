"""Child processes for the benchmarks: a command's time and peak memory, and a server."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psutil

from tests.support.waiting import until

QUANTFRONT = Path(sys.executable).with_name("quantfront")
# A process's peak starts from that of the process that started it, so a small one stands between.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds = time.perf_counter() - started
with open(sys.argv[1], "w") as report:
    print(usage.ru_maxrss * 1024, seconds, usage.ru_utime + usage.ru_stime, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Usage:
    peak_bytes: int
    seconds: float
    cpu_seconds: float
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return f"{self.peak_bytes / 1e6:,.0f} MB, {self.seconds:.1f} s"


def measure(
    command: Sequence[object], variables: Mapping[str, str] = {}, allowed: Collection[int] = (0,)
) -> Usage:
    """Run a command on Linux. Exits with its output unless its exit status is `allowed`.

    The peak is the kernel's high-water mark of resident memory, so no short peak is missed. It is
    the process's private memory, plus the pages of any library that another process maps too.
    """
    with tempfile.NamedTemporaryFile("r") as report:
        launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, report.name, *map(str, command)]
        ran = subprocess.run(launch, env=os.environ | variables, capture_output=True, text=True)
        if ran.returncode not in allowed:
            sys.exit(f"{ran.stdout}{ran.stderr}The command ended with status {ran.returncode}.")
        peak, seconds, cpu_seconds = report.read().split()
    return Usage(int(peak), float(seconds), float(cpu_seconds), ran.stdout, ran.stderr)


@contextmanager
def server(
    command: Sequence[object], variables: Mapping[str, str], health: str = "/healthz"
) -> Iterator[tuple[httpx2.Client, int]]:
    """Start a server on loopback, and yield a client of it and its process id."""
    from tests.support.servers import free_port  # which needs the team extra

    port = free_port()
    process = psutil.Popen(
        [*map(str, command), "--host", "127.0.0.1", "--port", str(port)],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=900, trust_env=False)

    def answers() -> bool:
        try:
            return client.get(health).is_success
        except httpx2.TransportError:
            return False

    try:
        until(answers, seconds=180)
        yield client, process.pid
    finally:
        for member in [*process.children(recursive=True), process]:
            member.kill()
