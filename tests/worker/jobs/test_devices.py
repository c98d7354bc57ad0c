"""Slots, from a stand-in for nvidia-smi and for a container's files."""

import pytest

from quantfront.interop.errors import ComputationError
from quantfront.services.errors import InvalidInput
from quantfront_worker import main_memory
from quantfront_worker.jobs import devices
from quantfront_worker.steps.__main__ import _keep_to

NVIDIA_SMI = """#!/bin/sh
if [ "$1" = -L ]; then
echo "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-aaaa-1)
  MIG 3g.40gb     Device  0: (UUID: MIG-cccc-3)
  MIG 1g.10gb     Device  1: (UUID: MIG-dddd-4)
GPU 1: NVIDIA A100-SXM4-80GB (UUID: GPU-bbbb-2)"
else
echo "0, GPU-aaaa-1, NVIDIA A100-SXM4-80GB, 81920, 8.0
1, GPU-bbbb-2, NVIDIA A100-SXM4-80GB, 81920, 8.0"
fi
"""


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "version", lambda _: "1.0")


@pytest.fixture
def four_gpus(gpus, tmp_path):
    lines = (f"echo '{i}, GPU-{i}{i}, NVIDIA H100 80GB HBM3, 81559, 9.0'" for i in range(4))
    (tmp_path / "nvidia-smi").write_text("\n".join(["#!/bin/sh", *lines]))


def planned(*sets, **options):
    slots = devices.plan_slots("host", sets, **options)
    return {each.visible_devices: each.slot.memory_bytes for each in slots}


def test_one_slot_per_gpu_or_named_set(four_gpus, monkeypatch):
    each = 81559 * 2**20
    assert planned() == {f"GPU-{i}{i}": each for i in range(4)}
    assert planned("big=0, 1", "small=3") == {"GPU-00,GPU-11": 2 * each, "GPU-33": each}
    assert list(planned(cpu=True)) == [""]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    [only] = devices.plan_slots("host", ())
    assert (only.slot.name.partition("/")[2], only.visible_devices) == ("gpu2", "GPU-22")


@pytest.mark.parametrize("sets", [["0,1"], ["a=9"], ["a=0,1", "b=1"], ["a=0", "a=1"]])
def test_a_faulty_set_is_refused(four_gpus, sets):
    with pytest.raises(InvalidInput, match="--slot"):
        planned(*sets)


def test_each_mig_instance_is_a_slot(gpus, monkeypatch):
    whole = 81920 * 2**20
    assert planned() == {"MIG-cccc-3": 40 * 10**9, "MIG-dddd-4": 10 * 10**9, "GPU-bbbb-2": whole}
    assert planned("a=0:1", "b=1", memory_gb=20) == {"MIG-dddd-4": 1e10, "GPU-bbbb-2": 2e10}
    with pytest.raises(InvalidInput, match="alone in its slot"):
        planned("both=0:0,0:1")
    for allowed, expected in {"MIG-dddd-4": "MIG-dddd-4", "GPU-bb": "GPU-bbbb-2", "": ""}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
        assert list(planned()) == [expected]


def test_a_device_that_is_not_there_does_not_become_a_cpu(gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-eeee-5")
    with pytest.raises(InvalidInput, match="'MIG-eeee-5', which nvidia-smi does not list"):
        planned()


def test_a_job_fails_if_torch_cannot_use_its_gpu(gpus, on_cpu):
    slot = devices.local_slot("old-driver", [devices.LocalGpu("0", "GPU-a", "A100", 10**9)]).slot
    with pytest.raises(ComputationError, match=r"has 1 GPU, but torch .* can use 0"):
        _keep_to(slot)


def test_a_cap_that_no_job_could_keep_to_is_refused():
    with pytest.raises(InvalidInput, match=r"A job takes 0\.\d\d GB"):
        planned(cpu=True, memory_gb=0.1)


def test_a_containers_limit_bounds_the_main_memory(tmp_path, monkeypatch):
    (job := tmp_path / "slurm" / "job").mkdir(parents=True)
    for folder, limit in ((job, "max"), (job.parent, "900000000")):
        (folder / "memory.max").write_text(f"{limit}\n")
        (folder / "memory.stat").write_text("anon 200000000\nfile 600000000\nshmem 0\n")
    (tmp_path / "cgroup").write_text("0::/slurm/job\n")
    monkeypatch.setattr(main_memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(main_memory, "CGROUPS", tmp_path)
    assert planned(cpu=True) == {"": 900_000_000}
    assert [main_memory.within_limits(free) for free in (10**12, 5)] == [700_000_000, 5]
