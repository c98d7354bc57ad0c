"""Put packed parts together as a checkpoint, in the format and with the names a runtime loads."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from quantfront.core.checkpoints.contents import Contents, Matrix, split_key
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.formats import FormatName
from quantfront.core.quantization.releases import as_kept
from quantfront.core.quantization.schemes import Scheme
from quantfront.interop.checkpoints.config_names import complete_names
from quantfront.interop.checkpoints.quant_config import SIDECAR
from quantfront.interop.checkpoints.reader import read_checkpoint, write_index
from quantfront.interop.model_source import QUANTIZATION_KEYS
from quantfront_worker.engine.checkpoint.stored_matrices import StoredMatrices
from quantfront_worker.engine.checkpoint.streamed_model import Part, StreamedModel
from quantfront_worker.engine.export import modelopt_config, to_compressed_tensors
from quantfront_worker.engine.export.expert_matrices import Tensors, by_expert, in_runtime_layout
from quantfront_worker.engine.export.packing import PackedPart
from quantfront_worker.engine.export.shards import ShardWriter, give_usual_names
from quantfront_worker.engine.export.stored_names import StoredNames
from quantfront_worker.engine.model.loading import storage_dtype

_HOST = torch.device("cpu")


class Export:
    """A checkpoint that is being written to `folder`. It holds one part in memory at a time."""

    def __init__(self, source: StreamedModel, recipe: ResolvedRecipe, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._source, self._recipe, self._folder = source, recipe, folder
        self._dtype = storage_dtype(source.model.config)
        self._names, self._shards = StoredNames(source), ShardWriter(folder, "model")
        self._left = set(source.everything)  # the weights that are not written yet
        self._kept = set(recipe.kept)
        # These describe the quantized matrices, by their stored names.
        self._schemes: dict[str, Scheme] = {}
        self._formats: dict[str, FormatName] = {}  # without those that are kept from the source
        self._in_modelopt: dict[FormatName, tuple[str, int]] = {}

    def add(self, weights: Part, packed: PackedPart | None, cache_scales: Tensors) -> None:
        """Add some weights, such as a block's, with any KV cache scales.

        Those that `packed` has come from there, and the others from the source.
        """
        tensors = self._in_dialect(self._names.restore(cache_scales), None)
        self._left -= weights
        if packed:
            tensors |= self._unpack(packed, self._names.restore)
            has = set(packed.keys)
            weights = frozenset(n for n in weights - has if not packed.record.format_of(n))
        model_type = self._source.model.config.get_text_config().model_type
        self._shards.add(in_runtime_layout(model_type, tensors | self._from_source(weights)))

    def add_drafts(self, rounded: Iterable[PackedPart]) -> None:
        """Add the draft (MTP) blocks, of which `rounded` has the newly quantized matrices."""
        drafts, shards = self._source.weights.drafts, ShardWriter(self._folder, "model-mtp")
        kept, quantized = set(self._recipe.drafts_kept), self._recipe.drafts_to_quantize
        for packed in rounded:
            shards.add(self._unpack(packed, dict))
        unchanged = set(drafts.contents.files.tensors)
        for name, matrix in drafts.by_name.items():
            if matrix.is_float and name not in quantized:
                continue
            keys = drafts.part_keys(matrix)
            unchanged -= set(keys.values())
            if name in kept:
                shards.add(self._keep(drafts, matrix))
            elif name not in quantized:
                key = name if matrix.is_fused_experts else f"{name}.weight"
                shards.add({key: drafts.weight(matrix, _HOST, self._dtype)})
        for key in sorted(unchanged):
            shards.add({key: drafts.files.read(key)})
        shards.finish()

    def finish(self) -> None:
        """Add the weights that are still missing, the index and the configs."""
        folder, source = self._folder, self._source
        for name in sorted(self._left):
            self._shards.add(self._from_source([name]))
        for key in source.unplaced:
            self._shards.add({key: source.weights.readers[key](_HOST, self._dtype)})
        give_usual_names(self._shards.finish())
        write_index(folder)
        config = _without_quantization(
            json.loads((source.folder / "config.json").read_bytes()), self._dtype
        )
        if source.head_tied_to and source.head_name in self._recipe.to_quantize:
            config = _untied(config)
        _write_json(folder / "config.json", config)
        contents = Contents(read_checkpoint(folder))
        if self._recipe.dialect == "compressed-tensors":
            declared = to_compressed_tensors.config_for(contents, self._schemes)
        else:
            sidecar = modelopt_config.sidecar_for(contents, self._formats, self._in_modelopt)
            _write_json(folder / SIDECAR, sidecar)
            declared = modelopt_config.in_config_json(sidecar)
        _write_json(folder / "config.json", config | {"quantization_config": declared})
        complete_names(folder)

    def _unpack(self, packed: PackedPart, rename: Callable[[Tensors], Tensors]) -> Tensors:
        """Read a packed part, in the checkpoint's format."""
        self._in_modelopt |= packed.record.in_modelopt
        by_format: dict[FormatName | None, Tensors] = defaultdict(dict)
        for key in packed.keys:
            by_format[packed.record.format_of(key)][key] = packed.read(key)
        together: Tensors = {}
        while by_format:
            name, tensors = by_format.popitem()
            tensors, scheme = rename(tensors), None
            if name:
                matrices = [split_key(key)[0] for key in tensors]
                scheme = self._recipe.scheme_of(name)
                self._formats |= dict.fromkeys(matrices, name)
                self._schemes |= dict.fromkeys(matrices, scheme)
            together |= self._in_dialect(tensors, scheme)
        return together

    def _in_dialect(self, tensors: Tensors, scheme: Scheme | None) -> Tensors:
        if self._recipe.dialect == "compressed-tensors":
            return to_compressed_tensors.convert(tensors, scheme, self._dtype)
        return tensors

    def _from_source(self, names: Iterable[str]) -> Tensors:
        """Read weights that the build did not change: as they are if kept, or else as floats."""
        source, floats = self._source, []
        tensors: Tensors = {}
        for name in sorted(names):
            module = name.removesuffix(".weight")
            matrices = source.weights.modules.matrices.get(module, ())
            if module not in self._kept or any(matrix.is_float for matrix in matrices):
                floats.append(name)
                continue
            for matrix in matrices:
                may_be_turned = matrix.is_fused_experts and not matrix.is_transposed
                is_turned = may_be_turned and matrix.shape != source.shape_of(name)
                tensors |= self._keep(source.weights, matrix, is_turned)
        return tensors | dict(source.as_stored(floats))

    def _keep(self, stored: StoredMatrices, matrix: Matrix, is_turned: bool = False) -> Tensors:
        """A quantized matrix of the source, with its values unchanged, in compressed-tensors.

        `is_turned` is True for fused experts that have their inputs before their outputs.
        """
        assert matrix.scheme
        assert self._recipe.dialect == "compressed-tensors"
        parts = {p: t.mT if is_turned else t for p, t in stored.parts(matrix, _HOST).items()}
        tensors: Tensors = {}
        for name, own in by_expert(matrix, parts):
            self._schemes[name] = as_kept(matrix.scheme)
            tensors |= {f"{name}.{part}": tensor for part, tensor in own.items()}
        return tensors


def _without_quantization(config: dict[str, Any], dtype: torch.dtype) -> dict[str, Any]:
    """The source's config for weights of `dtype`, without the path that it was saved from."""
    plain = {
        key: _without_quantization(value, dtype)
        if key.endswith("_config") and isinstance(value, dict)
        else value
        for key, value in config.items()
        if key not in (*QUANTIZATION_KEYS, "_name_or_path")
    }
    named = [key for key in ("dtype", "torch_dtype") if key in plain]
    if "architectures" in plain and not named:
        named = ["dtype"]
    return plain | dict.fromkeys(named, str(dtype).removeprefix("torch."))


def _untied(config: dict[str, Any]) -> dict[str, Any]:
    """The config of a model whose output head has weights of its own.

    Runtimes differ in whether they read the setting at the top or from the text model's config.
    """
    untied = config | {"tie_word_embeddings": False}
    if "tie_embedding" in config:  # LFM2's older name for it, which takes precedence
        untied["tie_embedding"] = False
    if isinstance(config.get("text_config"), dict):
        untied["text_config"] = _untied(config["text_config"])
    return untied


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2), encoding="utf-8")
