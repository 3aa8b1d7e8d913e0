"""A clone in which `signoff watch` runs, and a second one in which a person works."""

import contextlib
import sqlite3

from tests.kit import CARRY_ON, act

FEATURE = "first\nsecond\nthird\n"
PLAN = act(
    {
        "action": "add",
        "id": "work",
        "title": "Add the feature",
        "criteria": [{"text": "It is there", "command": "grep -q second feature.txt"}],
    }
)
WRITE = {"write": {"feature.txt": FEATURE}, "say": "Add the feature"}
TURNS = {"manager": [PLAN, CARRY_ON], "manager:work": [CARRY_ON], "executor": [WRITE]}


class Team:
    def __init__(self, lab, forge):
        self.lab, self.forge, self._clone = lab, forge, lab.folder / "person"
        lab.git("push", "-q", forge.git_url, "main")
        lab.git("clone", "-q", forge.git_url, str(self._clone))
        lab.env["FORGE_TOKEN"] = forge.token
        tracker = {"kind": forge.kind, "url": forge.proxy.url, "repo": forge.repo, "token_env": "FORGE_TOKEN"}
        lab.configure(tracker=tracker, limits={"retry_seconds": 0.05})
        self.script()

    def script(self, turns=None, **settings):
        self.lab.script(TURNS | (turns or {}), **settings)

    def watch(self, *options, code=0):
        output = self.lab("watch", "--once", *options, code=code)
        assert not self.forge.proxy.problems
        return output

    def labelled_issue(self, title="Add a feature", body="We need it.", by="maintainer"):
        number = self.forge.open_issue(title, body, by)
        self.forge.label(number)
        return number

    def pull_request(self):
        """Take a first issue all the way."""
        self.labelled_issue()
        self.watch()
        (pull,) = self.forge.pulls()
        return pull

    def state(self, number=1):
        """The one comment of signoff on the issue."""
        (comment,) = self.forge.comments(number)
        return comment["body"]

    def git(self, *args):
        return self.lab.git(*args, cwd=self._clone)

    def tip(self, branch="signoff/issue-1"):
        """The commit on the tracker, or "" if the branch is not there."""
        self.git("fetch", "-q", "--prune")
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/remotes/origin/{branch}")

    def file(self, path, branch="signoff/issue-1"):
        return self.git("show", f"{self.tip(branch)}:{path}") + "\n"

    def push(self, branch, files, *, amend=False):
        self.git("checkout", "-q", "--detach", self.tip(branch))
        for name, text in files.items():
            (self._clone / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "A person's commit", *["--amend"] * amend)
        self.git("push", "-q", "--force", "origin", f"HEAD:{branch}")
        return self.git("rev-parse", "HEAD")

    def verify(self, *options, code=0):
        """In the person's clone, which has no journal."""
        return self.lab("verify", self.tip(), *options, cwd=self._clone, code=code)

    def board(self, number=1):
        return self.lab.root / f".git/signoff/branches/signoff%2Fissue-{number}"

    def roles(self, number=1):
        with contextlib.closing(sqlite3.connect(self.board(number) / "journal.db", timeout=30)) as db:
            return [role for (role,) in db.execute("SELECT role FROM calls ORDER BY id")]

    def prompts(self, number=1):
        folders = sorted(self.board(number).glob("calls/*"), key=lambda folder: int(folder.name))
        return [(folder / "stdin").read_text() for folder in folders]
