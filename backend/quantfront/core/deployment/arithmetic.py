"""Which devices run a checkpoint with the same arithmetic as the GPU that it is meant for.

A runtime loads most formats on a GPU that cannot multiply them, and then leaves the activations in
floats. That loses less accuracy than the target GPU will, so its scores could be a wrong pass.
"""

from collections.abc import Iterable

from quantfront.core.base import Frozen
from quantfront.core.deployment.hardware import FIRST_SM, first_sm
from quantfront.core.quantization.schemes import Scheme


class Arithmetic(Frozen):
    """The devices that quantize the activations of the same layers as the target GPU does."""

    least_sm: int = 0
    below_sm: int | None = None
    allows_cpu: bool = True

    @classmethod
    def of(cls, schemes: Iterable[Scheme | None], target_sm: int | None) -> "Arithmetic":
        """Without a target GPU, a GPU must run every scheme as declared, and a CPU counts too."""
        steps = {first for scheme in schemes if (first := first_sm(scheme))}
        native = {step for step in steps if target_sm is None or step <= target_sm}
        return cls(
            least_sm=max(native, default=0),
            below_sm=min(steps - native, default=None),
            allows_cpu=target_sm is None,
        )

    @property
    def needs_a_newer_gpu(self) -> bool:
        """True if some GPUs that load the checkpoint would leave its activations in floats."""
        return self.least_sm > min(FIRST_SM.values())

    def difference(self, sm: int | None) -> str | None:
        """A clause on how a GPU with this capability, or a CPU for None, differs. Else None."""
        if sm is None:
            return None if self.allows_cpu else "it is a CPU, and the search names a GPU"
        if sm < self.least_sm:
            return (
                f"with compute capability {sm / 10:g}, it would leave activations in floats that "
                f"are quantized from {self.least_sm / 10:g} on"
            )
        if self.below_sm and sm >= self.below_sm:
            return (
                f"with compute capability {sm / 10:g}, it would quantize activations that the "
                "target GPU leaves in floats"
            )
        return None
