"""What the user gets back: commit messages, the account, and the pull request."""

import json

import pytest

from signoff._core.commit_message import in_convention
from signoff._core.text import clip, one_line
from tests.kit import CALC, CHECK, FIXED, TOUCH, act

FIRST = "Write a.txt in full\n\nReaders need the file.\n"
NOTES = '{"for_user": ["Decided: -2.0 is a guess", "Risk: subclasses <b>break</b>"]}'


def message(lab, revision="signoff/work"):
    return lab.git("log", "-1", "--format=%B", revision)


@pytest.mark.parametrize(
    ("examples", "subject", "paths", "expected"),
    [
        (["feat(ui): add x", "fix: y"], "Fix the parser.", ["src/a.py"], "fix: fix the parser"),
        (["feat: add x", "Merge branch a", "v1.2"], "Add parseURL", ["README.md"], "docs: add parseURL"),
        (["net/http: add x", "io: fix y"], "Add a limit", ["src/json/a.go"], "json: add a limit"),
        (["[core] Add x", "[ui] Fix y"], "feat: add a limit", ["cli.py"], "[cli] Add a limit"),
        (["Add x.", "Fix y."], "fix: close files", ["a.py"], "Close files."),
        (["ABC-1: Add x", "ABC-2: Fix y"], "Close files", ["a.py"], "Close files"),
        ([], "HTTP is closed", ["a.py"], "HTTP is closed"),
    ],
)
def test_a_subject_follows_the_repositorys_convention(examples, subject, paths, expected):
    assert in_convention(subject, examples, paths, is_refactor=False) == expected


def test_no_word_is_cut():
    assert one_line("alpha beta gamma", 14) == "alpha beta…"
    start, _, end = clip("word " * 100, 52).split("\n")
    assert {*start.split(), *end.split()} == {"word"}


def test_a_clean_commit_has_the_auditors_words_two_trailers_and_a_note(lab):
    for subject in ("feat: add one", "fix: mend two"):
        lab.commit({}, subject)
    words = {"subject": "Add the file a.txt", "body": "Readers need it.\n\nSigned-off-by: Someone <a@b>"}
    lab.script(executor=[TOUCH], auditor=[{"say": {"verdict": "pass", "commit": words}}])
    lab.configure(commits={"style": "Clean"})
    lab.simple("a")
    lab("run")
    assert message(lab).startswith("feat: add the file a.txt\n\nReaders need it.")
    assert "Signed-off-by:" not in message(lab)
    trailers = lab.git("log", "-1", "--format=%(trailers:keyonly)", "signoff/work").split()
    assert trailers == ["Signoff-Task", "Signoff-Proof"]
    assert "Signoff-Criterion" in lab.git("notes", "--ref=signoff", "show", "signoff/work")
    assert lab.roles() == ["executor", "auditor"]


def test_a_message_describes_the_whole_change_and_not_the_last_retry(lab):
    lab.script(executor=[{"run": "echo x > a.txt", "say": FIRST + NOTES}, TOUCH | {"say": "Correct a typo"}])
    lab.simple("a")
    lab("run")
    assert message(lab).startswith("a: Write a.txt\n\nWrite a.txt in full\n\nReaders need the file.")
    assert "typo" not in message(lab) and "-2.0 is a guess" in message(lab)


@pytest.mark.parametrize("style", ["clean", "receipt"])
def test_a_title_that_the_user_has_made_false_is_not_the_description(lab, style):
    lab.script(executor=[TOUCH | {"say": "Warn about large values"}])
    lab.configure(commits={"style": style})
    lab("task", "add", "Refuse large values", "--id", "a", "--check", "grep -q done a.txt")
    lab("tell", "Only warn.")
    lab("run")
    subject = "Warn" if style == "clean" else "a: Refuse large values\n\nWarn"
    assert message(lab).startswith(f"{subject} about large values\n")
    assert lab("report").startswith("# Warn about") == (style == "clean")
    assert "Only warn." in lab.out


