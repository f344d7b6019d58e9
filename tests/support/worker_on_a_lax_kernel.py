"""The faulty worker on a kernel that accepts every layer, and applies only the limit on address space."""

import fcntl
import resource

from isolated_decode_worker.sandbox import landlock, seccomp

from .faulty_worker import main  # noqa: F401

_get_limit, _set_limit, _ignored = resource.getrlimit, resource.setrlimit, {}


def set_limit(kind, limits):
    (_ignored.__setitem__ if kind == resource.RLIMIT_DATA else _set_limit)(kind, limits)


resource.setrlimit = set_limit
resource.getrlimit = lambda kind: _ignored.get(kind) or _get_limit(kind)
fcntl.fcntl = landlock.restrict = seccomp.allow_only_decoding = lambda *arguments: 0
