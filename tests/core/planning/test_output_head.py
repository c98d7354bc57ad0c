"""What the planner offers follows the runtime's class for the model."""

import pytest

from tests.core.planning.test_planner import Search, passing_from
from tests.support import build


@pytest.mark.parametrize(
    ("runtime", "model_type", "is_offered"),
    [
        ("vllm", "qwen3_next", False),
        ("sglang", "qwen3_next", True),
        ("vllm", "mixtral", True),
        ("sglang", "mixtral", False),
        ("vllm", "unheard_of", False),
    ],
)
def test_the_head_is_offered_only_where_the_model_class_takes_it(runtime, model_type, is_offered):
    model = build.structure(tied=False).model_copy(update={"model_type": model_type})
    search = Search(passing_from(0), model, runtime=runtime)
    assert any("output head" in name for name in search.names) == is_offered
