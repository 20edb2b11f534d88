"""Choosing devices, and how many runs each takes at once."""

import jax

from fairdice.base.errors import InputError
from fairdice.base.machine import memory_bytes
from fairdice.readers.loading import HOST_SHARE

_DATA_SHARE = 0.6  # of an accelerator's memory
_RUN_SHARE = 0.3
_CPU_GROUP_BYTES = 32e6  # batching on a CPU pays only while the runs stay near its caches


def find_devices(platform: str | None) -> list[jax.Device]:
    try:
        return list(jax.local_devices(backend=platform))
    except RuntimeError as error:
        extra = {"gpu": "cuda"}.get(str(platform), platform)
        raise InputError(
            f"--device {platform} was asked for, but JAX finds no {platform} here. Check the driver, and install JAX "
            f"for it with: pip install 'fairdice[{extra}]'"
        ) from error


def _accelerator_bytes(device: jax.Device) -> float | None:
    return None if device.platform == "cpu" else (device.memory_stats() or {}).get("bytes_limit")


def data_budget(device: jax.Device) -> float:
    """The bytes that a log may take on `device`."""
    total = _accelerator_bytes(device)
    return _DATA_SHARE * total if total else HOST_SHARE * memory_bytes()


def runs_per_device(device: jax.Device, bytes_per_run: int) -> int:
    total = _accelerator_bytes(device)
    return max(1, int((_RUN_SHARE * total if total else _CPU_GROUP_BYTES) // bytes_per_run))
