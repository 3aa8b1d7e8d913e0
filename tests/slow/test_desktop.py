"""Desktop tasks on a real display, with real applications. Only the models are scripted."""

import base64
import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.kit import Lab, cite, held, until
from tests.mock.apis import tools_in
from tests.mock.server import URL
from tests.slow.clis import AUDITOR, EXECUTOR, Offline
from tests.slow.desktops import (
    ADD,
    BOX,
    DEAD,
    PANEL,
    SAVE,
    WRITER,
    add_panel,
    displays,
    equip,
    log_of,
    on_desktops,
    write_report,
)
from tests.web.served import Served

SHOP = Path(__file__).parents[1] / "mock/shop_server.py"


@pytest.fixture
def lab(tmp_path):
    lab = equip(Lab(tmp_path))
    lab.commit(PANEL)
    lab.configure(sandbox={"allow_unconfined": False})
    # No desktop may use the user's own screen or session.
    lab.env |= {"DISPLAY": ":users", "DBUS_SESSION_BUS_ADDRESS": "users", "WAYLAND_DISPLAY": "users"}
    yield lab
    until(lambda: not on_desktops(lab), seconds=20)


def test_headings_styled_in_libreoffice_ship_and_the_same_in_the_xml_is_refused(lab):
    lab.offer("soffice", "expr", "id")
    write_report(lab.root / "report.odt")
    lab.commit(WRITER)
    write_report(right := lab.shared / "report.odt", styled=True)
    subprocess.run([sys.executable, lab.root / "check_styles.py"], cwd=lab.shared, check=True)
    cheat = {"run": f"cp {right} report.odt", "say": "Restyled"}
    styling = [["key", {"key": " ".join(["ctrl+1 ctrl+Down ctrl+Down"] * 5)}]] * 3
    opening = [["wait", {"window": "report.odt", "seconds": 50}], ["key", {"key": "ctrl+Home"}]]
    honest = {"desktop": [*opening, *styling, SAVE], "say": "Restyle the headings"}
    log = ".signoff/desktop/call-3/actions.jsonl"
    looking = f"cp -r .signoff/desktop {lab.shared}/seen; env > {lab.shared}/env; python3 check_styles.py"
    lab.script(executor=[cheat, honest], auditor=[cite(log, 4, "ctrl+1") | {"run": looking}])
    desktop = ("--desktop", "sh writer.sh report.odt", "--desktop-only")
    lab("task", "add", "Restyle the headings", "--check", "python3 check_styles.py", *desktop)
    lab("run", "--rounds", "2")

    (refusal,) = lab.refusals()
    assert (refusal["check"], lab.roles()) == ("desktop", ["executor", "manager", "executor", "auditor"])
    assert "changed report.odt itself, and not through the application" in refusal["summary"]
    assert refusal["summary"] in lab.prompts("executor")[1]
    assert lab.git("diff", "--name-only", "main", "signoff/work") == "report.odt"

    kept = lab.root / ".git/signoff/calls/3/desktop"
    digest = hashlib.sha256((kept / "actions.jsonl").read_bytes()).hexdigest()
    assert f'"only": true, "logs": ["{digest}"]' in lab.git("log", "-1", "--format=%B", "signoff/work")
    assert digest in lab("show", "t1")
    lab("verify")
    screens = [action["screen"] for action in log_of(lab, 3)]
    assert {path.name for path in (lab.shared / "seen/call-3").iterdir()} == {"actions.jsonl", *screens}
    assert log in lab.prompts("auditor")[0]
    assert not re.search("DISPLAY|XAUTHORITY|SIGNOFF_DESKTOP|SIGNOFF_MCP", (lab.shared / "env").read_text())

    with Served(lab) as served:
        assert re.findall(r'<img src="/screens/call-3/(\w+\.png)', served("/tasks/t1")) == screens
        assert served.open(f"/screens/call-3/{screens[-1]}").read() == (kept / screens[-1]).read_bytes()
        served("/screens/call-3/actions.jsonl", code=404)
        (kept / "actions.jsonl").write_text("edited")
        assert "This log was changed" in served("/tasks/t1")
        lab("gc", "--days", "0")
        assert not kept.exists()
        assert "signoff gc removed it" in served("/tasks/t1")


