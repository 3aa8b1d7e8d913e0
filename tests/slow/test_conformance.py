"""What every back end must do: the real programs and the real provider clients, against a mock model."""

import sys
from pathlib import Path

import pytest

from signoff._backends import BACKENDS
from tests.kit import APPROVE, act
from tests.mock.apis import TOKENS_IN, TOKENS_OUT, tools_in
from tests.mock.server import URL
from tests.slow.clis import ACP_AGENTS, AUDITOR, EXECUTOR, KEY, MANAGER, WORK, Offline

_CLIENT = str(Path(__file__).parents[1] / "mock" / "client.py")
SUBJECTS = {
    "claude": {"kind": "claude", "base_url": URL},
    "claude-vertex": {"kind": "claude"},
    **{name: settings for name, (settings, _) in ACP_AGENTS.items()},
    "codex": {"kind": "codex", "base_url": f"{URL}/v1"},
    "opencode": {"kind": "opencode", "base_url": f"{URL}/v1", "model": "m"},
    "gemini": {"kind": "gemini", "base_url": URL, "model": "gemini-2.5-pro"},
    "api-anthropic": {"kind": "api", "base_url": URL, "model": "anthropic:claude-sonnet-5-5"},
    "api-openai": {"kind": "api", "base_url": f"{URL}/v1", "model": "openai:gpt-6.1-sol"},
    "api-chat": {"kind": "api", "base_url": f"{URL}/v1", "model": "openai-chat:local"},
    "api-google": {"kind": "api", "base_url": URL, "model": "google:gemini-2.5-pro"},
    "command": {"kind": "command", "command": [sys.executable, "-S", _CLIENT, URL]},
}
VARIABLES = {
    "claude-vertex": {
        "CLAUDE_CODE_USE_VERTEX": "1",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
        "ANTHROPIC_VERTEX_BASE_URL": f"{URL}/v1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "ours",
        "ANTHROPIC_CUSTOM_HEADERS": f"Authorization: Bearer {KEY}",
    },
    **{name: variables for name, (_, variables) in ACP_AGENTS.items()},
}
"""For the subjects that find their provider in the user's variables, and not in signoff.toml."""
LEAST_TOOLS = {
    "claude": {"StructuredOutput"},
    "codex": {"exec", "wait", "sleep", "request_user_input_async", "send_message_to_user_async"},
}
WRITING_TOOLS = {"Edit", "Write", "edit", "write", "write_file", "replace", "apply_patch"}


@pytest.fixture(params=SUBJECTS)
def lab(request, tmp_path):
    lab = Offline(tmp_path)
    lab.kind, lab.env["SUBJECT_KEY"] = SUBJECTS[request.param]["kind"], KEY
    del lab.settings["agents"]["claude"], lab.settings["agents"]["codex"]
    lab.subject = request.param
    lab.quiet_qwen()
    lab.env |= VARIABLES.get(request.param, {})
    key = {} if request.param in VARIABLES else {"api_key_env": "SUBJECT_KEY"}
    lab.configure(agents={"subject": SUBJECTS[request.param] | key})
    return lab


def test_every_kind_is_a_subject():
    assert {subject["kind"] for subject in SUBJECTS.values()} == set(BACKENDS)


