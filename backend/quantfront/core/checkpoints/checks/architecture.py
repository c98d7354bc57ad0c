"""Compare a checkpoint's tensors with those that its architecture needs."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from quantfront.core.checkpoints.architectures import (
    DECODERS,
    WRAPPERS,
    Alternatives,
    Decoder,
    MultimodalModel,
)
from quantfront.core.checkpoints.contents import EXPERT_COUNTS, CheckpointFiles, Contents, split_key
from quantfront.core.checkpoints.tensors import WEIGHTS

MAX_BLOCKS = 10_000

_HEADS = ("lm_head", "language_model.lm_head")
_BLOCK = re.compile(r"layers\.(\d{1,9})\.(.+)")
_EXPERT_NUMBER = re.compile(r"(?<=experts\.)\d{1,9}(?=\.)")
_TOWER_BLOCK = re.compile(r"(.+\.(?:layers?|blocks))\.(\d{1,9})\.(.+)")
# Older releases of transformers saved these buffers, and runtimes skip them.
_BUFFERS = ("inv_freq", "cos_cached", "sin_cached", "position_ids")

# Full tensor names, by the two relative names that the table may use: the module's and the
# tensor's.
_StoredKeys = dict[tuple[str, str], list[str]]


@dataclass
class ArchitectureGaps:
    """The modules that a checkpoint lacks, and the tensors that its model has no place for."""

    missing: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def inventory_of(contents: Contents) -> ArchitectureGaps | None:
    """Find the missing and the unexpected tensors, by the modules that the model type should have.

    Returns None if `architectures.py` does not list the model type, or the config gives no number
    of decoder blocks.
    """
    files = contents.files
    decoder, depth = _decoder_of(files), files.setting("num_hidden_layers") or _listed_depth(files)
    if not (decoder and depth):
        return None
    wrapper = WRAPPERS.get(files.model_types[0])
    return _InventoryBuilder(contents, decoder, wrapper, min(depth, MAX_BLOCKS)).build()


def is_tied(files: CheckpointFiles) -> bool:
    """True if the config ties the output head to the embedding, at either level or by default."""
    configs = (files.config, files.text_config)
    if stated := [each["tie_word_embeddings"] for each in configs if "tie_word_embeddings" in each]:
        return any(stated)
    decoder = _decoder_of(files)
    return decoder is not None and decoder.ties_by_default


def _decoder_of(files: CheckpointFiles) -> Decoder | None:
    if not (types := files.model_types):
        return None
    if wrapper := WRAPPERS.get(types[0]):
        return DECODERS.get(types[1] if types[1:] and types[1] not in WRAPPERS else wrapper.decoder)
    return DECODERS.get(types[0])


def _listed_depth(files: CheckpointFiles) -> int | None:
    """Count the entries of `layers_block_type`: some Nemotron-H configs give no other depth."""
    kinds = files.text_config.get("layers_block_type")
    return len(kinds) if isinstance(kinds, list) else None


class _InventoryBuilder:
    def __init__(
        self, contents: Contents, decoder: Decoder, wrapper: MultimodalModel | None, depth: int
    ) -> None:
        self._files, self._decoder, self._wrapper = contents.files, decoder, wrapper
        self._depth, self._found = depth, ArchitectureGaps()
        self._keys = [
            key
            for key in contents.files.tensors
            if key not in contents.draft_tensors
            and key not in contents.cache_scales
            and not key.endswith(_BUFFERS)
        ]

    def build(self) -> ArchitectureGaps:
        root = self._root()
        experts = self._files.setting(*EXPERT_COUNTS)
        blocks: dict[int, _StoredKeys] = defaultdict(lambda: defaultdict(list))
        ends: _StoredKeys = defaultdict(list)
        outside = []
        for key in self._keys:
            inner = key.removeprefix(f"{root}.")
            if inner == key or self._is_in_tower(key):
                outside.append(key)
            elif not (block := _BLOCK.fullmatch(inner)):
                ends[_names_of(inner)].append(key)
            elif int(block[1]) >= self._depth or _is_surplus_expert(block[2], experts):
                self._found.unknown.append(key)
            else:
                blocks[int(block[1])][_names_of(_EXPERT_NUMBER.sub("#", block[2]))].append(key)
        self._compare(root, ends, self._decoder.ends, self._files.text_config)
        for number in range(self._depth):
            settings = _block_settings(self._files.text_config, number, self._depth)
            self._compare(f"{root}.layers.{number}", blocks[number], self._decoder.block, settings)
        self._check_outside(outside)
        return self._found

    def _root(self) -> str:
        """Return the prefix of the decoder's tensor names, such as `model.language_model`.

        Of the prefixes that the model type allows, the one with the most tensors in blocks is
        chosen.
        """
        roots = (self._wrapper or self._decoder).roots
        return max(
            roots, key=lambda root: sum(key.startswith(f"{root}.layers.") for key in self._keys)
        )

    def _compare(
        self,
        parent: str,
        stored: _StoredKeys,
        choices: Iterable[Alternatives],
        settings: Mapping[str, Any],
    ) -> None:
        """Record the missing modules and unexpected tensors whose names start with `parent`.

        Where the architecture allows alternatives, such as an MLP or experts, the one that the
        config selects is expected, or else the one that best matches the stored tensors.
        """
        present = {own for _, own in stored}
        present |= {module for module, own in stored if split_key(own)[1] in WEIGHTS}
        present |= {module for module, own in stored if module == own}
        expected: set[str] = set()
        for choice in choices:
            part = max(
                choice,
                key=lambda each: (
                    bool(settings.get(each.chosen_by)),
                    len(each.known & present),
                    -len(each.required - present) if each.known & present else 0,
                ),
            )
            needed = part.required.union(
                *(v for key, v in part.if_set.items() if settings.get(key))
            )
            absent = sorted(needed - present)
            self._found.missing += [f"{parent}.{name}".replace("#", "0") for name in absent]
            expected |= part.known
        for (module, own), keys in stored.items():
            if module not in expected and own not in expected:
                self._found.unknown += keys

    def _is_in_tower(self, key: str) -> bool:
        modules = self._wrapper.vision | self._wrapper.others if self._wrapper else ()
        first = key.removeprefix("model.").partition(".")[0]
        return any(module.partition(".")[0] == first for module in modules)

    def _check_outside(self, keys: list[str]) -> None:
        """Check the tensors outside the decoder: the output head and any vision or audio tower."""
        heads = {key for key in keys if split_key(key)[0] in _HEADS}
        towers = {key for key in keys if self._is_in_tower(key)}
        self._found.unknown += [key for key in keys if key not in heads and key not in towers]
        has_head = any(split_key(key)[1] in WEIGHTS for key in heads)
        if not has_head and not is_tied(self._files):
            self._found.missing.append("lm_head")
        vision = self._files.config.get("vision_config")
        if self._wrapper and vision and isinstance(vision, dict):
            short = [f"{key.removeprefix('model.')}." for key in towers]
            for module in sorted(self._wrapper.vision):
                if not any(key.startswith(f"{module}.") for key in short):
                    self._found.missing.append(module)
            self._found.missing += _gaps_in_tower(towers, vision)


def _names_of(key: str) -> tuple[str, str]:
    module = split_key(key)[0]
    return module or key, key


def _is_surplus_expert(name: str, count: int | None) -> bool:
    number = _EXPERT_NUMBER.search(name)
    return bool(count and number and int(number[0]) >= count)


def _block_settings(config: Mapping[str, Any], number: int, depth: int) -> dict[str, Any]:
    """Return the model's config, plus flags that say which modules one decoder block should have.

    For example, `dense` is true for a block with a plain MLP in place of experts.
    """

    def count(key: str) -> int:
        return value if type(value := config.get(key)) is int else 0

    kinds = config.get("layer_types")
    kind = kinds[number] if isinstance(kinds, list) and number < len(kinds) else None
    own_keys = number < depth - count("num_kv_shared_layers")
    shares_keys_and_values = config.get("attention_k_eq_v") and kind != "sliding_attention"
    return {
        **config,
        "full_attention": kind == "full_attention",
        "linear_attention": kind == "linear_attention",
        "dense": number < count("first_k_dense_replace"),
        "own_keys": own_keys,
        "own_values": own_keys and not shares_keys_and_values,
    }


def _gaps_in_tower(keys: Iterable[str], config: Mapping[str, Any]) -> Iterator[str]:
    """Yield what a vision tower lacks, assuming that all of its blocks have the same modules."""
    lists: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for key in keys:
        block = _TOWER_BLOCK.fullmatch(key)
        if block and "audio" not in block[1]:
            module, part = split_key(block[3])
            if part in WEIGHTS:
                lists[block[1]][int(block[2])].add(module)
    stated = (config.get(key) for key in ("depth", "num_hidden_layers"))
    depth = next((each for each in stated if type(each) is int), 0)
    for name, blocks in sorted(lists.items()):
        seen = Counter(module for modules in blocks.values() for module in modules)
        usual = {module for module, times in seen.items() if 2 * times >= len(blocks)}
        for number in range(min(depth or max(blocks) + 1, MAX_BLOCKS)):
            if number not in blocks:
                yield f"{name}.{number}"
            else:
                yield from (f"{name}.{number}.{each}" for each in sorted(usual - blocks[number]))
