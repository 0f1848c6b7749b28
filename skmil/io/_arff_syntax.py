"""Parse ARFF text, in Weka's dialect or KEEL's, into columns.

SciPy's parser keeps escapes, drops weights, and refuses comments after a row, double
quotes, string attributes and KEEL's headers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skmil._data.tables import object_array
from skmil.io._long_table import whole_numbers_or_text

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
# Weka ends a bare word at a space or a comma. KEEL ends it only at a comma.
_WEKA_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,%{{}}]+")
_KEEL_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,%{{}}](?:[^,%{{}}]*[^\s,%{{}}])?")
_ATTRIBUTE = re.compile(rf"\S+\s+({_QUOTED}|[^\s{{]+)\s*(\w*)(.*)")
_NEEDS_TOKENS = re.compile(r"""['"%{}]""")
_ESCAPE = re.compile(r"\\(.)")
_CONTROL_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
_MISSING = "?", "<null>"


@dataclass
class Attribute:
    """One declared column. A relational one has attributes of its own."""

    name: str
    kind: str
    #: The declaration of a nominal attribute's values.
    values: str = ""
    inner: list["Attribute"] = field(default_factory=list)

    @property
    def is_numeric(self) -> bool:
        """Whether the declared type is a number."""
        return self.kind in ("numeric", "real", "integer")


@dataclass
class Arff:
    """The content of a file."""

    attributes: list[Attribute] = field(default_factory=list)
    #: KEEL's lists of attributes, under "input" and "output".
    roles: dict[str, list[str]] = field(default_factory=dict)
    #: A relational attribute's column holds the number of instances in each row.
    columns: dict[str, NDArray] = field(default_factory=dict)
    #: The columns inside relational attributes, with a row for each instance.
    inner_columns: dict[str, NDArray] = field(default_factory=dict)
    has_weights: bool = False


def parse_arff(text: str) -> Arff:
    """Parse a whole file. An error names the line at fault."""
    arff, lines = Arff(), _numbered_lines(text)
    arff.attributes = _read_header(lines, arff, "@data")
    arff.columns = _read_columns(list(lines), arff.attributes, arff)
    return arff


def _numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if (line := line.strip()).strip(",") and not line.startswith("%"):
            yield number, line


def _read_header(
    lines: Iterator[tuple[int, str]], arff: Arff, end: str
) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, line in lines:
        keyword = re.split(r"[\s%]", line, maxsplit=1)[0].lower()
        if keyword == end:
            return attributes
        if keyword == "@attribute" and (declared := _ATTRIBUTE.fullmatch(line)):
            attribute = Attribute(
                _unquote(declared[1]), declared[2].lower(), declared[3]
            )
            if attribute.name in (other.name for other in attributes):
                raise ValueError(f"line {number} declares {attribute.name!r} again")
            if attribute.kind == "relational":
                attribute.inner = _read_header(lines, arff, "@end")
            attributes.append(attribute)
        elif keyword.rstrip("s") in ("@input", "@output"):
            names = _tokens(line[len(keyword) :], _WEKA_TOKEN)
            arff.roles[keyword[1:].rstrip("s")] = list(map(_unquote, names))
        elif keyword != "@relation":
            raise ValueError(f"it lacks {end} before line {number}, {line[:40]!r}")
    raise ValueError(f"it lacks {end}")


def _tokens(line: str, pattern: re.Pattern) -> list[str]:
    tokens = pattern.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return _ESCAPE.sub(lambda m: _CONTROL_CHARACTERS.get(m[1], m[1]), token[1:-1])


def _split_row(number: int, line: str, attributes: list[Attribute], arff: Arff) -> list:
    """Return one token for each attribute."""
    if not _NEEDS_TOKENS.search(line):
        tokens = line.replace(",", " ").split()
        if len(tokens) == len(attributes):
            return tokens
    for pattern in _WEKA_TOKEN, _KEEL_TOKEN:
        tokens = _tokens(line, pattern)
        if len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}"):
            arff.has_weights |= not re.fullmatch(r"1(\.0*)?", tokens[-2])
            del tokens[-3:]
        if tokens[:1] == ["{"]:
            if tokens[-1] != "}":
                raise ValueError(
                    f"a sparse row in line {number} is cut short: it has no closing }}"
                )
            return _fill_sparse_row(number, tokens[1:-1], attributes)
        if len(tokens) == len(attributes):
            return tokens
    fault = "is cut short" if len(tokens) < len(attributes) else "is too long"
    raise ValueError(
        f"a row in line {number} {fault}: it has {len(tokens)} values for "
        f"{len(attributes)} attributes"
    )


