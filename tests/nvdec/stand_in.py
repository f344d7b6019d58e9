"""The tests' side of `stand_in_driver.c`."""

import enum

from ..support.faults import report

# In the order of the C file. CUDA_STAND_IN_FAULT gives a worker one of them from its start.
Fault = enum.IntEnum(
    "Fault",
    "NONE ABORT FAIL RUN_OUT_OF_MEMORY FAIL_TO_DOWNLOAD REFUSE_TO_DOWNLOAD FAIL_TO_SYNCHRONISE "
    "FAIL_TO_ALLOCATE HANG LACK_NVDEC DECLINE DECODE_WRONGLY REFUSE_CONTEXT",
    start=0,
)


def driver(client, fault=Fault.NONE):
    """Return the counts of the one worker's driver, and have it commit this fault from now on."""
    return report(client, "describe_driver", fault, device="cuda")
