"""Takes files out of the cache and back in: when they are damaged or deleted, and when the manifest was lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastcore.candles._parts import Key, Part, Parts, is_cache_file, read_unlisted
from fastcore.candles._series import Summary
from fastcore.market import TIME


@dataclass(frozen=True)
class Reindexed:
    """What was found on comparing the cache's files with its manifest."""

    adopted: int  # files that the manifest did not name
    unreadable: list[str]  # such files that were damaged; their names show the symbol and the month


def reindex(parts: Parts) -> Reindexed:
    """Make the newest sound file of each period the current one, and set aside those that are damaged."""
    current = {(part.key, part.start): part for series in parts.current().values() for part in series}
    listed = parts.names()
    found: dict[tuple[Key, int], list[tuple[tuple[int, int], Part, Summary]]] = {}
    unreadable = []
    for path in sorted(path for path in parts.folder.iterdir() if is_cache_file(path) and path.name not in listed):
        if read := read_unlisted(path):
            part, rows, written = read
            found.setdefault((part.key, part.start), []).append(
                ((written, len(rows)), part, Summary.of(rows, part.key[2]))
            )
        else:
            unreadable.append(path.name)
            parts.move_aside(path.name)
    # A later commit supersedes an earlier one.
    adopted = []
    for period, files in found.items():
        before = current.get(period)
        held = read_unlisted(parts.folder / before.name) if before else None
        age = (held[2], len(held[1])) if held else (-1, 0)
        adopted += [(part, facts) for newness, part, facts in sorted(files, key=lambda file: file[0]) if newness > age]
    parts.commit(adopted)
    _list_deleted(parts)
    parts.check(thorough=True)
    return Reindexed(len({(part.key, part.start) for part, _ in adopted}), unreadable)


def _list_deleted(parts: Parts) -> None:
    """A sound file among those set aside was deleted, whatever an older manifest says."""
    aside = {entry.part.name: entry for entry in parts.aside("deleted")}
    parts.forget([entry.part for name, entry in aside.items() if not (parts.aside_folder / name).exists()])
    known = {*aside, *(entry.part.name for entry in parts.aside("damaged"))}
    unlisted: list[Path] = [path for path in parts.aside_folder.glob("*.parquet") if path.name not in known]
    reads = filter(None, map(read_unlisted, unlisted))
    parts.list_aside([(part, int(rows[0, TIME]), int(rows[-1, TIME])) for part, rows, _ in reads], "deleted")


def delete(parts: Parts, chosen: Sequence[Part], latest: dict[str, float]) -> None:
    """Set files aside. Their rows after ``latest``, which is given by timeframe, stay in the cache."""
    sealed = []
    for part in (part for part in chosen if part.end > latest[part.key[2]]):
        rows = parts.load(part)
        if len(rows := rows[np.searchsorted(rows[:, TIME], latest[part.key[2]], side="right") :]):
            sealed.append(
                (parts.write(part.key, part.start, part.end, part.closes, rows), Summary.of(rows, part.key[2]))
            )
    parts.set_aside(chosen, "deleted", sealed)
