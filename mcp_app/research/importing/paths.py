"""Finds the files that an import names, inside the folders that the operator allows."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from fastcore.errors import CodedError, InvalidInput, LimitExceeded, NotFound
from fastcore.readers import is_data_name
from mcp_app.workspace.settings import Settings

_MAX_FILES, _MAX_VISITED = 20_000, 500_000
_WILDCARD = re.compile(r"[*?\[]")


def importable_files(text: str, settings: Settings, config_file: Path) -> list[Path]:
    """Return the files of a file, folder or glob. Links count as the place they lead to."""
    try:
        return _Finder(settings, config_file).find(text)
    except (OSError, RuntimeError, ValueError) as error:
        if isinstance(error, CodedError):
            raise
        raise InvalidInput(
            f"{text[:200]!r} is not a usable path: {getattr(error, 'strerror', None) or error}."
        ) from None


class _Finder:
    def __init__(self, settings: Settings, config_file: Path) -> None:
        self._workspace, self._config_file = settings.jesse.project_path, config_file
        self._allowed = settings.import_folders

    def find(self, text: str) -> list[Path]:
        path = self._workspace / Path(text).expanduser()
        fixed = Path(*takewhile(lambda part: not _WILDCARD.search(part), path.parts))
        # Brackets are common in real names, so a part is a pattern only if no such name exists.
        while (
            fixed != path and self._is_allowed(longer := fixed / path.parts[len(fixed.parts)], True) and longer.exists()
        ):
            fixed = longer
        self._check(fixed)
        if fixed == path and path.is_file():
            return [path]
        if not fixed.exists():
            raise NotFound(f"There is no file or folder {fixed}. A relative path starts at {self._workspace}.")
        pattern = path.relative_to(fixed).as_posix() if fixed != path else "**/*"
        if ".." in Path(pattern).parts:
            raise InvalidInput("A glob cannot have '..' after a wildcard.")
        is_picked = fixed != path and not pattern.endswith("*")
        files = sorted(file for file in self._matches(fixed, pattern) if is_picked or is_data_name(file.name))
        if not files:
            raise NotFound(f"{path} has no files of candles (CSV, JSON, Parquet, Feather, xlsx, or archives of them).")
        if len(files) > _MAX_FILES:
            raise LimitExceeded(f"{path} has more than {_MAX_FILES:,} files. Import them in parts, with a glob.")
        return files

    def _matches(self, folder: Path, pattern: str) -> Iterator[Path]:
        for visited, file in enumerate(folder.glob(f"{pattern}/*" if pattern.endswith("**") else pattern)):
            if visited > _MAX_VISITED:
                raise LimitExceeded(f"{folder} holds too many entries to search. Name a narrower folder.")
            is_hidden = any(part.startswith(".") or part == "__MACOSX" for part in file.relative_to(folder).parts)
            if not is_hidden and file != self._config_file and not file.is_dir():
                if is_data_name(file.name) or not pattern.endswith("*"):
                    self._check(file)
                if file.is_file():
                    yield file

    def _is_allowed(self, path: Path, or_above: bool = False) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(root) or (or_above and root.is_relative_to(real)) for root in self._allowed)

    def _check(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if not self._is_allowed(path):
            folders = ", ".join(map(str, self._allowed)) or "none"
            raise CodedError(
                "permission_denied",
                f"{path} lies outside the folders that tools may read ({folders}). "
                "Copy it there, or have the operator add its folder to safety.import_paths.",
            )
        # The cache's own files hold the sealed holdout.
        if real.is_relative_to((self._workspace / ".jesse-mcp").resolve()) or ".jesse-mcp" in map(
            str.casefold, real.parts
        ):
            raise CodedError("permission_denied", f"{path} is one of the server's own files, which tools may not read.")
