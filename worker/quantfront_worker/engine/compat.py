"""Patches and private calls of ModelOpt and lm-eval, each with its reason and the version checked.

Check each again when its library is upgraded. Each function imports its own library, since scoring
must not spend the seconds that ModelOpt takes to import.

Three more patches define classes or functions that belong with their subject:
- calibration/transposed_experts.py replaces ModelOpt's wrappers of gpt-oss's and Llama 4's experts.
- model/experts.py replaces transformers' `grouped_mm` experts with a version of bounded memory.
- model/llama4.py changes the class of Llama 4's experts, in the models that we build.
"""

from functools import cache
from typing import Any

_FP8_MAX = 448


def export_with_modelopt(fragment: Any, dtype: Any) -> dict[str, Any]:
    """Pack a calibrated model's weights in place, and return its tensors as ModelOpt exports them.

    These are the steps of ModelOpt's `LayerwiseExporter.export_layer`. That class refuses INT4,
    INT8 and tied embeddings, and needs the whole model. Checked against nvidia-modelopt 0.49.0.
    """
    from modelopt.torch.export import unified_export_hf as exporter

    exporter._prepare_moe_inputs(fragment, dtype, False)
    exporter._process_quantized_modules(fragment, dtype)
    return _as_exported(fragment.state_dict())


def cache_scales_from(ranges: dict[str, Any]) -> dict[str, Any]:
    """Turn the `_amax` tensors of ModelOpt's key and value quantizers into FP8 KV cache scales."""
    return _as_exported(ranges)


def _as_exported(state: dict[str, Any]) -> dict[str, Any]:
    from modelopt.torch.export.quant_utils import _postprocess_single_tensor

    pairs = (_postprocess_single_tensor(*each, _FP8_MAX, "FP8") for each in state.items())
    return {key: tensor for key, tensor in pairs if key is not None}


def never_compile_modelopt_extensions() -> None:
    """Make ModelOpt use its plain torch code in place of the CUDA extensions that it would compile.

    Compiling takes minutes and needs nvcc, which a worker's image lacks. A job that is killed
    meanwhile leaves torch's lock file, and later jobs wait on it for ever. ModelOpt remembers a
    failed build as None, and that is set here. Checked against nvidia-modelopt 0.49.0.
    """
    from modelopt.torch.quantization import extensions

    for load in (extensions.get_cuda_ext, extensions.get_cuda_ext_fp8, extensions.get_cuda_ext_mx):
        load.extension = None


@cache  # so that the patch is applied once
def cache_lm_eval_templates() -> None:
    """Make lm-eval compile each Jinja template once, for the rest of this process.

    lm-eval compiles a task's templates again for every question, which takes longer than all the
    rest of building its prompts. Checked against lm-eval 0.4.13.
    """
    from lm_eval import utils

    utils.env.from_string = cache(utils.env.from_string)


def apply_lm_eval_filters(task: Any, instances: list[Any]) -> None:
    """Run an lm-eval task's answer filters on `instances`, which may be a part of the task.

    lm-eval filters only the instances in a task's private list, and has no way to set that list.
    Checked against lm-eval 0.4.13.
    """
    task._instances = instances
    task.apply_filters()
