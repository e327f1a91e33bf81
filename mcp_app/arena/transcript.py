"""What was said in one step, on disk before it is acted on, so that a re-run can take the step up in the middle."""

import json
import os
from pathlib import Path
from typing import Any

Entry = dict[str, Any]


class Transcript:
    def __init__(self, folder: Path, step: int) -> None:
        self._file = folder / "steps" / f"{step:06}.jsonl"
        try:
            written = self._file.read_bytes()
        except FileNotFoundError:
            written = b""
        self._size = written.rfind(b"\n") + 1  # a kill may have cut the last line short
        self.entries: list[Entry] = [json.loads(line) for line in written[: self._size].splitlines()]

    @property
    def messages(self) -> list[Entry]:
        return [entry["message"] for entry in self.entries if "message" in entry]

    def add(self, **entry: Any) -> None:
        line = f"{json.dumps(entry, ensure_ascii=False)}\n".encode(errors="replace")
        self._file.parent.mkdir(exist_ok=True)
        with self._file.open("ab") as file:
            file.truncate(self._size)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._size += len(line)
        self.entries.append(entry)
