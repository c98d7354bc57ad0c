"""Peak memory and time of a pull as the file grows, beside huggingface_hub's own downloader.

Both fetch the same file from one `quantfront serve` on loopback, and both verify its SHA-256 and
flush it to disk. It needs Linux, and twice the largest size on disk.

Usage: python -m benchmarks.pull_memory
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quantfront.core.jobs.messages import Checkpoint
from quantfront.services.actors import local_user
from quantfront.services.searches import lifecycle
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.checkpoint_files import describe_files
from quantfront.store.models import CandidateRow
from tests.support.scripted import Scripted, scripted_spec
from tests.support.waiting import until
from tests.support.workers import drain

MEGABYTES = (40, 400, 4000)
CANDIDATE = 2
SERVE = "from quantfront.cli.main import app; app(['serve', '--port', '0'])"
OURS = f"""
from quantfront.client import Client
Client(url).pull({CANDIDATE}, folder)
"""
PEER = f"""
import hashlib, os
from huggingface_hub.file_download import http_get
with open(folder + "/model.safetensors", "w+b") as file:
    address = url + "/api/v1/candidates/{CANDIDATE}/files/model.safetensors"
    http_get(address, file, headers={{"Range": "bytes=0-"}})
    file.seek(0)
    os.fsync(file.fileno())
    assert hashlib.file_digest(file, "sha256").hexdigest() == sha256
"""


def give_checkpoint(workspace: Workspace, megabytes: int) -> Checkpoint:
    """Make the candidate's checkpoint one file of the given size."""
    folder, block = workspace.artifacts.root / f"of-{megabytes}", os.urandom(10**6)
    folder.mkdir()
    with (folder / "model.safetensors").open("wb") as stream:
        stream.writelines([block] * megabytes)
    files = describe_files(folder)
    checkpoint = Checkpoint(folder=folder.name, files=files, findings=(), calibration_tokens=0)
    workspace.artifacts.keep_checkpoint(folder, checkpoint)
    with workspace.db.write() as session:
        session.get_one(CandidateRow, CANDIDATE).checkpoint = checkpoint
    return checkpoint


@contextmanager
def server(home: Path) -> Iterator[tuple[str, int]]:
    """Yield a server's URL and process id."""
    log, environment = home / "serve.log", os.environ | {"QUANTFRONT_HOME": str(home)}
    with log.open("w") as output:
        process = subprocess.Popen([sys.executable, "-c", SERVE], env=environment, stderr=output)
    try:
        yield until(lambda: re.search(r"(http://[\d.:]+),", log.read_text()))[1], process.pid
    finally:
        process.terminate()
        process.wait()


def peak_megabytes(status: str) -> float:
    """Read a process's peak memory from its /proc status. `ru_maxrss` would count its parent's."""
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def measure(code: str, url: str, folder: Path, sha256: str) -> tuple[float, float]:
    """Run a download in a new process, and return its peak megabytes and its seconds."""
    program = f"import sys; url, folder, sha256 = sys.argv[1:]{code}"
    program += "print(open('/proc/self/status').read())"
    environment = os.environ | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    folder.mkdir()
    started = time.perf_counter()
    status = subprocess.check_output(
        [sys.executable, "-c", program, url, folder, sha256], env=environment, text=True
    )
    seconds = time.perf_counter() - started
    shutil.rmtree(folder)
    return peak_megabytes(status), seconds


def main() -> None:
    print("| File | Pull | huggingface_hub | Memory ratio | Time ratio | Server's peak |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        workspace = Workspace(Settings(home=home))
        spec = scripted_spec(home) | {"recipes": ["fp8"], "budget": {"candidates": 0}}
        lifecycle.create_or_resume(workspace, local_user(), parse_spec(spec), home)
        drain(workspace, Scripted())
        with server(home) as (url, process_id):
            for megabytes in MEGABYTES:
                checkpoint = give_checkpoint(workspace, megabytes)
                sha256 = checkpoint.files["model.safetensors"].sha256
                ours, peer = (measure(code, url, home / "out", sha256) for code in (OURS, PEER))
                served = peak_megabytes(Path(f"/proc/{process_id}/status").read_text())
                cells = [f"{memory:.0f} MB, {seconds:.1f} s" for memory, seconds in (ours, peer)]
                cells += [f"{mine / theirs:.2f}" for mine, theirs in zip(ours, peer, strict=True)]
                print(f"| {megabytes:,} MB | {' | '.join(cells)} | {served:.0f} MB |", flush=True)
                workspace.artifacts.remove_checkpoint(checkpoint)


if __name__ == "__main__":
    main()
