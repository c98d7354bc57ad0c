"""Forward passes over many sequences, in which each shared prefix is computed once.

Sequences are merged into a tree, which is laid out depth first as one row without padding. Each
token keeps its own position and attends only to its ancestors. The output head sees only the
positions that are read.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from quantfront.core.jobs.peaks import MOST_PASS_TOKENS

Tokens = list[int]
Request = tuple[Tokens, Tokens]  # the input, and the tokens that its last positions should predict
# By request: the positions whose logits are read, and the token that each should predict.
Reads = dict[int, tuple[list[int], Tokens]]

ATTENTION = "quantfront-tree"
_MASK_BYTES = 9  # for a pair of tokens: whether one sees the other, their distance, and the mask
_BLOCK_STEP = 32  # the size of an attention block is a multiple of this
# The attention classes that pass their sliding window to the attention function. The others have
# it only in the attention mask, which the tree's own masks replace.
PASS_THEIR_WINDOW: set[type] = set()


@dataclass
class Tree:
    """The distinct tokens of one forward pass, in depth-first order. A node is an index."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    path: list[int] = field(default_factory=list)  # the nodes of the sequence added last
    reads: Reads = field(default_factory=dict)
    _blocks: "_Blocks | None" = None

    def add(self, index: int, request: Request, shared: int) -> None:
        """Add request number `index`, whose first `shared` tokens are the previous request's."""
        given, wanted = request
        del self.path[shared:]
        for token in given[len(self.path) :]:
            self.parents.append(self.path[-1] if self.path else -1)
            self.depths.append(len(self.path))
            self.path.append(len(self.tokens))
            self.tokens.append(token)
        self.reads[index] = (self.path[-len(wanted) :], wanted)

    @property
    def branches(self) -> bool:
        return len(self.path) < len(self.tokens)

    @property
    def mask_bytes(self) -> int:
        """About the memory of the attention masks: a token has twice the mean depth of keys."""
        pairs = 2 * (sum(self.depths) + _BLOCK_STEP * len(self.tokens))
        return _MASK_BYTES * pairs if self.branches else 0

    def options(self, device: torch.device) -> dict[str, Any]:
        """The arguments with which a model attends along the tree. A single path needs none."""
        if not self.branches:
            return {}
        self._blocks = _Blocks(self)
        tensor = partial(torch.tensor, device=device)
        return {
            "tree_blocks": self._blocks,
            "position_ids": tensor([self.depths]),
            "attention_mask": tensor([[[[True]]]]),  # so that transformers builds no mask
        }

    def finish(self, depth: int) -> None:
        """Free the masks. Raises NotShared unless all `depth` blocks attended along the tree."""
        blocks, self._blocks = self._blocks, None
        if blocks and blocks.layers_seen < depth:
            raise NotShared


class NotShared(Exception):
    """A decoder block bypassed the prefix tree's attention, so different prompts saw each other."""


