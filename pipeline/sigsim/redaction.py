"""Keep credentials out of messages, reports and manifests."""

import errno
import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

CLIENT_LIBRARIES = {"aiobotocore", "aiohttp", "botocore", "s3fs"}
MASK = "***"
SHORTEST_SECRET = 6  # masking a shorter value would garble ordinary words
SECRET_OPTION = re.compile(r"(?i)secret|passw|token|key$|key_id|credential|auth|cookie|connection")
SECRET_VARIABLE = re.compile(
    r"(?i)secret|passw|token$|(api|access|account|private)_key|connection_string"
)
# A password may hold a slash, unlike a port. Azure's abfs names a container there.
LOGIN = re.compile(r"(?<=://)(?<!abfs://)([^/\s]*|[^/\s:]*:(?!\d*/|:)[^\s@]*)@")
# Off the web, a lone ? is a glob's.
QUERY = re.compile(r"(https?://[^\s?]*|://[^\s?]*(?=\?[^\s=/]*=))\?\S*?(?=::|['\",;:)]*(?:\s|$))")

_secrets: set[str] = set()


def public_name(text: str) -> str:
    """Without the login and the query of any URL in it. A query is where signatures go."""
    return QUERY.sub(r"\1", LOGIN.sub("", text))


def redacted(text: str) -> str:
    """Also without the secrets that have been noted, or that the environment holds."""
    text = public_name(text)
    for secret in sorted(_secrets | _in_the_environment(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def plain_error(error: BaseException) -> OSError | None:
    """For that of a store's or the web's client, which holds the request with its headers."""
    if type(error).__module__.partition(".")[0] not in CLIENT_LIBRARIES:
        return None
    return OSError(errno.EIO, redacted(f"{type(error).__name__}: {error}"))


def note_secrets(url: str = "", storage_options: Mapping[str, Any] | None = None) -> None:
    """Another library's error may quote them on their own."""
    found = [login.partition(":")[2] for login in LOGIN.findall(url)]
    found += [b64encode(unquote(login).encode()).decode() for login in LOGIN.findall(url)]
    found += _secret_values(storage_options, secret=False)
    forms = (form for each in found for form in (each, quote(each, safe=""), unquote(each)))
    _secrets.update(form for form in forms if len(form) >= SHORTEST_SECRET)


def _secret_values(value: Any, *, secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _secret_values(inner, secret=secret or bool(SECRET_OPTION.search(str(key))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secret_values(inner, secret=secret)
    elif secret and isinstance(value, str):
        yield value


@cache
def _in_the_environment() -> set[str]:
    named = (value for name, value in os.environ.items() if SECRET_VARIABLE.search(name))
    return {value for value in named if len(value) >= SHORTEST_SECRET}
