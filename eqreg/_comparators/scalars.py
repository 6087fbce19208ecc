"""The leaves that everything else unpacks to: numbers, text, times, paths, enums and None."""

from __future__ import annotations

import datetime as dt
import enum
import pathlib
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any, NamedTuple

from eqreg._arrays.tolerance import Tolerance, special
from eqreg._model import context
from eqreg._model.comparator import Comparator, Node
from eqreg._model.difference import ABSENT, Difference, unequal
from eqreg._model.foreign import Scalar
from eqreg._model.options import Options
from eqreg._model.secrets import HIDDEN, Secret
from eqreg._model.text import class_name, excerpt, is_hidden, parting, preview, same_class
from eqreg._report.wording import describe_gap


class Builtin(Comparator):
    """A comparator for the types that everything else unpacks to, so fingerprints end here."""

    def reads(self, registered: type, /) -> Collection[str]:
        return ()  # These types keep their content in C or in slots.

    def canonical(self, value: Any, /) -> bytes | Node:
        """Return a form that is the same exactly when the values are equal by default."""
        raise NotImplementedError


_DTYPES = {bool: "bool", int: "int", float: "float64", complex: "complex128"}


def dtype_of_number(value: object) -> str:
    """Name the dtype whose tolerances a Python number follows."""
    return _DTYPES.get(type(value)) or next(
        (name for cls, name in _DTYPES.items() if isinstance(value, cls)), "rational"
    )


def explain_numbers(a: Scalar, b: Scalar, tolerance: Tolerance) -> Difference:
    """Show two numbers and the gap between them."""
    try:
        measured = {} if isinstance(a, bool) or isinstance(b, bool) else tolerance.measure(a, b)
    except Exception:  # The verdict stands even where the gap is too large to state.
        measured = {}
    shown = unequal(a, b, note=describe_gap(measured))
    if any(special(part) for number in (a, b) for part in (number.real, number.imag)):
        measured = {"nonfinite": 1}
    return Difference(message=shown.message, details={**shown.details, **measured})


class Numbers(Builtin):
    """bool, int, float, complex, Decimal and Fraction."""

    def equal(self, a: Scalar, b: Scalar, options: Options, /) -> bool:
        tolerance = self._tolerance(a, b, options)
        if tolerance.exact and not options.rel_l2 and type(a) is type(b):
            left = self.canonical(a)
            return left == self.canonical(b) and (options.equal_nan or b"nan" not in left)
        return tolerance.matches_alone(a, b, options.rel_l2)

    def explain(self, a: Scalar, b: Scalar, options: Options, /) -> Difference:
        return explain_numbers(a, b, self._tolerance(a, b, options))

    def canonical(self, value: Scalar, /) -> bytes:
        parts = (value.real, value.imag) if isinstance(value, complex) else (value,)
        return ",".join(special(part) or _spell(part) for part in parts).encode()

    @staticmethod
    def _tolerance(a: object, b: object, options: Options) -> Tolerance:
        return Tolerance.between(dtype_of_number(a), dtype_of_number(b), options)


def _spell(real: Scalar) -> str:
    if not isinstance(real, Decimal):
        return "{:x}/{:x}".format(*real.as_integer_ratio())
    # As a ratio, 1e999999999 would fill the memory.
    digits = "".join(map(str, real.as_tuple().digits)).rstrip("0")
    return f"{'-' * real.is_signed()}{digits}e{real.adjusted()}" if digits else "0"


NUMBERS = Numbers()


_EPOCH = dt.datetime(1970, 1, 1)  # noqa: DTZ001
_SHORT = 40
_SIDES = ("left", "right")
_NOT_A_TIME = "NaT"


class Spelled(Builtin):
    """Values that are equal when `spell` writes them the same way."""

    def __init__(self, spell: Callable[[Any], str]) -> None:
        self._spell = spell

    def equal(self, a: Any, b: Any, options: Options, /) -> bool:
        return self._spell(a) == self._spell(b)

    def canonical(self, value: Any, /) -> bytes:
        return self._spell(value).encode(errors="surrogatepass")


class Text(Builtin):
    """Strings or bytes, whatever a subclass's ``__eq__`` says. `plain` gives the base's value."""

    def __init__(self, plain: Callable[[Any], str | bytes]) -> None:
        self._plain = plain

    def equal(self, a: Any, b: Any, options: Options, /) -> bool:
        if isinstance(a, Secret) or isinstance(b, Secret):
            return a.stands_for(b) if isinstance(a, Secret) else self.equal(b, a, options)
        return self._plain(a) == self._plain(b)

    def explain(self, a: Any, b: Any, options: Options, /) -> Difference:
        if is_hidden(a) or is_hidden(b):
            return Difference(message="secret text differs", details=dict.fromkeys(_SIDES, HIDDEN))
        return (
            _explain_parting(a, b) if isinstance(a, str) else _explain_parting(bytes(a), bytes(b))
        )

    def canonical(self, value: Any, /) -> bytes:
        plain = self._plain(value)
        return plain.encode(errors="surrogatepass") if isinstance(plain, str) else plain


class SpelledTime(NamedTuple):
    """A time that the standard classes cannot hold, such as one of pandas, as `Times` spells it."""

    spelling: str
    nearest: object
    shown: str

    def _eqreg_preview(self) -> str:
        return self.shown


