"""The faulty worker on a system that has no Landlock, such as gVisor."""

import errno
import os

from isolated_decode_worker.sandbox import landlock

from .faulty_worker import main  # noqa: F401


def refuse(grants):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


landlock.restrict = refuse
