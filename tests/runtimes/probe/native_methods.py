"""Record which layers of FP8, GPTQ, AWQ and AutoRound checkpoints a runtime builds quantized.

Each function for a runtime returns its config classes for those methods.
"""

from types import SimpleNamespace

from decisions import Chosen


def stop_at_quantized_methods(*base_classes):
    """Record a method's bits in place of building it. Only FP8's configs do not state them."""

    def new(cls, *arguments, **_):
        if cls.__name__.startswith("Unquantized"):
            return object.__new__(cls)
        raise Chosen(str(getattr(arguments[0], "weight_bits", 8)))

    for each in base_classes:
        each.__new__ = new


def in_vllm():
    from vllm.model_executor.layers import fused_moe, linear, quantization
    from vllm.model_executor.layers.quantization.inc.schemes import factory

    def method(config, layer, prefix, layer_config):
        raise Chosen(str(layer_config.bits))

    scheme = SimpleNamespace(get_linear_method=method, get_moe_method=method)
    factory.resolve_scheme = lambda _: scheme
    stop_at_quantized_methods(linear.LinearMethodBase, fused_moe.FusedMoEMethodBase)
    return map(quantization.get_quantization_config, ("fp8", "auto_gptq", "auto_awq", "inc"))


def in_sglang():
    from sglang.srt.layers import quantization
    from sglang.srt.layers.quantization import awq, base_config, gptq, marlin_utils

    # On a GPU, SGLang converts GPTQ and AWQ for its Marlin kernels.
    awq.awq._is_cuda, marlin_utils._check_marlin_supported = True, lambda *_: (True, None)
    awq.AWQMarlinConfig.get_linear_scheme = awq.AWQMarlinConfig.get_moe_scheme = lambda *_: None
    stop_at_quantized_methods(base_config.LinearMethodBase, base_config.FusedMoEMethodBase)
    others = (quantization.Fp8Config, quantization.AutoRoundConfig)
    return gptq.GPTQMarlinConfig, awq.AWQMarlinConfig, *others
