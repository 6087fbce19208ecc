"""Hugging Face datasets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from datasets import Features

from eqreg import Comparator, Node, Options
from eqreg_tables._arrow import gather, type_name
from eqreg_tables._arrow_tables import meanings, named_columns
from eqreg_tables._comparators import hung_on, present, table_node


class Datasets(Comparator):
    """A dataset is its rows, and the format in which it hands them out."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        formats = ("_format_type", "_format_kwargs", "_format_columns", "_output_all_columns")
        return ("_data", "_indices", "_indexes", "_info", "_split", "_fingerprint", *formats)

    def attributes(self, dataset: Any, /) -> Mapping[str, object]:
        return hung_on(dataset)

    def unpack(self, dataset: Any, options: Options, /) -> Node:
        table = dataset.data.table
        if dataset._indices is not None:
            rows = dataset._indices.column(0).to_numpy()
            columns = [gather(column, rows) for column in table.columns]
            table = table.from_arrays(columns, schema=table.schema)
        meta = {"format": _format(dataset)}
        if options.check_private:
            meta |= {"info": vars(dataset.info), "split": {"name": str(dataset.split)}}
        features = dataset.features.to_dict()
        return table_node(named_columns(table, features, options), len(dataset), meta)


class DatasetColumns(Comparator):
    """``dataset[name]`` is its feature and its cells. Other columns are no part of it."""

    covers_subclasses = True

    def unpack(self, column: Any, options: Options, /) -> Node:
        features = Features(cell=column.features)
        dtype = type_name(features.arrow_schema.field("cell").type)
        meaning = dict(meanings(features.to_dict()["cell"]))
        return Node(list(column), meta=present(dtype=dtype, features=meaning))


def _format(dataset: Any) -> dict[str, object]:
    """Give what `set_format` and `set_transform` changed, since they change what a row is."""
    settings = dataset.format
    left_out = sorted(set(dataset.column_names) - set(settings["columns"]))
    changed = {"type": settings["type"], **settings["format_kwargs"]}
    if left_out:
        changed["unformatted" if settings["output_all_columns"] else "hidden"] = left_out
    return {name: setting for name, setting in changed.items() if setting is not None}
