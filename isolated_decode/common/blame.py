"""Decides which failures say nothing about a video, so that no scan or quarantine keeps them.

It goes by the message, because that is all that a scan file or a quarantine holds of an error.
"""

import re
import signal

# How the message of a timeout ends.
HELD_UP, NOT_HELD_UP = "because the machine held it up", "though nothing held it up"
# Added to the loss of a GPU worker. A driver crashes and hangs in the same ways as a decoder.
ON_A_GPU = "the GPU or its driver may be at fault"
# Only these signals come from a process's own instructions.
OWN_SIGNALS = [signal.Signals[f"SIG{name}"] for name in ("SEGV", "BUS", "ABRT", "ILL", "FPE", "TRAP", "SYS")]

_MACHINE_TROUBLES = (
    rf"^the worker was killed by (?!({'|'.join(own.name for own in OWN_SIGNALS)})\b)",
    r"^the worker (ran out of memory|died or hung up|was retired)",
    HELD_UP,
    ON_A_GPU,
    r"\(the limit `(stall|timeout)`\)$",  # From version 0.1, which did not find out why a worker was late.
    r"Cannot allocate memory",
    r"Limits\(max_input=",  # By default, this limit follows the memory that is free.
)
_MACHINE_TROUBLE = re.compile("|".join(_MACHINE_TROUBLES))


def may_be_the_machine(message: str) -> bool:
    """Say whether a video may be fine in spite of this error. The message must not start with a label."""
    return _MACHINE_TROUBLE.search(message) is not None
