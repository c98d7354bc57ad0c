"""In Chromium: errors name fields, cancelling asks, links survive a login, and the report fits."""

import re

import pytest
from playwright.sync_api import expect

from quantfront.services.accounts import users
from tests.fixtures.api import PASSWORD
from tests.support.browser import assert_accessible, button, dialog, from_menu, log_in, send


def test_an_error_names_and_marks_its_field(page, address, api, spec, faults):
    page.goto(f"{address}/new")
    page.get_by_label("as YAML").fill(
        f"model: {spec['model']}\nobjective: memory\nfamily: fp8\ntensor_parallel: 0\nsede: 1\n"
        "benchmarks: [python-code, {name: python-docs, items: few}]\n"
    )
    expect(page.locator("#preview li")).to_have_count(3)
    said = sorted(line.split(":")[0] for line in page.locator("#preview li").all_inner_texts())
    assert said == ["Items of python-docs", "Tensor-parallel size", "sede"]
    expect(size := page.get_by_label("Tensor-parallel size")).to_be_visible()  # it was folded away
    expect(size).to_have_attribute("aria-invalid", "true")
    size.fill("1")
    expect(size).not_to_have_attribute("aria-invalid", "true")

    api.create_search(spec)
    page.goto(f"{address}/searches/1")
    from_menu(page, "Add", "A recipe")
    recipe = dialog(page).get_by_label("Recipe, as YAML")
    for text, said in (("format: fp8\nbits: many", "YAML, bits: Write"), ("a: [", "as YAML: ")):
        recipe.fill(text)
        dialog(page).locator(".primary").click()
        expect(dialog(page).locator(".problem")).to_contain_text(said)
        expect(recipe).to_be_focused()
    assert ["422" in faults.pop() for _ in range(2)] == [True, True]


def test_cancelling_a_search_asks_first(page, address, api, spec):
    api.create_search(spec)
    page.goto(f"{address}/searches/1")
    from_menu(page, "More", "Cancel the search")
    expect(dialog(page)).to_contain_text(re.compile("1 job off the queue.*Profile the model", re.S))
    assert_accessible(page)
    page.keyboard.press("Enter")  # the focus is on Close
    expect(dialog(page)).to_be_hidden()
    assert api.search(1).state == "running"
    from_menu(page, "More", "Cancel the search")
    send(page)
    expect(button(page, "Resume")).to_be_visible()
    assert api.search(1).state == "cancelled"


def test_a_link_survives_the_login_and_a_wrong_password(page, address, workspace, faults):
    users.add_user(workspace, "member", "member", PASSWORD)
    page.goto(link := f"{address}/?text=org/mod%C3%A8le:v1%26more&tag=a|b#main")
    log_in(page, "member", "a wrong password")
    expect(page.get_by_role("alert")).to_be_visible()
    log_in(page, "member", PASSWORD)
    expect(page.locator("[name=text]")).to_have_value("org/modèle:v1&more")
    assert (page.url.replace("%7C", "|"), "401" in faults.pop()) == (link, True)


@pytest.mark.parametrize("to", ["//a.example", "/\\a.example", "/\t/a.example", "a.example", ""])
def test_the_login_leads_only_to_this_sites_paths(stranger, to):
    assert stranger.get("/login", params={"next": to}).headers["Location"] == "/"


@pytest.mark.slow
def test_the_report_marks_the_frontier_and_fits_a_phone(page, api, search):
    page.set_viewport_size({"width": 360, "height": 800})
    page.set_content(api.export(1, "report.html"))
    best = sum(each.on_frontier for each in search.candidates)
    expect(page.locator("line.frontier")).to_have_count(best - 1)
    expect(page.locator("g:has(circle) > title")).to_contain_text(f"#{search.recommended} ")
    expect(page.get_by_text("(recommended)")).to_contain_text(f"#{search.recommended} ")
    assert page.locator("svg text").first.bounding_box()["height"] >= 12
    assert_accessible(page)
