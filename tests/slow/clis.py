"""A lab with the real agent programs. SIGNOFF_TEST_CLIS names the folder that holds them."""

import json
import os
from pathlib import Path

from tests.kit import Lab
from tests.mock.server import URL
from tests.slow import offline

EXECUTOR, AUDITOR, MANAGER = "You are the executor", "You are the auditor of task", "You are the manager"
SURVEY, FINAL_AUDIT = "Survey this repository", "You are the auditor of the whole branch"
WORK = [{"write": {"a.txt": "done\n"}}, {"say": "Write a.txt"}]
PROGRAMS = ("claude", "codex", "opencode", "gemini")
KEY = "dummy-key-of-the-subject"
ACP_AGENTS = {
    "acp-qwen": (
        {"kind": "acp", "command": ["qwen", "--acp", "--approval-mode", "default"]},
        {"OPENAI_BASE_URL": f"{URL}/v1", "OPENAI_MODEL": "m", "OPENAI_API_KEY": KEY},
    ),
    "acp-copilot": (
        {"kind": "acp", "command": ["copilot", "--acp"]},
        {
            "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "m",
            "COPILOT_OFFLINE": "true",
        },
    ),
}
"""Each one's settings in signoff.toml, and the user's variables that lead it to the mock."""


class Offline(Lab):
    """A lab with the programs, whose `run` has no network but the mock. Other roles are scripted."""

    def __init__(self, folder):
        super().__init__(folder)
        clis = Path(os.environ["SIGNOFF_TEST_CLIS"])
        for name in PROGRAMS:
            (self.bin / name).symlink_to((clis / name).resolve(strict=True))
        for name in ("qwen", "copilot"):
            (self.bin / name).symlink_to(
                Path(os.environ["SIGNOFF_TEST_JS"], "acp/node_modules/.bin", name).resolve()
            )
        self.offer("node", "rg")
        self.env |= {"ANTHROPIC_API_KEY": "dummy-anthropic-key", "OPENAI_API_KEY": "dummy-openai-key"}
        self.commit({"README.md": "A project.\n"})
        self.script()
        self.configure(limits={"retry_seconds": 0.1}, sandbox={"allow_unconfined": False})
        self.agent("claude", base_url=URL)
        self.agent("codex", base_url=f"{URL}/v1")

    def agent(self, cli, **settings):
        self.configure(agents={cli: self.settings["agents"].get(cli, {"kind": cli}) | settings})

    def quiet_qwen(self):
        """It would retry for minutes, and make requests of its own after its reply."""
        own_requests = {
            "memory": {"enableManagedAutoMemory": False},
            "ui": {"enableFollowupSuggestions": False},
        }
        self.write_home(
            {".qwen/settings.json": own_requests | {"model": {"generationConfig": {"maxRetries": 0}}}}
        )

    def cast(self, **roles):
        self.configure(roles={"default": "scripted", "auditor": "scripted"} | roles)

    def run(self, script, *args, code=0):
        return self.beside_mock(script, "run", *args, code=code)

    def beside_mock(self, script, *args, code=0):
        (self.folder / "script.json").write_text(json.dumps(script))
        plain, self.program = self.program, offline.wrapped(self.folder, self.program)
        try:
            account = self(*args, code=code, timeout=180)
        finally:
            self.program = plain
        assert json.loads((self.folder / "survivors.json").read_text()) == []
        return account

    def execute(self, cli, *calls, code=0):
        self.cast(executor=cli)
        self.simple("a")
        return self.run({EXECUTOR: calls}, "--rounds", "1", code=code)

    def requests(self, words):
        rows = map(json.loads, (self.folder / "requests.jsonl").read_text().splitlines())
        return [row for row in rows if row["words"] == words]

    def heard(self, words):
        """All that the model was told in its last request."""
        return json.dumps(self.requests(words)[-1]["body"])

    def replies(self, role):
        rows = self.sql("SELECT reply FROM calls WHERE role = ? ORDER BY id", role)
        return [json.loads(reply) for (reply,) in rows]

    def faults(self):
        return [reply["fault"] and reply["fault"]["kind"] for reply in self.replies("executor")]
