"""The memory that a model's activations take, and the batch sizes that follow from it."""

from dataclasses import dataclass

import torch

from quantfront.core.jobs.peaks import CPU, GPU, MOST_PASS_TOKENS
from quantfront_worker.engine.inference.residency import Workspace
from quantfront_worker.engine.model.loading import (
    Config,
    Model,
    compute_dtype,
    decoder_blocks,
    device,
    empty_model,
)

_FLOAT32 = 4  # activations are normalized and quantized in float32 on any device
_LOGITS_AT_ONCE = {each.name: each.scored_logits for each in (CPU, GPU)}
_MOST_LOGIT_ROWS = 1024
_LOGIT_COPIES = 3  # the head's output, and the temporaries of a soft cap or a softmax
_LEAST_PASS_TOKENS = 1024
_MOST_PASS_BYTES = 2**32
_CPU_GENERATION_TOKENS = 32_768  # a CPU gains nothing from a larger batch
_MOST_GENERATION_ROWS = {"cpu": 32, "cuda": 64}


@dataclass(frozen=True)
class ActivationSizes:
    """Bytes for each token, unless a field says otherwise."""

    in_block: int
    attention_pair: int  # for each pair of tokens, where attention builds its whole matrix
    mask_pair: int  # for each pair of tokens, where transformers builds attention masks
    waiting: int  # between blocks: the embeddings, and a block's input and output
    cached: int  # the keys and values of all blocks
    logit_row: int
    logit_rows: int  # how many positions go through the head at a time

    @classmethod
    def of(cls, model: Model) -> "ActivationSizes":
        config = model.config.get_text_config()
        hidden = model.get_input_embeddings().weight.shape[-1]
        vocabulary = len(model.get_output_embeddings().weight)
        blocks, value = decoder_blocks(model), compute_dtype(model.config).itemsize
        layers = list(config.per_layer_config)
        chosen_experts = max(getattr(each, "num_experts_per_tok", None) or 1 for each in layers)
        widest = max(
            max(weight.shape[-2:]) * (chosen_experts if weight.dim() == 3 else 1)
            for weight in blocks.parameters()
            if weight.dim() > 1
        )
        heads = max(getattr(each, "num_attention_heads", 1) for each in layers)
        is_eager = config._attn_implementation == "eager"
        kinds = len(set(getattr(config, "layer_types", None) or ())) or 1  # each has its own mask
        has_window = kinds > 1 or any(getattr(each, "sliding_window", None) for each in layers)
        return cls(
            in_block=_FLOAT32 * (12 * hidden + 4 * widest),
            attention_pair=3 * _FLOAT32 * heads if is_eager else 0,
            mask_pair=kinds * value if is_eager else int(has_window),
            waiting=3 * hidden * value,
            cached=sum(_cached_values(each, hidden) for each in layers) * value,
            logit_row=_LOGIT_COPIES * _FLOAT32 * vocabulary,
            logit_rows=min(max(_LOGITS_AT_ONCE[device().type] // vocabulary, 1), _MOST_LOGIT_ROWS),
        )

    def pass_tokens(self) -> int:
        """The size of a forward pass to aim for: on a GPU, what a sixteenth of its memory holds.

        Batches change scores slightly, so free memory and the cap do not count.
        """
        if device().type == "cpu":
            return _LEAST_PASS_TOKENS
        steps = min(_card_bytes() // 16, _MOST_PASS_BYTES) // self.in_block // _LEAST_PASS_TOKENS
        return min(max(steps, 1) * _LEAST_PASS_TOKENS, MOST_PASS_TOKENS)

    def of_pass(self, rows: int, length: int, reads: int) -> Workspace:
        """The workspace of a forward pass whose logits are read at `reads` positions."""
        return Workspace(
            in_block=rows * length * (self.in_block + length * self.attention_pair),
            in_head=min(reads, self.logit_rows) * self.logit_row,
            throughout=rows * length * (self.waiting + length * self.mask_pair),
        )

    def of_generation(self, rows: int, prompt: int, longest: int) -> Workspace:
        """The workspace of continuing prompts of `prompt` tokens up to `longest` tokens."""
        prefill = self.of_pass(rows, prompt, rows)
        cache = rows * longest * self.cached
        return Workspace(prefill.in_block, prefill.in_head, prefill.throughout + cache)


@dataclass(frozen=True)
class GenerationBatch:
    """The limits of one batch of generated answers.

    Batches change answers, so the limits follow only what a baseline and its candidates share: the
    unquantized model, and the total memory of the slot's GPUs. Free memory and the cap do not.
    """

    most_rows: int
    budget: int
    prompt_cost: int  # how much of the budget each token of a prompt takes
    answer_cost: int

    @classmethod
    def of(cls, config: Config) -> "GenerationBatch":
        rows = _MOST_GENERATION_ROWS[device().type]
        if device().type == "cpu":
            return cls(rows, _CPU_GENERATION_TOKENS, 1, 1)
        model, count = empty_model(config), torch.cuda.device_count()
        sizes, card = ActivationSizes.of(model), _card_bytes()
        weights = sum(weight.nbytes for weight in model.parameters())
        # Half of what the float weights leave of a GPU. A model that leaves little, or that fits
        # only when it is packed, gets a sixteenth of the GPU.
        budget = max((card - weights // count) // 2, card // 16)
        return cls(rows, budget, sizes.cached + sizes.waiting + sizes.in_block, sizes.cached)

    def rows(self, prompt_tokens: int, answer_tokens: int) -> int:
        cost = prompt_tokens * self.prompt_cost + answer_tokens * self.answer_cost
        return min(max(self.budget // cost, 1), self.most_rows)


def _cached_values(layer: Config, hidden: int) -> int:
    """How many values one block's KV cache holds for each token."""
    if getattr(layer, "kv_lora_rank", None):  # latent attention
        return int(layer.kv_lora_rank + layer.qk_rope_head_dim)
    heads = getattr(layer, "num_attention_heads", 1)
    head_width = getattr(layer, "head_dim", None) or hidden // heads
    return int(2 * (getattr(layer, "num_key_value_heads", None) or heads) * head_width)


def _card_bytes() -> int:
    """The total memory of the slot's smallest GPU."""
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return int(min(card.total_memory for card in cards))
