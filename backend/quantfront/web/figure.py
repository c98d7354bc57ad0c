"""The frontier: first as plain data, then as a Plotly figure."""

from dataclasses import dataclass
from html import escape
from typing import Any

from quantfront.core.comparison import describe_drop
from quantfront.core.objective import COST_TITLES
from quantfront.core.units import byte_unit
from quantfront.services import views

# Shape and colour both show the verdict, so that neither is needed alone.
_MARKERS = {
    "baseline": ("square", "#6b7280"),
    "pass": ("circle", "#15935a"),
    "undecided": ("diamond", "#c98200"),
    "fail": ("x", "#d6453d"),
    "incomparable": ("triangle-up", "#8b6fd6"),
}
_GUIDE = "#8a919e"


@dataclass(frozen=True)
class Point:
    id: int
    kind: str
    cost: float
    drop: float
    low: float
    high: float
    hover: str
    on_frontier: bool
    recommended: bool


@dataclass(frozen=True)
class FrontierPlot:
    points: list[Point]
    limit: float
    cost_title: str
    drop_title: str


def frontier_plot(search: views.Search) -> FrontierPlot:
    """Where limits differ between benchmarks, each drop is drawn relative to its own limit."""
    limits = {benchmark.limit for benchmark in search.target.benchmarks}
    shared = len(limits) == 1
    units = sorted(
        {r.unit for candidate in search.candidates for r in candidate.benchmarks} or {"pp"},
        reverse=True,
    )
    target = search.target
    unit, size = byte_unit(
        max((candidate.cost or 0 for candidate in search.candidates), default=1e6)
    )
    title, size = {
        "memory": (f"Active bytes per token ({unit})", size),
        "throughput": (f"Estimated time per output token on {target.gpu} (ms)", 1),
        "custom": ("Cost", 1),
    }[target.objective]
    points = []
    for candidate in search.candidates:
        for result in candidate.benchmarks:
            if result.name != candidate.limiting_benchmark or candidate.cost is None:
                continue
            offset = 0 if shared else result.limit_pp
            low, high = result.interval_pp or (result.drop_pp, result.drop_pp)
            drop = f"<br>{escape(result.name)} drops {describe_drop(result)}"
            points.append(
                Point(
                    id=candidate.id,
                    kind=candidate.verdict or "baseline",
                    cost=candidate.cost / size,
                    drop=result.drop_pp - offset,
                    low=low - offset,
                    high=high - offset,
                    hover=f"<b>{escape(candidate.name)}</b><br>"
                    f"{COST_TITLES[target.objective]}: {target.describe(candidate.cost)}"
                    + (drop if candidate.verdict else ""),
                    on_frontier=candidate.on_frontier,
                    recommended=candidate.id == search.recommended,
                )
            )
    return FrontierPlot(
        points=sorted(points, key=lambda point: point.cost),
        limit=limits.pop() if shared else 0,
        cost_title=title,
        drop_title=f"Worst benchmark’s drop{'' if shared else ', less its limit'} "
        f"({' or '.join(units)})",
    )


def draw(plot: FrontierPlot) -> dict[str, Any]:
    line = {"color": _GUIDE, "width": 1.5, "dash": "dot"}
    ring = {"symbol": "circle-open", "size": 26, "color": "#3b6fe0", "line": {"width": 2}}
    traces = [
        _trace("frontier", [p for p in plot.points if p.on_frontier], mode="lines", line=line),
        _trace("recommended", [p for p in plot.points if p.recommended], marker=ring),
        *(_verdict_trace(kind, [p for p in plot.points if p.kind == kind]) for kind in _MARKERS),
        # Above each bar's end, clear of the bars beside it.
        _trace(
            "labels",
            plot.points,
            y=[point.high for point in plot.points],
            mode="text",
            text=[f"#{point.id}<br><br> " for point in plot.points],
            showlegend=False,
            cliponaxis=False,
        ),
    ]
    limit = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": plot.limit,
        "y1": plot.limit,
        "layer": "below",
        "line": {"color": _MARKERS["fail"][1], "width": 1.5, "dash": "dash"},
        "label": {
            "text": f"limit {plot.limit:g} pp" if plot.limit else "limit",
            "textposition": "end",
            "yanchor": "bottom",
        },
    }
    axis = {"gridcolor": "rgba(138,145,158,0.18)", "zeroline": False, "automargin": True}
    headroom = {"include": plot.limit * 1.15 or 0.15}  # for the limit's label
    layout = {
        "xaxis": {"title": {"text": plot.cost_title}, **axis},
        "yaxis": {"title": {"text": plot.drop_title}, "autorangeoptions": headroom, **axis},
        "shapes": [limit],
        "showlegend": True,
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1.06, "yanchor": "bottom"},
        "margin": {"l": 56, "r": 16, "t": 32, "b": 48},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "closest",
        "uirevision": "keep",  # a live update leaves the zoom alone
    }
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout}


def _trace(name: str, points: list[Point], **style: Any) -> dict[str, Any]:
    return {
        "type": "scatter",
        "uid": name,
        "name": name,
        "mode": "markers",
        "x": [point.cost for point in points],
        "y": [point.drop for point in points],
        "hoverinfo": "skip",
        **style,
    }


def _verdict_trace(kind: str, points: list[Point]) -> dict[str, Any]:
    symbol, colour = _MARKERS[kind]
    return _trace(
        kind,
        points,
        marker={"symbol": symbol, "color": colour, "size": 11},
        customdata=[point.id for point in points],
        hovertext=[point.hover for point in points],
        hoverinfo="text",
        selected={"marker": {"size": 18}},
        unselected={"marker": {"opacity": 0.55}},
        error_y={
            "array": [point.high - point.drop for point in points],
            "arrayminus": [point.drop - point.low for point in points],
            "color": colour,
            "thickness": 1.2,
            "width": 3,
        },
    )
