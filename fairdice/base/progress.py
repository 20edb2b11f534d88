"""How far a long loop has come. Any layer may say so, and nothing is shown unless a command listens."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, float], None]
"""It is told what a loop works on, and the share that is done."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def tracked(name: str, items: Sequence[Item]) -> Iterator[Item]:
    """The `items`, each of which should take about as long."""
    listener = _listener.get() or (lambda name, share: None)
    try:
        for number, item in enumerate(items):
            listener(name, number / len(items))
            yield item
    finally:
        listener(name, 1)
