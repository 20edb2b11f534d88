"""NumPy's .npz container, with uncompressed members memory-mapped and no object arrays."""

import math
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from fairdice.base.errors import InputError
from fairdice.base.files import atomic
from fairdice.base.machine import memory_bytes

_LOCAL_HEADER = 30  # bytes before a zip member's name
_ZIP64_EXTRA = 20
_ALIGNMENT = 64
_PADDING_ID = 0xD935  # the extra field that zip aligners use
MOST_COMPRESSION = 1100  # deflate cannot do better
_USUAL_COMPRESSION = 500  # real logs stay well below this
_ALWAYS_UNPACKED = 2**29
_CHUNK = 2**22


def most_unpacked(path: Path, memory_gb: float | None) -> float:
    """The bytes that a compressed file may expand to."""
    return max(_ALWAYS_UNPACKED, _USUAL_COMPRESSION * path.stat().st_size, 2e9 * (memory_gb or 0))


def check_unpacked(path: Path, size: int, most: float) -> None:
    if size > most:
        raise InputError(
            f"{path} is too large: its {path.stat().st_size / 1e6:,.1f} MB unpack to {size / 1e9:.3g} GB, and the "
            f"limit for it is {most / 1e9:.3g} GB. Save it uncompressed, or raise --memory_gb."
        )


class Npz(Mapping[str, np.ndarray]):
    """The arrays of a file, each read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self._members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        except zipfile.BadZipFile as error:
            raise InputError(f"{path} is cut off or damaged ({error}). Copy or write it again.") from error

    def check_size(self, keys: Collection[str], memory_gb: float | None) -> None:
        """From the headers alone. A compressed array is unpacked whole, whichever episodes are wanted."""
        packed = [info for key, info in self._members.items() if key in keys and info.compress_type]
        room = max(memory_bytes() / 3, 2e9 * (memory_gb or 0))
        most = min(most_unpacked(self.path, memory_gb), room)
        check_unpacked(self.path, sum(info.file_size for info in packed), most)

    def verify(self) -> None:
        """Compare each mapped array with its checksum. Unpacking does that for the others."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                for info in (info for info in self._members.values() if not info.compress_type):
                    with archive.open(info) as member:
                        while member.read(_CHUNK):
                            pass
        except (zipfile.BadZipFile, EOFError) as error:
            raise InputError(f"{self.path} is cut off or damaged ({error}). Copy or write it again.") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> np.ndarray:
        try:
            return self._read(self._members[name])
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, NotImplementedError) as error:
            raise InputError(f"{self.path}: {name} is cut off or damaged ({error}).") from error

    def _read(self, info: zipfile.ZipInfo) -> np.ndarray:
        name = f"{self.path}: {info.filename.removesuffix('.npy')}"
        with zipfile.ZipFile(self.path) as archive, archive.open(info) as member:
            read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(member)
            header = member.tell()
            size = math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                raise InputError(f"{name} holds Python objects, which could run code. Save it as numbers or text.")
            if size > min(info.file_size - header, self.path.stat().st_size * MOST_COMPRESSION):
                raise InputError(f"{name} claims shape {shape}, which is more than the file holds.")
            if info.compress_type != zipfile.ZIP_STORED or not size or not shape:
                member.seek(0)
                return npy.read_array(member, allow_pickle=False)
        with self.path.open("rb") as file:
            file.seek(info.header_offset + _LOCAL_HEADER - 4)
            offset = info.header_offset + _LOCAL_HEADER + sum(struct.unpack("<HH", file.read(4))) + header
        return np.asarray(np.memmap(self.path, dtype, "r", offset, shape, "F" if fortran else "C"))


def write_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write uncompressed, with every array aligned so that its memory map is as fast as memory."""
    with atomic(path) as partial, partial.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            padding = -(file.tell() + _LOCAL_HEADER + len(info.filename) + _ZIP64_EXTRA + 4) % _ALIGNMENT
            info.extra = struct.pack("<HH", _PADDING_ID, padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array, order="C"), allow_pickle=False)