def _fill_sparse_row(
    number: int, pairs: list[str], attributes: list[Attribute]
) -> list:
    """Expand pairs of position and value. The rest are 0, or their first value."""
    row = [
        "0" if a.is_numeric else [*_tokens(a.values, _WEKA_TOKEN), "?", "?"][1]
        for a in attributes
    ]
    try:
        for position, token in zip(pairs[::2], pairs[1::2], strict=True):
            row[int(position)] = token
    except (ValueError, IndexError) as error:
        raise ValueError(f"line {number} is no valid sparse row") from error
    return row


def _read_columns(
    lines: list[tuple[int, str]], attributes: list[Attribute], arff: Arff
) -> dict[str, NDArray]:
    if not lines:
        raise ValueError("it has no rows of data")
    numbers = [number for number, _ in lines]
    rows = [_split_row(number, line, attributes, arff) for number, line in lines]
    columns = {}
    for attribute, tokens in zip(attributes, zip(*rows, strict=True), strict=True):
        if attribute.kind == "relational":
            column = _read_relation(attribute, tokens, numbers, arff)
        elif attribute.is_numeric:
            column = _read_numeric(attribute, tokens, numbers)
        else:
            column = _read_text(attribute, tokens, numbers)
        columns[attribute.name] = column
    return columns


def _read_relation(
    attribute: Attribute, tokens: tuple[str, ...], numbers: list[int], arff: Arff
) -> NDArray:
    lines, sizes = [], []
    for number, token in zip(numbers, tokens, strict=True):
        rows = [] if token in _MISSING else list(_numbered_lines(_unquote(token)))
        if not rows:
            raise ValueError(f"line {number} has an empty bag")
        lines += [(number, row) for _, row in rows]
        sizes.append(len(rows))
    arff.inner_columns |= _read_columns(lines, attribute.inner, arff)
    return np.array(sizes)


def _read_numeric(
    attribute: Attribute, tokens: tuple[str, ...], numbers: list[int]
) -> NDArray:
    try:
        column = np.array(list(map(float, tokens)))
    except ValueError:
        column = np.array(
            [_number(attribute, *p) for p in zip(tokens, numbers, strict=True)]
        )
    # As floats, ids beyond 2**53 would merge.
    if (np.abs(column) >= 2**53).any() and all(
        re.fullmatch(r"-?\d{1,19}", t) for t in tokens
    ):
        return np.array(list(map(int, tokens)))
    return column


def _number(attribute: Attribute, token: str, number: int) -> float:
    try:
        return np.nan if token in _MISSING else float(_unquote(token))
    except ValueError:
        raise ValueError(
            f"in line {number}, the numeric attribute {attribute.name!r} is {token!r}"
        ) from None


def _read_text(
    attribute: Attribute, tokens: tuple[str, ...], numbers: list[int]
) -> NDArray:
    """Return text or integers, with None for missing values."""
    texts: dict[str, Any] = {
        token: None if token in _MISSING else _unquote(token)
        for token in dict.fromkeys(tokens)
    }
    if not attribute.kind and attribute.values.startswith("{"):
        declared = {None}.union(
            _unquote(token)
            for pattern in (_WEKA_TOKEN, _KEEL_TOKEN)
            for token in _tokens(attribute.values, pattern)
        )
        for token, text in texts.items():
            if text not in declared:
                raise ValueError(
                    f"in line {numbers[tokens.index(token)]}, {text!r} is not a "
                    f"declared value of {attribute.name!r}"
                )
    value_of = dict(
        zip(texts, whole_numbers_or_text(list(texts.values())), strict=True)
    )
    return object_array(map(value_of.__getitem__, tokens))
