"""What `watch` refuses before it sends a request, and how it keeps agents' text from taking effect."""

import pytest

from signoff._core.config import parse_config
from signoff._tracker.apis.github import addresses
from signoff._tracker.text import inert, inert_in_commit

TOKEN = "dummy-token-0123456789"
TRACKER = {"kind": "gitea", "url": "http://tracker.invalid", "repo": "owner/name", "token_env": "FORGE_TOKEN"}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({}, "has no [tracker]"),
        ({"tracker": TRACKER | {"kind": "gittea"}}, "did you mean 'gitea'"),
        ({"tracker": TRACKER | {"repo": "name"}}, '"owner/name"'),
        ({"tracker": TRACKER | {"repo": "owner/.."}}, '"owner/name"'),
        ({"tracker": TRACKER | {"url": "tracker.invalid"}}, "address of the server"),
        ({"tracker": TRACKER | {"url": "http://tracker.invalid:port"}}, "tracker.url"),
        ({"tracker": TRACKER | {"url": f"http://me:{TOKEN}@tracker.invalid"}}, "no login"),
        ({"tracker": TRACKER | {"token_env": TOKEN}}, "not the key itself"),
        ({"tracker": TRACKER | {"token_env": "fb6c" * 10}}, "not the key itself"),
        ({"tracker": TRACKER | {"token_env": "ghp_" + "Zz" * 18}}, "not the key itself"),
        ({"tracker": TRACKER | {"token_env": "UNSET"}}, "$UNSET is not set"),
        ({"tracker": TRACKER | {"label": "a,b"}}, "must hold no comma"),
        ({"tracker": TRACKER, "checks": {"env": "COPY"}}, "$COPY holds the tracker's token"),
        ({"tracker": TRACKER, "checks": {"copy": ".env"}}, ".env holds the tracker's token"),
    ],
)
def test_bad_settings_are_refused_without_showing_the_token(lab, tables, message):
    lab.env |= {"FORGE_TOKEN": TOKEN, "COPY": f"Bearer {TOKEN}"}
    lab.write({".env": f"TOKEN={TOKEN}\n"})
    lab.script()
    lab.configure(**tables)
    output = lab("watch", "--once", code=2)
    assert message in output and TOKEN not in output


def test_settings_as_people_type_them():
    typed = (
        '[tracker]\nkind = "GitHub"\nrepo = " owner/name.git "\ntoken_env = "T"\nurl = "https://x.invalid/"'
    )
    tracker = parse_config(typed).tracker
    assert (tracker.kind, tracker.repo, tracker.url) == ("github", "owner/name", "https://x.invalid")


@pytest.mark.parametrize(
    ("url", "site", "api"),
    [
        (None, "https://github.com", "https://api.github.com"),
        ("https://api.github.com", "https://github.com", "https://api.github.com"),
        ("https://team.ghe.com", "https://team.ghe.com", "https://api.team.ghe.com"),
        ("https://api.example.com/api/v3", "https://api.example.com", "https://api.example.com/api/v3"),
    ],
)
def test_githubs_addresses(url, site, api):
    assert addresses(url) == (site, api, f"{api.removesuffix('/v3')}/graphql")


@pytest.mark.parametrize(
    "trigger", ["@team", "#1", "!1", "gh-1", "/issues/1", "/pull/1", "/pulls/1", "\n /close"]
)
def test_no_trigger_is_left_and_the_text_reads_the_same(trigger):
    safe = inert(text := f"See `x{' ' * trigger.startswith('gh')}{trigger}`")
    assert trigger not in safe and safe.replace("\u2060", "") == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Closes: owner/name#1", "Closes issue owner/name#1"),
        ("resolved\nhttps://x.invalid/a/b/issues/1", "resolved issue https://x.invalid/a/b/issues/1"),
        ("Reopens !2 [CI skip]", "Reopens issue !2 (CI skip)"),
        ("Fix the prefixes #1 and @property", "Fix the prefixes #1 and @property"),
        ("Fix 1/2 of docs/1.md", "Fix 1/2 of docs/1.md"),
    ],
)
def test_a_commit_closes_no_issue_and_skips_no_ci(text, expected):
    assert inert_in_commit(text) == expected
