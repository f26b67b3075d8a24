"""Tell a web server's outage, which is worth a retry, from its refusal and from a missing file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sigsim.errors import InputError, MissingFileError

MISSING = (404, 410)
BUSY = (408, 425, 429)


@contextmanager
def explaining_requests(name: str) -> Iterator[None]:
    """fsspec gives aiohttp's error, which shows the URL's secrets, or calls the file missing."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else error
        aiohttp = sys.modules.get("aiohttp")  # loaded by any file system that uses it
        if not aiohttp or not isinstance(cause, aiohttp.ClientError | TimeoutError):
            raise
        fault = f"{name} cannot be opened: its server"
        if not isinstance(cause, aiohttp.ClientResponseError):
            raise ConnectionError(f"{fault} does not answer ({type(cause).__name__})") from None
        if cause.status in MISSING:
            raise MissingFileError(f"{name} does not exist") from None
        refused = 400 <= cause.status < 500 and cause.status not in BUSY
        kind = InputError if refused else ConnectionError
        raise kind(f"{fault} answers {cause.status} {cause.message}") from None
