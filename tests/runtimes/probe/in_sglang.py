"""Build a checkpoint's model with SGLang's own classes, on a CPU."""

import functools
import importlib
from pathlib import Path
from unittest.mock import MagicMock

import torch
import triton.language
import triton.runtime
from decisions import choose, describe_scheme, record_decisions
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed.parallel_state import (
    init_distributed_environment,
    initialize_model_parallel,
)
from sglang.srt.layers.linear import LinearBase
from sglang.srt.layers.quantization import modelopt_quant as modelopt
from sglang.srt.layers.quantization.compressed_tensors import compressed_tensors
from sglang.srt.layers.quantization.compressed_tensors.schemes import (
    compressed_tensors_w4a4_nvfp4_moe,
    compressed_tensors_w8a8_mxfp8,
)
from sglang.srt.layers.quantization.fp8_utils import Mxfp8DenseGemmBackend
from sglang.srt.layers.quantization.unquant import UnquantizedLinearMethod
from sglang.srt.layers.rotary_embedding import factory
from sglang.srt.model_loader import loader
from sglang.srt.model_loader.utils import set_default_torch_dtype
from sglang.srt.models import registry
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.server_args import ServerArgs


class _Constant(int):
    """Some of SGLang's modules do arithmetic on Triton's constants as they are imported."""

    def __new__(cls, value):
        return super().__new__(cls, value if isinstance(value, int) else 0)

    @property
    def value(self):
        return int(self)


def start(scratch):
    triton.runtime.driver = None  # so SGLang finds no GPU driver
    triton.language.constexpr = _Constant
    factory.get_rope_cpu = lambda *args: None  # it takes only the scaling of the real DeepSeek
    publish(
        ServerArgs(model_path="dummy", device="cpu"), role="test", ranks=SpawnRanks(world_rank=0)
    )
    init_distributed_environment(1, 0, f"file://{scratch}/group", 0, "gloo")
    initialize_model_parallel()


def do_without_kernels():
    """Let quantized layers create their parameters, as they would on a Blackwell GPU."""
    compressed_tensors.CompressedTensorsConfig._check_scheme_supported = lambda *_, **__: True
    for module in (modelopt, compressed_tensors_w4a4_nvfp4_moe):
        module.get_platform = lambda: MagicMock(is_blackwell=True)
    backend = Mxfp8DenseGemmBackend.FLASHINFER_CUTLASS
    compressed_tensors_w8a8_mxfp8.resolve_mxfp8_dense_gemm_backend = lambda: backend


def record_every_decision():
    def of_parts(self, weight_quant, input_quant, **others):
        return describe_scheme(weight_quant, input_quant)

    def of_experts(self, scheme, *others):
        return scheme and choose(describe_scheme)(scheme["weights"], scheme["input_activations"])

    def of_nvfp4(config):
        return "W4A16_NVFP4" if config.is_w4a16 else "NVFP4"

    config_class = compressed_tensors.CompressedTensorsConfig
    config_class._get_scheme_from_parts = choose(of_parts)
    config_class._get_moe_scheme_from_dict = of_experts
    for name in ("ModelOptFp8LinearMethod", "ModelOptFp8MoEMethod"):
        getattr(modelopt, name).__init__ = choose(lambda *_: "FP8")
    for name in ("Fp4LinearMethod", "NvFp4A16LinearMethod", "NvFp4FusedMoEMethod"):
        getattr(modelopt, f"ModelOpt{name}").__init__ = choose(lambda _, config: of_nvfp4(config))
    for each in (
        config_class,
        modelopt.ModelOptFp8Config,
        modelopt.ModelOptFp4Config,
        modelopt.ModelOptMixedPrecisionConfig,
    ):
        record_decisions(each, float_method)


def float_method(layer):
    return UnquantizedLinearMethod() if isinstance(layer, LinearBase) else None


@functools.cache
def _register(architecture):
    """Import only the model that is asked for."""
    for path in Path(registry.__file__).parent.glob("*.py"):
        if f"class {architecture}(" in path.read_text():
            module = importlib.import_module(f"sglang.srt.models.{path.stem}")
            registry.ModelRegistry.models[architecture] = getattr(module, architecture)


def build(folder, draft):
    model = ModelConfig(folder, dtype="bfloat16", trust_remote_code=False, is_draft_model=draft)
    for architecture in (model.hf_config.architectures[0], "QuantMixtralForCausalLM"):
        _register(architecture)
    quantization = loader._get_quantization_config(model, LoadConfig())
    with set_default_torch_dtype(torch.bfloat16):
        built = loader._initialize_model(model, LoadConfig(), quantization)
    if quantization.can_fuse_shared_expert():  # it does so only on a GPU, with 256 experts
        _must_share_a_scheme(built)
    return built


def _must_share_a_scheme(model):
    for name, block in model.named_modules():
        shared = getattr(block, "shared_experts", None)
        if shared is not None and name.endswith(".mlp"):
            routed = getattr(block.experts, "w2_weight_packed", None)
            routed = block.experts.w2_weight if routed is None else routed
            if routed.dtype not in {each.dtype for each in shared.down_proj.parameters()}:
                raise ValueError(f"SGLang would load {name}'s shared expert as a routed one.")
