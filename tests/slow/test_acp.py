"""What is particular to agents that speak the Agent Client Protocol: real programs, and a mock model."""

import sys
from pathlib import Path

import pytest

from tests.kit import APPROVE
from tests.slow.clis import ACP_AGENTS, AUDITOR, EXECUTOR, WORK, Offline


@pytest.fixture(params=ACP_AGENTS)
def lab(request, tmp_path):
    lab, (settings, variables) = Offline(tmp_path), ACP_AGENTS[request.param]
    lab.name = request.param
    lab.env |= variables
    lab.quiet_qwen()
    lab.configure(agents={"subject": settings})
    return lab


def test_it_gets_mcp_servers_and_as_auditor_may_not_edit(lab):
    server = Path(__file__).parents[1] / "mock/shop_server.py"
    lab.configure(mcp={"shop": {"command": [sys.executable, str(server), "scrapped"]}})
    lab.confine("landlock")
    lab.cast(executor="subject", auditor="subject")
    lab.simple("a")
    stock = {
        "tool": "mcp__shop__stock" if lab.name == "acp-qwen" else "shop-stock",
        "input": {"item": "nuts"},
    }
    edit = {"write": {"b.txt": "edited\n"}}
    lab.run({EXECUTOR: [[stock, *WORK]], AUDITOR: [[edit, {"run": "ls | sed s/^/FILE-/"}, APPROVE]]})
    assert "4444 of nuts" in lab.heard(EXECUTOR)
    assert ("FILE-a.txt" in lab.heard(AUDITOR), "FILE-b.txt" in lab.heard(AUDITOR)) == (True, False)


@pytest.mark.parametrize("lab", ["acp-qwen"], indirect=True)
def test_a_model_that_it_does_not_offer_is_refused_before_the_prompt_is_sent(lab):
    lab.agent("subject", model="another")
    assert "subject was refused" in lab.execute("subject", WORK, code=1)
    assert not (lab.folder / "requests.jsonl").exists()


@pytest.mark.parametrize("lab", ["acp-qwen"], indirect=True)
def test_a_program_that_does_not_speak_it_fails_with_its_own_words(lab):
    lab.agent("subject", command=["sh", "-c", "echo Welcome; echo unknown option --acp >&2; exit 2"])
    assert "unknown option --acp" in lab.execute("subject", WORK, code=3)
    assert "Traceback" not in lab.out


@pytest.mark.parametrize("lab", ["acp-qwen"], indirect=True)
def test_a_program_that_dies_is_noticed_although_its_child_lives(lab):
    lab.agent("subject", command=["sh", "-c", "exec 3<&0; sleep 600 <&3 & echo it broke >&2; exit 2"])
    assert "it broke" in lab.execute("subject", WORK, code=3)
