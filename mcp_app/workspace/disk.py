"""Writing a file at a place that the user chose."""

from pathlib import Path

from fastcore._system.disk import replace_file
from fastcore.errors import InvalidInput


def write_whole(path: Path, content: bytes) -> None:
    try:
        replace_file(path, content)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}. Use a file in a folder you can write to.") from None
