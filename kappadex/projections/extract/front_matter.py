"""YAML front matter as metadata."""

import re
from collections.abc import Iterator
from typing import Any

import orjson
import yaml
from pydantic import TypeAdapter

from kappadex.schema import limits
from kappadex.schema.changes import Metadata

_BLOCK = re.compile(r"---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,17})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_METADATA: TypeAdapter[dict[str, Any]] = TypeAdapter(Metadata, config={"defer_build": True})


def read_front_matter(text: str) -> tuple[dict[str, Any], int]:
    """The metadata and where the body starts. All but a mapping within the limits is ordinary text."""
    block = _BLOCK.match(text, 0, limits.METADATA_BYTES)
    if block is None:
        return {}, 0
    try:
        node = yaml.compose(block[1], yaml.BaseLoader)
        if not isinstance(node, yaml.MappingNode):
            return {}, 0
        return _METADATA.validate_python(_value(node, iter(range(limits.METADATA_BYTES)))), block.end()
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}, 0


def _value(node: yaml.Node, allowance: Iterator[int]) -> Any:
    """JSON's types only: PyYAML's own would read `no` as false and `12:30` as 750, and expand any alias."""
    for _ in range(len(node.value) + 1):
        if next(allowance, None) is None:
            raise ValueError("too large with its aliases expanded")
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, allowance) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if node.style is not None:
            return node.value
        if _NUMBER.fullmatch(node.value):
            return orjson.loads(node.value)
        return _WORDS.get(node.value.lower(), node.value)
    mapping: dict[str, Any] = {}
    for key, item in node.value:
        if isinstance(_value(key, allowance), list | dict):
            raise ValueError("a key is not a scalar")
        value = _value(item, allowance)
        if key.value == "<<" and isinstance(value, dict):
            for name, inherited in value.items():
                mapping.setdefault(name, inherited)
        else:
            mapping[key.value] = value
    return mapping
