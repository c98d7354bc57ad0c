"""Which waiting job gets which Slurm allocation, and which allocations to submit for the rest."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from quantfront.core.base import Frozen
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import Slot, eligible_slots

# `starting` means that Slurm runs the allocation, and that its worker is not online yet.
AllocationState = Literal["submitting", "pending", "starting", "running", "ended", "failed"]

# One failure may be a passing fault, and is no reason to take a whole node in place of one GPU.
FAILURES_TO_PASS_OVER = 3
_FIRST_PAUSE_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 900


class Offer(Frozen):
    """One size of allocation that Slurm can supply, as the operator describes it."""

    partition: str
    slot: Slot  # the slot that such an allocation's worker is expected to have
    time_limit_minutes: int
    most_at_once: int  # of this size
    most_in_all: int  # of all sizes together

    @property
    def name(self) -> str:
        return self.slot.name


@dataclass(frozen=True)
class Held:
    """An allocation that has not ended, and so counts against the most at once."""

    id: int
    offer: Offer
    is_coming: bool  # True if it has no worker yet


@dataclass(frozen=True)
class Supply:
    """The workers online, the allocations that are held, and those that could be submitted."""

    workers: Sequence[Slot]
    busy: Collection[str | None]  # the names of the workers' slots that run a job
    held: Sequence[Held]
    offers: Sequence[Offer]
    paused: Collection[str] = ()  # the offers that must not be submitted now
    # How many of each offer's latest allocations failed. After a failure it gets one at a time.
    failures: Mapping[str, int] = field(default_factory=dict)


@dataclass
class Matching:
    """How each waiting job gets a worker, by job id. One that an idle worker can take is absent."""

    awaited: dict[int, int] = field(default_factory=dict)  # the id of its coming allocation
    to_submit: dict[int, Offer] = field(default_factory=dict)
    blocked: dict[int, list[Offer]] = field(default_factory=dict)  # all are full or paused


def match(waiting: Mapping[int, Needs], supply: Supply) -> Matching:
    """Give each job, in order, an idle worker, or else a coming allocation, or else a new one.

    A new allocation is of the smallest size that can take the job and has room.
    """
    matching = Matching()
    idle = [slot for slot in supply.workers if slot.name not in supply.busy]
    coming = [each for each in supply.held if each.is_coming]
    held = Counter(each.offer.name for each in supply.held)
    on_trial = {each.offer.name for each in coming}
    offers = sorted(supply.offers, key=lambda o: (len(o.slot.devices), o.slot.memory_bytes))
    every_slot = [*supply.workers, *(offer.slot for offer in offers)]

    def is_held_up(offer: Offer) -> bool:
        has_failed = offer.name in supply.failures
        return offer.name in supply.paused or (has_failed and offer.name in on_trial)

    def worth_trying(fitting: Sequence[Offer]) -> Iterator[Offer]:
        for offer in fitting:
            yield offer
            if is_held_up(offer) and supply.failures.get(offer.name, 0) < FAILURES_TO_PASS_OVER:
                return

    def has_room(offer: Offer) -> bool:
        if is_held_up(offer):
            return False
        return held[offer.name] < offer.most_at_once and held.total() < offer.most_in_all

    for job_id, needs in waiting.items():
        able = [slot.name for slot in eligible_slots(needs, every_slot)]
        fitting = [offer for offer in offers if offer.name in able]
        if workers := [slot for name in able for slot in idle if slot.name == name]:
            idle.remove(workers[0])
        elif allocations := [a for offer in fitting for a in coming if a.offer.name == offer.name]:
            coming.remove(allocations[0])
            matching.awaited[job_id] = allocations[0].id
        elif offer := next(filter(has_room, worth_trying(fitting)), None):
            held[offer.name] += 1
            on_trial.add(offer.name)
            matching.to_submit[job_id] = offer
        elif fitting:
            matching.blocked[job_id] = list(worth_trying(fitting))
    return matching


def worker_name(slurm_id: str, allocation: str) -> str:
    """The name of an allocation's slot. It ends as the allocation's does, as Slurm reuses ids."""
    return f"slurm:{slurm_id}-{allocation[-6:]}"


def slurm_id_of(worker: str | None) -> str | None:
    """The Slurm job id in a slot's name, or None if the slot is in no allocation."""
    found = re.fullmatch(r"slurm:(\d+)-\w+", worker or "")
    return found[1] if found else None


def most_at_once(offers: Sequence[Offer]) -> int:
    """The most allocations that these offers can supply at one time."""
    return min([sum(offer.most_at_once for offer in offers), *(o.most_in_all for o in offers)])


def pause_seconds(failures: int) -> float:
    """How long to submit nothing of a size whose last `failures` allocations all failed."""
    return float(min(_FIRST_PAUSE_SECONDS * 2 ** (failures - 1), _LONGEST_PAUSE_SECONDS))
