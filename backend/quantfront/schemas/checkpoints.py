"""Inspections and integrations of checkpoints, and checks in an inference server."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from quantfront.core.base import Choice, Finding, Listed, Name, Section
from quantfront.core.checkpoints.integration import Outcome, Verification
from quantfront.core.checkpoints.report import Inspection
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.gpu_description import GpuChoice
from quantfront.core.evaluation.serving import Served, ServerFlags
from quantfront.schemas.common import Text, View


class ServerCheck(Served):
    """The result of running a candidate in an inference server."""

    job_id: int = Field(description="The id of the job that ran the check.")
    created_at: datetime = Field(description="When the result was recorded.")


class IntegrationNote(View):
    """A user's choice and note from bringing an earlier, similar checkpoint into a runtime."""

    integration_id: int = Field(description="The earlier integration's id.")
    folder: str = Field(description="The earlier checkpoint's folder.")
    runtime: str = Field(description="The runtime that the checkpoint was integrated for.")
    fallbacks: tuple[str, ...] = Field(
        description="The ids of the fallbacks that the integration needed."
    )
    outcome: Outcome = Field(
        description="Whether the user adopted the checkpoint, skipped quantization or chose to "
        "revise it."
    )
    note: str = Field(description="The user's note.")
    author: str = Field(description="The user who chose.")
    created_at: datetime = Field(description="When the choice was made.")


class InspectionResult(Inspection):
    """An assessment of whether, and how, a runtime can load a checkpoint."""

    path: str = Field(description="The checkpoint's folder.")
    serve_command: str | None = Field(
        description="A shell command that serves the checkpoint. Null if an error blocks it, and "
        "for Ascend."
    )
    notes: tuple[IntegrationNote, ...] = Field(
        default=(),
        description="The latest 20 choices (adopt, skip or revise) that users made on "
        "checkpoints with the same traits, such as MLA and MoE.",
    )


class Integration(View):
    """The record of bringing one checkpoint into a runtime: inspection, verification and choice."""

    id: int = Field(description="The integration's id.")
    folder: str = Field(description="The checkpoint's folder.")
    report: Inspection = Field(
        description="The checkpoint's inspection. The author accepted every fallback in it."
    )
    author: str = Field(description="The user who started the integration.")
    reason: str = Field(description="Why the author decided to go on with the checkpoint.")
    job_id: int | None = Field(description="The id of the latest verification job.")
    verification: Verification | None = Field(description="The result of the latest verification.")
    findings: tuple[Finding, ...] = Field(
        default=(),
        description="Checks that these files failed in any integration, and changes to the files "
        "since they were inspected.",
    )
    outcome: Outcome | None = Field(
        description="Whether to adopt the checkpoint, skip quantization or revise it. Null until "
        "a user chooses."
    )
    note: str | None = Field(description="The note that was left with the choice.")
    decided_by: str | None = Field(description="The user who made the choice.")
    decided_at: datetime | None = Field(description="When the choice was made.")
    created_at: datetime = Field(description="When the integration was started.")


class NewInspection(Destination):
    """A request to assess a checkpoint for a runtime."""

    path: Name = Field(
        description="The checkpoint's folder on the server, or its config.json alone."
    )


class NewIntegration(NewInspection):
    """A request to start bringing an inspected checkpoint into a runtime."""

    reason: Annotated[Text, Field(min_length=1)] = Field(
        description="Why you decided to go on with the checkpoint."
    )
    accept: Annotated[tuple[Name, ...], Listed] = Field(
        default=(),
        max_length=100,
        description="The id of every fallback that the inspection lists, to show that you accept "
        "it.",
    )
    fingerprint: Name | None = Field(
        default=None,
        description="The `fingerprint` of the inspection that you read. The request is refused if "
        "the files have changed since.",
    )


class _WithServer(Section):
    """The fields that choose an inference server."""

    endpoint: Name | None = Field(
        default=None,
        description="A running inference server, as NAME or NAME#MODEL. It must be among the "
        "endpoints in Quantfront's settings.",
    )
    flags: ServerFlags = Field(
        default=(), description="More command-line flags for a server that the worker starts."
    )


class NewVerification(_WithServer):
    """A request to verify that an integrated checkpoint's quantization takes effect."""

    baseline: Name | None = Field(
        default=None,
        description="The model that the checkpoint was made from: a hub id or a folder.",
    )
    revision: Name | None = Field(default=None, description="The baseline's revision on the hub.")
    start: bool = Field(
        default=False,
        description="Start the runtime on a worker that has it, and verify there.",
    )


class NewChoice(Section):
    """A person's final choice on a checkpoint that was verified for a runtime."""

    outcome: Annotated[Outcome, Choice] = Field(
        description="Adopt the checkpoint with its fallbacks, skip quantization, or revise and "
        "try again."
    )
    note: Text = Field(
        default="",
        description="A note, which is shown when the next model of this structure is inspected.",
    )


class NewCheck(_WithServer):
    """A request to run a candidate in an inference server.

    Without `endpoint`, a worker starts the runtime for the candidate and then for the baseline.
    """

    endpoint_gpu: GpuChoice | None = Field(
        default=None,
        description="The GPU behind `endpoint`. Without it, the endpoint cannot pass a checkpoint "
        "with FP8 or FP4 activations, which an older GPU would leave in floats.",
    )
    baseline_endpoint: Name | None = Field(
        default=None,
        description="An inference server, from Quantfront's settings, that runs the baseline.",
    )
    current_endpoint: Name | None = Field(
        default=None,
        description="An inference server, from Quantfront's settings, that runs the deployment "
        "in use today, to compare speed with.",
    )
    evaluate: bool = Field(default=True, description="Score the search's benchmarks in the server.")
    speed: bool = Field(
        default=True, description="Measure the speed of the search's workload in the server."
    )
