"""A machine's cache of files from a bucket."""

import subprocess
import sys

import pytest

from quantfront.store.artifacts.copies import LocalCopies
from quantfront.store.checkpoint_files import files_in

JOB = """
import sys
from pathlib import Path
from quantfront.store.artifacts.copies import LocalCopies
copies = LocalCopies(Path(sys.argv[1]), 250)
copies.hold({"blocks/m/a": 100})
copies.temporary().write_text("half a download")
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def use(tmp_path):
    """Starts a job that uses files of 100 bytes. The job ends when its cache object is dropped."""

    def run(*keys):
        copies = LocalCopies(tmp_path, 250)
        for key in keys:
            copies.hold({key: 100})
            if not (tmp_path / key).exists():
                (path := copies.temporary()).write_bytes(bytes(100))
                copies.place(key, path)
        return copies

    return run


def cached(root):
    return [name for name in files_in(root) if not name.startswith(("holders/", "copies.lock"))]


def test_the_least_recently_used_copy_is_evicted(use, tmp_path):
    for key in ("blocks/m/a", "checkpoints/c/b", "blocks/m/a", "blocks/m/c"):
        use(key)
    assert cached(tmp_path) == ["blocks/m/a", "blocks/m/c"]
    assert not (tmp_path / "checkpoints" / "c").exists()


def test_a_job_may_pass_the_limit_until_it_ends(use, tmp_path):
    job = use(*(f"blocks/m/{name}" for name in "abcd"))
    use().make_room()
    assert len(cached(tmp_path)) == 4
    del job
    use().make_room()
    assert len(cached(tmp_path)) == 2


def test_a_full_disk_evicts_all_but_what_is_in_use(use, tmp_path):
    use("blocks/m/a")
    use("blocks/m/b").make_room(10**18)
    assert cached(tmp_path) == ["blocks/m/b"]


def test_an_upload_is_kept_while_a_request_may_read_it(use, tmp_path):
    use("uploads/0/a.csv").make_room(10**18)
    assert cached(tmp_path) == ["uploads/0/a.csv"]


def test_another_process_holds_its_copies_until_it_is_killed(use, tmp_path):
    use("blocks/m/a")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", JOB, tmp_path], **pipes) as job:
        assert job.stdout.readline()
        use().make_room(10**18)
        use().drop("blocks/m")
        assert cached(tmp_path) == ["blocks/m/a"]
        job.kill()
    use().make_room(10**18)
    assert list(files_in(tmp_path)) == ["copies.lock"]
