"""FFmpeg's log levels."""

QUIET, PANIC, FATAL, ERROR, WARNING, INFO, VERBOSE, DEBUG, TRACE = range(-8, 57, 8)
CRITICAL = FATAL

__all__ = [
    "CRITICAL", "DEBUG", "ERROR", "FATAL", "INFO", "PANIC", "QUIET", "TRACE", "VERBOSE", "WARNING",
    "set_level",
]  # fmt: skip


def set_level(lvl: int = ERROR) -> None:
    """Has no effect: a worker prints nothing, and what FFmpeg complains of is in the error."""
