"""In Chromium: the new-search preview says what each benchmark can decide."""

import json

import pytest
import yaml
from playwright.sync_api import expect

from quantfront.services.specs import previews
from quantfront.services.validation import parse_spec
from tests.support.scripted import Scripted
from tests.support.workers import drain


@pytest.mark.slow
def test_the_preview_names_the_limit_and_the_repeats_that_would_do(
    page, address, workspace, spec, tmp_path
):
    rows = (json.dumps({"question": f"{n} + 1", "answer": str(n + 1)}) for n in range(30))
    (path := tmp_path / "sums.jsonl").write_text("\n".join(rows))
    spec |= {"limit": 3, "benchmarks": [{"name": str(path), "repeats": 32}, "arc_easy"]}
    previews.preview(workspace, parse_spec(spec))
    drain(workspace, Scripted())
    page.goto(f"{address}/new")
    page.get_by_label("as YAML").fill(yaml.safe_dump(spec))
    decides = page.locator("#decides")
    expect(decides).to_contain_text("sums.jsonl: 960 answers")
    expect(decides).to_contain_text("usually passes at a limit of 1.8 pp or more")
    expect(decides).to_contain_text("takes about 110 questions to pass at 3 pp")
    expect(page.locator("#preview")).to_contain_text("repeats: 44")
