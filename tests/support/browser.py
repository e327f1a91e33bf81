"""Local pages as Chromium shows them."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

WIDE, NARROW = 1280, 360
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]


@dataclass(frozen=True)
class Seen:
    title: str
    text: str  # with every <details> open
    chart_texts: list[str]
    tags: list[str]
    images: int
    broken_images: int
    overflowing: list[str]  # elements whose content is wider than they are
    requests: list[str]  # for anything outside the page; each was stopped
    complaints: list[str]  # console messages, among them the policy's refusals, script errors and dialogs
    price_chart: dict | None  # how many different ``views`` its controls gave, and its ``readout`` of the first trade

    @property
    def faults(self):
        """Empty for a page that is whole, as narrow as its window, and inert but for its price chart."""
        active = sorted({"iframe", "object", "embed", "form", *["script"] * (not self.price_chart)} & set(self.tags))
        return [*self.requests, *self.complaints, *self.overflowing, *active, *["broken image"] * self.broken_images]


def visit(chromium, node_tools, files, width=NARROW, screenshots=None):
    """Return a ``Seen`` for each file, from one browser. ``screenshots`` is a folder for <stem>-<width>.png."""
    visits = [
        {"url": file.resolve().as_uri(), "width": width}
        | ({"screenshot": str(Path(screenshots) / f"{file.stem}-{width}.png")} if screenshots else {})
        for file in map(Path, files)
    ]
    flags = [*_OFFLINE, *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    orders = json.dumps({"executablePath": chromium, "args": flags, "visits": visits})
    done = subprocess.run(
        ["node", "visit_pages.mjs"], input=orders, cwd=node_tools, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return [Seen(**seen) for seen in json.loads(done.stdout)]
