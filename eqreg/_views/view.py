"""The resolver: it turns any value into a leaf, an array or a node."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.attributes import Attributes, State, cached_properties, without
from eqreg._model.comparator import Comparator, Keyed, Kind, LazyDict, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._model.secrets import is_secret, names_a_secret
from eqreg._model.text import class_name
from eqreg._registry.rules import Rule, Rules
from eqreg._views.stored import STORED_CLASSES, Stored

if TYPE_CHECKING:
    from eqreg._arrays.blocks import Source

MAX_DEPTH = 200_000
_MAX_STAND_INS = 1000

_Field = TypeVar("_Field")


class _Unpacked(Generic[_Field]):
    """A field of a view. Reading any of them unpacks the value, which sets them all for good."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, view: View, owner: type) -> _Field:
        view._open(view.comparator.unpack(view.subject, view.options))
        return getattr(view, self._name)  # type: ignore[no-any-return]

    if TYPE_CHECKING:

        def __set__(self, view: View, value: _Field) -> None: ...


class View:
    """A value as its comparator unpacks it, which happens when that is first needed.

    If it unpacks to a simpler value, `inner` is the view of that. `resolved` follows those to
    the end, which is a node, an array or a leaf.

    Attributes:
        value: The value itself.
        subject: What `comparator` is handed. For a stored leaf, it is a standard value.
        outer: The view of the value that this one stands in for.
        unpacked: What the comparator unpacks the value to.
        node: That, if that is a node.
        is_leaf: The value is compared whole, as an array is too.
        reader: The comparator, if the value is such an array.
        stand_in: The simpler value that is compared in this one's place, or `ABSENT`.
        is_whole: No transform has changed the node, so a verdict on `subject` holds for it.
        numbers: Where rows were moved to pair them, the number that each had.
    """

    unpacked = _Unpacked[object]()
    node = _Unpacked[Node | None]()
    is_leaf = _Unpacked[bool]()
    reader = _Unpacked[ArrayComparator | None]()
    stand_in = _Unpacked[object]()
    # Defaults on the class keep the making of a view short.
    is_whole = True
    numbers: Sequence[int] | None = None
    _depth = 0
    _attributes: Any = ABSENT

    def __init__(
        self, value: Any, rules: Rules, options: Options, outer: View | None = None
    ) -> None:
        self.value, self.rules, self.options, self.outer = value, rules, options, outer
        self.rule: Rule
        if type(value) in STORED_CLASSES:
            self.rule, self.subject = value._contents.reading(value, rules)
        else:
            self.rule, self.subject = rules[type(value)], value
        self.comparator: Comparator = self.rule.comparator

    @property
    def label(self) -> str:
        """The name of the value's class, as fingerprints and snapshots have it."""
        return self.rule.label

    @property
    def class_name(self) -> str:
        """The name of the class in a report. Unlike `label`, it tells an ``OrderedDict``."""
        return self.label if self.rule.is_stored else class_name(type(self.value))

    @property
    def hidden(self) -> frozenset[Hashable]:
        """The keys of the children and attributes whose text is secret."""
        if self.outer is None:
            return self.rule.hidden
        return frozenset().union(*(layer.rule.hidden for layer in self.layers()))

    def _open(self, body: object) -> None:
        self.unpacked, self.node, self.reader, self.stand_in = body, None, None, ABSENT
        self.is_leaf = body is self.subject
        if self.is_leaf:
            if isinstance(self.comparator, ArrayComparator):
                self.reader = self.comparator
        elif not isinstance(body, Node):
            self.stand_in = body
        else:
            self.node, key = body, body.body
            if key is not None and len(body.children) == 1 and key in body.children:
                self.stand_in = body.children[key]

    @property
    def array(self) -> Source | None:
        """The shape, the dtype and the blocks of an array; None for any other value."""
        if reader := self.reader:
            from eqreg._arrays.blocks import Source

            return Source(reader, self.subject)
        return None

    @property
    def is_ragged(self) -> bool:
        """Whether the node's rows are one array."""
        comparator = self.comparator
        return isinstance(comparator, ArrayComparator) and comparator.is_ragged(self.subject)

    @property
    def attributes(self) -> Attributes | None:
        """What the value has beside what it unpacks to, or None if its class can have nothing."""
        if self._attributes is ABSENT:
            if self.rule.is_stored:
                self._attributes = self.value._contents.attributes_under(self.options)
            else:
                extras = self.rule.extras and self.rule.extras.under(self.options)
                self._attributes = extras.read(self.value, self.options) if extras else None
        return self._attributes  # type: ignore[no-any-return]

    def is_secret(self, keys: Sequence[Hashable], *, in_hidden_field: bool) -> bool:
        """Tell whether the value, at this path, is text that must not be shown or stored."""
        return is_secret(self.subject, keys, in_hidden_field=in_hidden_field)

    def inner(self, value: object) -> View:
        """Give the view of a value that stands in for this one."""
        if self._depth >= _MAX_STAND_INS:
            raise ComparisonError(
                f"still no leaf after {_MAX_STAND_INS:,} stand-ins. "
                "Have the comparator return a Node, or a value of a simpler class"
            )
        view = View(value, self.rules, self.options, self)
        view._depth = self._depth + 1
        return view

    def resolved(self) -> View:
        """Follow the stand-ins to a node, an array or a leaf."""
        view = self
        while (simpler := view.stand_in) is not ABSENT:
            view = view.inner(simpler)
        return view

    def layers(self) -> list[View]:
        """Give the views that led to this one, from the original value's to this."""
        views = [self]
        while outer := views[-1].outer:
            views.append(outer)
        return views[::-1]

    def all_attributes(self, *, once: bool = False) -> State:
        """Give the attributes of all layers or, `once`, only those that are not children too."""
        found: State = {}
        for layer in self.layers():
            if own := layer.attributes:
                found = without(own.counted, own.repeated if once else ()) | found
        return found

    def with_node(self, node: Node | None = None, **changes: Any) -> View:
        """Give a view of the same value with another node, or with these fields changed."""
        view = object.__new__(View)
        vars(view).update(vars(self), is_whole=False)
        view._open(node or replace(self.unpacked, **changes))  # type: ignore[type-var]
        return view

    def of(self, children: Node | State) -> View:
        """Give a view of no class, which has only this node or these attributes."""
        view = View((), self.rules, self.options)
        if hidden := self.hidden:
            view.rule = view.rule._replace(hidden=hidden)
        if isinstance(children, Node):
            view.numbers = self.numbers
            return view.with_node(children)
        exact = self.attributes.exact if self.attributes else ()
        return view.with_node(Node(children, attrs=True, exact=exact))

    def is_like(self, other: View) -> bool:
        """Tell whether two values are of one kind, so that all their metadata must agree."""
        if self.rule.meets(other.rule):
            return True
        if self.rule.is_stored or other.rule.is_stored:
            return self.kin is not None and self.kin == other.kin
        return self.comparator is other.comparator

    @property
    def kin(self) -> str | None:
        """The name by which a snapshot knows the comparator, if its class says all about it."""
        if self.rule.is_stored:
            return self.value._contents.kin  # type: ignore[no-any-return]
        return None if vars(self.comparator) else class_name(type(self.comparator))

    @property
    def is_annotated(self) -> bool:
        """Whether the node has a body, and other children beside it."""
        return bool(self.node and self.node.body is not None and self.stand_in is ABSENT)

    def content(self) -> View:
        """Give the body of an annotated value, resolved, and any other view as it is."""
        node = self.node
        if not (node and node.body is not None and node.body in node.children):
            return self
        return self.inner(node.children[node.body]).resolved()

    @property
    def fields(self) -> tuple[object, ...] | None:
        """The items of a record that is a tuple too."""
        items = self.value._contents.key if type(self.value) is Stored else self.value
        return items if isinstance(items, tuple) else None

    @property
    def is_column(self) -> bool:
        """Whether the value is an array whose missing values are None."""
        return bool(self.reader and self.reader.column(self.subject) is not None)

    def opened(self) -> Node | None:
        """Give the node, or else the rows of an array or the items of a range."""
        if source := self.array:
            from eqreg._arrays.cells import rows_of

            return rows_of(source, self.options)
        return Node(self.subject) if type(self.subject) is range else self.node

    def opened_for(self, other: View) -> View:
        """Open an array, a range or a namedtuple into what can meet another value's children."""
        node, theirs = self.node, other.node
        is_keyed = theirs is not None and theirs.kind is Kind.KEYED
        if node is None:
            opened = None if theirs and is_keyed and theirs.meta is None else self.opened()
        else:
            fields = self.fields if node.attrs and not is_keyed else None
            return self if fields is None else self._by_position(fields, node.children)
        return self.with_node(opened) if opened else self

    def _by_position(self, fields: tuple[object, ...], names: Keyed) -> View:
        """Drop the names of a namedtuple's fields, but not what they say of secrets."""
        view = self.with_node(Node(fields))
        if hidden := {n for n, name in enumerate(names) if names_a_secret(name)}:
            view.rule = view.rule._replace(hidden=view.rule.hidden | hidden)
        return view

    def by_cell(self) -> View:
        """Open a column that has nulls or labels, which is hashed and flattened by its cells."""
        reader = self.reader
        traits = reader.column(self.subject) if reader else None
        if reader is None or traits is None:
            return self
        if "labels" in traits or reader.missing(self.subject) is not None:
            return self.with_node(self.opened())
        return self

    @property
    def axes(self) -> tuple[Hashable, ...]:
        """The names of the axes, if the value is or annotates an array that has them."""
        if isinstance(self.comparator, ArrayComparator):
            return self.comparator.axes(self.subject)
        if (content := self.content()) is not self:
            return content.axes
        contents = self.value._contents if type(self.value) is Stored else None
        return contents.axes if contents else ()

    @property
    def batch_key(self) -> str | None:
        """The key of the node's metadata that states its number of rows, if one does."""
        node = self.node
        if not (node and isinstance(node.meta, Mapping)):
            return None
        is_array = (node.rows or self.rule.is_shaped) and "shape" in node.meta
        return node.batch or ("shape" if is_array else None)

    @property
    def length(self) -> int | None:
        """The number of rows or items, or None if the value has no first axis."""
        node = self.node
        if node and node.kind is Kind.SEQUENCE:
            return len(node.children)
        size: Any = None
        if node and (key := self.batch_key):
            size = node.meta[key]  # type: ignore[index]
        elif self.reader:
            size = getattr(self.subject, "shape", None) or self.array.shape  # type: ignore[union-attr]
        elif type(self.subject) is range:
            size = len(self.subject)
        elif (content := self.content()) is not self:
            size = content.length
        return size if size is None or isinstance(size, int) else next(map(int, size), None)

    @property
    def parts(self) -> Mapping[Hashable, object]:
        """The children by key or index, and then the attributes. A set has no children here."""
        return _Parts(self.node, self.all_attributes())


