"""A download that resumes, and appears under its name only once it is whole and checked."""

import email.utils
import http.client
import logging
import shutil
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from html.parser import HTMLParser
from pathlib import Path

from fairdice.base.errors import InputError
from fairdice.base.files import PARTIAL_SUFFIX, write_text

log = logging.getLogger("fairdice")

_TIMEOUT_SECONDS = 60
_BLOCK = 2**18
_ATTEMPTS = 3
_MOST_WAITS = 5
_LONGEST_WAIT_SECONDS = 300
_LONGEST_PAGE = 2**20
_BUSY = (http.HTTPStatus.TOO_MANY_REQUESTS, http.HTTPStatus.SERVICE_UNAVAILABLE)


def _open(url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
    """A server that says that it is busy is asked again, after as long as it says."""
    if not url.startswith(("http://", "https://")):
        raise InputError(f"{url} is not an http or https address.")
    request = urllib.request.Request(url, headers=headers)
    waits = 0
    while True:
        try:
            response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
            return response
        except urllib.error.HTTPError as error:
            if error.code not in _BUSY:
                raise
            seconds = _retry_after(error.headers.get("Retry-After", ""), 2**waits)
            error.close()
        if waits == _MOST_WAITS or seconds > _LONGEST_WAIT_SECONDS:
            raise InputError(
                f"{url} has too many requests. Wait {seconds:,.0f} s or more, and the same command goes on from where "
                "this stopped."
            )
        log.info(f"The server is busy. Waiting {seconds:.0f} s.")
        time.sleep(seconds)
        waits += 1


def _retry_after(header: str, otherwise: float) -> float:
    """The header holds seconds or a date (RFC 9110)."""
    if header.strip().isdecimal():
        return int(header)
    date = email.utils.parsedate_tz(header)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else otherwise


class _Confirmation(HTMLParser):
    """The form that Google Drive shows in place of a file that is too large for its virus scan."""

    def __init__(self) -> None:
        super().__init__()
        self.action: str | None = None
        self.fields: dict[str, str] = {}
        self._inside = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        own = {name: value or "" for name, value in attrs}
        if tag == "form":
            self._inside = own.get("id") == "download-form"
            self.action = own.get("action", "") if self._inside else self.action
        elif tag == "input" and self._inside and own.get("type") == "hidden" and own.get("name"):
            self.fields[own["name"]] = own.get("value", "")


def _open_file(url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
    response = _open(url, headers)
    if response.headers.get_content_type() != "text/html":
        return response
    form = _Confirmation()
    with response:
        form.feed(response.read(_LONGEST_PAGE).decode("utf-8", "replace"))
    if form.action is not None:
        target = urllib.parse.urlsplit(urllib.parse.urljoin(response.url, form.action))
        query = urllib.parse.urlencode(dict(urllib.parse.parse_qsl(target.query)) | form.fields)
        response = _open(target._replace(query=query).geturl(), headers)
        if response.headers.get_content_type() != "text/html":
            return response
        response.close()
    raise InputError(
        f"{url} gave a web page, not the file. Its download quota may be spent: try later, or use a browser."
    )


def read_page(url: str) -> str:
    try:
        with _open(url, {}) as response:
            return str(response.read().decode("utf-8", "replace"))
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Cannot get {url}: {error}. datasets/README.md says how to get the files by hand.") from error


def download(
    url: str, path: Path, check: Callable[[Path], object] | None = None, progress: Callable[[float], None] | None = None
) -> None:
    """Get `url` unless `path` exists. `check` sees the whole download first, and refuses it with `InputError`."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, version = (path.with_name(f".{path.name}{suffix}") for suffix in (PARTIAL_SUFFIX, ".etag"))
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _continue(url, partial, version, progress)
            break
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            if attempt == _ATTEMPTS or (isinstance(error, urllib.error.HTTPError) and error.code < 500):
                raise InputError(
                    f"Cannot get {url}: {error}. The same command goes on from where this stopped."
                ) from error
    version.unlink(missing_ok=True)
    try:
        if check:
            check(partial)
    except InputError as error:
        partial.unlink()
        raise InputError(f"{url} did not give the expected file. {error}") from error
    partial.replace(path)


def _continue(url: str, partial: Path, version: Path, progress: Callable[[float], None] | None) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Range": f"bytes={have}-"} if have else {}
    if have and version.exists():
        headers["If-Range"] = version.read_text()  # if the file has changed, the server sends all of it
    try:
        response = _open_file(url, headers)
    except urllib.error.HTTPError as error:
        if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        if error.headers.get("Content-Range") == f"bytes */{have}":
            return
        response = _open_file(url, {})
    with response:
        resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
        if resumed and not response.headers.get("Content-Range", "").startswith(f"bytes {have}-"):
            partial.unlink()
            raise http.client.HTTPException("the server sent another part than was asked for")
        have = have if resumed else 0
        left = int(response.headers.get("Content-Length", 0))
        if left > shutil.disk_usage(partial.parent).free:
            raise InputError(
                f"{url} needs {left / 1e9:.1f} GB, more than is free in {partial.parent}. Choose another --data_dir."
            )
        with partial.open("ab" if resumed else "wb") as file:
            if tag := response.headers.get("ETag") or response.headers.get("Last-Modified"):
                write_text(version, tag)
            while block := response.read(_BLOCK):
                file.write(block)
                if progress and left:
                    progress(file.tell() / (have + left))
            if file.tell() < have + left:
                raise http.client.HTTPException(f"the connection closed after {file.tell():,} of {have + left:,} bytes")
