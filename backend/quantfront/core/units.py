"""Format sizes, counts, changes and times for people to read."""

from datetime import datetime

_BYTE_UNITS = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))


def byte_unit(count: float) -> tuple[str, float]:
    """The decimal unit that suits `count` bytes, as its name and its size in bytes."""
    return next((unit for unit in _BYTE_UNITS if count >= unit[1]), _BYTE_UNITS[-1])


def format_bytes(count: float) -> str:
    unit, size = byte_unit(count)
    return f"{count / size:.{2 if unit == 'GB' else 1}f} {unit}"


def format_count(count: float) -> str:
    """Format a large count briefly, as in "135M" or "8.03B"."""
    unit, size = next((u for u in (("B", 1e9), ("M", 1e6)) if count >= u[1]), ("k", 1e3))
    return f"{count / size:.3g}{unit}" if count < 999.5 * size else f"{count / size:,.0f}{unit}"


def signed(value: float) -> str:
    """Format a number to two decimals, with a typographic minus sign."""
    return f"{value:.2f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    """A count with its noun in the singular or plural, as in "1 job" or "3 jobs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def change(ratio: float) -> str:
    """Format a ratio as a relative change, so that 0.43 becomes "−57%"."""
    return f"{ratio - 1:+z.0%}".replace("-", "−")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
