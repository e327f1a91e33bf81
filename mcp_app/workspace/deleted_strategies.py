"""Strategy folders that were deleted, kept until ``prune``. Their versions, notes and trials are never touched."""

import shutil
import time
from pathlib import Path

from filelock import FileLock

from fastcore.errors import CodedError, NotFound
from jesse_bridge.strategies import StrategyFiles


class DeletedStrategies:
    def __init__(self, files: StrategyFiles, state_dir: Path) -> None:
        self._files, self._folder = files, state_dir / "deleted-strategies"
        self._lock = FileLock(state_dir / "deleted-strategies.lock")

    def delete(self, name: str) -> None:
        with self._lock:
            if not self._files.exists(name):
                self._files.read(name)  # raises, with the nearest name
            self._folder.mkdir(exist_ok=True)
            shutil.move(self._files.path(name).parent, self._folder / f"{name}.{time.time_ns()}")

    def restore(self, name: str) -> None:
        """Bring back the folder that was deleted last under this name."""
        with self._lock:
            kept = sorted(path for path in self._folder.glob("*") if path.stem == name)
            if not kept:
                raise NotFound(f"There is no deleted strategy {name[:100]!r}. `prune` removes them for good.")
            folder = self._files.path(name).parent
            if folder.exists():
                message = (
                    f"A strategy named {name} exists again, and was left as it is. The deleted one is among its "
                    "versions if this server saved it: see strategy_read."
                )
                raise CodedError("already_exists", message)
            folder.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(kept[-1], folder)

    def empty(self) -> int:
        with self._lock:
            count = len(list(self._folder.glob("*")))
            shutil.rmtree(self._folder, ignore_errors=True)
        return count
