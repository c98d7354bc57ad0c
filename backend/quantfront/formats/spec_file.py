"""A search spec, as YAML or JSON."""

from pathlib import Path
from typing import Any

import yaml

from quantfront.formats.errors import FormatError
from quantfront.formats.text import read_text

MAX_SPEC_BYTES = 100_000


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which could loosen a limit unnoticed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"'{key.value}' is given a second time on line {line}.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_spec_file(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_SPEC_BYTES)
    try:
        data = yaml.load(text, _UniqueKeyLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise FormatError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(data, dict):
        raise FormatError(f"{path} must hold keys and values, such as 'objective: memory'.")
    return data
