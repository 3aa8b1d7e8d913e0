"""What people and CI do to a pull request of `signoff watch`, apart from the plain path."""

import json
import re

import pytest

from tests.kit import CARRY_ON, held, until
from tests.tracker import gitea
from tests.tracker.common import BRANCH, ONE_JOB, change, next_second, only_gitea, only_github
from tests.tracker.proxy import as_json
from tests.tracker.team import FEATURE, WRITE, Team


@only_github
@pytest.mark.parametrize("how", ["amend", "merge"])
def test_a_persons_amend_or_merge_is_not_called_proved_or_replaced(team, forge, how):
    team.pull_request()
    main = team.push("main", {"other.txt": "No conflict.\n"})
    team.git("checkout", "-q", "--detach", team.tip())
    if how == "merge":
        team.git("merge", "-q", "--no-commit", main)
    (team.lab.folder / "person/feature.txt").write_text("broken\n")
    team.git("commit", "-qa", "--no-edit", *["--amend"] * (how == "amend"))
    team.git("push", "-q", "--force", "origin", f"HEAD:{BRANCH}")
    theirs = team.tip()
    assert "a check of the done task work no longer passes" in team.watch(code=5)
    (pull,) = forge.pulls()
    assert pull["draft"] and f"has not checked\n\n- {theirs[:10]}" in pull["body"]
    theirs = team.push(BRANCH, {"feature.txt": FEATURE + "by hand\n"})
    team.watch()
    assert not forge.pulls()[0]["draft"] and team.roles() == ONE_JOB
    team.push("main", {"README.md": "Rewritten.\n"}, amend=True)
    team.watch(code=None)
    assert team.tip() == theirs


def test_a_remark_that_asks_for_nothing_leaves_the_pull_request_ready(team, forge):
    pull = team.pull_request()["number"]
    id = forge.review(pull, "Nice, thanks! " + "`" * 4500, "feature.txt", 2)
    team.script({f"executor:review-{id}": [{"say": {"blocked": "It is praise"}}]})
    team.watch()
    ((_, _, reply),) = forge.replies(pull)
    assert "No change was made" in reply and "It is praise" in reply
    assert not forge.pulls()[0]["draft"] and forge.status(team.tip()) == "success"
    assert team.roles()[-2:] == ["executor", "auditor"] and "Nice, thanks!" in team.prompts()[-1]


@only_gitea
def test_a_failure_of_ci_counts_only_while_it_lasts(team, forge):
    team.pull_request()
    tip = team.tip()
    forge.fail_ci(tip, "tests", "timeout")
    team.script({f"executor:ci-{tip[:8]}": [{"say": {"blocked": "A runner timed out"}}]})
    team.watch(code=5)
    forge.call("POST", f"statuses/{tip}", state="success", context="tests")
    team.watch()
    assert not forge.pulls()[0]["draft"]
    forge.fail_ci(tip, "tests", "a real cause")
    team.script(change(f"ci-{tip[:8]}-2", "fix.txt", "Fixed.\n"))
    team.watch()
    assert team.file("fix.txt") == "Fixed.\n"


@only_github
def test_work_goes_on_if_ci_cannot_be_read(team, forge):
    pull, refusal = team.pull_request()["number"], as_json(403, {"message": "Resource not accessible"})
    forge.proxy.disturb = lambda request, answer: (
        refusal if "check-runs" in request.target else answer(request)
    )
    team.script(change(f"review-{forge.review(pull, 'Add a note')}", "note.txt", "A note.\n"))
    team.watch()
    assert team.file("note.txt") == "A note.\n" and "The results of CI cannot be read" in team.state()


@only_gitea
def test_a_resolved_thread_does_not_hide_a_later_one_on_its_line(team, forge):
    pull = team.pull_request()["number"]
    first = forge.review(pull, "Say 2nd as well", "feature.txt", 2)
    team.script(change(f"review-{first}", "feature.txt", FEATURE.replace("second", "second, 2nd")))
    team.watch()

    def resolve_the_first(request, answer):  # Gitea's API cannot resolve a thread.
        reply = answer(request)
        if not re.search(r"reviews/\d+/comments", request.target):
            return reply
        resolved = {"resolver": {"login": "maintainer"}}
        return as_json(200, [one | resolved if one["id"] == first else one for one in json.loads(reply.body)])

    forge.proxy.disturb = resolve_the_first
    second = forge.review(pull, "Use a dash", "feature.txt", 2)
    team.script(change(f"review-{second}", "feature.txt", FEATURE.replace("second", "second - 2nd")))
    team.watch()
    assert "second - 2nd" in team.file("feature.txt") and len(forge.replies(pull)) == 2


@only_gitea
def test_an_organisations_label_counts(lab, gitea_server, forge):
    forge = gitea.Gitea(gitea_server, owner="labels")
    team = Team(lab, forge)
    forge.call("PUT", "collaborators/bot", permission="admin")
    forge.move_label_to_the_organisation()
    team.labelled_issue()
    forge.open_issue("Has no label")
    team.watch()
    assert [pull["head"]["ref"] for pull in forge.pulls()] == [BRANCH]
    forge.proxy.close()


