"""Strategy files in Jesse's layout, ``strategies/<Name>/__init__.py``, with every earlier version kept."""

import hashlib
import json
import keyword
import os
import re
import time
import tokenize
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from fastcore._system.disk import replace_file
from fastcore.errors import CodedError, InvalidInput, LimitExceeded, NotFound, did_you_mean
from fastcore.times import iso_time
from jesse_bridge.strategies.bundles import INLINE_NAME, Bundle, unpack
from jesse_bridge.strategies.imports import hidden_imports
from jesse_bridge.strategies.project import bundled_source, needs_its_name
from jesse_bridge.strategies.text import Strategy, parse_code, strategy_from_rules

_EXISTING_NAME = re.compile(r"\w[\w-]{0,99}")
_NEW_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


@dataclass(frozen=True)
class Version:
    number: int  # from 1
    saved_at: str
    strategy: Strategy


class StrategyFiles:
    """Safe to share between threads and servers. Nothing here runs strategy code."""

    def __init__(self, strategies_dir: Path, state_dir: Path, max_size_kb: int = 100) -> None:
        self._folder = Path(strategies_dir)
        self._history = Path(state_dir) / "strategy-versions"
        self._max_bytes = max_size_kb * 1024

    def names(self) -> list[str]:
        found = (path.parent.name for path in self._folder.glob("*/__init__.py"))
        return sorted(name for name in found if self.exists(name))

    def exists(self, name: str) -> bool:
        return bool(_EXISTING_NAME.fullmatch(name)) and os.path.isfile(self.path(name))

    def path(self, name: str) -> Path:
        return self._folder / name / "__init__.py"

    def read(self, name: str, version: int | None = None) -> Strategy:
        """Return the strategy as it is on disk now, or one of its saved versions."""
        if self.exists(name) and self._intent(name).exists():
            with self._lock(name):
                self._settle(name)
        numbers = self._numbers(name) if version is not None else []
        if version in numbers:
            return self._version(name, version).strategy
        if not self.exists(name):
            advice = "strategy_list shows what there is, and strategy_write adds one."
            message = f"There is no strategy named {name[:100]!r}.{did_you_mean(name, self.names())} {advice}"
            raise CodedError("strategy_not_found", message)
        if version is not None:
            saved = f"Its versions are 1 to {numbers[-1]}" if numbers else "None has been saved through this server"
            raise NotFound(f"{name} has no version {version}. {saved}; leave version out for the current file.")
        return self._current(name)

    def versions(self, name: str) -> list[Version]:
        """Oldest first. An edit made outside the server joins them when the next write replaces it."""
        return [self._version(name, number) for number in self._numbers(name)]

    def version_count(self, name: str) -> int:
        return len(self._numbers(name))

    def version_of(self, strategy: Strategy) -> int | None:
        """Return the newest saved version that equals a named strategy."""
        name = strategy.name or ""
        return next((n for n in self._numbers(name)[::-1] if self._version(name, n).strategy == strategy), None)

    def resolve(self, name_or_text: str | dict[str, Any]) -> Strategy:
        """Take a saved strategy's name, Python text, or rules as JSON text."""
        if isinstance(name_or_text, str):
            name_or_text = _unfenced(name_or_text)
        if isinstance(name_or_text, dict) or name_or_text.lstrip().startswith("{"):
            return self.from_rules(name_or_text)
        text = name_or_text.strip()
        if "\n" not in text and not re.search(r"\b(class|import) ", text):
            return self.read(text)
        bundle = unpack(name_or_text)
        for part in (bundle.code, *bundle.modules.values()):
            self._check_size(part)
        return Strategy(None, self._source(bundle))

    def from_code(self, code: str, name: str | None = None) -> Strategy:
        """Return what ``code`` would be if it were saved under ``name``, among that folder's other modules."""
        self._check_size(code)
        code = _unfenced(code)
        if code.lstrip().startswith("{"):
            raise CodedError("invalid_strategy", "`code` takes Python, and this looks like JSON. Pass it as `rules`.")
        if name is not None and not self.exists(name):
            self.check_writable(name, overwrite=False)
        return Strategy(name, self._source(Bundle(unpack(code).code, name or INLINE_NAME)))

    def from_rules(self, rules: dict[str, Any] | str, name: str | None = None) -> Strategy:
        self._check_size(rules if isinstance(rules, str) else json.dumps(rules, default=str))
        return strategy_from_rules(rules, name)

    def check_writable(self, name: str, overwrite: bool) -> None:
        if not self.exists(name) and (not _NEW_NAME.fullmatch(name) or keyword.iskeyword(name)):
            raise InvalidInput(
                f"{name[:100]!r} cannot name a strategy, since it becomes a folder and a Python class. Start with a "
                "letter and use up to 100 letters, digits and underscores, such as GoldenCross."
            )
        if self.exists(name) and not overwrite:
            message = f"Strategy {name} already exists. Pass overwrite=true (the old version is kept) or another name."
            raise CodedError("already_exists", message)

    def write(self, name: str, strategy: Strategy, overwrite: bool = False, original: Strategy | None = None) -> int:
        """Save a strategy and return its version. Saving the same text again makes no new one.

        ``original`` is what it was ported from, which becomes the version before it.
        """
        self.check_writable(name, overwrite)
        if strategy.rules is not None:
            strategy = self.from_rules(strategy.rules, name)
        files = _files_of(unpack(strategy.source), name, unpack(original.source) if original else None)
        self._check_size(files["__init__.py"])
        _check_name(name, files["__init__.py"])
        with self._lock(name):
            self.check_writable(name, overwrite)
            self._settle(name)
            had_rules = self.exists(name) and self._keep_current(name)[1].rules is not None
            if original:
                self._keep(name, original)
            intent = {"code": files["__init__.py"], "rules": strategy.rules, "had_rules": had_rules}
            _write_atomically(self._intent(name), json.dumps(intent))
            for relative, text in files.items():
                _write_atomically(self._folder / name / relative, text)
            self._settle(name)
            return self._keep_current(name)[0]

    def _lock(self, name: str) -> FileLock:
        (self._history / name).mkdir(parents=True, exist_ok=True)
        return FileLock(self._history / name / "lock")

    def _intent(self, name: str) -> Path:
        """Records a write from before its first file until after its last, so that one cut short can be settled."""
        return self._history / name / "writing.json"

    def _settle(self, name: str) -> None:
        """Finish a write that has replaced ``__init__.py``, and forget one that has not."""
        if not self._intent(name).exists():
            return
        intent = json.loads(self._intent(name).read_bytes())
        code, rules, rules_path = intent["code"], intent["rules"], self._folder / name / "rules.json"
        if self.exists(name) and self.path(name).read_bytes() == code.encode():
            if rules is not None:
                checked = {"rules": rules, "checksum": _checksum(code, rules)}
                _write_atomically(rules_path, json.dumps(checked, indent=2) + "\n")
            elif intent["had_rules"]:
                rules_path.unlink(missing_ok=True)
            self._keep_current(name)
        self._intent(name).unlink()

    def _current(self, name: str) -> Strategy:
        code = self._read_text(self.path(name))
        return Strategy(name, self._source(Bundle(code, name)), self._rules_behind(name, code))

    def _keep_current(self, name: str) -> tuple[int, Strategy]:
        try:
            current = self._current(name)
        except CodedError:  # too large or damaged to run, but still not to be lost
            current = Strategy(name, self.path(name).read_text("utf-8", errors="backslashreplace"))
        return self._keep(name, current), current

    def _keep(self, name: str, strategy: Strategy) -> int:
        last = max(self._numbers(name), default=0)
        if last and self._version(name, last).strategy == strategy:
            return last
        saved = {"saved_at": iso_time(time.time() * 1000), "source": strategy.source, "rules": strategy.rules}
        _write_atomically(self._history / name / f"{last + 1}.json", json.dumps(saved))
        return last + 1

    def _numbers(self, name: str) -> list[int]:
        paths = (self._history / name).glob("[0-9]*.json") if _EXISTING_NAME.fullmatch(name) else ()
        return sorted(int(path.stem) for path in paths if path.stem.isdecimal())

    def _version(self, name: str, number: int) -> Version:
        saved = json.loads((self._history / name / f"{number}.json").read_bytes())
        return Version(number, saved["saved_at"], Strategy(name, saved["source"], saved["rules"]))

    def _rules_behind(self, name: str, code: str) -> dict[str, Any] | None:
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            saved = json.loads((self._folder / name / "rules.json").read_bytes())
            if saved["checksum"] == _checksum(code, saved["rules"]):
                return dict(saved["rules"])
        return None

    def _source(self, bundle: Bundle) -> str:
        return bundled_source(bundle, self._folder, self._read_text)

    def _read_text(self, path: Path) -> str:
        label = f"{path.parent.name}/{path.name}"
        try:
            self._check_size(path.stat().st_size, label)
            with tokenize.open(path) as file:  # honours a byte-order mark or a coding line, as Python does
                return file.read()
        except (OSError, SyntaxError, UnicodeError) as error:
            raise CodedError("invalid_strategy", f"{label} cannot be read as Python text: {error}") from None

    def _check_size(self, text_or_size: str | int, label: str = "The strategy") -> None:
        size = text_or_size if isinstance(text_or_size, int) else len(text_or_size.encode(errors="replace"))
        if size > self._max_bytes:
            raise LimitExceeded(
                f"{label} is {size / 1024:.1f} KB, over the limit of {self._max_bytes // 1024} KB. Shorten it, or "
                "have the operator raise limits.max_strategy_file_size_kb."
            )


