"""How a library's functions come to run ours, and what happens if they have moved.

A hook is a function that the library calls to decode. Its code is exchanged in place, so that the library's
own tables, and names that were imported before `install()`, all lead to ours. Whatever the library decides,
such as the frames and their size, is still decided by its own code.
"""

import functools
import importlib
import importlib.metadata
import inspect
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from .. import SetupError

Function = Callable[..., Any]


def isolate(module: ModuleType, oldest: tuple[int, ...], hooked: list[str]) -> None:
    """`module` is a library's package or one of its `hooked` modules, and has been imported."""
    package, _, name = module.__name__.partition(".")
    if _is_older(package, oldest):
        if not name:
            release = f"{package} {_version(package)} is older than {'.'.join(map(str, oldest))}"
            covered = "only what it decodes with decord, torchvision or torchcodec is isolated"
            warnings.warn(f"{release}, so {covered}", RuntimeWarning, stacklevel=1)
    elif name:
        importlib.import_module(f"{__package__}.{package}").HOOKS[name](module)
    else:  # A module that has moved would never be imported, and nothing would notice.
        for name in hooked:
            places = [Path(folder, *name.split(".")) for folder in getattr(module, "__path__", ())]
            if not any(place.is_dir() or place.with_suffix(".py").exists() for place in places):
                raise moved(f"{package}.{name}")


def moved(name: str) -> SetupError:
    package = name.partition(".")[0]
    return SetupError(
        f"cannot isolate the decoding of {package} {_version(package) or '(of unknown version)'}, "
        f"because {name} has moved or changed; install an earlier {package} or a later isolated-decode"
    )


def require(owner: Any, *names: str) -> None:
    for name in names:
        if not hasattr(owner, name):
            raise moved(_name_of(owner, name))


def replace(owner: Any, name: str, ours: Function, *, uses: tuple[str, ...] = ()) -> Function:
    """Make a module's or a class's function run `ours`, and return a copy of what it was.

    It must have the parameters that `ours` names, and no more unless that takes any. It must refer to each
    name in `uses`.
    """
    theirs = getattr(owner, name, None)
    if not (
        isinstance(theirs, FunctionType) and _fits(theirs, ours) and {*uses} <= {*theirs.__code__.co_names}
    ):
        raise moved(_name_of(owner, name))
    original = copy_of(theirs)
    if theirs.__closure__:  # A decorator made it, and code with other free variables would not fit.
        setattr(owner, name, functools.wraps(theirs)(lambda *arguments, **more: ours(*arguments, **more)))
    else:
        vars(theirs)["__signature__"] = inspect.signature(theirs)
        theirs.__code__, theirs.__defaults__, theirs.__kwdefaults__ = _forward.__code__, None, {"_ours": ours}
    return original


def copy_of(function: Any, **names: Any) -> Function:
    """Return a function that sees other values under these global names. No other thread is affected."""
    namespace = function.__globals__ | names if names else function.__globals__
    copy = FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _forward(*arguments: Any, _ours: Function, **keywords: Any) -> Any:
    return _ours(*arguments, **keywords)


def _fits(theirs: Function, ours: Function) -> bool:
    given, taken = inspect.signature(theirs).parameters, inspect.signature(ours).parameters.values()
    named = [one.name for one in taken if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return list(given)[: len(named)] == named and (len(named) < len(taken) or len(named) == len(given))


def _name_of(owner: Any, name: str) -> str:
    return ".".join([*([owner.__module__] if isinstance(owner, type) else []), owner.__name__, name])


@functools.cache
def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return str(vars(sys.modules[package]).get("__version__", ""))


def _is_older(package: str, oldest: tuple[int, ...]) -> bool:
    release = re.match(r"\d+(\.\d+)*", _version(package))
    return release is not None and tuple(map(int, release[0].split("."))) < oldest
