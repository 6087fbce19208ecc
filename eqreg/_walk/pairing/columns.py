"""Reads the rows of a sequence, an array, a table or a batch, far enough to pair them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from types import NoneType
from typing import NamedTuple

from eqreg._arrays.comparator import ArrayComparator
from eqreg._folds.fingerprint import digest
from eqreg._folds.fold import keyed_parts
from eqreg._folds.resolve import Resolved, resolve
from eqreg._model.comparator import Comparator, Kind, Node
from eqreg._model.foreign import Array
from eqreg._model.options import Options
from eqreg._registry.rules import Rules
from eqreg._scopes.alignment import can_take, row_count
from eqreg._scopes.scope import Scope

_THEIR_OWN_KEY = frozenset({str, int, bool, bytes, NoneType})


def cells_of(column: Resolved) -> Sequence[object] | None:
    """Give the rows of a sequence, or of an array as Python values; None for anything else."""
    if column.node:
        return list(column.node.children) if column.node.kind is Kind.SEQUENCE else None
    if not isinstance(column.comparator, ArrayComparator):
        return None
    array = column.comparator.to_numpy(column.leaf)
    return _nanoseconds_as_times(array).tolist() if array.ndim else None


def _nanoseconds_as_times(array: Array) -> Array:
    """Put Python's times where they are exact. NumPy lists any in nanoseconds as an integer."""
    kind = array.dtype.kind
    if not (kind in "Mm" and array.dtype.name.endswith("[ns]")):
        return array
    cells, rounded = array.astype(object), array.astype(f"{kind}8[us]")
    exact = rounded == array
    cells[exact] = rounded[exact].astype(object)
    return cells


def dimensions(comparator: Comparator, value: object) -> tuple[Hashable, ...]:
    """Give the names of an array's axes, as xarray has them; none if they have no names."""
    names = getattr(value, "dims", None)
    if isinstance(comparator, ArrayComparator):  # A saved one has them only here.
        names = comparator.meta(value).get("dims")
    return names if isinstance(names, tuple) else ()


def table_length(resolved: Resolved) -> int | None:
    """Count the rows of an array, a table or a TensorDict; None for anything else."""
    for link in resolved.chain:
        if can_take(link.rule.comparator):
            return row_count(link.value)
    meta = resolved.node and resolved.node.meta
    if not isinstance(meta, Mapping):
        return None
    sizes, rows = meta.get("batch_size"), meta.get("rows")  # A saved table has only the latter.
    return sizes[0] if sizes else rows if type(rows) is int else None


class Column(NamedTuple):
    """The cells of one column, with its scope and a name to sort by."""

    name: str
    cells: Sequence[object]
    scope: Scope


def columns_of(table: Resolved, rules: Rules, scope: Scope, name: str = "") -> Iterator[Column]:
    """Give each column of a table that is not ignored. An array is one column."""
    if table.node and table.node.kind is Kind.KEYED:
        for key, child, inner in keyed_parts(table.node.children, scope):
            yield from columns_of(
                resolve(child, rules, inner.options), rules, inner, name + repr(key)
            )
    elif (cells := cells_of(table)) is not None:
        yield Column(name, cells, scope)


def resolve_both(a: object, b: object, rules: Rules, options: Options) -> tuple[Resolved, Resolved]:
    """Resolve two values to the nodes that the walk will see, which may depend on the pair."""
    left, right = resolve(a, rules, options), resolve(b, rules, options)
    if not (left.node or right.node):
        return left, right
    for ours, theirs in zip(left.chain, right.chain, strict=False):
        if ours.rule.comparator is theirs.rule.comparator:
            x, y = ours.rule.comparator.unpack_pair(ours.value, theirs.value, options)
            if isinstance(x, Node) and isinstance(y, Node):
                return left._replace(node=x), right._replace(node=y)
    return left, right


def as_keys(cells: Sequence[object], rules: Rules) -> Sequence[Hashable]:
    """Give each cell a hashable form, which is one for the same value in any library."""
    if set(map(type, cells)) <= _THEIR_OWN_KEY:
        return cells
    return [_as_key(cell, rules) for cell in cells]


def _as_key(cell: object, rules: Rules) -> Hashable:
    if type(cell) in _THEIR_OWN_KEY:
        return cell
    if type(cell) is float:
        return cell if cell == cell else ("nan",)  # noqa: PLR0124
    if type(cell) in (list, tuple):
        return tuple(as_keys(cell, rules))  # type: ignore[arg-type]
    comparator = rules[type(cell)].comparator
    if isinstance(comparator, ArrayComparator):
        return _as_key(comparator.to_numpy(cell).tolist(), rules)
    return str.__str__(cell) if isinstance(cell, str) else ("digest", digest(cell, rules))
