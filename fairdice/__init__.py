"""Fair offline reinforcement learning: from a log of past decisions to a policy that is fair across objectives.

Names load on first use, so importing the package, and starting the command line, does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING

from fairdice.base.errors import InputError, TrainingError
from fairdice.base.version import __version__

if TYPE_CHECKING:
    from fairdice.actors.policy import Policy, load_policy
    from fairdice.api import collect, evaluate, explain, export, load_dataset, train
    from fairdice.data.dataset import Dataset
    from fairdice.training.folder import Run

__all__ = [
    "Dataset",
    "InputError",
    "Policy",
    "Run",
    "TrainingError",
    "__version__",
    "collect",
    "evaluate",
    "explain",
    "export",
    "load_dataset",
    "load_policy",
    "train",
]

_HOMES = {
    "Dataset": "data.dataset",
    "Policy": "actors.policy",
    "load_policy": "actors.policy",
    "Run": "training.folder",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'fairdice' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fairdice.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