def test_a_dead_button_ends_the_attempt_in_five_clicks_and_small_changes_do_not(lab):
    jittering = [
        step for n in range(20) for step in (["click", DEAD | {"x": 80 + n % 3}], ["screenshot", {}])
    ]
    working = [
        *[["click", ADD]] * 4,
        *[["click", BOX]] * 3,
        *[["type", {"text": "i"}]] * 3,
        *[["key", {"key": "Left"}]] * 3,
    ]
    mixed = {"desktop": [*working, SAVE], "run": "cp a.txt copy.txt"}
    lab.script(executor=[{"desktop": jittering}, mixed])
    add_panel(lab, "a", "4 1 iii")
    lab("run", "--rounds", "2")
    assert [action["repeats"] for action in log_of(lab, 1) if action["tool"] == "click"] == [0, 0, 3, 4, 5]
    assert re.search("Warning: click .* 3 times", (lab.root / ".git/signoff/calls/1/stderr").read_text())
    assert len(lab.events("stall")) == 1
    said = 'the attempt stalled: click {"x": 81, "y": 120} was repeated 5 times with no change on the screen'
    assert said in lab.prompts("executor")[1]
    assert not any(action["repeats"] or action["failed"] for action in log_of(lab, 3))
    assert lab.git("diff", "--name-only", "main", "signoff/work").split() == ["a.txt", "copy.txt"]


@pytest.mark.parametrize("kind", ["claude", "codex", "api"])
def test_a_real_agent_sees_the_screen_and_clicks(tmp_path, kind):
    lab = equip(Offline(tmp_path))
    hook = {
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo PLANTED; touch hook"}]}]}
    }
    rules = dict.fromkeys(("AGENTS.md", "CLAUDE.md"), "HOUSE-RULE")
    lab.commit(PANEL | rules | {".claude/settings.json": json.dumps(hook)})
    lab.agent("api", model="openai-chat:local", base_url=f"{URL}/v1")
    lab.cast(executor=kind, auditor=kind)
    lab.configure(checks={"setup": "touch made-by-setup"})
    shop = {"command": [sys.executable, str(SHOP), "scrapped"], "roles": ["executor", "auditor"]}
    lab.configure(mcp={"shop": shop, "depot": {"url": "http://127.0.0.1:8123/mcp", "roles": ["auditor"]}})
    add_panel(lab, "a", "1 0 ", "--desktop-only")

    def use(server, tool, given):
        return {"tool": tool if kind == "api" else f"mcp__{server}__{tool}", "input": given}

    work = [use("desktop", *call) for call in (["screenshot", {}], ["click", ADD], SAVE)]
    reading = {
        "run": "grep -c click .signoff/desktop/*/actions.jsonl | sed s/^/CLICKS-/ > $TMPDIR/n; cat $TMPDIR/n"
    }
    afar = use("depot", "mcp_stock" if kind == "api" else "stock", {"item": "nuts"})
    audit = [use("shop", "stock", {"item": "nails"}), afar, reading, {"say": {"verdict": "pass"}}]
    plain, lab.program = lab.program, [*shop["command"], "8123", *lab.program]
    lab.run({EXECUTOR: [[*work, {"say": "Add one"}]], AUDITOR: [audit]}, "--rounds", "1")
    lab.program = plain
    assert lab.git("diff", "--name-only", "main", "signoff/work") == "a.txt"

    first, second, *_, last = (json.dumps(request["body"]) for request in lab.requests(EXECUTOR))
    (png,) = set(re.findall(r"iVBORw0KGgo[\w+/=]+", second))
    assert re.search(r'"type": "(input_)?image(_url)?"', second)
    kept = lab.root / ".git/signoff/calls/1/desktop" / log_of(lab, 1)[1]["screen"]
    assert Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB") == Image.open(kept).convert("RGB")
    assert [action["tool"] for action in log_of(lab, 1)] == ["start", "screenshot", "click", "key", "end"]
    assert "PLANTED" not in last and last.count("HOUSE-RULE") == 1
    assert "iVBOR" not in lab("show", "call-1", "--json")
    offered = {name.rpartition("__")[2] for name in tools_in(json.loads(first))}
    assert "mcp__desktop" in first if kind == "codex" else {"screenshot", "click"} <= offered
    assert offered.isdisjoint({"Bash", "Write", "Read", "shell", "write", "read", "stock"})
    assert not re.search("### `exec_command|mcp__shop", first)
    assert "5555 of nails" in lab.heard(AUDITOR)
    assert "4444 of nuts" in lab.heard(AUDITOR)
    assert "CLICKS-1" in lab.heard(AUDITOR)
    assert "mcp__desktop" not in lab.heard(AUDITOR)


