"""What goes wrong in agent calls over a long run."""

import json

import psutil
import pytest

from tests.kit import APPROVE, TOUCH, until


@pytest.mark.slow
def test_a_usage_limit_waits_for_its_reset_and_costs_no_round(lab):
    lab.script(events=True, executor=[{"status": 429, "resets_in": 3}, {"status": 429}, TOUCH])
    lab.configure(limits={"retry_seconds": 0.3})
    lab.simple("a")
    assert "is at its usage limit; waiting until" in lab("run", "--rounds", "1")
    (limited, again, _) = lab.sql("SELECT reply, started FROM calls WHERE role = 'executor'")
    assert again[1] >= json.loads(limited[0])["fault"]["retry_at"]


@pytest.mark.slow
def test_a_usage_limit_moves_to_the_fallback_and_is_remembered(lab):
    lab.script(
        events=True,
        name="first",
        settings={"fallback": "second"},
        executor=[{"status": 429, "resets_in": 3600}],
    )
    lab.script(name="second", executor=[TOUCH])
    lab.configure(roles={"default": "first"})
    lab.simple("a", "b")
    lab("run", "--rounds", "2")
    assert lab.sql("SELECT agent FROM calls WHERE role = 'executor'") == [
        ("first",),
        ("second",),
        ("second",),
    ]


def test_the_words_rate_limit_in_a_reply_do_nothing(lab):
    lab.script(events=True, executor=[TOUCH | {"say": "API Error: 429 rate limit, you hit your usage limit"}])
    lab.simple("a")
    lab("run")
    assert lab.roles() == ["executor", "auditor"]


@pytest.mark.slow
def test_server_errors_back_off_within_a_bound(lab):
    lab.script(events=True, executor=[{"status": 500}, {"status": None}] * 3 + [{"status": 529}, TOUCH])
    lab.configure(limits={"retry_seconds": 0.01})
    lab.simple("a")
    assert "failed 6 times in a row" in lab("run", code=1)
    assert lab.json("run")["spent"]["rounds"] == 1


@pytest.mark.slow
def test_a_refused_key_stops_at_once(lab):
    lab.script(events=True, executor=[{"status": 401}, TOUCH])
    lab.simple("a", "b")
    assert "was refused" in lab("run", code=1)
    assert lab.roles() == ["executor"]
    lab.script(events=True, executor=[TOUCH])
    lab("run")


def test_exit_0_with_an_error_inside_is_a_failed_call(lab):
    lab.script(events=True, executor=[{"status": 400}])
    lab.simple("a")
    lab("run", "--rounds", "1", code=3)
    assert [(f["check"], f["outcome"]) for f in lab.refusals()] == [("executor", "error")]


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "landlock", "none"])
@pytest.mark.parametrize(
    ("limits", "work", "message"),
    [
        ({"idle_seconds": 2}, "sleep 600", "silent and idle"),
        ({"attempt_seconds": 3}, "yes > /dev/null", "ran past"),
    ],
)
def test_a_hang_ends_with_its_whole_process_tree(lab, sandbox, limits, work, message):
    lab.script(executor=[{"run": f"(setsid sleep 601 > /dev/null 2>&1 &); touch {lab.shared}/held; {work}"}])
    lab.configure(limits=limits, sandbox={"kind": sandbox})
    lab.simple("a")
    with lab.start("run", "--rounds", "1") as run:
        until((lab.shared / "held").exists)
        family = psutil.Process(run.pid).children(recursive=True)
        assert message in run.communicate()[0]
    assert len(family) >= 4
    until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), seconds=20)


@pytest.mark.slow
def test_a_busy_child_is_not_an_idle_agent(lab):
    busy = "python3 -c 'import time\nend = time.time() + 4\nwhile time.time() < end: pass'"
    lab.script(executor=[{"run": f"{busy}; {TOUCH['run']}"}])
    lab.configure(limits={"idle_seconds": 2.5})
    lab.simple("a")
    lab("run", "--rounds", "1")


@pytest.mark.slow
def test_an_agent_that_lingers_after_its_last_event_has_answered(lab):
    lab.script(events=True, executor=[TOUCH | {"linger": 600}])
    lab.simple("a")
    lab("run", "--rounds", "1")


def test_an_agent_that_never_starts_is_named(lab):
    lab.tool("broken", "")
    (lab.bin / "broken").write_text("#!/no/such/interpreter\n")
    lab.configure(agents={"mine": {"kind": "command", "command": ["broken"]}})
    lab.simple("a")
    assert "could not start" in lab("run", code=1)


@pytest.mark.slow
def test_the_same_tool_call_over_and_over_is_a_stall(lab):
    lab.script(events=True, executor=[{"repeat": 400}, TOUCH | {"repeat": 3}])
    lab.simple("a")
    lab("run")
    assert "repeated one tool call" in lab.events("stall")[0]
    assert "click Save" in lab.prompts("executor")[1]
    assert (lab.root / ".git/signoff/calls/1/stdout").read_text().count('"tool_use"') < 400


