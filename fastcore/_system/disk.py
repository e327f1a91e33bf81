"""Writing a file that others may be reading."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that neither a reader nor a crash ever finds half of it."""
    draft = path.parent / f".{secrets.token_hex(8)}.draft"
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)  # before the content, which may hold secrets
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