@pytest.mark.slow
def test_the_account_is_the_same_everywhere_until_the_work_is_merged(calc):
    changed = {
        "calc.py": FIXED.replace("a * b", "a * b + 1"),
        "test_mul.py": CALC["test_mul.py"].replace("6", "7"),
    }
    task = {
        "action": "add",
        "id": "add",
        "title": "Fix add",
        "criteria": [{"text": "Adds", "command": CHECK}],
    }
    plan = act(task | {"may_change": ["test_mul.py"]})
    plan["say"]["for_user"] = ["Not done: the docs"]
    audit = {"verdict": "pass", "for_user": "It is twice as slow"}
    met = {"text": "Adds", "verdict": "pass", "evidence": [{"command": CHECK}]}
    calc.script(
        {"auditor:add": [{"say": audit}]},
        manager=[plan, act()],
        executor=[{"write": changed, "say": f"Fix add\n{NOTES}"}],
        auditor=[{"say": {"verdict": "pass", "requirements": [met]}}],
    )
    ended = calc("run", "Make it add")
    account = calc.json("status")["account"]
    assert account["changed"] == ["Fix add (add)"]
    assert account["decided"] == ["-2.0 is a guess (add)"]
    assert account["risks"][:2] == ["subclasses <b>break</b> (add)", "It is twice as slow (add)"]
    assert account["not_done"] == ["the docs"]
    assert "the docs" in calc.prompts("executor")[0].partition("Repeat none")[2]
    assert "twice as slow" in calc.prompts("auditor")[-1].partition("Repeat none")[2]
    assert "6)` is now" in account["expectations"][0] and account["read_first"][0].startswith("calc.py")
    calc("report", "--out", str(page := calc.folder / "report.html"))
    for text in (ended, calc("status"), calc("report"), page.read_text()):
        assert all(words in text for words in ("Decided for you", "is a guess", "twice as slow", "the docs"))
    assert "<b>break" not in page.read_text() + calc("report")
    calc("merge")
    assert not any(calc.json("status")["account"].values())
    assert "Fix add" not in calc("report")


def test_a_pull_request_from_a_fork_is_opened_once_and_then_updated(lab):
    for name, owner in (("origin", "them"), ("fork", "me")):
        lab.git("init", "-q", "--bare", folder := str(lab.folder / f"{name}.git"))
        lab.git("remote", "add", name, url := f"git@forge.invalid:{owner}/app.git")
        lab.git("config", f"url.{folder}.insteadOf", url)
    lab.git("config", "remote.pushDefault", "fork")
    script = f'[ "$2" = list ] && exec cat {lab.shared}/open; echo "$@" > {lab.shared}/args; echo https://a/2'
    lab.tool("gh", script)
    others = {"url": "https://a/1", "headRepositoryOwner": {"login": "other"}}
    (lab.shared / "open").write_text(json.dumps([others]))
    lab.script(executor=[TOUCH])
    lab.configure(commits={"style": "clean"})
    lab.simple("a")
    lab("run")
    lab("merge", "--pr")
    created = "pr create --repo=forge.invalid/them/app --head=me:signoff/work"
    assert (lab.shared / "args").read_text().startswith(created)
    assert lab.git("ls-remote", "origin") == ""
    assert "refs/notes/signoff" in lab.git("ls-remote", "fork")
    ours = {"url": "https://a/2", "headRepositoryOwner": {"login": "Me"}}
    (lab.shared / "open").write_text(json.dumps([others, ours]))
    assert "https://a/2" in lab("merge", "--pr")
    assert (lab.shared / "args").read_text().startswith("pr edit https://a/2")


def test_the_account_counts_the_open_tasks_that_it_does_not_list(lab):
    lab.commit({"README.md": "A project.\n"})
    (tasks := lab.folder / "tasks.md").write_text("".join(f"- [ ] Write page {n}\n" for n in range(35)))
    lab("task", "import", str(tasks))
    lab.sql(
        "INSERT INTO events VALUES (NULL, 0, 'for_user', 'Risk: the last page', ?, '{}')",
        [*lab.statuses()][-1],
    )
    report = lab("report")
    assert "Write page 29 (" in report and "5 more;" in report
    assert "the last page" in report
