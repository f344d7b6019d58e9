"""Optional dependencies, imported only when they are used."""

import importlib
import threading
from types import ModuleType

from .errors import SetupError

# A fork waits for this. Its child would wait for ever for a module that another thread was importing.
importing = threading.RLock()


class MissingExtraError(SetupError, ImportError):
    pass


def import_extra(module: str, extra: str, needed_for: str) -> ModuleType:
    try:
        with importing:
            return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{needed_for} needs {module} ({error}); install it with `pip install {module}`, "
            f'or with `pip install ".[{extra}]"` in a clone of isolated_decode'
        ) from error
