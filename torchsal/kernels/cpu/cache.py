"""Numba's cache of machine code, made safe: whatever is wrong with it, the kernel compiles anew."""

import hashlib
import pickle
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching, config


class KernelCache(caching.FunctionCache):
    """Numba's own notices a change only in a kernel's file, and raises on a damaged one."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = (_sources_digest(), bool(vars(config)["BOUNDSCHECK"]))
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(Exception):  # Damaged pickles raise many types.
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Each data file says what it holds, as a full disk or a race can leave the index wrong."""

    def save(self, key: Any, data: Any) -> None:
        entry = self._dump((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        checksum, entry = super().load(key) or (None, b"")
        if checksum != zlib.crc32(entry):
            return None
        *made_for, data = pickle.loads(entry)
        return data if made_for == [self._source_stamp, key] else None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}


@cache
def _sources_digest() -> str:
    """Of every file from which a kernel can inline a function or a constant."""
    folder = Path(__file__).parent
    files = sorted([*folder.glob("*.py"), *folder.parent.glob("*.py")])
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
