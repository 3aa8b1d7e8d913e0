"""Input that once gave a traceback or a hang."""

import os

import pytest

from tests.kit import TOUCH


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("limits.rounds = 99999999999999999999", "rounds must be at most"),
        ("limits.attempt_seconds = 1e300", "attempt_seconds must be at most"),
        (f"limits.tokens = {'9' * 5000}", "too large"),
        ('sandbox.hide = ["~nobody-here/a"]', "there is no user 'nobody-here'"),
        ('agents.a = {kind = "command", writable = "~nobody-here"}', "there is no user"),
        ('sandbox.hide = ["a\\u0000"]', "NUL"),
        ("a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ('checks.parts = [{path = "../up"}]', "inside the project"),
        ('services.db = {start = "x", env = {"A B" = "1"}}', "not the name of a variable"),
        ('services.db = {start = "x", redy = "y"}', "did you mean 'ready'"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_settings_are_refused(lab, settings, words):
    (lab.root / "signoff.toml").write_text(settings)
    assert words in lab("run", "Go", code=2)
    lab("research", "init", "--measure", "true", "--metric", "m", code=None)  # It edits the file.


@pytest.mark.parametrize("endless", ["/dev/zero", "pipe"])
def test_a_file_without_an_end_is_refused_wherever_one_is_read(lab, endless):
    os.mkfifo(lab.root / "pipe")
    lab.script()
    for command in (
        ["run", "--from"],
        ["plan", "--from"],
        ["task", "import"],
        ["research", "plot"],
        ["probe", "diff", endless],
        ["probe", "audit", endless],
    ):
        assert endless in lab(*command, endless, code=2, timeout=60)
    (lab.root / "copied").symlink_to(endless)
    (lab.root / "SIGNOFF.md").symlink_to(endless)
    lab.configure(checks={"copy": "copied"})
    lab.simple("a")
    assert "checks.copy names copied" in lab("run", "--rounds", "1", code=3, timeout=60)
    (lab.root / "signoff.toml").unlink()
    (lab.root / "signoff.toml").symlink_to(endless)
    assert "cannot read" in lab("run", "Go", code=2, timeout=60)


@pytest.mark.parametrize("damage", ["", "[1]", '{"kept": 3}'])
def test_damaged_notes_in_the_cache_are_made_anew(lab, damage):
    lab.script(executor=[TOUCH])
    lab.simple("a")
    lab("run")
    notes = list(lab.home.glob(".cache/signoff/*/*/notes.json"))
    assert [path.write_text(damage) for path in notes]
    lab.simple("b")
    lab("run")


def test_settings_that_cannot_work_get_a_warning_at_the_start(lab):
    lab.script(executor=[TOUCH])
    lab.configure(
        reports={"notify": ["nonsense://private-token", "$UNSET_URL"]},
        checks={"copy": ".env", "env": "UNSET"},
    )
    lab.simple("a")
    for command in ("doctor", "run"):
        said = " ".join(lab(command).split()).partition("is at work")[0]
        for words in (
            "URL 1 of reports.notify is not",
            "$UNSET_URL, which",
            "copy names .env",
            "env names UNSET",
        ):
            assert words in said
        assert "private-token" not in said
