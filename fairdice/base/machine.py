"""What this machine has to offer."""

import contextlib
import os
from pathlib import Path

_ASSUMED_MEMORY = 16 * 2**30


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_bytes() -> int:
    """The machine's memory, or its container's share."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with contextlib.suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits, default=_ASSUMED_MEMORY)


def mapping_share() -> float:
    """How much of Linux's limit on a process's memory mappings this one uses. 0 where there is no such limit."""
    with contextlib.suppress(ValueError, OSError):
        return Path("/proc/self/maps").read_bytes().count(b"\n") / int(Path("/proc/sys/vm/max_map_count").read_text())
    return 0.0
