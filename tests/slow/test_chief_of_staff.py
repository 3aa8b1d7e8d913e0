"""The real Claude Code and Codex, with signoff installed into them, against a mock model."""

import json
import subprocess

import pytest

from tests.mock.server import URL
from tests.slow import offline
from tests.slow.clis import Offline

ASK = "Do the next signoff task yourself"
IN_THE_CLONE = "cd ~/.cache/signoff/*/lease-*/tree/project &&"


@pytest.fixture
def lab(tmp_path):
    lab = Offline(tmp_path)
    lab.cast()
    lab.simple("a")
    return lab


def converse(lab, steps, *command):
    (lab.folder / "script.json").write_text(json.dumps({ASK: [[*steps, {"say": "Finished"}]], "": [[{}]]}))
    quiet = {"ANTHROPIC_BASE_URL": URL, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    argv = offline.wrapped(lab.folder, command)
    done = subprocess.run(
        argv, input=ASK, cwd=lab.root, env=lab.env | quiet, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(row) for row in done.stdout.splitlines()]


def test_claude_code_loads_the_plugin_and_only_its_good_submission_ships(lab):
    lab("install", "claude")
    tool = "mcp__plugin_signoff_signoff__"
    submit = {"tool": f"{tool}submit", "input": {"lease": "a", "message": "It all works", "wait": 300}}
    steps = [
        {"tool": "Skill", "input": {"skill": "signoff:chief-of-staff"}},
        {"tool": f"{tool}claim", "input": {"holder": "claude"}},
        {"run": f"{IN_THE_CLONE} echo wrong > a.txt"},
        submit,
        {"run": f"{IN_THE_CLONE} echo done > a.txt"},
        submit,
    ]
    flags = f"-p --output-format stream-json --verbose --allowedTools Bash,Skill,{tool[:-2]}"
    events = converse(lab, steps, "claude", *flags.split())
    start = next(event for event in events if event.get("subtype") == "init")
    assert "signoff" in [plugin["name"] for plugin in start["plugins"]]
    heard = lab.heard(ASK).replace("\\", "")
    assert "Write no code, and edit no file of the project" in heard
    assert 0 < heard.find('"verdict": "refused"') < heard.find('"verdict": "accepted"'), heard[-3000:]
    assert [finding["check"] for finding in lab.refusals()] == ["criteria"]
    assert lab.shipped() == ["a: Write a.txt"]
    assert lab.json("show", "a")["receipt"]["executor"] == "outside:claude"


def test_codex_finds_the_skill_and_reads_the_board(lab):
    lab("install", "codex")
    provider = f'{{name="mock",base_url="{URL}/v1",env_key="OPENAI_API_KEY",wire_api="responses"}}'
    config = lab.home / ".codex/config.toml"
    config.write_text(f'model_provider = "mock"\nmodel_providers.mock = {provider}\n{config.read_text()}')
    steps = [{"run": "cat ~/.codex/skills/signoff/SKILL.md"}, {"tool": "mcp__signoff__status"}]
    converse(lab, steps, "codex", "exec", "--json", "-")
    assert "- signoff: " in lab.heard(ASK)
    assert "Write a.txt" in lab.heard(ASK), lab.heard(ASK)[-3000:]
