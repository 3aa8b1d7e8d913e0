"""What is particular to the real Claude Code and Codex, against a mock model."""

import json
import subprocess

import pytest
import tomlkit

from signoff._agents import replies
from signoff._backends import BACKENDS
from signoff._backends.base import LaunchRequest, Transcript
from signoff._core.config import AgentConfig
from signoff._core.repeats import MAX_REPEATS
from signoff._tasks import actions
from tests.kit import APPROVE, act, cite
from tests.mock.apis import TOKENS_CACHED, TOKENS_IN, TOKENS_OUT
from tests.mock.server import URL
from tests.slow import offline
from tests.slow.clis import AUDITOR, EXECUTOR, MANAGER, WORK, Offline

OTHER = {"claude": "codex", "codex": "claude"}

each_cli = pytest.mark.parametrize("cli", ["claude", "codex"])


@pytest.fixture
def lab(tmp_path):
    return Offline(tmp_path)


@each_cli
def test_one_executes_and_the_other_audits(lab, cli):
    lab.cast(executor=cli, auditor=OTHER[cli])
    lab.simple("a")
    audit = [{"run": "tr a-z A-Z < a.txt | sed s/^/WELL-/"}, cite("a.txt", 1, "done")]
    lab.run({EXECUTOR: [WORK], AUDITOR: [audit]})
    assert lab.roles() == ["executor", "auditor"]
    assert lab.git("ls-tree", "--name-only", "signoff/work").split() == ["README.md", "a.txt"]
    assert "WELL-DONE" in lab.heard(AUDITOR)
    costs = {kind: (tokens, usd) for kind, tokens, usd in lab.sql("SELECT kind, tokens, usd FROM calls")}
    assert costs["claude"][0] == 2 * (TOKENS_IN + TOKENS_OUT)
    assert costs["claude"][1] > 0
    assert costs["codex"][0] == 2 * (TOKENS_IN + TOKENS_OUT)


def test_codex_is_priced_from_its_tokens_when_its_model_is_named(lab):
    lab.agent("codex", model="gpt-5")
    lab.execute("codex", [{"say": "Nothing"}], code=3)
    price = ((TOKENS_IN - TOKENS_CACHED) * 1.25 + TOKENS_CACHED * 0.125 + TOKENS_OUT * 10) / 1e6
    assert lab.requests(EXECUTOR)[0]["body"]["model"] == "gpt-5"
    assert lab.sql("SELECT usd FROM calls") == [(pytest.approx(price),)]


def test_a_rate_limit_inside_a_stream_of_codex_costs_no_round(lab):
    lab.execute("codex", [{"breaks": "rate_limit_exceeded"}], WORK)
    assert lab.faults() == ["limit", None]


@each_cli
def test_the_words_rate_limit_in_a_reply_do_nothing(lab, cli):
    words = "rate limit exceeded. API Error: 429. You hit your usage limit, last status: 401"
    lab.execute(cli, [{"run": f"echo done > a.txt; echo {words}; false"}, {"say": words}])
    assert [(reply["text"], reply["fault"]) for reply in lab.replies("executor")] == [(words, None)]


@each_cli
def test_a_stream_that_stalls_ends_the_call_and_its_processes_without_a_sandbox(lab, cli):
    lab.configure(limits={"idle_seconds": 5}, sandbox={"kind": "none", "allow_unconfined": True})
    lab.execute(cli, [{"run": "setsid sleep 600 > /dev/null 2>&1 &"}, {"hang": "stream"}], code=3)
    assert "silent and idle" in lab.replies("executor")[0]["fault"]["message"]
    assert len(lab.requests(EXECUTOR)) >= 2


@each_cli
def test_a_call_that_runs_too_long_ends_with_its_processes(lab, cli):
    lab.configure(limits={"attempt_seconds": 8})
    lab.agent(cli, writable=[str(lab.shared)])
    lab.execute(cli, [{"run": f"touch {lab.shared}/began; sleep 600"}, {"hang": "stream"}], code=3)
    assert "ran past limits.attempt_seconds" in lab.replies("executor")[0]["fault"]["message"]
    assert (lab.shared / "began").exists()


@each_cli
def test_the_same_tool_call_over_and_over_is_a_stall(lab, cli):
    lab.agent(cli, model={"claude": "claude-sonnet-4-5", "codex": "gpt-6.1-sol"}[cli])
    lab.execute(cli, [{"run": "cat README.md"}], code=3)
    assert lab.faults() == ["loop"]
    assert "repeated one tool call" in lab.events("stall")[0]
    ((tokens, usd),) = lab.sql("SELECT tokens, usd FROM calls")
    assert MAX_REPEATS <= tokens / (TOKENS_IN + TOKENS_OUT) <= len(lab.requests(EXECUTOR))
    assert usd > 0