class _Blocks:
    """A prefix tree's tokens, cut into blocks of equal size to avoid a full attention matrix.

    Each block attends only to itself and to the ancestors of its first token.
    """

    def __init__(self, tree: Tree) -> None:
        count = len(tree.tokens)
        # Half the mean depth: small blocks gather their ancestors more often, and large blocks
        # compute more pairs that are masked out.
        size = _BLOCK_STEP * math.ceil((sum(tree.depths) / count / 2 + 1) / _BLOCK_STEP)
        ends = list(range(1, count + 1))  # where each token's descendants end
        for node in reversed(range(count)):
            if (parent := tree.parents[node]) >= 0:
                ends[parent] = max(ends[parent], ends[node])
        # Blocks with similar numbers of ancestors share a batch, so that few keys are padding.
        by_depth = defaultdict(list)
        for start in range(0, count, size):
            by_depth[tree.depths[start] // size].append(start)
        self.batches = [_Batch(tree, torch.tensor(ends), each, size) for each in by_depth.values()]
        self.padded_rows = size * math.ceil(count / size)
        self.layers_seen = 0


class _Batch:
    """The query and key indices, and the masks, of the blocks in one call of attention."""

    def __init__(self, tree: Tree, ends: Tensor, starts: list[int], size: int) -> None:
        count, paths = len(tree.tokens), [_ancestors(tree, start) for start in starts]
        width = max(map(len, paths))
        self.nodes = torch.tensor(starts)[:, None] + torch.arange(size)
        padded = torch.tensor([path + [count] * (width - len(path)) for path in paths]).long()
        keys = torch.cat([padded, self.nodes], dim=1)
        self.queries, self.keys = self.nodes.clamp(max=count - 1), keys.clamp(max=count - 1)
        depths, query = torch.tensor(tree.depths, dtype=torch.int32), self.queries[:, :, None]
        self._visible = (keys[:, None] <= query) & (query < ends[self.keys][:, None])
        self._distance = depths[query] - depths[self.keys][:, None]
        self._masks: dict[tuple[int | None, torch.device], Tensor] = {}
        self._indices: dict[torch.device, list[Tensor]] = {}

    def indices(self, device: torch.device) -> list[Tensor]:
        """The queries, the keys and the nodes, copied to a device once for all of its layers."""
        if device not in self._indices:
            self._indices[device] = [t.to(device) for t in (self.queries, self.keys, self.nodes)]
        return self._indices[device]

    def mask(self, window: int | None, like: Tensor) -> Tensor:
        if (key := (window, like.device)) not in self._masks:
            visible = self._visible & (self._distance < window) if window else self._visible
            self._masks[key] = torch.where(visible[:, None], 0, -torch.inf).to(like)
        return self._masks[key]


def _ancestors(tree: Tree, node: int) -> list[int]:
    path = []
    while (node := tree.parents[node]) >= 0:
        path.append(node)
    return path[::-1]


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    tree_blocks: _Blocks | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """Attention for transformers: over the prefix tree if `tree_blocks` is given, or else SDPA."""
    if not (blocks := tree_blocks):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)[0], None
    blocks.layers_seen += 1
    if "sliding_window" in kwargs:
        PASS_THEIR_WINDOW.add(type(module))

    def gathered(states: Tensor, index: Tensor) -> Tensor:
        rows = states[0].transpose(0, 1).index_select(0, index.flatten())
        return rows.view(*index.shape, *rows.shape[1:]).transpose(1, 2)

    _, heads, count, _ = query.shape
    # On CUDA, a mask together with `enable_gqa` falls back to the slow math kernel.
    if not query.is_cpu:
        key, value = (each.repeat_interleave(heads // each.shape[1], 1) for each in (key, value))
    rows = query.new_empty(blocks.padded_rows, heads, value.shape[-1])
    for batch in blocks.batches:
        queries, keys, nodes = batch.indices(query.device)
        attended = nn.functional.scaled_dot_product_attention(
            gathered(query, queries),
            gathered(key, keys),
            gathered(value, keys),
            attn_mask=batch.mask(kwargs.get("sliding_window"), query),
            scale=kwargs.get("scaling"),
            enable_gqa=query.is_cpu,
        )
        rows.index_copy_(0, nodes.flatten(), attended.transpose(1, 2).flatten(0, 1))
    return rows[None, :count], None


AttentionInterface.register(ATTENTION, _attend)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


def build_trees(requests: Sequence[Request], pass_tokens: int) -> list[Tree]:
    """Sort the requests, and divide them into trees of about `pass_tokens` distinct tokens."""
    order = sorted(range(len(requests)), key=lambda index: requests[index][0])
    rows = [requests[index][0] for index in order]
    shared = [
        _common_prefix_length(before, row) for before, row in zip([[], *rows], rows, strict=False)
    ]
    new = [len(row) - count for row, count in zip(rows, shared, strict=True)]
    # An even number of equal passes keeps two threads busy to the end.
    total = sum(new)
    share = total / (2 * math.ceil(total / pass_tokens / 2)) if total > pass_tokens else total
    trees, done, due = [Tree()], 0, share
    for index, count, added in zip(order, shared, new, strict=True):
        size = len(trees[-1].tokens)
        # A new pass computes the shared prefix again, so it starts only where that prefix is at
        # most a sixteenth of the pass so far.
        is_due = done + added / 2 > due and count * 16 <= size
        if size and added and (is_due or size + added > MOST_PASS_TOKENS):
            trees.append(Tree())
            due = share * (round(done / share) + 1)
        trees[-1].add(index, requests[index], count)
        done += added
    return trees


def _common_prefix_length(first: Tokens, second: Tokens) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
