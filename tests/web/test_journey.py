"""In Chromium, on a real server: from a search to two promotions, a download and a fine-tune."""

import re
import tarfile

import pytest
import yaml
from playwright.sync_api import expect

from quantfront.client import Client
from tests.support.browser import (
    assert_accessible,
    button,
    dialog,
    from_menu,
    log_in,
    new_page,
    send,
)
from tests.support.journey import PASSWORD, USER, journey  # noqa: F401
from tests.support.models import load_upstream

SEARCH_MS = 600_000


def finished(page):
    """Wait on a search's page, which updates itself, until it recommends a candidate."""
    expect(page.locator("h1 .badge")).to_have_text("finished", timeout=SEARCH_MS)
    return int(page.locator("tr.recommended").get_attribute("data-row"))


def promote(page, target):
    key = finished(page)
    button(page.locator("#summary"), f"Promote #{key}").click()
    expect(dialog(page)).to_contain_text(f"for {target}, and replaces nothing")
    send(page)
    expect(page.locator("#summary")).to_contain_text(f"promoted for {target}")
    return key


@pytest.mark.slow
def test_a_team_ships_a_model_and_its_fine_tune(browser, journey, tmp_path):  # noqa: F811
    import torch

    with new_page(browser) as page, Client(journey.url, journey.token) as api:
        errors = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(f"{journey.url}/new")
        log_in(page, USER, PASSWORD)
        page.get_by_label("as YAML").fill(yaml.safe_dump(journey.spec))
        page.get_by_label("Name of the search").fill("Assistant")
        button(page, "Start the search").click()
        expect(page.locator("h1")).to_contain_text("Assistant")
        for_h100 = promote(page, "vllm-h100")

        from_menu(page, "More", "Clone")
        dialog(page).locator("[data-key=gpu]").select_option("A100")
        send(page)
        page.wait_for_url("**/searches/2")
        for_a100 = promote(page, "vllm-a100")
        assert [
            (each.target, each.candidate_id, each.standing, each.decision.author)
            for each in api.promotions()
        ] == [("vllm-a100", for_a100, "promoted", USER), ("vllm-h100", for_h100, "promoted", USER)]

        page.get_by_role("link", name="Promoted", exact=True).click()
        h100 = page.get_by_role("group", name="vllm-h100")
        button(h100, "Download").click()
        with page.expect_download() as download:
            dialog(page).get_by_role("link", name="Download all").click()
        with tarfile.open(download.value.path()) as archive:
            archive.extractall(tmp_path / "pulled", filter="data")
        (config,) = (tmp_path / "pulled").rglob("config.json")
        pulled, source = load_upstream(config.parent), load_upstream(journey.model)
        assert pulled.config.quantization_config
        tokens = torch.arange(32, 96)[None]
        similarity = torch.cosine_similarity(pulled(tokens).logits, source(tokens).logits, dim=-1)
        assert 0.99 < similarity.min() < 1
        # With the server's own list of digests, a pull into that folder finds nothing to fetch.
        assert api.pull(for_h100, config.parent).fetched_bytes == 0

        button(dialog(page), "Close").click()
        h100.locator(".big a").click()
        button(page, "Apply to another model").click()
        dialog(page).get_by_label("The other model").fill(str(journey.fine_tune))
        assert_accessible(page)
        send(page)
        expect(page.locator("h1")).to_contain_text(re.compile(f"{journey.fine_tune.name}\\b"))
        built, winner = api.candidate(finished(page)), api.candidate(for_h100)
        assert [each.id for each in api.search(3).candidates[1:]] == [built.id]
        own_text = {"calibration": {"held_out"}}  # each model writes that for itself
        assert built.setup.model_dump(exclude=own_text) == winner.setup.model_dump(exclude=own_text)
        assert built.families == winner.families
        assert (built.checkpoint_digest != winner.checkpoint_digest, errors) == (True, [])
