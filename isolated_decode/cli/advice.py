"""An error's advice in the command's own flags, where the library's names its arguments."""

from .. import DamagedVideoError, DecodeError, LimitExceededError, VideoError
from ..errors import without_advice

_FOR_LIMITS = {"max_output": "ask for fewer frames or a smaller --size, or give -o a folder"}
AFTER_LIMITS = "To check videos over --max-pixels or --max-frames, raise that and add --retry limit_exceeded."


def message_of(error: DecodeError | OSError) -> str:
    """Of the subcommands, only `frames` can meet an error that there is advice for."""
    if not isinstance(error, VideoError) or (message := without_advice(error)) == str(error):
        return str(error)
    if isinstance(error, DamagedVideoError):
        return f"{message}; pass --on-damage mask or nearest to read on"
    advice = _FOR_LIMITS.get(error.limit or "") if isinstance(error, LimitExceededError) else None
    return f"{message}; {advice}" if advice else message
