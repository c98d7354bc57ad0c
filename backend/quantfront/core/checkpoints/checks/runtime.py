"""Check that a runtime supports a checkpoint's schemes, and reads its config as intended."""

from collections import defaultdict

from quantfront.core.checkpoints.checks.kernel_shapes import check_shapes
from quantfront.core.checkpoints.checks.name_matching import check_names
from quantfront.core.checkpoints.checks.operators import check_grouped_matmul
from quantfront.core.checkpoints.contents import Contents, Matrix
from quantfront.core.checkpoints.issues import EVERYTHING, TRY_IN_RUNTIME, Fault, Issues
from quantfront.core.checkpoints.quant_config import (
    NATIVE_SIDECARS,
    OTHER_DIALECT,
    ConfigGroup,
    OtherMethod,
    QuantConfig,
)
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.runtime_names import MATCHING_RUNTIMES
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.structure import FAMILY_LABELS, ModuleFamily

_UNPACKED = ("naive-quantized", "int-quantized", "float-quantized")
_OTHER_SCHEME = "Quantize the model in a scheme that the runtime has, or choose another runtime."


def check_other_method(method: OtherMethod, destination: Destination, issues: Issues) -> None:
    """Say whether the runtime has a `quant_method` whose tensors Quantfront does not read."""
    label, runtime = destination.label, destination.runtime
    if runtime == "ascend" or method.name not in RUNTIMES[runtime].other_methods:
        message = (
            f"The checkpoint is quantized as {method.name}, which {label} is not known to load."
        )
        fix = (
            "Quantize the model with a quant_method that the runtime supports, or choose another "
            "runtime."
        )
        issues.note(EVERYTHING, Fault("runtime", "L2", message, fix))
    else:
        message = (
            f"The checkpoint is quantized as {method.name}. {label} has that method, but "
            "Quantfront cannot check its tensors."
        )
        issues.note(EVERYTHING, Fault(OTHER_DIALECT, "L0", message, TRY_IN_RUNTIME))


def check_methods(
    contents: Contents, quant_config: QuantConfig, destination: Destination, issues: Issues
) -> None:
    """Check each of the checkpoint's schemes against what the runtime and hardware can load."""
    where = destination.label + (f" on {destination.gpu}" if destination.sm else "")
    alike: dict[tuple[ConfigGroup, ModuleFamily], list[Matrix]] = defaultdict(list)
    for matrix in contents.quantized:
        if matrix.group:
            alike[matrix.group, matrix.family].append(matrix)
    if not contents.matrices:  # only a config was given
        for group in quant_config.groups:
            family: ModuleFamily = next(iter(_families_of(group, quant_config)), "mlp")
            if not (
                group.scheme and destination.loads(quant_config.loaded_as, group.scheme, family)
            ):
                message = (
                    f"{where} has no method for {group.label} in {quant_config.loaded_as}, so it "
                    "cannot load the checkpoint."
                )
                issues.note("linear", Fault("runtime", "L2", message, _OTHER_SCHEME))
    _check_activation_order(quant_config, destination, issues)
    loadable = []
    for (group, family), matrices in alike.items():
        is_ascend_moe = destination.runtime == "ascend" and family == "routed_experts"
        families: tuple[ModuleFamily, ...] = (family, "mlp") if is_ascend_moe else (family,)
        if not (
            group.scheme
            and any(destination.loads(quant_config.loaded_as, group.scheme, f) for f in families)
        ):
            what = FAMILY_LABELS[matrices[0].family]
            message = (
                f"is {group.label} in {quant_config.loaded_as}, for which {where} has no method "
                f"in {what}. The runtime cannot load those layers."
            )
            issues.about(matrices, Fault("runtime", "L2", message, _OTHER_SCHEME))
            continue
        loadable += matrices
        if is_ascend_moe:
            check_grouped_matmul(matrices, quant_config, destination, issues)
        elif destination.sm:
            _check_hardware(matrices, destination, issues)
    check_shapes(loadable, contents.files, destination, issues)
    for extra in quant_config.extras:
        fix = TRY_IN_RUNTIME
        if (destination.runtime, extra) == ("vllm", "transform_config"):
            message = f"The config has a {extra}, which Quantfront does not check."
            issues.note("linear", Fault("unverified", "L0", message, fix, severity="warning"))
        else:
            message = f"The config has a {extra}, which {where} is not known to apply."
            issues.note("linear", Fault("runtime", "L2", message, fix))
    if destination.runtime != "ascend":
        _check_config_reading(contents, quant_config, destination, issues)


