"""Build a checkpoint's model with vLLM's own classes, on a CPU."""

import importlib
import pkgutil
import re
from pathlib import Path
from unittest.mock import MagicMock

import torch
from decisions import choose, describe_scheme, record_decisions
from vllm.config import ModelConfig, SpeculativeConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import init_distributed_environment, initialize_model_parallel
from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase, UnquantizedFusedMoEMethod
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization import modelopt, mxfp4
from vllm.model_executor.layers.quantization.compressed_tensors import compressed_tensors
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models.registry import _LazyRegisteredModel, _ModelInfo
from vllm.platforms import current_platform
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.attention.backends.mla.cpu_mla import CPUMLABackend


def start(scratch):
    # The registry would otherwise import each model in a new process, without the placeholders.
    _LazyRegisteredModel.inspect_model_cls = lambda self: _ModelInfo.from_model_cls(
        self.load_model_cls()
    )
    type(current_platform).check_and_update_config = lambda *_: None  # it asks for kernels
    # GLM-5 and DeepSeek-V4 ask for GPU features as they are built, and use none to load weights.
    choose_attention = current_platform.get_attn_backend_cls

    def with_sparse_attention(_, name, attn_selector_config, **rest):
        CPUMLABackend.get_impl_cls().is_sparse = attn_selector_config.use_sparse
        return choose_attention(name, attn_selector_config._replace(use_sparse=False), **rest)

    type(current_platform).get_attn_backend_cls = with_sparse_attention
    torch.cuda.Event = torch.cuda.Stream = MagicMock
    torch.ops._C.gelu_quick = None  # a kernel that CLIP looks up as it is built
    with set_current_vllm_config(VllmConfig()):
        init_distributed_environment(1, 0, f"file://{scratch}/group", 0, "gloo")
        initialize_model_parallel()


def do_without_kernels():
    """Let quantized layers create their parameters, with a placeholder for each GPU kernel."""
    package = importlib.import_module(compressed_tensors.__package__)
    below = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    names = (each.name for each in below if re.search("fp[48]|w[nN]a(8|16)", each.name))
    for module in (modelopt, *map(importlib.import_module, names)):
        for name in vars(module):
            if re.fullmatch(r"(init|choose)_\w+_linear_kernel", name):
                setattr(module, name, lambda *_, **__: MagicMock(__name__="kernel"))
            elif re.fullmatch(r"select_\w+_moe_backend", name):
                setattr(module, name, lambda *_, **__: (MagicMock(), MagicMock()))
    config_class = compressed_tensors.CompressedTensorsConfig
    config_class._is_fp8_w4a8_sm90 = staticmethod(config_class._is_fp8_w4a8)  # as on Hopper
    # The real Marlin backend is named, since it decides how gpt-oss's experts are padded.
    mxfp4.select_mxfp4_moe_backend = lambda *_, **__: (mxfp4.Mxfp4MoeBackend.MARLIN, MagicMock())


def record_every_decision():
    config_class, schemes = compressed_tensors.CompressedTensorsConfig, []
    match = config_class.get_scheme_dict

    def get_scheme_dict(*args, **kwargs):
        schemes.append(match(*args, **kwargs))
        return schemes[-1]

    def last_scheme(*args, **kwargs):
        return describe_scheme(schemes[-1]["weights"], schemes[-1]["input_activations"])

    def new_experts_method(cls, *args, **kwargs):
        if issubclass(cls, UnquantizedFusedMoEMethod):
            return object.__new__(cls)
        if cls.__module__ == modelopt.__name__:
            return choose(lambda: kwargs["quant_config"].quant_method)()
        return choose(last_scheme)()

    config_class.get_scheme_dict = get_scheme_dict
    config_class._get_scheme_from_parts = choose(last_scheme)
    compressed_tensors.CompressedTensorsEmbeddingWNA16Int = choose(last_scheme)
    modelopt.build_linear_method = choose(lambda config, algorithm, prefix: algorithm)
    FusedMoEMethodBase.__new__ = new_experts_method
    for each in (
        config_class,
        modelopt.ModelOptQuantConfigBase,
        modelopt.ModelOptMixedPrecisionConfig,
    ):
        record_decisions(each, float_method)


def float_method(layer):
    return UnquantizedLinearMethod() if isinstance(layer, LinearBase) else None


def _use_deepseek_v4_for_gpus():
    """vLLM has another class for CPUs, which reads only the release's tensor names."""
    from vllm.models import deepseek_v4
    from vllm.models.deepseek_v4.cpu.cpu_sparse import DeepseekV4CPUAttention
    from vllm.models.deepseek_v4.nvidia import model

    model._select_dsv4_attn_cls = lambda _: DeepseekV4CPUAttention
    deepseek_v4.DeepseekV4ForCausalLM = model.DeepseekV4ForCausalLM


def build(folder, draft):
    if '"deepseek_v4"' in Path(folder, "config.json").read_text():
        _use_deepseek_v4_for_gpus()
    model = ModelConfig(
        folder, dtype="bfloat16", skip_tokenizer_init=True, enforce_eager=True, max_model_len=64
    )
    config = VllmConfig(model_config=model)
    if draft:
        config.speculative_config = SpeculativeConfig(
            method="mtp",
            num_speculative_tokens=1,
            target_model_config=model,
            target_parallel_config=config.parallel_config,
        )
        model = config.speculative_config.draft_model_config
    with set_default_torch_dtype(torch.bfloat16):
        return initialize_model(config, model_config=model)