class Times(Spelled):
    """Dates, times and spans. pandas' NaT is a datetime that follows `equal_nan`."""

    def reads(self, registered: type, /) -> Collection[str]:
        # pandas' Timedelta notes these once it has computed them, as for its text.
        return ("_seconds", "_microseconds") if registered is dt.timedelta else ()

    def equal(self, a: object, b: object, options: Options, /) -> bool:
        spelling = self._spell(a)
        return spelling == self._spell(b) and (options.equal_nan or spelling != _NOT_A_TIME)


class Member(NamedTuple):
    """A member of an enum, as far as it is known without its class.

    Attributes:
        label: The name of the class.
        name: The name of the member. Those that ``_missing_`` makes on demand may share one.
        value: Its value if that is a number or text, or else None.
        is_flag: It goes by its value, since a combination of flags has no name.
        is_scalar: It is its value too, as the members of an ``IntEnum`` are.
        is_listed: It is among the members of its class.
        shown: Its ``repr``, if that is known.
        content: Its value of any class, if that is known.
    """

    label: str
    name: str | None
    value: int | float | str | None
    is_flag: bool
    is_scalar: bool
    is_listed: bool = True
    shown: str | None = None
    content: object = ABSENT

    @classmethod
    def of(cls, member: enum.Enum | Member) -> Member:
        """Describe a live member."""
        if isinstance(member, Member):
            return member
        is_scalar = isinstance(member, (int, float, str))
        source: Any = member if is_scalar else member._value_
        base: Any = next((each for each in (int, float, str) if isinstance(source, each)), None)
        value = base and base.__getnewargs__(source)[0]  # Unlike str(), no subclass changes it.
        is_flag = isinstance(member, enum.Flag)
        is_listed = type(member).__members__.get(member._name_) is member
        label, content = class_name(type(member)), source if value is None else value
        return cls(label, member._name_, value, is_flag, is_scalar, is_listed, content=content)

    def _eqreg_preview(self) -> str:
        value = "..." if self.content is ABSENT else preview(self.content)
        return self.shown or f"<{self.label.rpartition('.')[2]}.{self.name}: {value}>"


class Enums(Builtin):
    """Members match only themselves. Their values are labels, so no tolerance applies."""

    covers_subclasses = True

    def equal(self, a: enum.Enum | Member, b: enum.Enum | Member, options: Options, /) -> bool:
        if isinstance(a, Member) or isinstance(b, Member):
            ours, theirs = Member.of(a), Member.of(b)
            if not same_class(ours.label, theirs.label):
                return False
            is_known = ours.content is not ABSENT and theirs.content is not ABSENT
            if is_known and context.current().first_difference(ours.content, theirs.content):
                return False
        elif type(a) is not type(b):
            return False
        x, y = self.canonical(a), self.canonical(b)
        if isinstance(x, Node) and isinstance(y, Node):
            return not context.current().first_difference(x.children, y.children)
        return x == y

    def canonical(self, member: enum.Enum | Member, /) -> bytes | Node:
        known = Member.of(member)
        if known.is_flag or known.is_listed:
            spelling = repr(known.value) if known.is_flag else str(known.name)
            return spelling.encode(errors="surrogatepass")
        stored = {"_name_": known.name, "_value_": known.value}
        scalar = known.value if known.is_scalar else None
        number, text = (scalar if isinstance(scalar, cls) else None for cls in (int, str))
        return Node([stored if known is member else vars(member), number, text])


def _explain_parting(a: Any, b: Any) -> Difference:
    """Show two strings, and if they are long, the place where they part."""
    index = parting(a, b)
    left, right = excerpt(a, index), excerpt(b, index)
    message = f"{left} != {right}"
    if max(len(a), len(b)) > _SHORT:
        message = f"part at index {index:,} (lengths {len(a):,} and {len(b):,})\n{left}\n{right}"
    return Difference(message=message, details={"left": left, "right": right, "index": index})


def _spell_time(value: dt.date | dt.time | dt.timedelta | SpelledTime) -> str:
    """Spell an aware time by its instant: ``==`` confuses the two halves of a repeated hour."""
    if isinstance(value, SpelledTime):
        return value.spelling
    if value != value:  # noqa: PLR0124
        return _NOT_A_TIME
    if isinstance(value, dt.timedelta):
        return f"span {value}"
    if isinstance(value, dt.datetime):
        kind, since = "datetime", value.replace(tzinfo=None) - _EPOCH
    elif isinstance(value, dt.time):
        kind, since = "time", dt.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
    else:
        return f"date {value.isoformat()}"
    offset = value.utcoffset()
    return f"naive {kind} {since}" if offset is None else f"aware {kind} {since - offset}"


def _spell_path(path: pathlib.PurePath) -> str:
    return f"{'windows' if isinstance(path, pathlib.PureWindowsPath) else 'posix'} {path}"


TEXT = Text(str.__str__)
BYTES = Text(bytes)
ENUMS = Enums()
TIMES = Times(_spell_time)
PATHS = Spelled(_spell_path)
UUIDS = Spelled(str)
SINGLETONS = Spelled(repr)
