"""YAML, with only the standard tags, so that reading it builds no class and runs no code."""

from __future__ import annotations

import re
from pathlib import Path

import yaml

from eqreg._files.json_formats import exact_number

_FLOAT = "tag:yaml.org,2002:float"
_MERGE = "tag:yaml.org,2002:merge"
_WITH_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: dict[object, yaml.Node]) -> yaml.MappingNode:
        """Refuse a repeated key. Later, merged keys could not be told from those written here."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key_node, _ in node.value:
            if isinstance(key_node, yaml.ScalarNode) and key_node.tag != _MERGE:
                if (key := self.construct_object(key_node)) in seen:
                    line = key_node.start_mark.line + 1
                    raise ValueError(f"line {line}: the key {key!r} appears twice in one mapping")
                seen.add(key)
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Drop the pairs that merging repeats, or each level of merges could double them."""
        super().flatten_mapping(node)
        node.value = list(dict.fromkeys(reversed(node.value)))[::-1]

    def construct_float(self, node: yaml.ScalarNode) -> object:
        """Keep a number that is beyond the range of a float."""
        if _WITH_EXPONENT.match(text := node.value.replace("_", "")):
            return exact_number(text)
        return self.construct_yaml_float(node)


# PyYAML takes a learning rate of 1e-4 for text. YAML 1.2, and the people who write it, do not.
_Loader.add_implicit_resolver(_FLOAT, _WITH_EXPONENT, list("-+.0123456789"))
_Loader.add_constructor(_FLOAT, _Loader.construct_float)


def load_yaml(path: Path) -> object:
    """Read a YAML document, or several as a list."""
    try:
        documents = list(yaml.load_all(path.read_bytes(), _Loader))
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{place}{error.problem}") from error
    except yaml.reader.ReaderError as error:
        raise ValueError(f"it is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    return documents if len(documents) > 1 else next(iter(documents), None)
