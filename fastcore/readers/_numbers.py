"""Numbers as people write them: decimal commas, thousands separators, currency signs and K, M or B."""

from collections.abc import Mapping

import polars as pl

from fastcore.errors import InvalidInput

_BLANKS = ["", "-", "--", "—", "–", "null", "none", "nan", "na", "n/a", "#n/a"]
_POWERS = {"K": "e3", "k": "e3", "M": "e6", "m": "e6", "B": "e9", "b": "e9", "T": "e12"}
_DECORATED = r"^([-+]?)(?:\p{Sc}|[A-Z]{1,2}\$)?([-+]?[\d.,]+(?:[eE][-+]?\d+)?)(?:([KkMmBbT])|\p{Sc}|[A-Z]{3,5})?$"


def _only_with(decimal: str, thousands: str) -> str:
    """Match numbers that can be read only with this decimal mark."""
    return (
        rf"[{decimal}](\d{{1,2}}|\d{{4,}})([eE]|$)|[{thousands}]\d{{3}}[{decimal}]|^[-+]?(0|\d{{4,}})?[{decimal}]"
        rf"|[{thousands}]\d+[{thousands}]"
    )


def parse_numbers(
    name: str, columns: Mapping[str, pl.Series], decimal: str | None
) -> tuple[dict[str, pl.Series], bool]:
    """Return floats, null where a cell is blank and NaN where it is no number; and whether decimals are commas."""
    numbers, texts = {}, {}
    for role, column in columns.items():
        if column.dtype.is_numeric():
            floats = column.cast(pl.Float64)
            numbers[role] = floats.fill_nan(None) if floats.is_nan().any() else floats
        else:
            texts[role] = column.cast(pl.String)
    has_commas = any(text.str.contains(",", literal=True).any() for text in texts.values())
    sure_commas = 0
    for role, text in list(texts.items()):  # most columns need no more than a cast
        if has_commas or decimal == "comma":
            vote = _vote(text.head(1000)) if decimal is None else decimal == "comma"
            if text.str.contains(".", literal=True).any() or vote <= 0:
                continue
            plain = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        else:
            vote, plain = 0, text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            numbers[role] = plain.fill_nan(None)
            sure_commas += vote
            del texts[role]
    parts = {role: _split(text) for role, text in texts.items()}
    votes = {role: _vote(part["digits"]) for role, part in parts.items()}
    any_comma = sure_commas > 0
    for role, part in parts.items():
        vote = {"comma": 1, "point": -1}[decimal] if decimal else votes[role] or sum(votes.values()) + sure_commas
        doubtful = part["digits"].filter(part["digits"].str.contains(r"^\d{1,3},\d{3}$"))
        if not vote and len(doubtful) and role.startswith("volume"):
            vote = -1  # beside prices without a decimal comma
        if not vote and len(doubtful):
            raise InvalidInput(
                f"{name}: in '{doubtful[0]}' the comma could mark decimals or thousands. "
                "Pass decimal='comma' or decimal='point'."
            )
        numbers[role] = _convert(part, *((",", ".") if vote > 0 else (".", ",")))
        any_comma |= vote > 0
    return numbers, any_comma


def _split(text: pl.Series) -> pl.DataFrame:
    tidy = text.str.normalize("NFKC").str.replace_all(r"[\s'’]", "").str.replace("−", "-", literal=True)
    tidy = tidy.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")  # as accountants write a negative
    groups = tidy.str.extract_groups(_DECORATED).struct.unnest()
    blank = tidy.str.to_lowercase().is_in(_BLANKS).fill_null(True)
    return pl.DataFrame({"digits": groups["1"] + groups["2"], "power": groups["3"], "blank": blank})


def _vote(digits: pl.Series) -> int:
    return int(digits.str.contains(_only_with(",", ".")).sum()) - int(digits.str.contains(_only_with(".", ",")).sum())


def _convert(part: pl.DataFrame, decimal: str, thousands: str) -> pl.Series:
    digits = pl.col("digits")
    sound = digits.str.contains(
        rf"^[-+]?(\d*|\d{{1,3}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})([{decimal}]\d*)?([eE].*)?$"
    )
    plain = digits.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    value = (plain + pl.col("power").replace(_POWERS).fill_null("")).cast(pl.Float64, strict=False)
    read = pl.when(sound).then(value).fill_null(float("nan"))
    return part.select(pl.when(~pl.col("blank")).then(read)).to_series()
