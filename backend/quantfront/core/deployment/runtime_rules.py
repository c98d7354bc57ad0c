"""Checks against a runtime's limits, shared by planning and by checkpoint inspection."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from quantfront.core.base import Finding, warning
from quantfront.core.deployment.hardware import FIRST_BLACKWELL
from quantfront.core.deployment.model_limits import Limit, QuantizedLayer, broken_limit
from quantfront.core.deployment.model_support import ModelTypes, always_ties, builds_quantized
from quantfront.core.deployment.runtimes import RUNTIMES, RuntimeName
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.structure import FAMILY_LABELS, ModuleFamily

# The code of the warning that a runtime needs a flag to run the experts on its Marlin kernel.
MOE_RUNNER = "moe-runner"
MARLIN_FLAGS: dict[str, tuple[str, ...]] = {
    "vllm": ("--moe-backend", "marlin"),
    "sglang": ("--moe-runner-backend", "marlin"),
}

_TRY_EARLY = (
    "Load one checkpoint in the runtime before you spend time on a search or an evaluation."
)


def check_family(
    runtime: RuntimeName, types: ModelTypes, family: ModuleFamily, modules: Collection[str]
) -> Iterator[Finding]:
    """Report a quantized module family that the runtime can load only unquantized for this model.

    If it is not known whether the runtime can load the family quantized, the finding is a warning.
    """
    label, what = RUNTIMES[runtime].label, FAMILY_LABELS[family]
    verdict = builds_quantized(runtime, types, family)
    if verdict is False:
        message = (
            f"{label} builds the {what} of {types[0]:.60} models in floats, so it would refuse "
            "quantized weights there, or load them without their scales."
        )
        if family == "head" and always_ties(runtime, types):
            message = (
                f"{label} takes the {what} of {types[0]:.60} models from the embedding, whatever "
                "the config says, so it would not load a quantized one."
            )
        yield Finding(
            code="runtime",
            message=message,
            modules=tuple(modules),
            fix=f"Leave the {what} unquantized (`{family}: bf16`), or choose another runtime.",
        )
    elif verdict is None:
        message = f"It is not known whether {label} can load this model's {what} quantized."
        yield warning("unverified", message, _TRY_EARLY)


def check_layers(
    runtime: RuntimeName,
    sm: int | None,
    types: ModelTypes,
    dialect: str,
    layers: Sequence[QuantizedLayer],
) -> Iterator[Finding]:
    """Report layers that the runtime would refuse, or run otherwise than they are scored.

    Whether it has their schemes at all is for the table in `runtimes` to say.
    """
    schemes = dict.fromkeys(layer.scheme for layer in layers)
    if sm and sm >= FIRST_BLACKWELL:
        if any(scheme.multiplies_in_int8 for scheme in schemes):
            message = (
                f"It is not known whether {RUNTIMES[runtime].label} runs INT8 weights with INT8 "
                "inputs on SM100 or later, which its INT8 kernels predate."
            )
            yield warning("unverified", message, _TRY_EARLY)
        if (runtime, dialect) == ("vllm", "compressed-tensors"):
            yield from _check_weight_only_mx(layers)
    yield from _check_limits(runtime, types, dialect, layers)
    experts = {layer.scheme.method for layer in layers if layer.family == "routed_experts"}
    yield from _check_expert_formats(runtime, types, dialect, sm, experts)
    if dialect == "compressed-tensors":
        yield from _check_activations(runtime, schemes)


def _check_weight_only_mx(layers: Sequence[QuantizedLayer]) -> Iterator[Finding]:
    """vLLM chooses a linear layer's MX kernel by the type of its weights alone."""
    in_mx = (each for each in layers if each.scheme.weights.is_mx and not each.scheme.activations)
    if found := [layer for layer in in_mx if layer.family != "routed_experts"]:
        first = found[0]
        yield Finding(
            code="runtime",
            message=f"{first.name} is weight-only {first.scheme.weights.element}, but on SM100 or "
            "later vLLM would quantize its activations too, and lose more accuracy than is scored.",
            modules=tuple(layer.name for layer in found),
            fix="Give those layers a format that declares quantized activations, or another "
            "weight-only format.",
        )


