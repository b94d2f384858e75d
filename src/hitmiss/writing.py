"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from hitmiss.errors import HitmissError


def check_output(path: str | os.PathLike[str], inputs: Iterable[str]) -> Path:
    """Refuse a destination that is one of `inputs`, under whatever name or link."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        raise HitmissError(f"Cannot write {target}: it must be a file in a folder that exists.")
    if target.exists() and any(Path(x).exists() and target.samefile(x) for x in inputs):
        raise HitmissError(f"{target} is one of the inputs. Choose another file for the output.")
    return target


def write_whole(path: str | os.PathLike[str], content: bytes, inputs: Iterable[str] = ()) -> None:
    target = check_output(path, inputs)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(content)  # a pipe or a device, which must not be replaced
        else:
            _replace(target.resolve(), content)
    except OSError as error:
        raise HitmissError(f"Cannot write {target}: {error.strerror}.") from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".hitmiss-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