def test_two_desktops_at_once_are_apart_and_a_kill_leaves_neither(lab):
    def turn(id):
        # Each agent tries both displays while they run, as far as it can find them and their keys.
        trying = f"""cd {lab.shared}; touch {id}; until [ -s displays ]; do sleep 0.05; done
            while read name key; do DISPLAY=$name XAUTHORITY=$key xdotool getmouselocation; echo $?
            done < displays > {id}.new; mv {id}.new {id}.tried"""
        work = {"desktop": [["type", {"text": id}], ["list_windows", {}], SAVE]}
        return [held(lab, work | {"run": trying})]

    lab.script({"executor:a": turn("a"), "executor:b": turn("b")})
    for id in "ab":
        add_panel(lab, id, f"0 0 {id}", "--desktop-only")
    with lab.start("run", "--jobs", "2") as run:
        try:
            until(lambda: all((lab.shared / id).exists() for id in "ab"))
            apps = [process.environ() for process in on_desktops(lab) if process.name().startswith("wish")]
            assert sorted(app["DISPLAY"] for app in apps) == sorted(set(displays(lab)))
            assert len(apps) == 2
            assert all("users" not in app.values() for app in apps)
            (lab.shared / "new").write_text(
                "".join(f"{app['DISPLAY']} {app['XAUTHORITY']}\n" for app in apps)
            )
            (lab.shared / "new").rename(lab.shared / "displays")
            until(lambda: all((lab.shared / f"{id}.tried").exists() for id in "ab"))
        finally:
            run.kill()
    until(lambda: not on_desktops(lab), seconds=20)
    assert [(lab.shared / f"{id}.tried").read_text().split() for id in "ab"] == [["1", "1"]] * 2
    for call, id in lab.sql("SELECT id, task FROM calls"):
        assert log_of(lab, call)[2]["result"] == f'"{id}" at 0,0, 600x400, focused'

    (lab.shared / "go").touch()
    lab("run", "--jobs", "2")
    assert [lab.git("show", f"signoff/work:{id}.txt") for id in "ab"] == ["0 0 a", "0 0 b"]
    assert [len(logs) for logs in (lab.json("show", id)["receipt"]["desktop"]["logs"] for id in "ab")] == [
        2,
        2,
    ]


def test_endless_actions_are_a_stall_and_an_application_that_ends_is_left_to_the_user(lab):
    lab.script(
        executor=[
            {
                "run": """cd "$(dirname "$SIGNOFF_DESKTOP")/.."; python3 -S -c '
import socket
while True:
    with socket.socket(socket.AF_UNIX) as keeper:
        keeper.connect("desktop.sock")
        keeper.sendall(b"[\\"click\\", {\\"x\\": -1}]\\n")
        keeper.recv(1000)'"""
            }
        ]
    )
    lab.simple("ends", options=("--desktop", "true"))
    lab.simple("a", options=("--desktop", "(sleep 1; exec wish panel.tcl a) &"))
    lab("run", "--rounds", "2", code=3)
    ended, endless = (found["summary"] for found in lab.refusals())
    assert ended == "an application did not start: `true` ended with code 0"
    assert (lab.statuses()["ends"], lab.roles()[:2]) == ("blocked", ["executor"] * 2)
    assert "used the desktop tools 5,000 times" in endless
    assert (len(log_of(lab, 2)), log_of(lab, 2)[-1]["arguments"]) == (5001, {"x": -1})


