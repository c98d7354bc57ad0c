import pytest
from tokenizers import Tokenizer, models


@pytest.fixture
def tokenizer(tmp_path):
    """A tokenizer.json in which each "a" and each "x" is a token."""
    path = tmp_path / "tokenizer.json"
    Tokenizer(models.BPE({"a": 0, "x": 1}, [])).save(str(path))
    return path
