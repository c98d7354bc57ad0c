"""Numbers, written for people."""

from datetime import datetime

_BYTE_UNITS = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))


def byte_unit(count: float) -> tuple[str, float]:
    return next((unit for unit in _BYTE_UNITS if count >= unit[1]), _BYTE_UNITS[-1])


def format_bytes(count: float) -> str:
    unit, size = byte_unit(count)
    return f"{count / size:.{2 if unit == 'GB' else 1}f} {unit}"


def format_count(count: float) -> str:
    unit, size = next((u for u in (("B", 1e9), ("M", 1e6)) if count >= u[1]), ("k", 1e3))
    return f"{count / size:.3g}{unit}" if count < 999.5 * size else f"{count / size:,.0f}{unit}"


def signed(value: float) -> str:
    return f"{value:.2f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def change(ratio: float) -> str:
    """From 1, as in −57%."""
    return f"{ratio - 1:+.0%}".replace("-", "−").replace("−0%", "+0%")


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
