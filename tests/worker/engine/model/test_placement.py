"""A worker's slots, for GPUs that are only described."""

import pytest

from quantfront.services.errors import InvalidInput
from quantfront_worker.jobs import devices


@pytest.fixture
def four_gpus(tmp_path, monkeypatch):
    lines = "".join(
        f"echo '{i}, GPU-{i}{i}, NVIDIA H100 80GB HBM3, 81559, 9.0'\n" for i in range(4)
    )
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{lines}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "version", lambda package: "1.0")


def test_one_slot_per_gpu_or_named_set(four_gpus, monkeypatch):
    def planned(*sets, **options):
        stations = devices.plan_slots("host", sets, **options)
        return {each.slot.name.partition("/")[2]: each.visible_devices for each in stations}

    assert planned() == {f"gpu{i}": f"GPU-{i}{i}" for i in range(4)}
    assert planned("big=0, 1", "small=3") == {"big": "GPU-00,GPU-11", "small": "GPU-33"}
    assert planned(cpu=True) == {"cpu": ""}
    assert devices.plan_slots(None, ["big=0,1"])[0].slot.memory_bytes == 2 * 81559 * 2**20
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    assert planned() == {"gpu2": "GPU-22"}


@pytest.mark.parametrize("sets", [["0,1"], ["a=9"], ["a=0,1", "b=1"], ["a=0", "a=1"]])
def test_a_faulty_set_is_refused(four_gpus, sets):
    with pytest.raises(InvalidInput, match="--slot"):
        devices.plan_slots(None, sets)
