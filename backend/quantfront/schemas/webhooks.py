"""Webhook messages, their receivers and their deliveries."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from quantfront.core.base import Choice, Name
from quantfront.core.evaluation.verdict import Verdict
from quantfront.core.states import SearchState
from quantfront.schemas.common import View
from quantfront.schemas.paging import PageParams

MessageType = Literal[
    "search.finished", "decision.waiting", "job.failed", "candidate.promoted", "webhook.test"
]
DeliveryState = Literal["pending", "delivered", "failed"]
WaitingFor = Literal["approval", "promotion", "review", "results"]


class WebhookSearch(View):
    """The search that a webhook is about."""

    id: int = Field(description="The search's id.")
    name: str | None = Field(description="The search's name, if it has one.")
    model: str = Field(description="The model's name or folder.")
    owner: str = Field(description="The user who started the search.")
    state: SearchState = Field(description="The search's state when the message was queued.")
    recommended: int | None = Field(description="The id of the recommended candidate, if any.")


class WebhookJob(View):
    """The job that failed."""

    id: int = Field(description="The job's id.")
    kind: str = Field(description="The kind of work, such as `quantize`.")
    attempt: int = Field(description="The attempt that failed, counted from 1.")
    candidate_id: int | None = Field(description="The candidate that the job worked on, if any.")


class WebhookPromotion(View):
    """A promotion, as it was decided."""

    candidate_id: int = Field(description="The promoted candidate's id.")
    target: str | None = Field(description="What it is promoted for, such as `vllm-h100`.")
    author: str = Field(description="The user who promoted it.")
    reason: str = Field(description="The reason that the user gave.")
    verdict: Verdict | None = Field(description="The candidate's verdict at the time.")
    override: bool = Field(description="True if an admin promoted it without a passing verdict.")
    acknowledged: tuple[str, ...] = Field(description="What was unverified, and accepted.")
    checkpoint_digest: str | None = Field(description="Null for imported results.")


class WebhookData(View):
    """What happened. Parts that do not apply to the message's type are null."""

    message: str = Field(description="What happened, as plain text for people.")
    url: str = Field(
        description="The dashboard's page about it. Only a path without QUANTFRONT_PUBLIC_URL."
    )
    search: WebhookSearch | None = Field(default=None, description="The search, if there is one.")
    waiting_for: WaitingFor | None = Field(
        default=None,
        description="`approval` of proposals, `promotion` of the recommended candidate, `review` "
        "of a promoted one that no longer holds, or `results` from elsewhere: scores or cost "
        "figures.",
    )
    job: WebhookJob | None = Field(default=None, description="The job of `job.failed`.")
    promotion: WebhookPromotion | None = Field(
        default=None, description="The promotion of `candidate.promoted`."
    )


class WebhookMessage(View):
    """The body of a webhook."""

    type: MessageType = Field(description="The kind of event.")
    timestamp: datetime = Field(description="When the event happened.")
    data: WebhookData = Field(description="The event's details.")


class Delivery(View):
    """One message on its way to one receiver."""

    id: int = Field(description="The delivery's id.")
    receiver: str = Field(description="The receiver's name in QUANTFRONT_WEBHOOKS.")
    message_id: str = Field(description="The `webhook-id` header, the same in every attempt.")
    message: WebhookMessage = Field(description="What is sent.")
    state: DeliveryState = Field(description="`failed` means that no further attempt is planned.")
    attempts: int = Field(description="How many attempts were started.")
    status: int | None = Field(description="The HTTP status of the latest attempt, if it got one.")
    error: str | None = Field(description="Why the latest attempt failed, if it did.")
    created_at: datetime = Field(description="When the message was queued.")
    attempted_at: datetime | None = Field(description="When the latest attempt started.")
    next_attempt_at: datetime | None = Field(description="When a pending delivery is due.")


class Receiver(View):
    """A receiver of webhooks. Its URL may hold a token, so it is never shown."""

    name: str = Field(description="The receiver's name in QUANTFRONT_WEBHOOKS.")
    pending: int = Field(description="How many deliveries wait for an attempt.")
    delivered: int = Field(description="How many of the last 30 days' deliveries it accepted.")
    failed: int = Field(description="How many of the last 30 days' deliveries were given up.")
    last_error: str | None = Field(description="Why the latest attempt failed, if it did.")


class DeliveryFilter(PageParams):
    """Selects the webhook deliveries to list."""

    state: Annotated[DeliveryState, Choice] | None = Field(
        default=None, description="Only deliveries in this state."
    )
    receiver: Name | None = Field(default=None, description="Only deliveries to this receiver.")
