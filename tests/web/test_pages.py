"""What the pages and their dialogs say, without a browser."""

import html
import re
from typing import get_args

from quantfront.core.evaluation.benchmark import Benchmark, Task
from quantfront.core.states import EventKind
from quantfront.services.reports import wording
from tests.support.scripted import Scripted
from tests.support.workers import drain

LOOSENED = "Loosened after the results came."


def text_of(client, address):
    page = client.get(address).raise_for_status().text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_a_loosened_limit_shows_wherever_the_pass_does(client, workspace, started):
    drain(workspace, Scripted())
    client.post(f"{started}/amendments", json={"limit": 0.9}).raise_for_status()
    drain(workspace, Scripted())
    assert LOOSENED not in text_of(client, "/searches/1")
    client.post(f"{started}/amendments", json={"limit": 9, "reason": "<i>ship</i> it"})
    drain(workspace, Scripted())
    pages = ("/searches/1", "/candidates/3", "/candidates/3/decide/promote")
    for address in (*pages, f"{started}/report.html"):
        said = text_of(client, address).partition(LOOSENED)[2][:300]
        assert "from 0.9 pp to 9 pp" in said and "<i>ship</i> it" in said, address
    report = client.get(f"{started}/report.md").text
    assert report.index(LOOSENED) < report.index("## Settings") < report.index("## Amendments")
    assert re.search(r"tightened from 1 pp to 0.9 pp. \| Applied.*\n.*#3: fail →", report)


def test_every_dialog_of_a_promoted_search_can_be_drawn(client, promoted):
    expected = {
        "/searches/1/amend": "Limit on python-docs",
        "/searches/1/delete": "It cannot be deleted now.",
        "/candidates/2/download": "quantfront pull 2 checkpoint-2 --server http://127.0.0.1",
        "/candidates/2/publish": "QUANTFRONT_PUBLISH_OWNERS",
        "/candidates/2/release": "cannot be released",
        "/candidates/2/decide/promote": "already promoted for vllm-h100. Name another target.",
        "/candidates/2/decide/promote?target=Edge+Box": "Promote for edge-box",
        "/candidates/2/decide/promote?target=<b>": "A target’s name has up to",
        "/compare/add?ids=2": "#1 BF16",
        "/promoted": "&target=vllm-h100",
        "/webhooks": "No receiver is listed.",
    }
    for address, words in expected.items():
        assert words in text_of(client, address), address


def test_the_activity_page_names_every_kind_of_event(client):
    offered = re.findall(r'<option value="(\w+\.\w+)"', client.get("/activity").text)
    assert set(offered) == set(get_args(EventKind))


def test_a_benchmarks_protocol_is_worded_as_a_spec_spells_it():
    task = Task(
        source="aime",
        chat_template_kwargs={"enable_thinking": True},
        sampling={"max_tokens": 64000, "temperature": 0.6},
    )
    assert wording.protocol_of(Benchmark(name="aime", limit=3, task=task)) == (
        "Settings: enable_thinking true, max_tokens 64,000, temperature 0.6."
    )
