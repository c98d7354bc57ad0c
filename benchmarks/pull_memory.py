"""Peak memory and time of a pull as the file grows, beside huggingface_hub's own downloader.

Both fetch the same file from one `quantfront serve` on loopback, and both verify its SHA-256 and
flush it to disk. It needs Linux, and twice the largest size on disk.

Usage: python -m benchmarks.pull_memory
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import QUANTFRONT, Usage, measure, server
from quantfront.core.jobs.messages import Checkpoint
from quantfront.services.actors import local_user
from quantfront.services.searches import lifecycle
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.checkpoint_files import describe_files
from quantfront.store.models import CandidateRow
from tests.support.scripted import Scripted, scripted_spec
from tests.support.workers import drain

MEGABYTES = (40, 400, 4000)
CANDIDATE = 2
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


def peak_megabytes(process_id: int) -> float:
    """The peak memory of a process that is still running."""
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def download(code: str, url: str, folder: Path, sha256: str) -> Usage:
    program = f"import sys; url, folder, sha256 = sys.argv[1:]{code}"
    folder.mkdir()
    quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    usage = measure([sys.executable, "-c", program, url, folder, sha256], quiet)
    shutil.rmtree(folder)
    return usage


def main() -> None:
    print("| File | Pull | huggingface_hub | Memory ratio | Time ratio | Server's peak |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        workspace = Workspace(Settings(home=home))
        spec = scripted_spec(home) | {"recipes": ["fp8"], "budget": {"candidates": 0}}
        lifecycle.create_or_resume(workspace, local_user(), parse_spec(spec), home)
        drain(workspace, Scripted())
        with server([QUANTFRONT, "serve"], {"QUANTFRONT_HOME": scratch}) as (client, process_id):
            url = str(client.base_url).rstrip("/")
            for megabytes in MEGABYTES:
                checkpoint = give_checkpoint(workspace, megabytes)
                sha256 = checkpoint.files["model.safetensors"].sha256
                ours, peer = (download(code, url, home / "out", sha256) for code in (OURS, PEER))
                print(
                    f"| {megabytes:,} MB | {ours} | {peer} "
                    f"| {ours.peak_bytes / peer.peak_bytes:.2f} "
                    f"| {ours.seconds / peer.seconds:.2f} | {peak_megabytes(process_id):.0f} MB |",
                    flush=True,
                )
                workspace.artifacts.remove_checkpoint(checkpoint)


if __name__ == "__main__":
    main()
