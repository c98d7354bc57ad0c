"""The plot of accuracy drop against cost, as data that both Plotly and the report's SVG draw."""

from collections.abc import Callable
from dataclasses import dataclass

from quantfront import schemas
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.metrics import UNIT_SIGNS
from quantfront.core.search.frontier import frontier
from quantfront.core.units import byte_unit

COLOURS = {
    "baseline": "#7b8494",
    "pass": "#15935a",
    "undecided": "#c98200",
    "fail": "#d6453d",
    "incomparable": "#8b6fd6",
    "rejected": "#7b8494",
    "no verdict": "#7b8494",
}

# The candidate's fields that the y axis can show in place of a drop.
KL_TITLES = {"general_kl": "General KL", "kl": "KL"}

_REFERENCES = ("baseline", "reference", "preset")
_MOST_LABELS = 16
_LABEL_ROOM = (0.035, 0.07)  # as shares of the plot's width and height


@dataclass(frozen=True)
class CostAxis:
    """A choice of cost for the x axis, with a function that reads it from a candidate."""

    title: str
    unit: str  # "bytes" becomes kB, MB or GB, whichever fits the values
    of: Callable[[schemas.Candidate], float | None]

    def scale(self, costs: list[float]) -> tuple[str, float]:
        """The unit to show these costs in, and its size."""
        return byte_unit(max(costs, default=1e6)) if self.unit == "bytes" else (self.unit, 1.0)

    def title_in(self, unit: str) -> str:
        return f"{self.title} ({unit})" if unit else self.title


@dataclass(frozen=True)
class Point:
    """One candidate on the plot. `low` and `high` are the ends of its drop's interval."""

    id: int
    name: str
    kind: str
    cost: float
    drop: float
    low: float
    high: float
    detail: str
    on_frontier: bool
    recommended: bool
    is_reference: bool


@dataclass(frozen=True)
class FrontierPlot:
    points: list[Point]
    limit: float | None  # a KL divergence has none
    limit_label: str
    cost_title: str
    drop_title: str

    @property
    def labelled(self) -> list[Point]:
        """The points whose labels fit without overlap, recommended and reference ones first."""
        costs = [point.cost for point in self.points]
        highs = [self.limit or 0, 0, *(point.high for point in self.points)]
        width = _LABEL_ROOM[0] * (max(costs, default=0) - min(costs, default=0)) or 1
        height = _LABEL_ROOM[1] * (max(highs) - min(highs))
        chosen: list[Point] = []
        for point in sorted(self.points, key=lambda p: (not p.recommended, not p.is_reference)):
            is_wanted = point.recommended or point.is_reference or len(costs) <= _MOST_LABELS
            if is_wanted and not any(
                abs(point.cost - other.cost) < width and abs(point.high - other.high) < height
                for other in chosen
            ):
                chosen.append(point)
        return chosen


def cost_axes(search: schemas.Search) -> dict[str, CostAxis]:
    """The costs that can be plotted, with the search's objective first.

    The time axis shows estimates only, so that measured and estimated times are never mixed.
    """
    axes = {
        "memory": CostAxis("Active bytes per token", "bytes", lambda c: c.active_bytes),
        "checkpoint": CostAxis(
            "Checkpoint size",
            "bytes",
            lambda c: c.estimates.checkpoint_bytes if c.estimates else None,
        ),
        "bits": CostAxis("Bits per decoder weight", "", lambda c: c.bits),
        "throughput": CostAxis(
            f"Estimated time per output token on {search.target.gpu}",
            "ms",
            lambda c: (c.estimates.figures.token_ms or None) if c.estimates else None,
        ),
    }
    objective = search.target.objective
    own = axes.pop(objective, CostAxis("Cost", "", lambda c: None))
    return {objective: CostAxis(own.title, own.unit, lambda c: c.cost)} | {
        name: axis for name, axis in axes.items() if any(map(axis.of, search.candidates))
    }


