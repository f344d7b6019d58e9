"""The user's own measure: calling it, and telling whether a stored result is its own.

A result is reused only for the same function and the same view. A name does not say that: functions are
edited, and all lambdas share one. So the key is a digest of the code and of all that the code can reach:
defaults, closures, the globals that it names, and the state of objects. Installed libraries go by name. A
measure that reaches something without a digest, such as an open file, has no key, and is always run again.
"""

import copyreg
import dataclasses
import functools
import hashlib
import json
import logging
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .. import Clip, LimitExceededError, VideoError, View, WorkerTimeoutError
from ..common.interruptions import raise_if_interruption
from ..common.text import printable
from ..corpus.records import ScanRecord, is_lasting, label_of
from ..errors import blame_of, cause_of

_log = logging.getLogger(__package__)
_NOTE = "It was raised by `measure`, on "
_ATOMS = (type(None), bool, int, float, complex, str, type(...), type(NotImplemented))
# A measure may change its own state, as by loading a model or counting its calls, and still be the same one.
_keys_before_use: dict[str, str] = {}


class Measure(NamedTuple):
    function: Callable[[Clip], Any]
    view: View
    key: str | None = None

    @property
    def name(self) -> str:
        function = self.function.func if isinstance(self.function, functools.partial) else self.function
        return getattr(function, "__qualname__", type(function).__qualname__)

    def keyed(self) -> "Measure":
        if (key := self._digest()) is None:
            _log.warning("%s uses what cannot be compared, so a later scan runs it again", self.name)
        return self._replace(key=key and _keys_before_use.get(key, key))

    def note_use(self) -> None:
        if self.key and (key := self._digest()):
            _keys_before_use[key] = self.key

    def _digest(self) -> str | None:
        try:
            return _digest_of((self.function, self.view), {}).hex()[:32]
        except Exception as error:  # noqa: BLE001  An object's own `__reduce__` may raise anything.
            raise_if_interruption(error)
            return None


def measured(record: ScanRecord, clip: Clip | VideoError, measure: Measure) -> ScanRecord:
    """Whatever the function raises goes to the user, and leaves the video without a record."""
    name = printable(label_of(record))
    if isinstance(clip, VideoError):
        if record.status == "ok":
            _log.warning("%s is not measured: %s", name, cause_of(clip))
        is_at_a_limit = isinstance(clip, LimitExceededError | WorkerTimeoutError)  # It may be raised.
        is_final = is_lasting(blame_of(clip)) and not is_at_a_limit
        return record if is_final else dataclasses.replace(record, measure=None, measure_key=None)
    try:
        text = json.dumps(measure.function(clip), default=_plain)
    except Exception as error:
        error.add_note(_NOTE + name)
        raise
    value = json.loads(text, parse_constant=lambda _: None)  # JSON has no NaN.
    return dataclasses.replace(record, measured=value)


def is_from_measure(error: BaseException) -> bool:
    return any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ()))


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"measure must return what JSON can hold, not a {type(value).__name__}")
    return value.tolist()


def _digest_of(value: Any, seen: dict[int, tuple[Any, bytes]]) -> bytes:
    """`seen` keeps each object alive, so that its id is not used again."""
    if type(value) in _ATOMS:
        return hashlib.sha256(ascii(value).encode()).digest()
    if type(value) in (bytes, bytearray):
        return hashlib.sha256(b"bytes" + hashlib.sha256(value).digest()).digest()
    if id(value) not in seen:
        seen[id(value)] = value, b"a cycle"
        digests = [_digest_of(part, seen) for part in _parts_of(value)]
        if isinstance(value, set | frozenset):  # Their order differs between processes.
            digests.sort()
        seen[id(value)] = value, hashlib.sha256(type(value).__name__.encode() + b"".join(digests)).digest()
    return seen[id(value)][1]


def _parts_of(value: Any) -> Iterable[Any]:
    if type(value) in (tuple, list, set, frozenset):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    match value:
        case types.FunctionType():
            return _parts_of_function(value)
        case types.CodeType():  # Without its line numbers, which any edit above it moves.
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        case types.MethodType():
            return value.__func__, value.__self__
        case types.ModuleType():
            return [value.__name__]
        case type():
            return _parts_of_class(value)
        case property():
            return [value.fget]
        case functools.cached_property():
            return [value.func]
        case staticmethod() | classmethod():
            return [value.__func__]
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):  # Its pickle has an address.
        data = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return str(value.dtype), tuple(value.shape), data.tobytes()
    reduce = copyreg.dispatch_table.get(type(value))
    recipe = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(recipe, str):  # It is known by its name, as a function in `functools.cache` is.
        return recipe, getattr(value, "__wrapped__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _parts_of_function(function: types.FunctionType) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    yield cells
    if _is_installed(function.__globals__):
        yield function.__module__, function.__qualname__
        return
    names = sorted(_names_in(function.__code__))
    # Of the user's own modules, only what the code names counts, as in `helpers.score(clip)`.
    namespaces = [function.__globals__]
    modules = [*cells, *map(sys.modules.get, names)]
    for namespace in namespaces:
        yield (reached := {name: namespace[name] for name in names if name in namespace})
        for module in (*modules, *reached.values()):
            is_own = isinstance(module, types.ModuleType) and not _is_installed(vars(module))
            if is_own and not any(vars(module) is known for known in namespaces):
                namespaces.append(vars(module))


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return {name for name in set(code.co_names).union(*inner) if not name.startswith("__")}


def _parts_of_class(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    if (module := sys.modules.get(kind.__module__)) and _is_installed(vars(module)):
        yield kind.__module__
        return
    yield kind.__bases__
    for name, member in vars(kind).items():
        is_pythons_own = name.startswith(("__", "_abc_")) and not isinstance(member, types.FunctionType)
        if not is_pythons_own:
            yield name, member


def _is_installed(namespace: dict[str, Any]) -> bool:
    """Say whether a module is part of Python or of a library, and so is not edited between scans."""
    package, file = namespace.get("__name__", "").partition(".")[0], namespace.get("__file__") or ""
    is_known = package == "isolated_decode" or package in sys.stdlib_module_names
    return is_known or "-packages/" in file
