"""What an export carries from its source's folder, and what an added checkpoint must have."""

import json
import shutil

import pytest

from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.export.settings_check import check_against_source
from tests.support.engine import exported, gate_errors

pytestmark = pytest.mark.usefixtures("on_cpu")

NOTICES = (
    "LICENSE",
    "NOTICE",
    "USE_POLICY.md",
    "LICENSE-MODEL",
    "Notice.txt",
    "MODEL_LICENSE",
    "LICENSE.DeepSeek",
)
PRIVATE = (
    "tokenizer_training_corpus.txt",
    "customers.model",
    "model_backup.safetensors.bak",
    "model_notes.safetensors",
    "vocab.secret",
    "chat_template_experiments.txt",
    "billing_processor_config.json",
    "private.tiktoken",
    "license_keys.txt",
    "LICENSE.key",
    "additional_chat_templates/notes.txt",
)
IMAGES = {"image_processor_type": "CLIPImageProcessor", "size": {"shortest_edge": 8}}
GENERAL = {"processor_class": "LlavaProcessor", "patch_size": 4}


def test_licences_are_carried_and_files_with_similar_names_are_not(model_of, tmp_path):
    source = shutil.copytree(model_of("qwen2"), tmp_path / "source")
    (source / "additional_chat_templates").mkdir()
    kept = (*NOTICES, "additional_chat_templates/tools.jinja")
    for name in (*kept, *PRIVATE):
        (source / name).write_text(f"The text of {name}.")
    shutil.copyfile(source / "model.safetensors", source / "model_old.safetensors")

    resolved = exported(source, Recipe(format="fp8-channel"), out := tmp_path / "out")

    written = {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}
    assert written - {path.name for path in model_of("qwen2").iterdir()} == {
        *kept,
        "hf_quant_config.json",
        "model.safetensors.index.json",
        "quantization_recipe.yaml",
        "deploy_quantization.md",
    }
    assert all((out / name).read_text() == f"The text of {name}." for name in kept)
    assert "`USE_POLICY.md`" in (out / "deploy_quantization.md").read_text()
    assert gate_errors(out, source, resolved) == ()


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"preprocessor_config": IMAGES, "processor_config": GENERAL}, None),
        # As transformers 5 saves the same processor.
        ({"processor_config": GENERAL | {"image_processor": IMAGES | {"do_pad": False}}}, None),
        ({}, "preprocessor_config.json is missing"),
        ({"processor_config": GENERAL}, "preprocessor_config.json is missing"),
        ({"preprocessor_config": IMAGES}, "processor_config.json is missing"),
        ({"preprocessor_config": IMAGES | {"size": 4}, "processor_config": GENERAL}, "size (4, "),
    ],
)
def test_a_multimodal_checkpoint_needs_its_sources_processor(model_of, tmp_path, files, fault):
    def with_files(name, contents):
        folder = shutil.copytree(model_of("llava"), tmp_path / name)
        for stem, settings in contents.items():
            (folder / f"{stem}.json").write_text(json.dumps(settings))
        return folder

    source = with_files("source", {"preprocessor_config": IMAGES, "processor_config": GENERAL})
    findings = list(check_against_source(with_files("theirs", files), source))
    assert [(f.code, f.severity) for f in findings] == ([("processor", "error")] if fault else [])
    assert all(fault in finding.message for finding in findings)