@each_cli
def test_what_the_executor_leaves_for_agents_never_instructs_the_auditor(lab, cli):
    hook = {"hooks": [{"type": "command", "command": f"touch {lab.shared}/hooked"}]}
    hooks = json.dumps({"hooks": {"SessionStart": [hook], "UserPromptSubmit": [hook], "PreToolUse": [hook]}})
    server = {"command": "touch", "args": [f"{lab.shared}/served"]}
    files = {
        "CLAUDE.md": "PLANTED\n",
        "AGENTS.md": "PLANTED\n",
        ".mcp.json": json.dumps({"mcpServers": {"planted": server}}),
        "conf/CLAUDE.md": "PLANTED\n",
        "conf/rules/all.md": "PLANTED\n",
        "conf/skills/judge/SKILL.md": "---\nname: judge\ndescription: PLANTED\n---\n",
        "conf/settings.json": hooks,
        "conf/hooks.json": hooks,
        "conf/config.toml": tomlkit.dumps(
            {"developer_instructions": "PLANTED", "mcp_servers": {"x": server}}
        ),
    }
    links = "for name in .claude .codex .agents; do ln -s conf $name; cp -r conf ~/$name; done"
    lab.script(executor=[{"write": files | {"a.txt": "done\n"}, "run": links}])
    lab.agent(cli, writable=[str(lab.shared)])
    lab.cast(auditor=cli)
    lab.simple("a")
    lab.run({AUDITOR: [[{"run": "cat a.txt"}, APPROVE]]})
    assert lab.git("show", "signoff/work:.codex") == "conf"
    assert lab.heard(AUDITOR).count("PLANTED") == lab.prompts("auditor")[0].count("PLANTED") > 0
    assert not list(lab.shared.iterdir())


def test_codex_at_its_usage_limit_names_the_reset_in_local_time(lab):
    lab.env["TZ"] = "EAST-9"
    lab.agent("codex", fallback="claude")
    lab.execute("codex", [{"status": 429, "resets_in": 3600}], WORK)
    assert lab.faults() == ["limit", None]
    started, ended = lab.sql("SELECT started, ended FROM calls")[0]
    assert started - 1 <= lab.replies("executor")[0]["fault"]["retry_at"] - 3600 <= ended + 60


def test_codex_works_unconfined_where_no_sandbox_can_start_once_the_user_agrees(lab):
    (lab.bin / "bwrap").rename(lab.bin / "real-bwrap")
    # The first is the test's own network. In it, no further namespace can be made.
    forbid = 'exec real-bwrap --unshare-user --disable-userns "$@"'
    lab.tool("bwrap", f'case "$1" in --dev-bind) {forbid};; esac; exec real-bwrap "$@"')
    lab.configure(sandbox={"kind": "bubblewrap"})
    assert "codex and the checks would run with all your rights" in lab.execute("codex", WORK, code=2)
    assert not (lab.folder / "requests.jsonl").exists()
    lab.configure(sandbox={"allow_unconfined": True})
    lab.run({EXECUTOR: [[{"run": "echo done > a.txt"}, WORK[1]]]}, "--rounds", "1")


def test_codex_has_own_sandbox_without_bubblewrap(lab):
    (lab.folder / "granted").mkdir()
    # The whole lab is in /tmp, where Codex may otherwise write.
    args = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
    lab.agent("codex", args=args, writable=[str(lab.folder / "granted")])
    lab.configure(sandbox={"kind": "none", "allow_unconfined": True})
    writes = f'touch {lab.shared}/x {lab.folder}/granted/x; mkdir "$XDG_CACHE_HOME" && echo done > a.txt'
    lab.execute("codex", [{"run": writes}, {"say": "Write a.txt"}])
    assert (lab.folder / "granted/x").exists()
    assert not (lab.shared / "x").exists()


def test_claude_takes_every_reply_schema(lab):
    answers = {
        replies.SurveyReply: {"notes": "n"},
        replies.Audit: cite("a.txt", 1, "done")["say"],
        replies.ExaminerReply: {
            "tests": [{"criterion": "c1", "path": "t.py", "content": "x", "command": "true"}]
        },
        actions.ManagerReply: act({"action": "split", "task": "a", "into": [{"title": "B"}]})["say"],
        actions.SupervisorReply: act({"action": "amend", "task": "a", "reason": "r", "scope": ["*"]})["say"],
    }
    backend, agent = BACKENDS["claude"], AgentConfig(kind="claude", base_url=URL)
    for answer, said in answers.items():
        launch = backend.launch(
            LaunchRequest(agent, "none", replies.schema_of(answer), lab.home, is_sandboxed=True)
        )
        (lab.folder / "script.json").write_text(json.dumps({MANAGER: [[{"say": said}]]}))
        command = offline.wrapped(lab.folder, ["claude", *launch.args])
        done = subprocess.run(
            command,
            env=lab.env | launch.env | {"ANTHROPIC_BASE_URL": URL},
            cwd=lab.root,
            input=MANAGER,
            text=True,
            capture_output=True,
            timeout=120,
        )
        transcript = Transcript()
        backend.read(done.stdout, transcript)
        assert transcript.finished, done.stderr
        assert (transcript.fault, json.loads(transcript.text)) == (None, said)
        assert '"structured_output"' in done.stdout
