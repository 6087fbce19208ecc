"""RLlib's ``SampleBatch``, which notes each key that is read from it."""

from __future__ import annotations

from typing import Any

from eqreg import Comparator, Node, Options

_BOOKKEEPING = ("accessed_keys", "added_keys", "deleted_keys", "intercepted_values", "_slice_map")


class SampleBatches(Comparator):
    """A batch is its columns as they are stored, and its settings."""

    covers_subclasses = True

    def unpack(self, batch: Any, options: Options, /) -> Node:
        settings = {name: each for name, each in vars(batch).items() if name not in _BOOKKEEPING}
        rows = settings.pop("count")
        return Node(dict(dict.items(batch)), meta={"rows": rows, **settings}, batch="rows")
