"""What this machine has to offer."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ASSUMED_MEMORY = 16 * 2**30
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's control groups and all those above them, in both versions. Each one's limit binds it."""
    lines = []
    with contextlib.suppress(OSError):
        lines = _MEMBERSHIP.read_text().splitlines()
    for line in lines:
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(own.lstrip("/"))
            yield from (_CGROUPS / controllers / level for level in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Nothing where a file is absent or sets no limit."""
    with contextlib.suppress(ValueError, OSError):
        numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def core_count() -> int:
    """The cores that this process may use, or keep busy under its CPU quota."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups("cpu"):
        if limit := _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            quota, period = limit
            counts.append(math.ceil(quota / period))
    return min(counts)


def memory_bytes() -> int:
    """The machine's memory, or the share of this container or Slurm job."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for group in _cgroups("memory"):
        limits += _numbers(group, "memory.max") + _numbers(group, "memory.limit_in_bytes")
    return min(limits, default=_ASSUMED_MEMORY)


def mapping_share() -> float:
    """How much of Linux's limit on a process's memory mappings this one uses. 0 where there is no such limit."""
    with contextlib.suppress(ValueError, OSError):
        return Path("/proc/self/maps").read_bytes().count(b"\n") / int(Path("/proc/sys/vm/max_map_count").read_text())
    return 0.0