def kl_plot(search: schemas.Search, axis: str, field: str) -> FrontierPlot:
    """Return the data for a plot of `kl` or `general_kl` against cost. Colours show verdicts."""
    axes, title = cost_axes(search), KL_TITLES[field]
    x_axis = axes.get(axis, axes[search.target.objective])
    found = [
        (candidate, cost, kl)
        for candidate in search.candidates
        if (cost := x_axis.of(candidate)) is not None
        and (kl := 0 if candidate.selection == "baseline" else getattr(candidate, field))
        is not None
    ]
    unit, size = x_axis.scale([cost for _, cost, _ in found])
    best = frontier({c.id: (cost, kl) for c, cost, kl in found if c.decision != "rejected"})
    points = [
        _point(
            search,
            candidate,
            cost=cost / size,
            heights=(kl, kl, kl),
            detail=f"{x_axis.title}: {cost / size:.4g} {unit}\n{title}: {kl:.3f}",
            on_frontier=candidate.id in best,
        )
        for candidate, cost, kl in found
    ]
    return FrontierPlot(
        points=sorted(points, key=lambda point: point.cost),
        limit=None,
        limit_label="",
        cost_title=x_axis.title_in(unit),
        drop_title=f"{title} (nats)",
    )


def frontier_plot(search: schemas.Search, axis: str = "", benchmark: str = "") -> FrontierPlot:
    """Return the data for a plot of each candidate's accuracy drop against its cost.

    The drop is on the named benchmark, or else on the one where the candidate uses most of its
    limit. If the benchmarks have different limits, each drop is a percentage of its own limit.
    """
    axes, benchmarks = cost_axes(search), search.target.all_benchmarks
    x_axis = axes.get(axis, axes[search.target.objective])
    chosen = [each for each in benchmarks if each.name == benchmark]
    limits = {each.limit for each in chosen or benchmarks}
    is_shared = len(limits) == 1
    found = [
        (candidate, result, cost)
        for candidate in search.candidates
        for result in candidate.benchmarks
        if result.name == (benchmark if chosen else candidate.limiting_benchmark)
        and (cost := x_axis.of(candidate)) is not None
    ]
    unit, size = x_axis.scale([cost for _, _, cost in found])
    best = frontier(
        {
            c.id: (cost, r.share_of_limit)
            for c, r, cost in found
            if c.verdict != "incomparable" and c.decision != "rejected"
        }
    )
    points = []
    for candidate, result, cost in found:
        scale = 1 if is_shared else 100 / result.limit_pp
        low, high = result.interval_pp or (result.drop_pp, result.drop_pp)
        detail = f"{x_axis.title}: {cost / size:.4g} {unit}"
        if candidate.verdict:
            detail += f"\n{result.name} drops {describe_drop(result)}"
        if candidate.decision == "rejected":
            detail += f"\nRejected. Its verdict is {candidate.verdict}."
        points.append(
            _point(
                search,
                candidate,
                cost=cost / size,
                heights=(result.drop_pp * scale, low * scale, high * scale),
                detail=detail,
                on_frontier=candidate.id in best,
            )
        )
    units = [each for each in UNIT_SIGNS if any(r.unit == each for _, r, _ in found)] or ["pp"]
    limit, limit_label, measure = 100.0, "limit", "% of its limit"
    if is_shared:
        limit, measure = limits.pop(), " or ".join(units)
        limit_label = f"limit {limit:g}{UNIT_SIGNS[units[0]] if len(units) == 1 else ''}"
    y_title = f"Drop on {benchmark}" if chosen else "Worst drop"
    return FrontierPlot(
        points=sorted(points, key=lambda point: point.cost),
        limit=limit,
        limit_label=limit_label,
        cost_title=x_axis.title_in(unit),
        drop_title=f"{y_title} ({measure})",
    )


def _point(
    search: schemas.Search,
    candidate: schemas.Candidate,
    *,
    cost: float,
    heights: tuple[float, float, float],
    detail: str,
    on_frontier: bool,
) -> Point:
    """A candidate's point. `heights` are its y value, and the low and high ends of its interval."""
    kind: str = candidate.verdict or "no verdict"
    if candidate.selection == "baseline" and not candidate.verdict:
        kind = "baseline"
    if candidate.decision == "rejected":
        kind = "rejected"
    drop, low, high = heights
    return Point(
        id=candidate.id,
        name=candidate.name,
        kind=kind,
        cost=cost,
        drop=drop,
        low=low,
        high=high,
        detail=detail,
        on_frontier=on_frontier,
        recommended=candidate.id == search.recommended,
        is_reference=candidate.selection in _REFERENCES,
    )
