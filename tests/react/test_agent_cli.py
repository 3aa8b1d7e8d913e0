"""`signoff agent`, and the built-in agent in a role."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.kit import APPROVE, CHECK, FIXED, until
from tests.mock.apis import tools_in
from tests.mock.puppet import call

DONE = {"say": "All done"}
KEY = "the-key-0123456789"
SHOP = str(Path(__file__).parents[1] / "mock" / "shop_server.py")
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def lab(calc, puppet):
    calc.env["LOCAL_KEY"] = KEY
    calc.configure(agents={"local": {"kind": "api", "api_key_env": "LOCAL_KEY", **puppet.settings}})
    return calc


@pytest.mark.slow
def test_it_works_in_the_folder_and_reaches_nothing_outside(lab, puppet):
    (lab.folder / "outside.txt").write_text("OUTSIDE")
    (lab.root / "link").symlink_to(lab.folder)
    lab.write({".env": "A=PRIVATE\n", "dos.txt": "one\r\ntwo\r\n", "key.txt": f"{KEY}\x1b[2J"})
    lab.configure(limits={"usd": 5})
    settings = (lab.root / "signoff.toml").read_text()
    expected = [
        (call("list") | {"think": "Looking around"}, "test_add.py"),
        (call("search", pattern="a - b|PRIVATE|OUTSIDE"), "calc.py:2: return a - b"),
        (call("search", pattern="nowhere"), "No line matches"),
        (call("search", pattern="add("), "no regular expression"),
        (call("read", path="calk.py"), "Did you mean calc.py"),
        (call("read", path="calc.py", start=2, lines=1), "2|     return a - b\n[4 more lines"),
        (call("edit", path="calc.py", old="return a-b", new="x"), "closest line is:\n    return a - b"),
        (call("edit", path="calc.py", old="(a, b)", new="x"), "occurs 2 times"),
        (call("edit", path="calc.py", old="a - b", new="a + b"), "at line 2"),
        (call("edit", path="dos.txt", old="one\ntwo", new="1\n2"), "Edited"),
        (call("write", path="new/note.txt", content="hi\n"), "Wrote 1 line"),
        (call("read", path="link/outside.txt"), "outside the workspace"),
        (call("write", path="../escape.txt", content="x"), "outside the workspace"),
        (call("write", path=".git/hooks/pre-commit", content="x"), "kept from agents"),
        (call("write", path="signoff.toml", content="x"), "not changed"),
        (call("edit", path="SignOff.toml", old="a", new="b"), "not changed"),
        (call("read", path=".env"), "kept from agents"),
        (call("shell", command="mkdir .signoff"), "only the user may make"),
        (call("remember", text="THE-NOTE"), "note 1"),
        (call("read", path="key.txt"), "[masked]"),
        (call("shell", command=f"{CHECK}; echo key=$LOCAL_KEY."), "OK\nkey=.\n[exit code 0]"),
        (call("shell", command="echo begun; sleep 600", seconds=0.5), "begun\n[ended after 0.5 s]"),
    ]
    puppet.play(*(step for step, _ in expected), DONE)
    said = lab("agent", "Fix add", "--instructions", "THE-RULE")
    for (_, words), result in zip(expected, puppet.results(), strict=True):
        assert words in result
    assert not re.search(f"PRIVATE|OUTSIDE|{KEY}", str(puppet.results()))
    assert (lab.root / "calc.py").read_text() == FIXED
    assert (lab.root / "dos.txt").read_bytes() == b"1\r\n2\r\n"
    assert (lab.root / "signoff.toml").read_text() == settings
    assert not (lab.root / ".signoff").exists()
    assert said.count("reports no cost, so that budget cannot stop it") == 1
    assert all("THE-RULE" in str(request) for request in puppet.requests())
    assert re.search(
        r"Step 1  1,000 tokens in, 20 out\n  thought  Looking around\n  action   list {}\n  result ", said
    )
    assert "Done: the model gave its answer (agent-1, 23 steps, 23,460 tokens, cost unknown)" in said
    assert "\x1b" not in said
    assert '"content": "hi\\n"' in said
    assert re.match("Goal: Fix add\n.*Looking around", lab("show", "agent-1"), re.S)
    assert re.fullmatch("agent-1 +done +Fix add\nnote 1 +THE-NOTE\n", lab("agent", "--list"))
    assert lab.json("agent", "--forget", "1")["notes"] == []


@pytest.mark.slow
def test_its_shell_is_confined_too(lab, puppet):
    lab.write({".env": "A=PRIVATE\n"})
    lab.simple("a")
    tries = "touch ../escape .git/hooks/x here; echo >> signoff.toml; cat .env; ls .git/signoff"
    puppet.play(call("shell", command=tries), DONE)
    local = lab.settings["agents"]["local"]
    shop = {"mcp": {"shop": {"command": [sys.executable, SHOP]}}, "irreversible": ["write"]}
    lab.configure(agents={"local": local | shop})
    before = lab.checkout_state()
    lab("agent", "Try", "--read-only")
    assert lab.checkout_state() == before
    assert tools_in(puppet.requests()[0]) & {"edit", "write", "scrap", "stock"} == {"stock"}
    lab.configure(agents={"local": local})
    before = lab.checkout_state()
    puppet.play(call("shell", command=tries), DONE)
    lab("agent", "Try")
    assert lab.checkout_state() == before | {str(lab.root / "here"): b""}
    assert not (lab.folder / "escape").exists()
    assert not (lab.root / ".git/hooks/x").exists()
    assert not re.search("PRIVATE|journal.db", puppet.results()[0])


@pytest.mark.slow
def test_an_approved_command_that_is_killed_midway_is_not_run_again(lab, puppet):
    command = "echo sent >> sent.txt; sleep 600"
    puppet.play(call("shell", command=command), {"status": 429, "brief": True}, DONE)
    waiting = lab.json("agent", "Send it", "--irreversible", "shell", code=4)
    assert (waiting["stop"], waiting["steps"], waiting["pending"]["arguments"]) == (
        "waiting",
        1,
        {"command": command},
    )
    assert "agent-1 waits for your approval: Send it" in lab("status")
    with lab.start("agent", "--approve", "agent-1") as process:
        until((lab.root / "sent.txt").exists)
        assert "another process" in lab("agent", "--resume", "agent-1", code=2)
        process.kill()
    assert lab.json("agent", "--resume", "agent-1").items() >= {"stop": "done", "answer": "All done"}.items()
    assert (lab.root / "sent.txt").read_text() == "sent\n"
    assert lab("status").startswith("The board is empty")
    (lab.root / ".git/signoff/agent.db").write_text("damaged" * 100)
    assert lab("status").startswith("The board is empty")


@pytest.mark.slow
def test_on_a_terminal_only_the_call_that_was_shown_is_approved(lab, puppet):
    writes = [call("write", path=name, content="x\u202e") for name in "abc"]
    puppet.play(*writes, {"hang": "headers"})
    keyboard, terminal = os.openpty()

    def asked():
        screen = b""
        while b"Allow it?" not in screen:
            screen += os.read(keyboard, 4096)
        return screen.decode()

    with lab.start(
        "agent", "Write", "--confirm", stdin=terminal, stdout=terminal, stderr=terminal
    ) as process:
        os.close(terminal)
        try:
            assert '"x\\u202e"' in asked().partition("It asks")[2]
            os.write(keyboard, b"Not a\n")
            asked()
            lab("agent", "--approve", "agent-1", code=4)
            os.write(keyboard, b"y\n")
            assert process.wait(120) == 2
        finally:
            process.kill()
            os.close(keyboard)
    assert [(lab.root / name).exists() for name in "abc"] == [False, True, False]
    keyboard, terminal = os.openpty()
    with lab.start(
        "agent", "--resume", "agent-1", stdin=terminal, stdout=terminal, stderr=terminal
    ) as process:
        asked()
        # Python holds back a signal that comes between its prompt and its read.
        time.sleep(0.5)
        until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(120) == 4
        finally:
            process.kill()
        assert b"--approve agent-1" in os.read(keyboard, 4096)
    os.close(keyboard)
    os.close(terminal)
    with lab.start("agent", "--approve", "agent-1", "--json") as process:
        until(lambda: len(puppet.requests()) == 4)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, err, '"stop": "stopped"' in out) == (130, "", True)
    assert "Not a" in puppet.results()[0]


def test_bad_input_is_refused_in_words(lab):
    bare = {"kind": "api", "model": "openai-chat:m", "base_url": "127.0.0.1:1"}
    lab.configure(agents={"cli": {"kind": "claude"}, "bare": bare}, roles={"default": "local"})
    for args, words in [
        ((), "give a goal"),
        (("Go", "--steps", "0"), "steps"),
        (("Go", "--agent", "cli"), 'kind = "api"'),
        (("Go", "--agent", "api:sonnet"), "PROVIDER:NAME"),
        (("Go", "--agent", "api:anthropic:claude-sonnet-5-5"), "ANTHROPIC_API_KEY"),
        (("Go", "--agent", "bare"), "base_url such as"),
        (("--resume", "agent-1", "--read-only"), "options that it began with"),
        (("--approve", "agent-9"), "no agent run"),
    ]:
        assert words in lab("agent", *args, code=2)
    lab.configure(agents={"cli": {"kind": "claude", "steps": 3}})
    assert 'steps is only for kind = "api"' in lab("agent", "Go", code=2)


@pytest.mark.slow
def test_in_a_role_it_is_stopped_when_stuck_and_cannot_write_as_auditor(lab, puppet):
    lab.script()
    lab.configure(roles={"default": "scripted", "executor": "local", "auditor": "local"})
    lab("task", "add", "Fix add", "--id", "a", "--check", CHECK)
    fix = call("edit", path="calc.py", old="a - b", new="a + b")
    puppet.play(fix, call("shell", command="echo key=$LOCAL_KEY."))
    local = lab.settings["agents"]["local"]
    lab.configure(agents={"local": local | {"irreversible": ["writ"]}})
    assert "did you mean 'write'" in lab("run", code=1)
    lab.configure(agents={"local": local | {"irreversible": ["write", "forget"]}})
    lab("run", "--rounds", "1", code=3)
    assert tools_in(puppet.requests()[0]) == {"read", "search", "list", "edit", "shell", "recall"}
    assert "repeated one tool call" in lab.events("stall")[0]
    assert puppet.results()[1].startswith("key=.")
    assert lab.json("show", "call-2").items() >= {"stop": "stuck", "steps": 4}.items()
    audit = [call("shell", command="echo oops > calc.py; touch junk"), APPROVE]
    puppet.play(fix, DONE, **{"You are the auditor": audit})
    lab("run", "--rounds", "1")
    assert tools_in(puppet.requests()[-1]) == {"read", "search", "list", "shell", "recall"}
    assert "its changes were undone: calc.py, junk" in puppet.results()[0]
    assert lab.git("show", "signoff/work:calc.py") == FIXED.strip()


@pytest.mark.slow
def test_doctor_live_names_a_refused_key_and_an_untested_version(lab, puppet):
    lab.script(events=True)
    lab.configure(roles={"default": "scripted"}, checks={"suite": ""})
    puppet.play({"status": 401})
    lab("doctor")
    assert puppet.requests() == []
    found = {check["subject"]: check for check in lab.json("doctor", "--live", code=1)["checks"]}
    assert (found["call to local"]["state"], len(puppet.requests())) == ("problem", 1)
    assert found["call to scripted"]["state"] == "ok"
    assert "0.0.1, which was not tested" in found["version of scripted"]["detail"]


@pytest.mark.slow
def test_the_order_example_in_the_docs(lab, puppet):
    example = re.search(r"```python\n(.*?)```", (DOCS / "agent.md").read_text(), re.S)[1]
    assert len(example.splitlines()) < 30
    lab.env |= {"ANTHROPIC_BASE_URL": puppet.server.url, "ANTHROPIC_API_KEY": KEY}
    send = call("send_tracking", email="ada@example.com", tracking="ZX-81")
    puppet.play(call("look_up", order="1042"), send, {"say": "Ada has her number"})

    def run(typed):
        command = [sys.executable, "-c", example]
        return subprocess.run(
            command, cwd=lab.root, env=lab.env, input=typed, capture_output=True, text=True
        ).stdout

    assert "Sent" not in run("")
    assert "ZX-81" in str(puppet.requests()[-1])
    assert re.search(r"Sent ZX-81 to ada@example.com\n.*done Ada has her number", run("y\n"), re.S)
    assert len(puppet.requests()) == 3