def _check_activations(runtime: RuntimeName, schemes: Iterable[Scheme]) -> Iterator[Finding]:
    """Warn where the runtime rounds activations otherwise than a scheme says, on any GPU."""
    for scheme in schemes:
        if runtime == "sglang" and scheme.method == "w4a8-fp8":
            yield warning(
                "unverified",
                f"SGLang gives the activations of {scheme.short_label} one scale for each batch. "
                "Scoring follows vLLM, which gives them one for each token.",
                "Check the checkpoint in a server before you ship it.",
            )
        if RUNTIMES[runtime].ignores_activations(scheme):
            yield warning(
                "weight-only-fallback",
                f"{RUNTIMES[runtime].label} runs {scheme.short_label} weight-only by default. The "
                "estimated times assume that, but scoring still quantizes the activations.",
                "Use a weight-only format with this runtime.",
            )


def _check_limits(
    runtime: RuntimeName, types: ModelTypes, dialect: str, layers: Iterable[QuantizedLayer]
) -> Iterator[Finding]:
    """Report layers in a scheme that the runtime has, but that its class for this model lacks."""
    broken: dict[Limit, list[QuantizedLayer]] = defaultdict(list)
    for layer in layers:
        if limit := broken_limit(runtime, types, dialect, layer):
            broken[limit].append(layer)
    for limit, found in broken.items():
        label, first = RUNTIMES[runtime].label, found[0]
        yield Finding(
            code="runtime",
            message=f"{label} cannot load {first.name} as {first.scheme.short_label} from "
            f"{dialect}. It {limit.cause}",
            modules=tuple(layer.name for layer in found),
            fix="Give those layers another format, such as bf16, or choose another runtime.",
        )


def check_tensor_parallel(
    ranks: int, heads: int | None, kv_heads: int | None, widths: Mapping[str, int]
) -> Iterator[Finding]:
    """Report attention heads or input widths that cannot be split evenly across `ranks` GPUs.

    `widths` has the input width of each row-parallel matrix. `kv_heads` is None for a latent (MLA)
    cache, which every rank holds whole.
    """
    uneven = next((name for name, width in widths.items() if width % ranks), None)
    if heads and heads % ranks:
        what = f"The model's {heads} attention heads"
    elif kv_heads and kv_heads % ranks and ranks % kv_heads:  # fewer heads than ranks are copied
        what = f"The model's {kv_heads} key-value heads"
    elif uneven:
        what = f"The {widths[uneven]} inputs of {uneven}"
    else:
        return
    yield Finding(
        code="tensor-parallel",
        message=f"{what} cannot be split {ranks} ways.",
        fix="Use a tensor-parallel size that divides them.",
    )


def needs_marlin(findings: Iterable[Finding]) -> bool:
    """True if a checkpoint's findings say that its serve command needs the `runner_flags`."""
    return any(finding.code == MOE_RUNNER for finding in findings)


def runner_flags(runtime: str, sm: int | None, marlin: bool) -> tuple[str, ...]:
    """The server flags that choose the Marlin kernel for experts, if `marlin` is set.

    Before SM100, that is SGLang's default for the experts that need it.
    """
    is_default = runtime == "sglang" and sm is not None and sm < FIRST_BLACKWELL
    return MARLIN_FLAGS.get(runtime, ()) if marlin and not is_default else ()


def _check_expert_formats(
    runtime: str, types: ModelTypes, dialect: str, sm: int | None, methods: Collection[str | None]
) -> Iterator[Finding]:
    """Warn where the runtime's default MoE kernel would not run the experts as they were scored.

    `methods` names how each block's routed experts are quantized, such as "nvfp4" or "w4a16-nvfp4".
    """
    flags = " ".join(MARLIN_FLAGS.get(runtime, ()))
    is_repacked_mxfp4 = dialect == "compressed-tensors" and "mxfp4" in methods
    if runtime == "vllm" and "gpt_oss" in types and is_repacked_mxfp4:
        yield warning(
            MOE_RUNNER,
            "From compressed-tensors, vLLM runs gpt-oss's MXFP4 experts correctly only on its "
            "Marlin kernel. The others mix up the gate and up rows, without an error.",
            f"Pass `{flags}`, as the suggested serve command does.",
        )
    are_weight_only = dialect == "modelopt" and "w4a16-nvfp4" in methods
    if runtime != "sglang" or not runner_flags(runtime, sm, are_weight_only):
        return
    yield warning(
        MOE_RUNNER,
        "From SM100 on, SGLang quantizes the inputs of W4A16 NVFP4 experts by default.",
        f"On such GPUs, pass `{flags}`, as the suggested serve command does.",
    )
    if "nvfp4" in methods:
        yield warning(
            "weight-only-fallback",
            "SGLang runs all NVFP4 experts on one runner. The serve command chooses Marlin for "
            "the W4A16 ones, so the W4A4 ones will run weight-only too.",
            "Give all routed experts the same one of these two formats.",
        )
