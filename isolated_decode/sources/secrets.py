"""Keeps the passwords, tokens and signatures of URLs and settings out of all that is shown or stored.

A parameter of a query either signs the request or says which video is meant, and only its name and its
shape tell which. One that signs becomes `***`, and is no part of the video's identity, so a URL that is
signed afresh is still the same video. One that is plainly harmless stays. Any other becomes `***` and a
digest of its value, which hides it and still keeps two videos apart. Masking twice changes nothing.
"""

import hashlib
import re
import traceback
import uuid
import weakref
from collections.abc import Iterator, Mapping
from multiprocessing import context, reduction
from typing import Any

from ..errors import SetupError

_MASK = "***"
_SCHEME = r"[a-z][a-z0-9+.-]{1,30}://"
_LINK_OF_A_CHAIN = re.compile(rf"(?<=::)(?={_SCHEME})", re.I)
_PARAMETER = re.compile(r"([?&#])([^&#]*)")
# A password may hold a raw "/", "?" or "#". What follows the colon is then no port.
_USER = re.compile(r"(?:[^/?#]*|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*)@")
# In text, a space or a quote ends a URL, unless a parameter follows, as after `filename="a b.mp4"`.
_URL_IN_TEXT = re.compile(
    rf"""{_SCHEME}(?:[^\s/]*@)?[^\s'"<>]*(?:(?:(?!://).)*[?&][\w.-]+=[^\s'"<>]*)?""", re.I
)

# Names are compared in lower case, without their punctuation.
_SIGNS = re.compile(
    r"x(amz|goog|oss|cos|obs|tos)(algorithm|credential|date|expires|signedheaders)|.*signature(version)?"
    r"|.*(password|passwd|secret|credentials?|accesskey(id)?|apikey|(security|session)token)|sig|pwd"
    r"|keypairid|googleaccessid|tempurl(sig|expires)|q(sign.*|ak|keytime)"
)
_SIGNS_IN_AZURE = re.compile(r"s(v|s|rt?|p|e|t|pr|ip|i|k(oid|tid|t|e|s|v))")
_TERMS_OF_A_SIGNATURE = re.compile(r"exp(ires?(at)?|iry|iration)?|valid(from|to|until)|deadline|policy")
_TOKEN = re.compile(r".*(token|jwt|hmac)|auth(key|orization)?|hdnt[sl]|md5")
_MAY_BE_SECRET = re.compile(
    r"sig(?!ht)|token|secret|credential|auth(?!ors?$)|pass|session|ticket|(key|code|keyid)$|^(sid|otp|pin)$"
)
_NAMES_A_VIDEO = re.compile(r"(video|clip|file|media|asset|object|version)?(id|uuid|name|path)?|generation")
_FILE_NAME = re.compile(
    r"\.(m[okp4]\w{1,2}|avi|webm|ts|flv|wmv|og[gv]|wav|flac|gif|tar|t?gz|zip|parquet)$", re.I
)
_HOLDS_A_URL = re.compile(r"[?=@;]|%(3[fd]|40)", re.I)
_SHORTEST_SECRET = 16

_AUTHORIZATION = re.compile(r"\b(Bearer|Basic) (?![a-z]+\b)[\w.~+/=-]{8,}")
_HTTP_CLIENTS = ("aiohttp", "botocore", "httpx", "huggingface_hub", "requests")  # Their errors hold headers.
_HARMLESS_OPTIONS = ("endpoint_url", "endpoint", "region_name", "profile", "project", "account_name", "mode")


def masked_url(url: str) -> str:
    """Return a URL as it may be shown or stored. A path comes back as it is."""
    return "".join(_rewritten(link, keeps_masks=True) for link in _LINK_OF_A_CHAIN.split(url))


def url_key(url: str) -> str:
    """Return what a URL has in common with its masked form, and with every other signing of it."""
    return "".join(_rewritten(link, keeps_masks=False) for link in _LINK_OF_A_CHAIN.split(masked_url(url)))


def is_masked(url: str) -> bool:
    return "://" in url and re.search(r"[/:]\*{3}@|[?&#=]\*{3}([0-9a-f]{16})?($|[&#:])", url) is not None


def without_secrets(text: str) -> str:
    """Mask every URL in a text."""
    return _URL_IN_TEXT.sub(lambda found: masked_url(found[0]), _AUTHORIZATION.sub(rf"\1 {_MASK}", text))


def holds_secrets(error: BaseException) -> bool:
    """Say whether another library's error is unfit to be the cause of one of ours."""
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    text = "".join(traceback.format_exception(error))
    return (
        any(type(cause).__module__.startswith(_HTTP_CLIENTS) for cause in causes)
        or without_secrets(text) != text
    )


