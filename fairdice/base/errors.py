"""The errors that users see, and helpers for wording them."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

_LONGEST_SHOWN = 200


class InputError(ValueError):
    """A mistake in the user's settings or files. The message names the cause and the remedy."""


class DamagedError(InputError):
    """A stored file is not as it was written."""


class MissingPackageError(InputError):
    """An optional package is needed and not installed."""


class TrainingError(RuntimeError):
    """Training ran but gave no usable policy."""


def nearest(name: str, valid: Iterable[str], prefix: str = "") -> str:
    """A sentence that names the valid name closest to `name`."""
    by_lower = {option.lower(): option for option in valid}
    match = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0)
    return f"The nearest is {prefix}{by_lower[match[0]]}." if match else ""


def shortened(text: str) -> str:
    """`text` at a length that a message can hold."""
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}... ({len(text):,} characters)"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items joined by commas, cut short after `most`."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(shortened, texts[:most])) + more


def require(module: str, purpose: str, extra: str | None = None) -> ModuleType:
    """Import a package that only some features need, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        command = f"pip install 'fairdice[{extra}]'" if extra else f"pip install {module}"
        raise MissingPackageError(f"{purpose} needs {module} ({error}). Run: {command}") from error
