"""``eqreg show``: the structure of a file, on one screen or with a checksum for each leaf."""

from __future__ import annotations

import io
import math
import pathlib
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from itertools import islice
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_64

from eqreg._call import Call
from eqreg._comparators.scalars import Builtin
from eqreg._files.trouble import one_line
from eqreg._folds.fingerprint import Hasher
from eqreg._folds.fold import Fold, Steps, keyed_parts, numbered_parts
from eqreg._model.comparator import Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._model.path import Path
from eqreg._model.text import Sight, listing, plural, preview, printable, shorten
from eqreg._registry.rules import Rules
from eqreg._report.as_text import Line
from eqreg._report.groups import gather, merged_steps, name_of, without_numbers
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.stored import is_unsaved
from eqreg._views.view import View

if TYPE_CHECKING:
    from eqreg._arrays.blocks import Source

_HEIGHT = 40
_WIDTH = 100
_FEW = 8
_GAP = " " * 4


class _Span(NamedTuple):
    """The least and the greatest of some numbers, and how many are NaN."""

    low: float = math.inf
    high: float = -math.inf
    nans: int = 0

    @classmethod
    def over(cls, spans: Sequence[_Span]) -> _Span:
        lows, highs, nans = zip(cls(), *spans, strict=True)
        return cls(min(lows), max(highs), sum(nans))

    def __str__(self) -> str:
        ends = [f"{_number(self.low)} to {_number(self.high)}"] * bool(self.low <= self.high)
        return ", ".join(ends + [f"{self.nans:,} NaN"] * bool(self.nans))


class _Place(NamedTuple):
    """A leaf, or a container of which there is more to say than the paths of its children do."""

    path: Path
    kind: str
    value: str = ""
    span: _Span | None = None
    checksum: str = ""


