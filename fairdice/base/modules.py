"""Importing a module that the user named."""

import importlib
import sys
from pathlib import Path
from types import ModuleType


def import_named(name: str) -> ModuleType:
    """The working folder is searched last, so that `fairdice` finds what `python -m fairdice` finds."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)
