"""Keeps passwords and signatures out of messages and logs."""

import re
import traceback

_PASSWORD = re.compile(r"(?<=://)([^/@:]*):[^/]*@")
_TOKEN_AS_USER = re.compile(r"(https?://)[^/@:?\s]+@", re.I)
# A quote or a space ends a URL, unless another parameter follows, as after `filename*=UTF-8''a b.mp4`.
_QUERY = re.compile(r"(://[^?\n]*\?)((?:[^\s'\"]|[ '\"](?=[^&\n/]*&))+)")
_SECRET_NAME = re.compile(r"sig|token|key|secret|credential|auth|pass|policy|hmac|code|session|jwt", re.I)
_SHORTEST_SECRET = 16  # A shorter value under a harmless name may be all that tells two videos apart.


def without_password(text: str) -> str:
    return _PASSWORD.sub(r"\1:***@", text)


def without_secrets(text: str) -> str:
    """Mask the password and the signature of every URL in the text."""
    return _QUERY.sub(_masked_query, _TOKEN_AS_USER.sub(r"\1***@", without_password(text)))


def holds_secrets(error: BaseException) -> bool:
    text = "".join(traceback.format_exception(error))
    return without_secrets(text) != text


def _masked_query(match: re.Match[str]) -> str:
    return match[1] + "&".join(map(_masked, match[2].split("&")))


def _masked(parameter: str) -> str:
    name, _, value = parameter.partition("=")
    if not value.strip("="):  # A bare token, perhaps with the padding of base64.
        return parameter if len(parameter) < _SHORTEST_SECRET else "***"
    return f"{name}=***" if _SECRET_NAME.search(name) or len(value) >= _SHORTEST_SECRET else parameter
