"""The faulty worker on a system that refuses seccomp filters."""

import errno
import os

from isolated_decode_worker.sandbox import seccomp

from .faulty_worker import main  # noqa: F401


def refuse(lifeline_fd):
    raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))


seccomp.allow_only_decoding = refuse