def _check_name(name: str, code: str) -> None:
    try:
        tree = parse_code(code)
    except CodedError:  # validation says what is wrong with it
        return
    for _, reason in hidden_imports(tree):
        raise CodedError("invalid_strategy", f"{name} was not saved. {reason}")


def _files_of(bundle: Bundle, name: str, original: Bundle | None) -> dict[str, str]:
    """The files to put in a strategy's folder. A copy under a new name takes its sibling modules along."""
    folder, is_copy = f"strategies/{bundle.name}/", bundle.name != name
    siblings = {
        path.removeprefix(folder): text
        for path, text in bundle.modules.items()
        if path.startswith(folder) and (is_copy or (original and original.modules.get(path) != text))
    }
    alias = f"\n\n{name} = {bundle.name}\n" if is_copy and needs_its_name(bundle) else ""
    return {**siblings, "__init__.py": bundle.code + alias}


def _checksum(code: str, rules: Any) -> str:
    """Covers both, so that editing either one parts them."""
    return hashlib.sha256(json.dumps([code, rules]).encode()).hexdigest()


def _write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, text.encode())


def _unfenced(text: str) -> str:
    """Models often send code inside its Markdown fence."""
    opening, _, rest = text.strip().partition("\n")
    return rest.removesuffix("```") if opening.startswith("```") and rest.endswith("\n```") else text