def _families_of(group: ConfigGroup, quant_config: QuantConfig) -> list[ModuleFamily]:
    """The module families that a native config restricts a group to. Empty if it does not."""
    return [f for rule in quant_config.rules if rule.group is group for f in rule.families or ()]


def _check_activation_order(
    quant_config: QuantConfig, destination: Destination, issues: Issues
) -> None:
    reordered = [group for group in quant_config.groups if group.scheme and group.scheme.reordered]
    if reordered and not destination.loader(quant_config.loaded_as).reorders:
        if quant_config.is_native:
            setting, better = "`desc_act: true`", "`desc_act: false`"
        else:
            setting, better = "`actorder: group` (or dynamic, or true)", "`actorder: weight`"
        message = (
            f"The config's {reordered[0].name:.40} has {setting}, which reorders columns between "
            f"groups. {destination.label} does not load that."
        )
        fix = f"Quantize the model again with {better}, or choose another runtime."
        issues.note(EVERYTHING, Fault("runtime", "L2", message, fix))


def _check_hardware(matrices: list[Matrix], destination: Destination, issues: Issues) -> None:
    """Record the weight-only fallback if the GPU has no tensor cores for the activation format."""
    scheme, gpu, hardware = matrices[0].scheme, destination.gpu, destination.hardware
    assert scheme and hardware
    if not (scheme.activations and hardware.falls_back(scheme)):
        return
    element = scheme.activations.element
    issues.fall_back(
        matrices,
        f"weight-only-{element.lower()}",
        f"{element} matrix product",
        f"{element} activations, for which {gpu} has no tensor cores.",
        "The runtime multiplies in 16 bits, and leaves the activations unquantized.",
        f"Use a GPU with {element} tensor cores, or a weight-only scheme.",
    )


def _check_config_reading(
    contents: Contents, quant_config: QuantConfig, destination: Destination, issues: Issues
) -> None:
    """Check that a GPU runtime finds each tensor and config entry where the checkpoint has it."""
    assert destination.runtime != "ascend"
    label = destination.label
    fix = "Ask the producer for tensor names and config entries that this runtime looks for."

    def misread(matrices: list[Matrix], message: str) -> None:
        issues.about(matrices, Fault("misread", "L1", message, fix))

    quantized = [matrix for matrix in contents.quantized if matrix.group]
    smoothed = [m for m in quantized if "smooth_scales" in m.parts]
    message = f"has smooth_scales, which {label} does not load."
    issues.about(
        smoothed,
        Fault(
            "runtime",
            "L2",
            message,
            "Ask the producer to fold the smoothing scales into the weights.",
        ),
    )
    renamed = [matrix for matrix in quantized if matrix.renames_weight]
    misread(renamed, f"keeps its codes as qweight, which {label} does not look for.")
    if destination.runtime in MATCHING_RUNTIMES:
        check_names(contents, quant_config, destination, issues)
    if quant_config.key in NATIVE_SIDECARS:
        message = (
            f"Only {quant_config.key} declares the quantization, and {label} opens that file only "
            f"when it is given `--quantization {quant_config.dialect}`."
        )
        advice = (
            f"Copy that file's content into config.json as `quantization_config`, with "
            f"`quant_method: {quant_config.dialect}`."
        )
        issues.note(EVERYTHING, Fault("misread", "L1", message, advice))
    if quant_config.is_native:
        return
    if quant_config.dialect == "compressed-tensors":
        for matrix in quantized:
            if (
                matrix.group
                and destination.runtime != "trtllm"
                and not _has_loadable_packing(matrix.group)
            ):
                message = (
                    f"has the format {matrix.group.packing!r:.40}, in which {label} does not look "
                    "for its scheme."
                )
                misread([matrix], message)
        return
    loader = RUNTIMES[destination.runtime].loaders["modelopt"]
    elements = {group.scheme.weights.element for group in quant_config.groups if group.scheme}
    if quant_config.is_mixed and loader.mix_needs_nvfp4 and "NVFP4" not in elements:
        message = f"{label} loads a mixed ModelOpt checkpoint only if it has an NVFP4 layer."
        issues.note("linear", Fault("runtime", "L2", message, _OTHER_SCHEME))


def _has_loadable_packing(group: ConfigGroup) -> bool:
    """True if runtimes load a compressed-tensors group's scheme in its declared packing format."""
    scheme = group.scheme
    if not scheme or scheme.weights.element not in ("FP8", "INT8", "INT4"):
        return True
    if scheme.weights.kind == "int" and group.packing == "pack-quantized":
        return True
    is_weight_only_int = scheme.weights.kind == "int" and not scheme.activations
    return not is_weight_only_int and group.packing in _UNPACKED
