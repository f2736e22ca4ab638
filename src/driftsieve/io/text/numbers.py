"""Numbers as people write them: decimal commas, grouped thousands, percentages, hexadecimal."""

import polars as pl

_GROUPED = r"^[+-]?[1-9]\d?\d?(?:[{}]\d\d\d)+(?:[{}]\d*)?$"
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_IPV4 = r"^(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}$"
OTHER_MARK = {".": ",", ",": "."}


def _only_groups(mark: str) -> str:
    return rf"^[+-]?[1-9]\d?\d?[{mark}]\d\d\d$"


def decimal_mark(text: pl.Series) -> str | None:
    """The decimal mark that most cells prove, if any does: 1,5 proves one and 1,500 does not."""
    cell, proofs = pl.first(), []
    for mark, other in OTHER_MARK.items():
        fraction = rf"^[+-]?\d*[{mark}]\d+(?:[eE][+-]?\d+)? ?%?$"
        proofs.append(cell.str.contains(f"{fraction}|{_GROUPED.format(other, mark)}").alias(mark))
    telling = text.to_frame("").filter(~cell.str.contains(f"{_IPV4}|{_only_groups('.,')}"))
    votes = telling.select(proof.sum() for proof in proofs).row(0, named=True)
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def doubtful_cells(text: pl.Series, marks: str) -> pl.Series:
    """Which cells have one of `marks` where it could be a decimal mark or group thousands."""
    return text.str.contains(_only_groups(marks))


def plain_numbers(text: pl.Series) -> pl.Series:
    """Int64 if that loses nothing, else Float64; null where a cell is not a plain number."""
    floats = text.cast(pl.Float64, strict=False)
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == floats.null_count() else floats


def written_numbers(text: pl.Series, mark: str) -> pl.Series:
    """As `plain_numbers`, for any spelling with this decimal mark."""
    text = text.str.replace_many({"\u2212": "-", "\u221e": "inf"})
    percent = text.str.ends_with("%")
    text = text.str.replace(r"\s?%$", "")
    groupers = OTHER_MARK[mark] + _SPACERS
    grouped = text.str.contains(_GROUPED.format(groupers, mark))
    if grouped.any() and not text.str.contains(_IPV4).all():
        text = text.str.replace_all(f"[{groupers}]", "").zip_with(grouped, text)
    text = text.str.replace(mark, ".", literal=True)
    hexadecimal = text.str.extract(r"^0[xX]([0-9a-fA-F]{1,15})$").str.to_integer(base=16)
    text = hexadecimal.cast(pl.String).fill_null(text)
    if percent.any():
        text = (text + "e-2").zip_with(percent, text)
    return plain_numbers(text)
