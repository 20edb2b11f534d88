"""A download that resumes, and appears under its name only once it is whole and checked."""

import http.client
import shutil
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairdice.base.errors import InputError
from fairdice.base.files import PARTIAL_SUFFIX, write_text

_TIMEOUT_SECONDS = 60
_BLOCK = 2**18
_ATTEMPTS = 3


def _open(url: str, headers: dict[str, str]) -> Any:
    if not url.startswith(("http://", "https://")):
        raise InputError(f"{url} is not an http or https address.")
    return urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=_TIMEOUT_SECONDS)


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
        response = _open(url, headers)
    except urllib.error.HTTPError as error:
        if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        if error.headers.get("Content-Range") == f"bytes */{have}":
            return
        response = _open(url, {})
    with response:
        if response.headers.get_content_type() == "text/html":
            raise InputError(
                f"{url} gave a web page, not the file. Its download quota may be spent: try later, or use a browser."
            )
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
