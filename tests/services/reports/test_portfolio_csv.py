import csv
import io

from tests.support.decisions import candidate, decide
from tests.support.scripted import Scripted
from tests.support.workers import drain


def test_the_csv_says_who_decided_and_why(client_of, workspace, spec):
    member, admin = client_of("member", "member"), client_of("admin", "admin")
    spec |= {"budget": {"candidates": 1}}
    started = member.post("/api/v1/searches", json=spec).headers["Location"]
    drain(workspace, Scripted(lambda bits, index: (0, 0)))
    name = candidate(member, started, "best")["name"]
    for who, action, reason in (
        (admin, "promote", "Looks fine."),
        (member, "reject", '=1+1, "größer";@SUM(A1)\n-2'),
        (admin, "rerun", "One more look."),
    ):
        decide(who, candidate(who, started, name), action, reason=reason).raise_for_status()
    text = member.get(f"{started}/portfolio.csv").content.decode("utf-8-sig")
    baseline, row = csv.DictReader(io.StringIO(text, newline=""))
    assert (row["decision"], row["decision_author"]) == ("rejected", "member")
    assert row["decision_reason"] == "'=1+1, \"größer\";'@SUM(A1)\n'-2"
    assert (
        row["decided_at"][:19]
        == candidate(member, started, name)["decisions"][1]["created_at"][:19]
    )
    assert (baseline["decision_author"], baseline["decision_reason"]) == ("", "")