class PrivateOptions(Mapping[str, Any]):
    """A client's `storage_options`. They reach its child processes, and no file or message.

    Any other pickle holds only a name for them, which this process and its forks can look up. Options that
    are all plainly harmless, such as `anon` and `endpoint_url`, are pickled as they are.
    """

    def __init__(self, options: Mapping[str, Any] | None, name: str | None = None) -> None:
        self._options = None if options is None else dict(options)
        self._name = name or uuid.uuid4().hex
        if options:
            _options_by_name.setdefault(self._name, self)

    def __getitem__(self, key: str) -> Any:
        return self._known()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known())

    def __len__(self) -> int:
        return len(self._known())

    def __bool__(self) -> bool:
        return self._options != {}

    def __repr__(self) -> str:
        return "<storage options>"

    def __reduce__(self) -> tuple[Any, ...]:
        if context.get_spawning_popen() or _is_harmless("", self._options):
            return self._reduce_whole()
        return _options_named, (self._name,)

    def _reduce_whole(self) -> tuple[Any, ...]:
        return PrivateOptions, (self._options, self._name)

    def _known(self) -> dict[str, Any]:
        if self._options is None:
            raise SetupError(
                "storage_options may hold credentials, so they were left out when this client was pickled; "
                "make the client in this process, or put them in fsspec's configuration or the environment"
            )
        return self._options


_options_by_name: "weakref.WeakValueDictionary[str, PrivateOptions]" = weakref.WeakValueDictionary()
reduction.ForkingPickler.register(PrivateOptions, PrivateOptions._reduce_whole)


def _options_named(name: str) -> PrivateOptions:
    return _options_by_name.get(name) or PrivateOptions(None, name)


def _is_harmless(name: str, value: object) -> bool:
    if isinstance(value, dict):
        return all(_is_harmless(str(key), each) for key, each in value.items())
    if isinstance(value, str):
        return name in _HARMLESS_OPTIONS and masked_url(value) == value
    return isinstance(value, bool) or (isinstance(value, int | float | None) and not _SIGNS.fullmatch(name))


def _rewritten(url: str, *, keeps_masks: bool) -> str:
    scheme, separator, rest = url.partition("://")
    if not (separator and re.search("[?#@]", rest)):
        return url
    is_web, user = scheme.lower().endswith(("http", "https")), ""
    if found := _USER.match(rest):
        name, colon, _ = found[0][:-1].partition(":")
        rest = rest[found.end() :]
        if is_web:  # A token often stands in place of the user.
            user = f"{_MASK}@" if keeps_masks else ""
        else:  # Here the name may choose a home folder or a container.
            user = f"{name}:{_MASK}@" if colon and keeps_masks else f"{name}@"
    path = re.split("[?#]", rest, maxsplit=1)[0]
    marks, parameters = zip(*_PARAMETER.findall(rest, len(path)) or [("", "")], strict=True)
    if keeps_masks:
        query = "".join(map(str.__add__, marks, _masked_query(path, parameters, is_web=is_web)))
    else:
        pairs = zip(marks, parameters, strict=True)
        query = "".join(mark + each for mark, each in pairs if not each.endswith(f"={_MASK}"))
        query = re.sub("^&", "?", query)
    return f"{scheme}://{user}{path}{query}"


def _masked_query(path: str, parameters: tuple[str, ...], *, is_web: bool) -> list[str]:
    pairs = [_name_and_value(parameter) for parameter in parameters]
    names = {name for name, _ in pairs}
    is_signed = any(_SIGNS.fullmatch(name) or _TOKEN.fullmatch(name) for name in names)
    # Where nothing else names the video, as in /download?token=..., the token does.
    leaf = path.partition("/")[2].rpartition("/")[2]
    is_named = bool(_FILE_NAME.search(leaf) or re.search(r"\d", leaf)) or any(
        _says_which(name, value) for name, value in pairs
    )

    def signs(name: str, value: str) -> bool:
        return bool(
            _SIGNS.fullmatch(name)
            or (is_named and _TOKEN.fullmatch(name))
            or (name == "sign" and len(value) >= _SHORTEST_SECRET)
            or (is_signed and _TERMS_OF_A_SIGNATURE.fullmatch(name))
            or ({"sig", "sv"} <= names and _SIGNS_IN_AZURE.fullmatch(name))
        )

    def masked(parameter: str, name: str, value: str) -> str:
        start = parameter.removesuffix(value)
        if not value or value.startswith(_MASK):
            return parameter
        if signs(name, value):
            return start + _MASK
        # Outside the web, a "?" is as likely to be part of a file's name.
        is_opaque = is_web and (len(value) >= _SHORTEST_SECRET or _HOLDS_A_URL.search(value))
        if _says_which(name, value) or not (
            is_opaque or _MAY_BE_SECRET.search(name) or _TOKEN.fullmatch(name)
        ):
            return parameter
        return start + _MASK + hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()[:16]

    return [masked(parameter, *pair) for parameter, pair in zip(parameters, pairs, strict=True)]


def _name_and_value(parameter: str) -> tuple[str, str]:
    name, _, value = parameter.partition("=")
    if not value.strip("="):  # A bare token, perhaps with the padding of base64.
        return "", parameter
    return re.sub("[^a-z0-9]", "", name.lower().removeprefix("amp;")), value


def _says_which(name: str, value: str) -> bool:
    is_plain = bool(name) and not (value.startswith(_MASK) or _HOLDS_A_URL.search(value))
    return is_plain and bool(_NAMES_A_VIDEO.fullmatch(name) or _FILE_NAME.search(value))
