"""The folder where compiled code and users' generated modules are kept between processes."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

_SEAL = 65  # a line with the SHA-256 of what follows


def folder() -> Path:
    """Where entries go: $SYMLIK_CACHE, or the platform's cache folder."""
    return Path(os.environ.get("SYMLIK_CACHE") or user_cache_path("symlik"))


def digest(*parts: object) -> str:
    """A file name's worth of hash."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _seal(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode() + b"\n"


def unsealed(stored: bytes) -> bytes | None:
    """What a file holds, if it is whole."""
    return stored[_SEAL:] if stored[:_SEAL] == _seal(stored[_SEAL:]) else None


def read(name: str) -> bytes | None:
    """An entry, or None if it is absent or damaged."""
    try:
        return unsealed((folder() / name).read_bytes())
    except OSError:
        return None


def write(name: str, content: bytes) -> None:
    """Store an entry atomically. Where nothing is writable, the next process just compiles again."""
    draft = folder() / f"{uuid4().hex}.draft"
    with suppress(OSError):
        try:
            draft.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            draft.write_bytes(_seal(content) + content)
            draft.replace(draft.with_name(name))
        finally:
            draft.unlink(missing_ok=True)