def describe(call: Call, value: object, *, whole: bool) -> list[Line]:
    """List every place with its checksum or, unless `whole`, as much as fits on a screen."""
    lister = _Lister(call.engine.rules, with_checksums=whole)
    if call.root:
        call.engine.fold(lister, value, call.root)
    places = lister.places
    if whole:  # Unaligned, so that a change of one line changes no other.
        return [Line(printable(str(x.path)), _cells(x.kind, x.value, x.checksum)) for x in places]
    groups = [[place] for place in places]
    if len(groups) > _HEIGHT:
        groups = gather(places, lambda place: without_numbers(place.path))
    rows = list(map(_summary, groups[:_HEIGHT]))
    width = max((len(name) for name, _ in rows if len(name) <= _WIDTH // 2), default=0)
    lines = [Line(name.ljust(width), text) for name, text in rows]
    if rest := sum(map(len, groups[_HEIGHT:])):
        lines.append(Line(text=f"and {plural(rest, 'more place')}; see --select and --all"))
    return lines


@contextmanager
def for_git(name: str) -> Iterator[None]:
    """Print trouble as a line, since a failure would end ``git log``, and then hash the bytes.

    With that last line, a change shows even if it lies in no leaf that could be read.
    """
    try:
        with redirect_stderr(io.StringIO()):
            yield
    except (ValueError, ComparisonError) as error:
        print(one_line(error).replace(printable(name), "not shown"))  # git's copy has any name.
    checksum = xxh3_64()
    with pathlib.Path(name).open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum.update(chunk)
    print(f"<the whole file>{_GAP}#{checksum.hexdigest()}")


def _summary(group: list[_Place]) -> tuple[str, str]:
    """Describe places whose paths differ only in their numbers."""
    first, name = group[0], printable(name_of(merged_steps([place.path for place in group])))
    if len(group) == 1:
        return name or str(first.path), _cells(first.kind, first.value)
    kinds = dict.fromkeys(place.kind for place in group)
    values = dict.fromkeys(place.value for place in group if place.value)
    spans = [place.span for place in group if place.span]
    shown = _Span.over(spans) if spans and len(values) > 1 else _some(list(values))
    return f"{name} ({len(group):,})", _cells(_some(list(kinds)), str(shown))


def _some(texts: list[str]) -> str:
    return " | ".join(texts[:2] + ["..."] * (len(texts) > 2))


def _cells(*texts: str) -> str:
    return "".join(_GAP + printable(text) for text in texts if text)


def _number(value: float) -> str:
    is_float = isinstance(value, Real) and not isinstance(value, Integral)
    return f"{float(value):.6g}" if is_float else preview(value)


class _Lister(Fold[bool]):
    """Gathers the `places` of a value, in its own order."""

    product = "listing"
    depends_on_path = True

    def __init__(self, rules: Rules, *, with_checksums: bool) -> None:
        super().__init__(rules)
        self.places: list[_Place] = []
        self._hasher = Hasher(rules) if with_checksums else None

    def shortcut(self, value: object, scope: Scope) -> bool | None:
        return self._add(preview(value)) if is_unsaved(value) else None

    def revisit(self, value: object, scope: Scope) -> bool:
        return self._add("<a link back>")

    def visit(self, view: View, scope: Scope) -> Steps[bool, bool]:
        node, value = view.node, view.layers()[0].value
        scope = scope.below((), view.hidden)
        if source := view.array:
            with Sight(self.keys, scope).in_force():
                about = _about_array(source)
            self._add(*about, content=value)
        elif node and node.kind is Kind.SET:
            self._add(view.layers()[0].label, self._members(node, scope), content=value)
        elif not node or isinstance(view.comparator, Builtin):
            shown = self._preview(value, scope)
            self._add(view.layers()[0].label, shown, _span_of_number(value), content=value)
        else:
            self._add_container(view)
            if node.kind is Kind.KEYED:
                yield from keyed_parts(node.children, scope)
            else:
                yield from numbered_parts(islice(node.children, 1 if node.shared else None), scope)
        yield from keyed_parts(view.all_attributes(once=True), scope)
        return True

    def _preview(self, value: object, scope: Scope, *keys: Hashable) -> str:
        """Show a value as a report would at this place, which hides its secrets."""
        with Sight([*self.keys, *keys], scope).in_force():
            return preview(value)

    def _members(self, node: Node, scope: Scope) -> str:
        """Show a set in an order that does not change with the hash seed, as git needs."""
        members = sorted(self._preview(member, scope) for member in node.children)
        return shorten(f"{{{listing(members[:_FEW], len(members))}}}", _WIDTH)

    def _add_container(self, view: View) -> None:
        node, label = view.node, view.layers()[0].label
        assert node is not None
        meta = checked_meta(node.meta, DEFAULTS)
        if meta or not len(node.children) or label not in ("dict", "list"):
            notes = [
                f"{name} {self._preview(entry, UNPATTERNED, name)}" for name, entry in meta.items()
            ]
            notes += ["empty"] * (not (meta or len(node.children)))
            self._add(label, shorten(", ".join(notes), _WIDTH), content=meta or None)

    def _add(
        self, kind: str, shown: str = "", span: _Span | None = None, *, content: object = None
    ) -> bool:
        checksum = ""
        if self._hasher and content is not None:
            with suppress(ComparisonError):  # An opaque leaf has none.
                checksum = f"#{self._hasher.digest(content, UNPATTERNED)[:8].hex()}"
        self.places.append(_Place(Path(self.keys), kind, shown, span, checksum))
        return True


def _span_of_number(value: object) -> _Span | None:
    if not isinstance(value, (int, float)):
        return None
    return _Span(value, value) if value == value else _Span(nans=1)  # noqa: PLR0124


def _about_array(source: Source) -> tuple[str, str, _Span | None]:
    """Give the dtype and shape, the values if they are few or else their range, and that range."""
    shape, missing = source.shape, source.comparator.missing(source.array)
    spans = list(_spans(source, missing))
    span = _Span.over(spans) if spans else None
    shown = str(span or "")
    if missing is not None and missing.any():
        shown = ", ".join(filter(None, [shown, f"{int(missing.sum()):,} missing"]))
    elif math.prod(shape) <= _FEW or not span:  # Text and times have a start, and no range.
        first = (item for block in source.blocks() for item in _listed(block[:_FEW]))
        values = [*map(_number, islice(first, _FEW)), *["..."] * (math.prod(shape) > _FEW)]
        shown = shorten(f"[{', '.join(values)}]" if shape else values[0], _WIDTH)
    return f"{source.dtype} {shape}" if shape else source.dtype, shown, span


def _listed(block: Array) -> list[Any]:
    """Give Python's values, but times as text: the finest would be bare numbers."""
    return list((block.astype(str) if block.dtype.kind in "Mm" else block).tolist())


def _spans(source: Source, missing: Array | None) -> Iterator[_Span]:
    """Give the range of each block of real numbers. A sparse array has those that it stores."""
    import numpy as np

    from eqreg._arrays.blocks import computable

    start = 0
    for block in [computable(source.entries[1])] if source.entries else source.blocks():
        if block.dtype.kind not in "biuf":
            return
        stop, present = start + block.size, block
        if missing is not None and not source.entries:
            present = block[~np.ravel(missing)[start:stop]]
        start, numbers = stop, present[~np.isnan(present)]
        span = _Span(numbers.min().item(), numbers.max().item()) if numbers.size else _Span()
        yield span._replace(nans=present.size - numbers.size)
