"""Checking a command's --out before any long work."""

from collections.abc import Callable
from pathlib import Path

from fairdice.base.errors import InputError
from fairdice.base.files import check_writable
from fairdice.config.commands import Output


def output_path(output: Output, is_earlier_output: Callable[[Path], bool], source: str | None = None) -> Path:
    """The path to write. Without --overwrite it replaces only an earlier output of its kind, and never the input."""
    if output.out is None:
        raise InputError("Pass --out, the file to write.")
    path = Path(output.out).expanduser()
    check_writable(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder that already exists. Choose another --out.")
    if path.exists() and not output.overwrite:
        is_source = source is not None and Path(source).exists() and path.samefile(source)
        if is_source or not is_earlier_output(path):
            raise InputError(
                f"{path} already exists{' and is the input' if is_source else ''}. Choose another --out, or pass "
                "--overwrite."
            )
    return path