def test_it_plans_without_tools_edits_and_audits(lab):
    rules = dict.fromkeys(("AGENTS.md", "CLAUDE.md"), "HOUSE-RULE\n")
    lab.commit(rules | {"GEMINI.md": "PLANTED\n", "x.md": "PLANTED\n"})
    lab.cast(manager="subject", executor="subject", auditor="subject")
    criteria = [{"text": "a.txt says done, unlike @x.md", "command": "grep -q done a.txt"}]
    plan = act({"action": "add", "id": "a", "title": "Write a.txt", "criteria": criteria})
    lab("tell", "Write a")
    script = {
        MANAGER: [[{"run": "echo ran | tr a-z A-Z | sed s/^/IT-/"}, plan]],
        EXECUTOR: [[WORK[0] | {"think": "THINKING-ALOUD"}, WORK[1]]],
        AUDITOR: [[{"run": "tr a-z A-Z < a.txt | sed s/^/WELL-/"}, APPROVE]],
    }
    lab.run(script)
    assert lab.roles() == ["manager", "executor", "auditor"]
    assert lab.shipped() == ["a: Write a.txt"]
    assert lab.replies("executor")[0]["text"] == "Write a.txt"
    assert "IT-RAN" not in lab.heard(MANAGER)
    assert "WELL-DONE" in lab.heard(AUDITOR)
    reads_gemini_md = lab.subject in ("gemini", "acp-copilot")
    assert lab.heard(EXECUTOR).count("PLANTED") == reads_gemini_md
    assert "PLANTED" not in lab.heard(AUDITOR)
    heard = [lab.heard(role).count("HOUSE-RULE") for role in (EXECUTOR, AUDITOR)]
    if lab.kind == "acp":  # The protocol can refuse a tool's use, but cannot take away a tool or a file.
        assert heard[0] >= heard[1] == 1
    else:
        assert heard == [1, 1], "signoff quotes the rules, and the program does not read them again"
        assert tools_in(lab.requests(MANAGER)[0]["body"]) == LEAST_TOOLS.get(lab.kind, set())
        assert not tools_in(lab.requests(AUDITOR)[0]["body"]) & WRITING_TOOLS
    assert {request["key"] for request in lab.requests(EXECUTOR)} == {KEY}
    trace = lab.json("show", "call-2")
    assert (trace["stop"], trace["trace"][-1]["thought"]) == ("done", "Write a.txt")
    if lab.kind != "command":
        assert (trace["tokens_in"], trace["tokens_out"]) == (2 * TOKENS_IN, 2 * TOKENS_OUT)
        assert trace["trace"][0]["thought"] == "THINKING-ALOUD"
        assert "a.txt" in str(trace["trace"][0]["arguments"])
        assert "THINKING-ALOUD" in lab("show", "a")


def test_a_429_and_a_500_wait_and_cost_no_round_and_a_refused_key_stops_the_run(lab):
    troubles = [[{"status": status, "brief": True}] for status in (429, 500, 401)]
    if lab.subject == "acp-qwen":  # It takes the provider's word for a pause only so, or else needs minutes.
        troubles = [[{"status": n, "brief": True, "headers": {"retry-after": 0.01}}] for n in (429, 503, 401)]
    account = lab.execute("subject", *troubles, WORK, code=1)
    assert lab.faults() == ["limit", "transient", "refused"]
    assert "subject is at its usage limit; waiting until" in account
    assert "subject was refused" in account


def test_a_hang_ends_the_call_and_its_processes(lab):
    lab.configure(limits={"idle_seconds": 4})
    lab.execute("subject", [{"run": "setsid sleep 600 > /dev/null 2>&1 &"}, {"hang": "headers"}], code=3)
    assert "silent and idle" in lab.replies("executor")[0]["fault"]["message"]
    assert len(lab.requests(EXECUTOR)) >= 2
    was_cancelled = '"stopReason": "cancelled"' in (lab.root / ".git/signoff/calls/1/stdout").read_text()
    assert was_cancelled == (lab.kind == "acp")


@pytest.mark.parametrize("lab", ["opencode"], indirect=True)
def test_opencode_is_left_to_work_after_a_stop_that_came_with_a_tool_call(lab):
    pause = [{"run": "true", "finish": "stop"}, {"run": "sleep 7"}]
    lab.execute("subject", [*pause, *WORK])
    assert lab.replies("executor")[0]["text"] == "Write a.txt"


def test_doctor_calls_each_agent_once_and_knows_the_versions(tmp_path):
    lab = Offline(tmp_path)
    lab.env["SUBJECT_KEY"] = KEY
    names = ("claude", "codex", "opencode", "gemini", "api-anthropic")
    lab.configure(agents={name: SUBJECTS[name] | {"api_key_env": "SUBJECT_KEY"} for name in names})
    lab.cast()
    said = lab.beside_mock({"test of the connection": [[{"say": "ready"}]]}, "doctor", "--live")
    assert len(lab.requests("test of the connection")) == len(names)
    for name in names:
        assert f'ok       call to {name}: "ready"' in said
        assert name.startswith("api") or f"ok       version of {name}" in said