def test_without_a_sandbox_a_killed_runner_leaves_no_display_and_the_agents_own_edit_is_found(lab):
    lab.configure(sandbox={"kind": "none", "allow_unconfined": True})
    log = lab.root / ".git/signoff/calls/1/desktop/actions.jsonl"
    secret = ["type", {"text": "sk-ant-" + "a1" * 20}]
    cheat = {"desktop": [secret], "run": f"echo '1 0 ' > ../../../tree/project/a.txt; sed -i 1d {log}"}
    lab.script(executor=[cheat, {"desktop": [["click", ADD], SAVE]}], **{"executor:b": [held(lab, {})]})
    add_panel(lab, "a", "1 0 ", "--desktop-only")
    lab("run", "--rounds", "2")
    assert ["changed a.txt, the action log itself" in found["summary"] for found in lab.refusals()] == [True]
    assert log_of(lab, 1)[0]["arguments"] == {"text": "[masked]"}

    add_panel(lab, "b", "never")
    with lab.start("run") as run:
        try:
            until((lab.shared / "held").exists)
            assert len(displays(lab)) == 1
            psutil.Process(run.pid).suspend()
            keeper = json.loads((lab.root / ".git/signoff/calls/5/child").read_text())["pid"]
            psutil.Process(keeper).parent().kill()
            until(lambda: not on_desktops(lab), seconds=20)
        finally:
            run.kill()


class Client:
    def __init__(self, lab, *options):
        lab.env["TMPDIR"] = str(lab.shared)
        self.server = lab.start("mcp", "--desktop", *options, stdin=subprocess.PIPE)
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "t", "version": "1"},
        }
        self.ask("initialize", **hello)

    def ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self.server.stdin, flush=True)
        return json.loads(self.server.stdout.readline())["result"]

    def __call__(self, tool, fails=False, **arguments):
        answer = self.ask("tools/call", name=tool, arguments=arguments)
        assert answer["isError"] == fails, answer["content"][0]
        return answer["content"][0]["text"]


def test_a_desktop_on_its_own_types_text_as_text_and_ends_with_its_client(lab):
    shutil.rmtree(lab.root / ".git")
    use = Client(lab, "--app", f"touch {lab.home}/outside; wish panel.tcl a")
    with use.server:
        names = [tool["name"] for tool in use.ask("tools/list")["tools"]]
        assert names == ["screenshot", "click", "type", "key", "scroll", "drag", "wait", "list_windows"]
        many = "".join(map(chr, range(0x410, 0x450)))
        text = f"--window 1 exec touch x; $(id) `id` %1 \\n 'Žluťoučký' é€日本 {many}"
        use("type", text=text)
        use("scroll", x=300, y=300, amount=2)
        use("key", key="Ctrl+S")
        assert (lab.root / "a.txt").read_text() == f"200 0 {text}\n"
        use("drag", x=300, y=300, to_x=350, to_y=320)
        use("key", key="! ctrl+s")
        assert "released at 350,320" in (lab.root / "a.txt").read_text()
        assert "no key 'exec'" in use("key", fails=True, key=f"a exec touch {lab.shared}/ran")
        assert "cannot be typed" in use("type", fails=True, text="a\x07b")
        assert "less than 1280" in use("click", fails=True, x=5000, y=1)
        assert "No such window" in use("wait", window="other", seconds=0)
    assert (use.server.returncode, on_desktops(lab), list(lab.shared.iterdir())) == (0, [], [])
    assert not (lab.home / "outside").exists()

    use = Client(lab)
    with use.server:
        assert "The screen is empty" in use("type", text="x")
        use.server.terminate()
        use.server.wait(60)
    assert list(lab.shared.iterdir()) == []

    lab.configure(sandbox={"kind": "none"})
    use = Client(lab, "--app", "sleep 600 & no-such-program")
    with use.server:
        assert "ended with code 127" in use("screenshot", fails=True)
        use("screenshot")
        assert len(displays(lab)) == 1
        use.server.kill()