class _Parts(Mapping[Hashable, object]):
    def __init__(self, node: Node | None, attributes: State) -> None:
        self._items: Sequence[object] = node.children if node and node.kind is Kind.SEQUENCE else ()
        self._keyed: Keyed = node.children if node and node.kind is Kind.KEYED else {}
        self._attributes: Keyed = attributes

    def __getitem__(self, key: Hashable) -> object:
        if type(key) is int and 0 <= key < len(self._items):
            return self._items[key]
        return self._keyed[key] if key in self._keyed else self._attributes[key]

    def __iter__(self) -> Iterator[Hashable]:
        names = (name for name in self._attributes if name not in self._keyed)
        return chain(range(len(self._items)), self._keyed.keys(), names)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def resolve(value: object, rules: Rules, options: Options) -> View:
    """Give the node, the array or the leaf that a value comes down to."""
    return View(value, rules, options).resolved()


def completed(x: View, y: View) -> tuple[View, View]:
    """Apply the `Node.defaults` and `Node.repeated` of two values of one class."""
    ours, theirs = x.node, y.node
    if not (ours and theirs):
        return x, y
    is_mixed = x.rule.is_stored is not y.rule.is_stored
    if not (ours.defaults or ours.repeated or theirs.defaults or is_mixed):
        return x, y
    if not (ours.kind is theirs.kind is Kind.KEYED and x.rule.meets(y.rule)):
        return x, y
    return (
        _completed(x, ours, theirs, [*unrecorded(y, x), *_stored_caches(x, y)]),
        _completed(y, theirs, ours, [*unrecorded(x, y), *_stored_caches(y, x)]),
    )


