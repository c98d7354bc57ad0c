import pytest
import torch


@pytest.fixture
def on_cpu(monkeypatch):
    """For tests whose tolerances assume float32."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
