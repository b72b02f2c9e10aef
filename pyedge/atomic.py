"""Writing a file so that a crash leaves either the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pyedge.errors import InputError

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once the block ends without an error."""
    final = Path(path)
    if final.is_char_device() or final.is_fifo():  # such as /dev/stdout, which must stay what it is
        with final.open("wb") as stream:
            yield stream
        return
    final = final.resolve()
    partial = final.parent / f".{final.name}.{os.urandom(4).hex()}.part"
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(final)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. Choose another place, or make room."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def write_bytes(path: StrPath, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