def unrecorded(stored: View, live: View) -> list[Hashable]:
    """Name the children of an object that a snapshot of version 1 could not have recorded.

    They are among its `Node.defaults`, such as a module's ties. Version 1 stored no defaults, but
    for a table or an array it left out only what was usual, so nothing is unknown there.
    """
    old, new = stored.node, live.node
    if not (stored.rule.is_stored and old and new and new.defaults and old.defaults is None):
        return []
    if not (isinstance(old.meta, Mapping) and "type" in old.meta and stored.rule.meets(live.rule)):
        return []
    return [key for key in new.defaults if key in new.children and key not in old.children]


def caches_against(stored: View, live: View) -> frozenset[str]:
    """Name a live object's cached properties, which a snapshot of version 1 holds as data."""
    if not stored.rule.is_stored or live.rule.is_stored or live.options.check_private:
        return frozenset()
    cls: type = type(live.value)
    return cached_properties(cls)


def _stored_caches(stored: View, live: View) -> list[Hashable]:
    old, new = stored.node, live.node
    if not (old and new and old.attrs):
        return []
    return [x for x in caches_against(stored, live) if x in old.children and x not in new.children]


def _completed(view: View, node: Node, other: Node, unknown: Sequence[Hashable]) -> View:
    own, defaults = node.children, node.defaults or {}
    optional = defaults if other.defaults is None else other.defaults
    lacking = {
        key: make
        for key, make in defaults.items()
        if key in optional and key in other.children and key not in own
    }
    dropped = {*node.repeated} & {*other.repeated} | {*unknown}
    if not (lacking or dropped):
        return view
    readers = {key: partial(own.__getitem__, key) for key in own if key not in dropped} | lacking
    if isinstance(own, dict):
        return view.with_node(children={key: read() for key, read in readers.items()})
    return view.with_node(children=LazyDict(readers))


def too_deep() -> ComparisonError:
    """Make the error for a nest past the depth limit."""
    return ComparisonError(
        f"the nest is more than {MAX_DEPTH:,} levels deep. If it has no end, look for "
        "a comparator or a sequence that keeps making new containers"
    )
