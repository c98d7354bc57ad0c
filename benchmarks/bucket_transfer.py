"""Time and peak memory of moving a generated checkpoint to a bucket and back, beside boto3 alone.

boto3 uploads and downloads the files one after another with its default settings, and verifies no
SHA-256. Quantfront does what a job does: `keep_checkpoint`, and then on an empty cache
`checkpoint_folder` and `damage`, which verify every file. Each run is a new process, the two sides
take turns, and the table has medians. It needs Linux, and SeaweedFS's `weed` on the PATH.

Usage: python -m benchmarks.bucket_transfer [REPEATS] [MEGABYTES ...]
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.processes import measure
from quantfront.core.jobs.messages import Checkpoint
from quantfront.store.checkpoint_files import describe_files
from tests.support.servers import S3

SHARDS = 4
# Both sides import the same modules, so that their memory differs only by what they do.
PROGRAM = """
import json, sys, time
from pathlib import Path
import boto3
from quantfront.core.jobs.messages import Checkpoint
from quantfront.store.artifacts import Artifacts, Location

side, url, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
checkpoint = Checkpoint.model_validate_json(sys.argv[4])
bucket, prefix = url.removeprefix("s3://").split("/")
if side == "ours":
    builder, scorer = (
        Artifacts.at(Location(root=folder / name, bucket_url=url, cache_bytes=10**11))
        for name in ("builder", "scorer")
    )
else:
    client = boto3.client("s3")
start = time.perf_counter()
if side == "ours":
    builder.keep_checkpoint(folder / "export", checkpoint)
    uploaded = time.perf_counter()
    scorer.checkpoint_folder(checkpoint)
    assert scorer.damage(checkpoint, afresh=True) is None
else:
    for name in checkpoint.files:
        client.upload_file(str(folder / "export" / name), bucket, f"{prefix}/{name}")
    uploaded = time.perf_counter()
    for name in checkpoint.files:
        client.download_file(bucket, f"{prefix}/{name}", str(folder / name))
end = time.perf_counter()
print(json.dumps([uploaded - start, end - uploaded, end - start]))
"""


def generate(folder: Path, megabytes: int) -> Checkpoint:
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    for shard in range(SHARDS):
        with (folder / f"model-{shard}.safetensors").open("wb") as stream:
            stream.writelines([os.urandom(10**6)] * (megabytes // SHARDS))
    return Checkpoint(folder="a", files=describe_files(folder), findings=(), calibration_tokens=0)


def transfer(side: str, source: Path, checkpoint: Checkpoint) -> list[float]:
    """Return the seconds up, down and in all, and the peak megabytes, on a new server."""
    folder = source.with_name("run")
    shutil.copytree(source, folder / "export", copy_function=os.link)
    with S3() as server:
        arguments = [side, server.new_url(), str(folder), checkpoint.model_dump_json()]
        usage = measure([sys.executable, "-c", PROGRAM, *arguments], server.environment)
    shutil.rmtree(folder)
    print(side, usage, file=sys.stderr, flush=True)
    return [*json.loads(usage.stdout), usage.peak_bytes / 1e6]


def main(repeats: int = 3, *sizes: int) -> None:
    print("| Checkpoint | Side | Up | Down | Both | Peak memory |\n|---|---|---|---|---|---|")
    for megabytes in sizes or (500, 2000):
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint = generate(source := Path(scratch, "source"), megabytes)
            runs = [
                [transfer(side, source, checkpoint) for side in ("boto3", "ours")]
                for _ in range(repeats)
            ]
        peer, ours = (
            list(map(median, zip(*side, strict=True))) for side in zip(*runs, strict=True)
        )
        for name, (*seconds, peak) in (("boto3", peer), ("Quantfront", ours)):
            times = " | ".join(f"{each:.1f} s" for each in seconds)
            print(f"| {megabytes:,} MB | {name} | {times} | {peak:.0f} MB |")
        ratios = " | ".join(f"{a / b:.2f}" for a, b in zip(ours, peer, strict=True))
        print(f"| {megabytes:,} MB | Ratio | {ratios} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
