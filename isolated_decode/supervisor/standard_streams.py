import contextlib
import os


def plug() -> None:
    """Open /dev/null on each closed standard stream. Call it before making a descriptor.

    Otherwise that descriptor would take the stream's number, and get whatever any library prints.
    """
    for stream in range(3):
        try:
            os.get_inheritable(stream)
        except OSError:
            with contextlib.suppress(OSError):  # What comes next fails too, and says why.
                if (null := os.open(os.devnull, os.O_RDWR)) > 2:  # Another thread was first.
                    os.close(null)
