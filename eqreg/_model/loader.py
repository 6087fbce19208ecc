"""What a plugin declares about a file format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Loader:
    """How to read one format. Functions are named as ``module:function``, and take a path.

    Args:
        read: Gives the file's value, and may be the function itself. If it has these keywords, it
            is also given `allow_pickle`, `check_device`, and `note_skipped`, a function to tell
            of what it leaves out.
        parts: Lists the other files that `read` opens, which are storage. It gives None if the
            file only has the name of this format.
        stands_for: Gives the path under which a folder shows the file together with its parts.
        notes: Gives a dict of what the file says beside its value, which is a dict too. Notes are
            compared if the other file's format has them, and otherwise named as left out.
        self_contained: The bytes of the file and its parts decide the value.
        lazy: `read` gives dicts and lists whose leaves are functions that each read one value.
        stores_ties_once: An array that has several names is stored under just one of them.
        flattens_dicts: In the nest of a `lazy` loader, saving has turned the keys of dicts into
            text and dropped empty dicts.
    """

    read: str | Callable[..., object]
    _: KW_ONLY
    parts: str | None = None
    stands_for: str | None = None
    notes: str | None = None
    self_contained: bool = False
    lazy: bool = False
    stores_ties_once: bool = False
    flattens_dicts: bool = False

    @property
    def references(self) -> list[str]:
        """The functions that it names."""
        functions = self.read, self.parts, self.stands_for, self.notes
        return [each for each in functions if not (each is None or callable(each))]
