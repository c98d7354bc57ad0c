"""Where benchmarks are scored, and which devices give a server's scores any weight."""

import pytest

from quantfront.core.deployment.arithmetic import Arithmetic
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import Slot, eligible_slots, why_no_slot
from quantfront.core.quantization.formats import FORMATS

DEVICES = (None, 80, 90, 100)  # a CPU, an A100, an H100 and a B200


@pytest.mark.parametrize(
    ("formats", "target", "counting"),
    [
        (["nvfp4"], 100, [100]),
        (["nvfp4"], 90, [80, 90]),
        (["nvfp4", "fp8"], 90, [90]),
        (["fp8", "bf16"], 100, [90, 100]),
        (["mxfp8"], 100, [100]),
        (["w4a16-nvfp4", "int4"], 100, [80, 90, 100]),
        (["nvfp4"], None, [None, 100]),
        (["int8"], None, [None, 80, 90, 100]),
    ],
)
def test_a_server_counts_only_with_the_targets_arithmetic(formats, target, counting):
    arithmetic = Arithmetic.of([FORMATS[name].scheme for name in formats], target)
    assert [sm for sm in DEVICES if not arithmetic.difference(sm)] == counting


def test_a_served_job_waits_for_the_runtime_on_the_right_gpu():
    def slot(name, sm, **runtimes):
        return Slot(name=name, devices=(name,), memory_bytes=10**11, versions={}, sm=sm, **runtimes)

    needs = Needs(server="sglang", arithmetic=Arithmetic.of([FORMATS["nvfp4"].scheme], 100))
    others = [slot("b200", 100, has_vllm=True), slot("h100", 90, has_sglang=True)]
    right = slot("other", 100, has_sglang=True)
    assert eligible_slots(needs, [*others, right]) == [right]
    assert "No worker online has SGLang" in why_no_slot(needs, others[:1])
    assert "on h100 would not count: with compute capability 9," in why_no_slot(needs, others)
