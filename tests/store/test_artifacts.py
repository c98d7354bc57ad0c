"""What is read back from the artifact folder is verified."""

import os
import time

import pytest

from quantfront.core.evaluation.outcomes import Chunk, ChunkRef, Item
from quantfront.core.jobs.messages import Checkpoint
from quantfront.core.search.spec import ModelSource
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront.store.artifacts.cache import sha256
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.checkpoint_files import describe_files

KEY = "ab" * 32
RIGHT, WRONG = (Chunk(passages=(marks,), finite=True) for marks in ("1111", "0000"))


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(tmp_path / "artifacts")


def only_file(artifacts):
    (path,) = artifacts.root.rglob("*.json")
    return path


@pytest.mark.parametrize(
    "content", [b"", b'{"passages":["11', b'{"passages":["0000"],"finite":true}']
)
def test_a_damaged_chunk_is_a_miss_and_saving_it_again_repairs_it(artifacts, content):
    ref = artifacts.save_chunk(KEY, RIGHT)
    only_file(artifacts).write_bytes(content)
    assert not artifacts.has_chunk(KEY)
    with pytest.raises(ArtifactError, match="changed"):
        artifacts.chunk(ref)
    artifacts.save_chunk(KEY, RIGHT)
    assert (artifacts.chunk_ref(KEY), artifacts.chunk(ref)) == (ref, RIGHT)


def test_a_chunk_without_its_own_digest_is_read_by_reference_but_not_reused(artifacts):
    content = RIGHT.model_dump_json(exclude_defaults=True)
    (artifacts.root / "outcomes" / "ab").mkdir(parents=True)
    (artifacts.root / "outcomes" / "ab" / f"{KEY}.json").write_text(content)
    older = ChunkRef(key=KEY, digest=sha256(content))
    assert not artifacts.has_chunk(KEY)
    newer = artifacts.save_chunk(KEY, WRONG)
    assert (artifacts.chunk(older), artifacts.chunk(newer)) == (RIGHT, WRONG)


def test_two_results_under_one_key_stay_apart_until_one_is_damaged(artifacts):
    refs = [artifacts.save_chunk(KEY, chunk) for chunk in (RIGHT, WRONG)]
    assert list(map(artifacts.chunk, refs)) == [RIGHT, WRONG]
    next(artifacts.root.rglob(f"*.{refs[0].digest}.json")).write_bytes(b"")
    assert list(map(artifacts.chunk, refs)) == [WRONG, WRONG]


def test_importing_items_again_repairs_them(artifacts):
    items = [Item(id="quiz/1", value=1)]
    ref = artifacts.save_items(items)
    path = only_file(artifacts)
    path.write_text(path.read_text().replace("1.0", "0.0"))
    assert artifacts.save_items(items) == ref
    assert list(artifacts.items([ref])) == items


@pytest.mark.parametrize("content", [b'["one", "tw', b'["one", "six"]', b"\xff\xfe\xfd"])
def test_damaged_text_is_refused_until_it_is_saved_again(artifacts, content):
    key = artifacts.save_text(["one", "two"])
    only_file(artifacts).write_bytes(content)
    with pytest.raises(ArtifactError, match="changed"):
        artifacts.text(key)
    assert artifacts.text(artifacts.save_text(["one", "two"])) == ["one", "two"]


def test_a_damaged_upload_is_refused_until_it_is_uploaded_again(artifacts):
    path = artifacts.save_upload("quiz.csv", b"question,answer")
    path.write_bytes(b"question")
    with pytest.raises(ArtifactError, match="Upload it again"):
        artifacts.use_upload(path)
    artifacts.use_upload(artifacts.save_upload("quiz.csv", b"question,answer"))
    assert path.read_bytes() == b"question,answer"


@pytest.fixture
def checkpoint(artifacts, tmp_path):
    """It is exported under the strictest umask."""
    umask = os.umask(0o077)
    try:
        artifacts.root.mkdir()
        (draft := tmp_path / "draft").mkdir()
        (draft / "config.json").write_text('{"rope_theta": 1}')
        (draft / "model.safetensors").write_bytes(bytes(1000))
        made = Checkpoint(
            folder="key-1", files=describe_files(draft), findings=(), calibration_tokens=0
        )
        artifacts.keep_checkpoint(draft, made)
    finally:
        os.umask(umask)
    return made


def test_other_users_can_read_a_checkpoint(artifacts, checkpoint):
    folder = artifacts.checkpoint_folder(checkpoint)
    paths = (artifacts.root, folder.parent, folder, *folder.iterdir())
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o711, 0o711, 0o755, 0o644, 0o644]


def test_an_edit_that_keeps_size_and_time_is_noticed_and_only_touched_files_are_read(
    artifacts, checkpoint, monkeypatch
):
    def damage_and_reads():
        time.sleep(0.1)  # the digest of a file that was only just written is not remembered
        read.clear()
        return artifacts.damage(checkpoint), read

    def record_and_open(blobs, key):
        if key.startswith("checkpoints/"):
            read.append(key.rpartition("/")[2])
        return open_blob(blobs, key)

    read, open_blob = [], LocalBlobs.open
    monkeypatch.setattr(LocalBlobs, "open", record_and_open)
    assert damage_and_reads() == (None, ["config.json", "model.safetensors"])
    assert damage_and_reads() == (None, [])
    weights = artifacts.checkpoint_folder(checkpoint) / "model.safetensors"
    before = weights.stat()
    weights.write_bytes(b"1" * 1000)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = "model.safetensors has changed since the export."
    assert damage_and_reads() == (changed, ["model.safetensors"])
    assert damage_and_reads() == (changed, [])
    weights.write_bytes(bytes(1000))
    assert damage_and_reads() == (None, ["model.safetensors"])


def test_an_added_or_missing_file_is_noticed(artifacts, checkpoint):
    folder = artifacts.checkpoint_folder(checkpoint)
    (folder / "chat_template.jinja").touch()
    assert artifacts.damage(checkpoint) == "'chat_template.jinja' was added after the export."
    (folder / "config.json").unlink()
    assert artifacts.damage(checkpoint) == "config.json is missing."


def test_a_build_whose_record_was_altered_is_not_reused(artifacts, checkpoint):
    assert list(artifacts.earlier_builds("key-")) == [checkpoint]
    (record,) = artifacts.root.glob("checkpoints/*.json")
    record.write_text(checkpoint.model_copy(update={"calibration_tokens": 9}).model_dump_json())
    assert list(artifacts.earlier_builds("key-")) == []


def test_a_damaged_block_is_a_miss_and_is_stored_again(tmp_path):
    source = ModelSource(name="a/b", revision="r", local=False)
    entry, made = Artifacts(tmp_path / "store").block(source, "key"), tmp_path / "made"
    assert entry.read() is None
    made.write_bytes(b"weights")
    stored = entry.write(made)
    assert (entry.read(), stored.path.read_bytes()) == (stored, b"weights")

    stored.path.write_bytes(b"wEights")
    assert entry.read() is None
    made.write_bytes(b"weights")
    assert entry.write(made) == entry.read() == stored
    entry.delete()
    assert entry.read() is None


def test_removing_a_checkpoint_that_was_moved_and_linked_takes_only_the_link(
    artifacts, checkpoint, tmp_path
):
    folder = artifacts.checkpoint_folder(checkpoint)
    folder.symlink_to(folder.rename(tmp_path / "other-disk"))
    artifacts.remove_checkpoint(checkpoint)
    assert list(folder.parent.iterdir()) == []
    assert describe_files(tmp_path / "other-disk") == checkpoint.files