@only_github
def test_a_comment_answers_no_question_that_is_not_shown(team, forge):
    team.script({"executor": [{"say": {"question": "Drop the old table?"}}, WRITE]})
    team.labelled_issue()
    team.watch(code=4)
    forge.unlabel(1)
    team.watch()
    forge.comment(1, "Yes, this is paused until the release")
    forge.label(1)
    team.watch(code=4)
    assert "Drop the old table?" in team.state()


@only_github
def test_only_the_named_patch_is_approved_and_on_the_pull_request_too(team, lab, forge):
    pull = team.pull_request()
    lab.configure(lanes={"human": "note.txt"})
    team.script(change(f"review-{forge.review(pull['number'], 'Add a note')}", "note.txt", "A note.\n"))
    team.watch(code=4)
    calls = team.roles()
    for mistyped in ("`ask-7`", "ask7", "7"):
        forge.comment(1, f"/signoff approve {mistyped}")
    team.watch(code=4)
    assert (team.tip(), team.roles()) == (pull["head"]["sha"], calls)
    forge.comment(pull["number"], "`/signoff approve ask-1`")
    team.watch()
    assert team.file("note.txt") == "A note.\n"


@only_github
def test_a_refused_push_holds_up_only_its_issue(team, lab, forge):
    forge.refuse_pushes_to(BRANCH)
    lab.configure(limits={"rounds": 1})
    team.labelled_issue()
    (issue,) = lab.json("watch", "--once", code=1)["issues"]
    assert issue["state"] == "error" and "rejected" in team.state()
    notes = lab.git("ls-remote", forge.git_url, "refs/notes/signoff")
    team.watch(code=1)
    assert lab.git("ls-remote", forge.git_url, "refs/notes/signoff") == notes
    team.labelled_issue()
    team.watch(code=1)
    assert "ready for review" in team.state(2)


@only_github
def test_a_pull_request_that_is_closed_just_before_a_new_labelling_is_put_away(team, lab, forge):
    forge.close_pull(team.pull_request()["number"])
    next_second()
    forge.unlabel(1)
    forge.label(1)
    team.watch()
    assert len(forge.pulls()) == 2 and len(list(lab.home.glob(".cache/signoff/*/work"))) == 1
    assert lab("status").count("ready for review") == 1


@only_github
def test_a_strangers_issue_pauses_when_the_sandbox_goes(team, lab, forge):
    team.labelled_issue(by="stranger")
    team.watch(code=4)
    lab.configure(sandbox={"kind": "none"})
    calls = team.roles()
    forge.comment(1, "/signoff reject ask-1 Try again")
    assert "no sandbox" in team.watch() and team.roles() == calls


@only_github
def test_markdown_does_not_defeat_the_masking(team, lab, forge):
    forge.token = lab.env["FORGE_TOKEN"] = "ghp_dummy_0123"
    key, hidden = forge.token, "! grep -q  'bob@example\\.org' feature.txt"
    team.script({"executor": [{"say": {"question": "Go?"}}]})
    team.labelled_issue(body=f"It fails with {forge.token}")
    team.watch(code=4)
    lab("--branch", BRANCH, "task", "edit", "work", "--hidden-check", hidden)
    forge.comment(1, f"Go on. Does {hidden} pass?")
    says = f"Add it\n\nWith {key}.\n" + json.dumps({"for_user": [f"Risk: I saw {key}"]})
    team.script({"manager": [CARRY_ON], "executor": [WRITE | {"say": says}]})
    team.watch()
    body = forge.pulls()[0]["body"]
    assert "I saw [masked]" in body and "[a hidden check] pass?" in body
    assert not re.search("dummy|bob", body) and key not in team.prompts()[0]
    assert key not in team.git("log", team.tip())


@only_github
@pytest.mark.parametrize("where", ["tracker", "terminal"])
def test_dropping_a_blocked_task_wakes_a_running_watch(team, lab, forge, where):
    pull = team.pull_request()
    task = f"ci-{team.tip()[:8]}"
    forge.fail_ci(team.tip(), "tests", "timeout")
    lab.configure(tracker={"poll_seconds": 0.3})
    team.script({f"executor:{task}": [held(lab, {"say": {"blocked": "A runner timed out"}})]})
    with lab.start("watch") as process:
        try:
            until(lambda: forge.status(pull["head"]["sha"]) == "pending")
            (lab.shared / "go").touch()
            until(lambda: f"`/signoff drop {task}`" in team.state().replace("\u2060", ""))
            if where == "tracker":
                forge.comment(pull["number"], f"/signoff drop {task}.")
            else:
                lab("--branch", BRANCH, "task", "drop", task)
            until(lambda: "ready for review" in team.state())
        finally:
            process.terminate()
    assert forge.status(team.tip()) == "success"


@only_github
def test_a_token_that_cannot_write_costs_no_call(team, forge):
    refusal = as_json(403, {"message": "Resource not accessible"})
    forge.proxy.disturb = lambda request, answer: (
        refusal if request.method == "POST" and "/issues/" in request.target else answer(request)
    )
    team.labelled_issue()
    assert "the token may lack a right" in team.watch(code=1) and not team.roles()
