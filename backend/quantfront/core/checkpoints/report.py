"""The report of an inspection, as the API returns it."""

from typing import Literal

from pydantic import Field

from quantfront.core.base import Finding, Frozen
from quantfront.core.checkpoints.checks.operators import Operator
from quantfront.core.checkpoints.issues import IMPLICIT_FLOAT, Fallback, Level, ProducerRequest
from quantfront.core.checkpoints.model_summary import MemoryUse
from quantfront.core.checkpoints.quant_config import Dialect
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.runtime_rules import needs_marlin

DocumentState = Literal["present", "blank", "missing"]

LEVELS: dict[Level, str] = {
    "L0": "the runtime needs no new code",
    "L1": "mapping or post-load work",
    "L2": "the runtime lacks the method",
    "L3": "the contract is incomplete",
}


class DeclaredGroup(Frozen):
    """A group of the quantization config: a scheme and the modules that it targets."""

    name: str = Field(description="The group's name in the config.")
    scheme: str = Field(description="The group's scheme, in words.")
    targets: tuple[str, ...] = Field(
        description="The group's targets, with numbers abbreviated to ranges such as {0-29}."
    )
    target_count: int = Field(description="The number of targets before abbreviation.")


class Contract(Frozen):
    """What the checkpoint tells a runtime about itself: its config, index and deploy document."""

    key: str | None = Field(description="The config key or file that declares the quantization.")
    dialect: Dialect | None = Field(
        description="The checkpoint format. Null without a usable quantization config."
    )
    producer: str = Field(description="The tool that made the checkpoint, if its config says.")
    groups: tuple[DeclaredGroup, ...] = Field(
        description="The config's groups of quantized modules."
    )
    ignore: tuple[str, ...] = Field(description="The config's ignore list, abbreviated.")
    ignore_count: int = Field(description="The number of entries in the ignore list.")
    kv_cache: str | None = Field(
        description="The KV cache's quantization. Null if it is not quantized."
    )
    index: bool = Field(description="True if there is a safetensors index.")
    shards: int = Field(description="The number of weight files.")
    tensors: int = Field(description="The number of tensors.")
    scales_read: int = Field(description="The number of scale tensors whose values were checked.")
    scales_unread: int = Field(
        description="Scale tensors that are too large for an inspection to read. They are checked "
        "when the checkpoint is added to a search."
    )
    deploy_document: DocumentState = Field(
        description="Whether the checkpoint's deploy_quantization.md is present, a blank "
        "template or missing."
    )


class Capability(Frozen):
    """How much work the runtime needs for one part of the model, such as its experts."""

    level: Level = Field(
        description="L0: the part loads as it is. L1: it needs name mapping or steps after "
        "loading. L2: the runtime does not support its scheme. L3: the checkpoint's files are "
        "incomplete."
    )
    reason: str = Field(description="Why this part of the model needs that much work.")


class QuantizedTarget(Frozen):
    """Quantized modules that share a scheme, and how the runtime loads them."""

    modules: tuple[str, ...] = Field(
        description="The modules, with numbers abbreviated to ranges such as {0-29}."
    )
    count: int = Field(description="The number of matrices.")
    parameters: int = Field(description="The number of weights in these matrices.")
    scheme: str = Field(description="The modules' scheme, in words.")
    tensors: dict[str, str] = Field(description="What each of a matrix's tensors means.")
    runtime_object: str = Field(description="The runtime's class that loads these modules.")
    post_load: tuple[str, ...] = Field(
        description="Steps after loading. On Ascend your model code must do them; other runtimes "
        "do them by themselves."
    )


class FloatModules(Frozen):
    """Modules that stay unquantized for the same reason."""

    modules: tuple[str, ...] = Field(
        description="The modules, with numbers abbreviated to ranges such as {0-29}."
    )
    count: int = Field(description="The number of matrices.")
    parameters: int = Field(description="The number of weights in these matrices.")
    why: str = Field(description="Why these modules stay unquantized.")


class Inspection(Frozen):
    """Whether a runtime can load a checkpoint, and what work that takes."""

    ok: bool = Field(description="True if no finding is an error.")
    level: Level = Field(
        description="The most work that any part of the model needs, from L0 (none) to L3 (the "
        "checkpoint's files are incomplete)."
    )
    structure: str = Field(
        description="`dense`, or the model's traits joined by +, such as mla+moe. The traits are "
        "indexer, mla, moe and packed-experts."
    )
    findings: tuple[Finding, ...] = Field(description="The errors, and then the warnings.")
    destination: Destination = Field(
        description="The runtime and hardware that the checkpoint was checked for."
    )
    blocks: int | None = Field(description="The number of decoder blocks, if the config gives it.")
    contract: Contract = Field(description="What the checkpoint declares about itself.")
    capabilities: dict[str, Capability] = Field(
        description="How much work the runtime needs for each part that the model has: linear, "
        "experts, kv_cache and (for sparse attention) indexer."
    )
    targets: tuple[QuantizedTarget, ...] = Field(description="The quantized modules, by scheme.")
    floats: tuple[FloatModules, ...] = Field(description="The unquantized modules, by reason.")
    effective_ignore: tuple[str, ...] = Field(
        description="The config's ignore list, plus the float modules that it fails to list."
    )
    operators: tuple[Operator, ...] = Field(
        description="The runtime's fused operators that this model uses."
    )
    fallbacks: tuple[Fallback, ...] = Field(
        description="Slower paths that the runtime must take to run the checkpoint. You must "
        "accept each one to start an integration."
    )
    requests: tuple[ProducerRequest, ...] = Field(
        description="What to ask the checkpoint's producer for, if its files are incomplete "
        "(level L3)."
    )
    memory: MemoryUse | None = Field(
        description="Memory use before and after quantization. Null if any weights could not be "
        "read."
    )
    fingerprint: str = Field(
        description="A digest of the names, sizes and modification times of the checkpoint's files."
    )

    @property
    def quantized_matrices(self) -> int:
        return sum(target.count for target in self.targets)

    @property
    def loads_as_it_is(self) -> bool:
        """True if the runtime can load the checkpoint without a change to its config.

        A missing ignore entry stops the GPU runtimes, which read only the config. On Ascend, the
        integration plan supplies the entry.
        """
        needs_ignore = any(each.id == IMPLICIT_FLOAT for each in self.fallbacks)
        return self.ok and (self.destination.runtime == "ascend" or not needs_ignore)

    def command_for(self, folder: str) -> str | None:
        """Return the command that serves `folder`, or None if the runtime cannot load it."""
        command = self.destination.serve_command(
            folder, self.has_fp8_cache, marlin=needs_marlin(self.findings)
        )
        return command if self.loads_as_it_is else None

    @property
    def has_fp8_cache(self) -> bool:
        return "FP8" in (self.contract.kv_cache or "")
