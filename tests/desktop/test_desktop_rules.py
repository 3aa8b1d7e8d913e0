"""What needs no display. The stall rule watches drawn screens, in simulated time."""

import base64
import json
import random
import re
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

from signoff import Agent, Tool
from signoff._desktop import screen_changes, stalls
from signoff._desktop.tool_schemas import Click, Key
from signoff._react.files import Files
from tests.kit import APPROVE, CARRY_ON, TOUCH, act, cite
from tests.mock.puppet import call

ONLY = ("--desktop", "editor 'a b.txt'", "--desktop-only")
FONT = ImageFont.load_default_imagefont()


def without_a_display(lab):
    for program in ("Xvfb", "openbox", "xdotool"):
        lab.tool(program, "echo no screens found; exit 1")


class Screen:
    """A line of text with a blinking cursor, a counter and a clock. It also stands in for `time`."""

    def __init__(self, seed, clock, cursor_width):
        self.random = random.Random(seed)
        self.now, self._clock, self._width = self.random.uniform(86_430, 86_460), clock, cursor_width
        self.text, self.cursor, self.count, self.due = "some text", 9, 0, []

    def sleep(self, seconds):
        self.now += seconds

    def time(self):
        return self.now

    monotonic = time

    def grab(self):
        image = Image.new("RGB", (160, 56), "white")
        draw, seconds = ImageDraw.Draw(image), int(self.now)
        shown = f"12:{seconds // 60 % 60:02}:{seconds % 60:02}"[: self._clock]
        count = self.count + sum(at <= self.now for at in self.due)
        for place, text in (((4, 4), self.text), ((4, 40), str(count)), ((100, 40), shown)):
            draw.text(place, text, "black", FONT)
        if self.now % 1.06 < 0.53:
            draw.rectangle((4 + 6 * self.cursor, 4, 3 + 6 * self.cursor + self._width, 15), "black")
        return image


EFFECTS = {
    "dead": lambda screen: {},
    "types": lambda screen: {"text": screen.text + ".", "cursor": screen.cursor + 1},
    "moves the cursor": lambda screen: {"cursor": screen.cursor - 1},
    "counts": lambda screen: {"count": screen.count + 1},
    "toggles": lambda screen: {"count": 1 - screen.count},
    "counts late": lambda screen: {"due": [*screen.due, screen.now + 1]},
}


@pytest.mark.slow
@pytest.mark.parametrize("effect", EFFECTS)
def test_only_an_action_that_changes_nothing_is_counted(effect, monkeypatch):
    for seed in range(12):
        screen = Screen(seed, clock=(5, 8)[seed % 2], cursor_width=(1, 1, 6)[seed % 3])
        for module in (screen_changes, stalls):
            monkeypatch.setattr(module, "time", screen)
        counter, counts = stalls.Stalls(screen.grab), []

        def perform(screen=screen):
            vars(screen).update(EFFECTS[effect](screen))
            screen.sleep(0.3)
            return screen.grab()

        for number in range(5):
            counts.append(counter.count(Click(x=50 + number % 3, y=50), perform))
            screen.sleep(screen.random.uniform(0, 12))
            if effect == "dead" and seed % 4 == 0:
                counter.count(Key(key="Escape"), perform)
        assert counts == [1, 2, 3, 4, 5] if effect == "dead" else max(counts) < stalls.WARN_AFTER, (
            seed,
            counts,
        )


def test_saving_after_each_small_edit_is_no_stall_however_slow_the_agent(monkeypatch):
    screen = Screen(0, clock=0, cursor_width=1)
    for module in (screen_changes, stalls):
        monkeypatch.setattr(module, "time", screen)
    counter = stalls.Stalls(screen.grab)
    for number in range(6):
        screen.text += "."
        counter.count(Key(key=str(number)), screen.grab)
        screen.sleep(60)
        assert counter.count(Key(key="ctrl+s"), screen.grab) < stalls.WARN_AFTER


def test_the_constraint_survives_export_and_no_outsider_can_claim_it(lab):
    assert "must name an application" in lab("task", "add", "Edit", "--desktop-only", code=2)
    lab.simple("a", options=ONLY)
    shown = "Desktop (only these applications may change files):\n  - editor 'a b.txt'"
    assert "must be done on the desktop" in lab("task", "claim", "a", code=2)
    lab("task", "export", str(lab.folder / "tasks.md"))
    lab("task", "edit", "a", "--no-desktop-only", "--desktop", "")
    assert "Desktop" not in lab("show", "a")
    lab("task", "import", str(lab.folder / "tasks.md"))
    assert shown in lab("show", "a")


def test_what_cannot_have_a_desktop_or_a_server_is_refused_before_any_call(lab):
    lab.script()
    lab("task", "add", "Edit it", *ONLY)
    packages = "apt-get install xvfb openbox xdotool"
    assert packages in lab("doctor", code=1)
    assert packages in lab("run", code=1)
    assert packages in lab("mcp", "--desktop", code=2)
    lab.tool("gemini", "exit 1")
    assert "the executor gemini cannot be given a desktop" in lab("run", "--agent", "gemini", code=1)
    lab.configure(mcp={"browser": {"command": ["browse"]}})
    assert "cannot be given the MCP server browser" in lab("run", "--agent", "gemini", code=2)
    assert lab.roles() == []


