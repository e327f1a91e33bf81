"""A document as one PNG: the finding, the key figures, the checks, the main charts and the warnings."""

import io
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from mcp_app.reports import canvas, formats
from mcp_app.reports.canvas import AMBER, INK, MUTED, TONES
from mcp_app.reports.document import Chart, Checks, Document, KeyFigure, PriceChart, in_rows

_WIDTH, _MARGIN, _GAP = 1080, 28, 28
_INNER = _WIDTH - 2 * _MARGIN
_TALLEST = 1568  # models shrink a longer image, and its text with it
_FOOT, _WARNING = 56, 38  # kept free for saying what is left out, and for each warning
_MOST_WARNINGS = 4
_LEAST_SQUEEZE = 0.8  # of its height, which a chart may shrink to rather than be left out


def png_of(document: Document) -> bytes:
    sheet = _Sheet(_TALLEST - _FOOT - _WARNING * len(document.warnings[:_MOST_WARNINGS]))
    sheet.heading(document)
    sheet.figures(document.figures)
    blocks = [one.still if isinstance(one, PriceChart) else one for one in document.blocks]
    for row in in_rows([one for one in blocks if getattr(one, "in_picture", isinstance(one, Checks))]):
        if isinstance(row[0], Checks):
            sheet.checks(row[0])
        else:
            sheet.charts([one for one in row if isinstance(one, Chart)])
    for warning in document.warnings[:_MOST_WARNINGS]:
        sheet.paragraph(f"! {warning}", 12, AMBER, most_lines=2)
    more = len(document.warnings[_MOST_WARNINGS:])
    if rest := [formats.counted(more, "more warning")] * bool(more) + sheet.left_out:
        sheet.paragraph(f"Only in the HTML report: {'; '.join(rest)}.", 12, MUTED, most_lines=2)
    return sheet.png()


class _Sheet:
    """Filled from the top down, and drawn once its height is known."""

    def __init__(self, room: int) -> None:
        self._room = room  # down to which charts may reach
        self.left_out: list[str] = []
        self._top: float = _MARGIN
        self._strokes: list[Callable[[Figure], Any]] = []

    def heading(self, document: Document) -> None:
        if document.notice:
            self.paragraph(document.notice, 13, AMBER, bold=True)
        self.paragraph(f"{document.kind}: {document.title}", 24, bold=True, most_lines=2)
        self.paragraph("  ·  ".join(document.about), 13, MUTED, most_lines=2)
        if finding := document.finding:
            self._top += 8
            self.paragraph(finding.title, 17, TONES[finding.tone], bold=True, most_lines=2)
            self.paragraph(finding.text, 13)
        self._top += 14

    def figures(self, figures: Sequence[KeyFigure]) -> None:
        width = _INNER / max(len(figures), 1)
        notes = [canvas.wrapped(figure.note, width - 10, 11).split("\n") for figure in figures]
        for index, (figure, note) in enumerate(zip(figures, notes, strict=True)):
            x = _MARGIN + index * width
            self._text(canvas.fitted(figure.label, width - 4), x, 0, 12, MUTED)
            size = min(23, (width - 14) / (0.7 * max(1, len(figure.value))))
            self._text(figure.value, x, 19, size, TONES[figure.tone], bold=True)
            for line, text in enumerate(note):
                self._text(text, x, 48 + 14 * line, 11, MUTED)
        self._top += max((66 + 14 * len(note) for note in notes), default=0)

    def checks(self, block: Checks) -> None:
        self.paragraph(block.title, 15, bold=True)
        half = -(-len(block.checks) // 2)
        for index, check in enumerate(block.checks):
            x, down = _MARGIN + index // half * (_INNER + _GAP) / 2, 21 * (index % half)
            self._text(check.status.upper(), x, down, 12, TONES[check.tone], bold=True)
            self._text(formats.label(check.name + ("" if check.required else " (advisory)"), 42), x + 76, down, 12)
            self._text(formats.label(check.value, 14), x + 390, down, 12, MUTED)
        self._top += 21 * half + 16

    def charts(self, row: Sequence[Chart]) -> None:
        height, width = 24 + max(chart.height for chart in row), (_INNER + _GAP) / len(row) - _GAP
        if (room := int(self._room - self._top)) < _LEAST_SQUEEZE * height:
            self.left_out += [chart.title for chart in row]
            return
        height = min(height, room)
        for index, chart in enumerate(row):
            self._chart(
                replace(chart, height=min(chart.height, height - 24)),
                _MARGIN + index * (width + _GAP),
                self._top + 24,
                width,
            )
        self._top += height + 14

    def paragraph(self, text: str, size: int, colour: str = INK, *, bold: bool = False, most_lines: int = 3) -> None:
        letters = int(_INNER / (size * (0.66 if bold else 0.56)))
        whole = formats.label(text, 2 * letters * most_lines)
        for line in textwrap.wrap(whole, letters, max_lines=most_lines, placeholder=" …", break_on_hyphens=False):
            self._text(line, _MARGIN, 0, size, colour, bold)
            self._top += 1.4 * size
        self._top += 4

    def png(self) -> bytes:
        with canvas.drawing(_WIDTH, round(self._top + _MARGIN / 2)) as figure:
            for stroke in self._strokes:
                stroke(figure)
            figure.savefig(pixels := io.BytesIO(), format="rgba")
        full = Image.frombytes("RGBA", figure.canvas.get_width_height(), pixels.getvalue()).convert("RGB")
        full.quantize(256, Image.Quantize.MAXCOVERAGE).save(saved := io.BytesIO(), "png")  # a third of the size
        return saved.getvalue()

    def _chart(self, chart: Chart, x: float, top: float, width: float) -> None:
        title = formats.label(chart.title, 130)
        self._text(title, x, 0, min(15, 15 * width / (1.16 * canvas.text_width(title, 15) or 1)), bold=True)
        self._strokes.append(lambda figure: canvas.place(figure, chart, x, top, width))

    def _text(self, text: str, x: float, down: float, size: float, colour: str = INK, bold: bool = False) -> None:
        baseline, weight = self._top + down + 0.8 * size, "bold" if bold else "normal"
        self._strokes.append(
            lambda figure: figure.text(
                x / _WIDTH, 1 - baseline / figure.bbox.height, text, size=size, color=colour, weight=weight
            )
        )