@pytest.mark.slow
def test_floods_huge_lines_and_invalid_bytes_are_capped_and_the_reply_is_still_read(lab):
    flood = r"head -c 300000000 /dev/zero | tr '\0' x; printf '\n\377\376\n'"
    lab.script(executor=[{"run": f"{flood}; {TOUCH['run']}"}], auditor=[{"run": flood, **APPROVE}])
    lab.write({"SIGNOFF.md": "rule " * 60_000})
    lab("task", "add", "A", "--id", "a", "--check", f"{flood}; grep -q done a.txt")
    lab("run")
    assert sum(path.stat().st_size for path in (lab.root / ".git/signoff").rglob("*")) < 40_000_000


def test_a_prompt_too_long_for_argv_arrives_whole(lab):
    lab.script(auditor=[{"run": f"wc -c > {lab.shared}/size", "say": "Notes"}], manager=[{"say": "?"}])
    lab.write({"goal.txt": "word " * 39_000})
    lab("run", "--from", "goal.txt", code=1)
    assert int((lab.shared / "size").read_text()) > 195_000


@pytest.mark.slow
def test_a_missing_cost_is_priced_from_tokens_or_unknown_and_never_zero(lab):
    lab.script(events=True, executor=[TOUCH])
    lab.simple("a")
    account = lab("run")
    assert "2,000 tokens, cost unknown" in account
    assert "$0.00" not in account
    lab.script(events=True, settings={"model": "claude-sonnet-4-5"}, executor=[TOUCH])
    lab.simple("b")
    spent = lab.json("run")["spent"]
    assert (spent["unpriced"], spent["usd"]) == (0, pytest.approx(2 * (900 * 3 + 100 * 15) / 1e6))


@pytest.mark.parametrize(
    ("limits", "calls"),
    [({"usd": 2.5}, 3), ({"tokens": 2500}, 3), ({"task_usd": 0.5}, 3), ({"task_tokens": 500}, 3)],
)
@pytest.mark.slow
def test_a_budget_is_overshot_by_at_most_the_call_in_flight(lab, limits, calls):
    lab.script(events=True, executor=[TOUCH | {"usd": 1}], auditor=[APPROVE | {"usd": 1}])
    lab.configure(limits=limits)
    lab.simple("a", "b", "c")
    for _ in range(2):
        assert lab.json("run", code=3)["spent"]["usd"] == calls
    lab.configure(limits=dict.fromkeys(limits, 100_000))
    assert lab.json("run")["spent"]["usd"] == 6


@pytest.mark.slow
def test_a_key_in_output_is_masked_everywhere(lab):
    lab.env |= {"SHOP_KEY": "correct-horse-battery", "AGENT_TOKEN": "staple-staple-staple"}
    say = {"run": 'echo "$SHOP_KEY $AGENT_TOKEN"; echo "$AGENT_TOKEN" >&2; echo x > a.txt'}
    lab.script(settings={"env": ["AGENT_TOKEN"]}, executor=[say, TOUCH])
    lab.configure(checks={"env": ["SHOP_KEY"]})
    lab("task", "add", "A", "--id", "a", "--check", 'echo "key $SHOP_KEY"; grep -q done a.txt')
    shown = lab("run") + lab("show", "a") + lab("report", "--handoff") + lab("log")
    stored = b"".join(path.read_bytes() for path in (lab.root / ".git/signoff").rglob("*") if path.is_file())
    assert "key [masked]" in lab.prompts("executor")[1]
    for secret in ("correct-horse", "staple-staple"):
        assert secret not in shown
        assert secret.encode() not in stored


def test_work_that_a_usage_limit_cut_short_is_carried_on(lab):
    lab.script(
        events=True, executor=[{"status": 429, "write": {"half.txt": "done"}}, {"run": "mv half.txt a.txt"}]
    )
    lab.configure(limits={"retry_seconds": 0.1})
    lab.simple("a")
    lab("run", "--rounds", "1")
    assert "cut short" in lab.prompts("executor")[1]


def test_an_agent_that_always_crashes_stops_the_run(lab):
    lab.configure(
        agents={"mine": {"kind": "command", "command": ["sh", "-c", "echo no licence >&2; exit 9"]}}
    )
    lab.simple("a", "b")
    assert "in a row failed: it exited with code 9. no licence" in lab("run", code=1)


def test_a_stock_password_is_no_secret(lab):
    lab.env["DATABASE_URL"] = "postgres://postgres:postgres@localhost/shop"
    lab.script(executor=[{"write": {"a.txt": "done with postgresql"}}])
    lab.configure(checks={"env": ["DATABASE_URL"]})
    lab.simple("a")
    lab("run", "--rounds", "1")
