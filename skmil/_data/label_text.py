"""Labels written as text: lists that were printed, and spellings that would mislead."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

#: What Python, spreadsheets and TCGA write in place of a missing value.
MISSING_TEXT = frozenset(
    {
        *("", "?", "nan", "NaN", "<NA>", "N/A"),
        *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
        *("'--", "[Not Available]", "[Not Applicable]", "[Not Evaluated]"),
        *("[Not Reported]", "[Unknown]", "[Discrepancy]"),
    }
)

_NUMPY_SCALAR = re.compile(r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)|np\.(True|False)_""")
_CONSTRUCTOR = re.compile(r"(?:frozenset|array)\((.*?)(?:, dtype=[^()]*)?\)")
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?|True|False"""
_ITEMS = re.compile(rf"\s*(?:(?:{_ITEM})(?:[\s,]+|$))*")
_BRACKETS = "[]", "()", "{}"


def tidy(text: str) -> str:
    """Remove what a reader cannot see: stray spaces, and how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def parse_printed(text: str) -> tuple | frozenset | None:
    """Read back a printed list, set or array. Return None for any other text."""
    text = _NUMPY_SCALAR.sub(r"\1\2", text.strip())
    if text in ("set()", "frozenset()"):
        return frozenset()
    if call := _CONSTRUCTOR.fullmatch(text):
        text = call[1]
    if not _is_bracketed(text) or not _ITEMS.fullmatch(text[1:-1]):
        return None
    items = map(_parse_item, re.findall(_ITEM, text))
    return frozenset(items) if text[0] == "{" else tuple(items)


def _is_bracketed(text: str) -> bool:
    return text[:1] + text[-1:] in _BRACKETS


def _parse_item(item: str) -> Any:
    if item[0] in "'\"TF":
        return ast.literal_eval(item)
    whole, _, fraction = item.partition(".")
    return float(item) if fraction.strip("0") else int(whole)


def find_lookalikes(texts: Iterable[str]) -> tuple[str, str] | None:
    """Return two texts that differ only in case, spaces, or a final "." or ".0"."""
    seen: dict[str, str] = {}
    for text in texts:
        letters = "".join(unicodedata.normalize("NFKC", text).casefold().split())
        key = re.sub(r"\.0*$", "", letters)
        if (other := seen.setdefault(key, text)) != text:
            return other, text
    return None


def find_joined(texts: list[str], known: Iterable[str] = ()) -> tuple[str, str] | None:
    """Return a text that looks like several labels, and the delimiter between them.

    Its parts must occur elsewhere among ``texts``, or be ``known`` classes.
    """
    for delimiter in ";,|":
        parts = {text: _split(text, delimiter) for text in texts}
        uses = Counter([*known, *(part for split in parts.values() for part in split)])
        # Commas are common in the names of classes, and semicolons are not.
        enough = any if delimiter == ";" else all
        for text, split in parts.items():
            if len(split) > 1 and enough(uses[part] > 1 for part in split):
                return text, delimiter
    return None


def _split(text: str, delimiter: str) -> list[str]:
    inner = text[1:-1] if _is_bracketed(text) else text
    return [tidy(part) for part in inner.split(delimiter)]
