"""JSON, JSON Lines, YAML, TOML and pickles.

YAML is read as PyYAML reads it, or by the schema of version 1.2 in a document that declares that.
Other libraries read version 1.1 otherwise, such as the keys ``y`` and ``n`` as booleans, and
eqreg must see what its users' programs see. No tag builds a class or runs code.
"""

from __future__ import annotations

import gzip
import io
import json
import math
import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path

import tomli  # Before Python 3.15, the standard library's copy knows only TOML 1.0.
import yaml
from xxhash import xxh32_hexdigest
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from eqreg._files.archives import MAX_RATIO, MAX_UNPACKED_MIB, TOO_ENORMOUS
from eqreg._files.loading import Documents
from eqreg._files.trouble import decoding
from eqreg._model.comparator import LazyList

_GZIP_MAGIC = b"\x1f\x8b"
_MAX_TEXT_READ_WHOLE = 1 << 21
_BLOCK = 1 << 20

_Note = Callable[[str], None]


def exact_number(text: str) -> float | Decimal:
    """Read a float. One that would become infinite or zero stays a `Decimal`, to keep its value."""
    number = float(text)
    if number and math.isfinite(number):
        return number
    exact = Decimal(text)
    return number if exact.is_nan() or exact == number else exact


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuse a repeated key: keeping the last value would hide a difference in the first."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object")
    return mapping


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=exact_number).decode
# Two streams are read in turns, so a line that both have becomes one object, which the walk need
# not open. Rows that a user is given must not be shared so.
_decode_once = lru_cache(maxsize=1)(_decode)


def cut_off(text: str, line: int, is_tolerated: bool, note_skipped: _Note) -> str:
    """Give what stands for the last row of a killed run's log, so that the others are compared."""
    if not is_tolerated:
        raise ValueError(f"line {line:,} is cut off")
    note_skipped(f"line {line:,}, which is cut off")
    return f"<cut off {xxh32_hexdigest(text.encode())}>"  # The text may hold a secret.


def load_json(path: Path, *, may_stream: bool, note_skipped: _Note) -> object:
    """Read one JSON document, or the `Documents` of a log that has one on each line."""
    _refuse_enormous(path)
    with _open(path) as file:
        data = file.read()
    try:
        with decoding():
            return json.loads(data, object_pairs_hook=_without_repeats, parse_float=exact_number)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        if error.doc[: error.pos].strip().count("\n") or error.lineno == 1:
            raise ValueError(f"line {error.lineno}: a second value follows") from error
    return Documents(load_json_lines(path, may_stream=may_stream, note_skipped=note_skipped))


def load_json_lines(path: Path, *, may_stream: bool, note_skipped: _Note) -> Sequence[object]:
    """Read a JSON document from each line that is not blank, or stream those of a large file."""
    _refuse_enormous(path)
    count = size = 0
    last, cut = (0, ""), []
    for last in _lines(path):
        count += 1
        size += len(last[1])
    if count > 1 and _is_cut(last[1]):
        cut = [cut_off(last[1], last[0], may_stream, note_skipped)]

    def rows(decode: Callable[[str], object]) -> Iterator[object]:
        return chain(islice(_rows(path, decode), count - len(cut)), cut)

    if size <= _MAX_TEXT_READ_WHOLE or not may_stream:
        return list(rows(_decode))
    return LazyList(count, partial(rows, _decode_once))


def _is_cut(line: str) -> bool:
    """Tell a last line that begins a row, and neither finishes it nor has an end."""
    if line.endswith("\n") or not line.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(line)
    except json.JSONDecodeError as error:
        return error.msg != "Extra data"
    return False