@pytest.mark.slow
def test_no_agent_gets_round_the_constraint(lab):
    without_a_display(lab)
    bound = {"id": "a", "title": "A", "desktop": ["editor"], "desktop_only": True, "after": ["free"]}
    free = {
        "id": "free",
        "title": "Free",
        "criteria": [{"text": "It is", "command": "grep -q done free.txt"}],
    }
    lifting = {"action": "amend", "task": "a", "reason": "Easier", "desktop_only": False}
    turns = {
        "auditor:": [{"say": {"notes": "A project."}}, APPROVE],
        "manager:": [act({"action": "add"} | free | bound, {"action": "add"} | free)],
        "manager:a": [CARRY_ON],
    }
    lab.script(turns, executor=[TOUCH], supervisor=[act(lifting)])
    assert "only you can let more than its applications change files" in lab("run", "Write it", code=4)
    assert lab.statuses() == {"free": "done", "a": "waiting"}
    assert "which was not bound to its applications" in lab.refusals()[0]["summary"]


@pytest.mark.slow
def test_a_split_task_without_checks_is_not_done_by_a_free_task(lab):
    without_a_display(lab)
    free = {"id": "free", "title": "Free", "criteria": [{"text": "It is", "command": "test -s free.txt"}]}
    split = {"action": "split", "task": "a", "into": [free | {"id": "part"}]}
    manager = [act(split, {"action": "add"} | free), CARRY_ON]
    lab.script(executor=[TOUCH], manager=manager, auditor=[cite("free.txt", 1, "done")])
    lab("task", "add", "Edit", "--id", "a", *ONLY)
    lab("run", "--rounds", "4", code=3)
    assert lab.statuses() == {"a": "todo", "part": "already_done", "free": "done"}


@pytest.mark.slow
def test_work_that_was_claimed_before_the_constraint_is_refused_also_with_a_question(lab):
    lab.script()
    lab.simple("a")
    (Path(lab.json("task", "claim")["clone"]) / "a.txt").write_text("done")
    lab("task", "edit", "a", *ONLY)
    for message in ('{"question": "Is it right?"}', "Done"):
        refused = lab.json("task", "submit", "a", "-m", message, code=1)
        assert [finding["check"] for finding in refused["findings"]] == ["desktop"]


@pytest.mark.slow
def test_a_command_agent_is_told_of_its_own_roles_servers(lab):
    telling = {"run": f'echo "$SIGNOFF_MCP" > {lab.shared}/$SIGNOFF_ROLE; {TOUCH["run"]}'}
    lab.script(executor=[telling], auditor=[APPROVE | telling])
    url = "http://127.0.0.1:9/mcp"
    lab.configure(mcp={"near": {"command": ["browse", "a b"]}, "far": {"url": url, "roles": ["auditor"]}})
    lab.simple("a")
    assert "browse is not on PATH" in lab("doctor")
    lab("run")
    assert [json.loads((lab.shared / role).read_text())["mcpServers"] for role in lab.roles()] == [
        {"near": {"command": "browse", "args": ["a b"]}},
        {"far": {"type": "http", "url": url}},
    ]


@pytest.mark.slow
def test_screenshots_do_not_fill_a_calls_output_and_are_still_told_apart(lab):
    agent = """
import base64, json, random
for number in range(40):
    image = {"type": "image", "data": base64.b64encode(random.Random(number).randbytes(300_000)).decode()}
    use = {"type": "tool_use", "id": "1", "name": "screenshot", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [image]}
    print(json.dumps({"type": "user", "message": {"content": [use, result]}}))
print(json.dumps({"type": "result", "result": "Looked"}))
"""
    lab.script()
    lab.configure(
        agents={"looker": {"kind": "claude", "command": ["python3", "-c", agent]}},
        roles={"default": "scripted", "executor": "looker"},
        mcp={"browser": {"command": ["browse"]}},
    )
    lab.simple("a")
    lab("run", "--rounds", "1", code=3)
    assert (lab.root / ".git/signoff/calls/1/stdout").stat().st_size < 200_000
    assert len(set(re.findall(r"\[image \w+", lab("show", "call-1", "--json")))) == 40


@pytest.mark.slow
def test_a_display_that_fails_costs_no_call_and_the_parts_of_a_split_stay_bound(lab):
    without_a_display(lab)
    part = {"id": "part", "title": "Part", "desktop": ["xterm"], "desktop_only": False}
    lab.script(
        executor=[{"run": f"touch {lab.shared}/paid"}],
        manager=[act({"action": "split", "task": "a", "into": [part]})],
    )
    lab.simple("a", options=ONLY)
    lab("run", "--rounds", "2", code=3)
    assert "Xvfb did not start; its output: no screens found" in lab.refusals()[0]["summary"]
    assert not (lab.shared / "paid").exists()
    contract = lab.json("show", "part")["contract"]
    assert (contract["desktop"], contract["desktop_only"]) == ([ONLY[1]], True)


@pytest.mark.slow
def test_the_built_in_agent_shows_its_model_the_newest_images_that_fit(puppet, tmp_path):
    for number in range(5):
        Image.new("L", (4, 4), number).save(tmp_path / f"{number}.png")
    pictures = [base64.b64encode((tmp_path / f"{number}.png").read_bytes()).decode() for number in range(5)]
    for tokens, shown in ((100_000, [2, 3, 4]), (5000, [4])):
        puppet.play(
            *(call("read", path=f"{number}.png") | {"tokens_in": 1} for number in range(5)), {"say": "Seen"}
        )
        Agent(**puppet.settings, tools=[Tool(Files(tmp_path).read)], context_tokens=tokens).run("Look")
        last = json.dumps(puppet.requests()[-1])
        assert [number for number, data in enumerate(pictures) if data in last] == shown
        assert last.count("Only the newest images are shown") == 5 - len(shown)
    puppet.play(call("read", path="0.png"), {"say": "Blind"})
    Agent(**puppet.settings, tools=[Tool(Files(tmp_path).read)], images=False).run("Look")
    assert "It cannot be shown" in puppet.results()[0]
    assert pictures[0] not in json.dumps(puppet.requests())
