"""Specs and recipes, as YAML or JSON."""

from pathlib import Path
from typing import Any

import yaml

from quantfront.formats.errors import FormatError
from quantfront.formats.text import read_text

MAX_SPEC_BYTES = 100_000


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which could loosen a limit unnoticed."""

    _repeated = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """A few nested aliases can stand for billions of values."""
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            self._repeated += _size(node, MAX_SPEC_BYTES - self._repeated)
            if self._repeated >= MAX_SPEC_BYTES:
                raise yaml.YAMLError("its aliases repeat too much.")
            return node
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"'{key.value}' is given a second time on line {line}.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _size(node: yaml.Node | None, most: int) -> int:
    count, stack = 0, [node]
    while stack and count < most:
        count, top = count + 1, stack.pop()
        if isinstance(top, yaml.MappingNode):
            stack.extend(value for _, value in top.value)
        elif isinstance(top, yaml.SequenceNode):
            stack.extend(top.value)
    return count


def parse_yaml(text: str, name: str) -> list[Any]:
    """Its documents, or [None] if there is none."""
    try:
        return [each for each in yaml.load_all(text, _UniqueKeyLoader) if each] or [None]
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise FormatError(f"{name} is not valid YAML: {error}") from error


def read_spec_file(path: Path) -> dict[str, Any]:
    return read_spec(read_text(path, MAX_SPEC_BYTES), str(path))


def read_spec(text: str, name: str) -> dict[str, Any]:
    data, *more = parse_yaml(text, name)
    if more:
        raise FormatError(f"{name} holds more than one YAML document.")
    if not isinstance(data, dict):
        raise FormatError(f"{name} must hold keys and values, such as 'objective: memory'.")
    return data


def write_spec(data: dict[str, Any]) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100) if data else ""