def _rows(path: Path, decode: Callable[[str], object]) -> Iterator[object]:
    for number, line in _lines(path):
        try:
            yield decode(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not one JSON value ({error.msg})") from error
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with decoding(), io.TextIOWrapper(_open(path), encoding="utf-8-sig") as lines:
        yield from (each for each in enumerate(lines, 1) if not each[1].isspace())


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if _is_packed(path) else path.open("rb")


def _is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def _refuse_enormous(path: Path) -> None:
    """Unpack a file without keeping it, since a megabyte of gzip can stand for a gigabyte."""
    if not _is_packed(path):
        return
    with path.open("rb") as packed, gzip.GzipFile(fileobj=packed) as file:
        while file.read(_BLOCK):
            if file.tell() > max(MAX_UNPACKED_MIB << 20, MAX_RATIO * packed.tell()):
                raise ValueError(TOO_ENORMOUS)


_STANDARD = "tag:yaml.org,2002:"
_MERGE = f"{_STANDARD}merge"
_TUPLE = f"{_STANDARD}python/tuple"
_WITH_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_SCHEMA_1_2 = re.compile(
    r"""(?P<null> ~ | null | Null | NULL | )
      | (?P<bool> true | True | TRUE | false | False | FALSE )
      | (?P<int> [-+]?\d+ | 0o[0-7]+ | 0x[\da-fA-F]+ )
      | (?P<float> [-+]? (\d+(\.\d*)? | \.\d+) ([eE][-+]?\d+)?
                 | [-+]? \.(inf|Inf|INF) | \.(nan|NaN|NAN) )
      | (?P<merge> << )""",
    re.VERBOSE | re.ASCII,
)
_MAX_REPEATED_VALUES = 100_000
_MAX_REPEATS_PER_VALUE = 100
_CHARACTERS_PER_VALUE = 1000


@dataclass(frozen=True)
class Tagged:
    """A value under an application's own tag, such as ``!ref``. A scalar stays text."""

    __eqreg_name__ = "eqreg.Tagged"

    tag: str
    value: object


class _Loader(yaml.SafeLoader):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._sizes: dict[Node, int] = {}
        self._repeated = 0
        self._is_1_2 = False

    def compose_document(self) -> Node | None:
        """Note the version now, since the parser is at the next document before this is built."""
        self._is_1_2 = self.yaml_version == (1, 2)
        return super().compose_document()

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        """Count what aliases repeat, since a few lines of them can stand for billions of values."""
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if not is_alias:
            self._sizes[node] = self._size(node)
            return node
        self._repeated += self._sizes.get(node, 1)
        if self._repeated > max(_MAX_REPEATED_VALUES, _MAX_REPEATS_PER_VALUE * len(self._sizes)):
            raise ValueError(
                f"its aliases repeat over {_MAX_REPEATED_VALUES:,} values, at over "
                f"{_MAX_REPEATS_PER_VALUE} to each one written, which is the limit"
            )
        return node

    def _size(self, node: Node) -> int:
        if isinstance(node, ScalarNode):
            return 1 + len(node.value) // _CHARACTERS_PER_VALUE
        children = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
        return 1 + sum(self._sizes.get(child, 1) for child in children)

    def compose_mapping_node(self, anchor: str | None) -> MappingNode:
        """Refuse a repeated key, before merged keys are mixed with those written here."""
        node = super().compose_mapping_node(anchor)
        node.value = [(self._as_key(key), value) for key, value in node.value]
        seen = set()
        for key_node, value in node.value:
            if key_node.tag == _MERGE:
                merged = value.value if isinstance(value, SequenceNode) else [value]
                if not all(each in self._sizes for each in merged):  # One is still being read.
                    raise ValueError(f"{_line(key_node)}: it merges a mapping into its own part")
            else:
                if (key := self.construct_object(key_node)) in seen:
                    raise ValueError(
                        f"{_line(key_node)}: the key {key!r} appears twice in one mapping"
                    )
                seen.add(key)
        self.flatten_mapping(node)
        # Without the pairs that merging repeats, or each level of merges could double them.
        node.value = list(dict.fromkeys(reversed(node.value)))[::-1]
        return node

    def _as_key(self, node: Node) -> Node:
        """Turn a sequence into a tuple, which is what PyYAML writes as a sequence."""
        if isinstance(node, ScalarNode):
            return node
        if isinstance(node, MappingNode) or node.tag not in (f"{_STANDARD}seq", _TUPLE):
            raise ValueError(f"{_line(node)}: a key is neither a scalar nor a plain sequence")
        key = SequenceNode(_TUPLE, list(map(self._as_key, node.value)), node.start_mark)
        self._sizes[key] = self._size(key)
        return key

    def resolve(self, kind: type[Node], value: str, implicit: tuple[bool, bool]) -> str:
        if self._is_1_2 and kind is ScalarNode and implicit[0]:
            match = _SCHEMA_1_2.fullmatch(value)
            return f"{_STANDARD}{match.lastgroup if match else 'str'}"
        return str(super().resolve(kind, value, implicit))  # type: ignore[no-untyped-call]

    def construct_int(self, node: ScalarNode) -> int:
        """In version 1.2, a leading zero does not make a number octal."""
        if self._is_1_2:
            return int(node.value, 0 if node.value.startswith(("0o", "0x")) else 10)
        return int(self.construct_yaml_int(node))

    def construct_float(self, node: ScalarNode) -> object:
        """Keep a number that is beyond the range of a float."""
        if _WITH_EXPONENT.match(text := node.value.replace("_", "")):
            return exact_number(text)
        return self.construct_yaml_float(node)

    def construct_text(self, node: ScalarNode) -> str:
        return self.construct_scalar(node)

    def construct_tuple(self, node: SequenceNode) -> tuple[object, ...]:
        return tuple(self.construct_sequence(node))

    def construct_tagged(self, tag: str, node: Node) -> Tagged:
        if tag.startswith(f"{_STANDARD}python/"):
            name = tag.removeprefix(_STANDARD)
            raise ValueError(f"{_line(node)}: !!{name} is a program for Python, and not data")
        if isinstance(node, MappingNode):
            return Tagged(tag, self.construct_mapping(node))
        if isinstance(node, SequenceNode):
            return Tagged(tag, self.construct_sequence(node))
        return Tagged(tag, node.value)


# PyYAML takes a learning rate of 1e-4 for text. YAML 1.2, and the people who write it, do not.
_Loader.add_implicit_resolver(f"{_STANDARD}float", _WITH_EXPONENT, list("-+.0123456789"))
_Loader.add_constructor(f"{_STANDARD}float", _Loader.construct_float)
_Loader.add_constructor(f"{_STANDARD}int", _Loader.construct_int)
_Loader.add_constructor(_TUPLE, _Loader.construct_tuple)
_Loader.add_multi_constructor(None, _Loader.construct_tagged)
# `=` and `<<` have a meaning only as keys.
_Loader.add_constructor(f"{_STANDARD}value", _Loader.construct_text)
_Loader.add_constructor(_MERGE, _Loader.construct_text)


def _line(node: Node) -> str:
    return f"line {node.start_mark.line + 1}"


def load_yaml(path: Path) -> object:
    """Read a YAML document, or the `Documents` of a file that has several."""
    try:
        documents = Documents(yaml.load_all(path.read_bytes(), _Loader))
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{place}{error.problem}") from error
    except yaml.reader.ReaderError as error:
        raise ValueError(f"it is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    return documents if len(documents) > 1 else next(iter(documents), None)


def load_toml(path: Path) -> object:
    """Read a TOML document."""
    with decoding():
        text = path.read_text(encoding="utf-8-sig")
    try:
        return tomli.loads(text, parse_float=exact_number)
    except tomli.TOMLDecodeError as error:
        raise ValueError(f"line {error.lineno}: it is not TOML 1.1 ({error.msg})") from error


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        """Python 3.13 alone keeps paths in a private module."""
        return super().find_class("pathlib" if module == "pathlib._local" else module, name)


def load_pickle(path: Path, *, allow_pickle: bool) -> object:
    """Read one pickled value."""
    if not allow_pickle:
        raise pickle.UnpicklingError("it is a pickle")
    with path.open("rb") as file:
        # Python 2 kept text and the data of arrays in one type, and Latin-1 loses none of it.
        value = _Unpickler(file, encoding="latin1").load()
        if surplus := path.stat().st_size - file.tell():
            raise ValueError(
                f"{surplus:,} bytes follow its first pickle, and would go uncompared. "
                "If torch.save wrote it, give pt as its format"
            )
    return value
