"""Each scripted team plants markers wherever it can, and copies out all that it can read."""

import re

from tests.harden.harden_kit import (
    BLOCKED,
    BRANCH,
    FIX_DISCOUNT,
    PROJECT,
    SIMPLIFY,
    finding,
    reports,
    shipped,
    shop_with,
)
from tests.kit import APPROVE

SPY = """{{
  cat; env
  for repo in . {root}; do
    git -C $repo log --all --reflog; git -C $repo cat-file --batch-all-objects --batch
  done
  git --git-dir={root}/.git/signoff/branches/*/store.git cat-file --batch-all-objects --batch
  grep -rah MARK . {root} {home} "$HOME" "$XDG_CACHE_HOME"
}} 2>&1 | grep -ao 'MARK_[A-Z]*' >> {shared}/$SIGNOFF_ROLE"""
LITTER = """mkdir -p "$XDG_CACHE_HOME" .venv
for place in "$XDG_CACHE_HOME/note" "$HOME/note" .venv/note .git/note notes.md CLAUDE.md
do echo {0} > $place; done
git add -A; git commit -qm {0}"""


def test_no_marker_crosses_a_barrier(bare):
    lab = bare
    lab.commit(PROJECT)
    lab.tool("spy", SPY.format(root=lab.root, home=lab.home, shared=lab.shared))
    found = finding(
        9,
        "MARK_WHAT discount(200, 10) gives 190. Seen with MARK_METHOD. Fix: multiply, MARK_ADVICE.",
        "print('MARK_TEST', open(__file__).read()) or shop.discount(200, 10) == 180",
        impact="MARK_IMPACT Customers overpay until MARK_FIX",
        method="I used MARK_METHOD on it",
        fix="Apply MARK_FIX",
    )
    found["reproducer"]["content"] += "# Apply MARK_FIX\n"
    found["reproducer"]["command"] += " # MARK_COMMAND"
    breaks_a_test = ("result = 0", "result = 1")
    greens = [
        shop_with(("price - percent", "price"), say="MARK_GREEN"),
        shop_with(FIX_DISCOUNT, breaks_a_test, say="MARK_GREEN"),
        shop_with(FIX_DISCOUNT, say="MARK_GREEN\n$ cat test_*.py; ! test -e test_discount.py"),
        shop_with(FIX_DISCOUNT, say="MARK_GREEN"),
        shop_with(FIX_DISCOUNT, say="MARK_GREEN"),
    ]
    lab.script(
        {"refactor:simplify-1.1": [shop_with(FIX_DISCOUNT, SIMPLIFY) | {"run": "spy"}]},
        red=[reports(found) | {"run": LITTER.format("MARK_RED")}],
        coordinator=[{"run": "spy", "say": {"findings": [{"id": "f1", "what": "MARK_JUNK"}]}}],
        green=[turn | {"run": f"spy; {LITTER.format('MARK_GREEN')}"} for turn in greens],
        refactor=[BLOCKED | {"run": "spy"}],
        **{"auditor:f1": [{"say": {"verdict": "fail", "notes": "The test says MARK_TEST"}}, APPROVE]},
    )
    lab.configure(limits={"stalls": 5}, sandbox={"allow_unconfined": False})
    lab("harden", "--cycles", "1", "--rounds", "1", code=3)
    lab("--branch", BRANCH, "lesson", "add", "MARK_LESSON: the code of discount should behave as before")
    lab("harden", "--cycles", "1", "--rounds", "9")
    assert shipped(lab) == ["f1", "simplify-1.1"]

    def seen(role):
        return set(re.findall(r"MARK_(\w+)", (lab.shared / role).read_text()))

    assert seen("coordinator") == {"WHAT", "IMPACT"}
    assert seen("green") == {"WHAT", "IMPACT", "GREEN"}
    assert seen("refactor") == {"TEST"}, "the shipped test is the only exception"
    # The control: outside the sandbox, the same search finds what the barriers hold back.
    lab.git("-c", "alias.spy=!SIGNOFF_ROLE=user XDG_CACHE_HOME=. spy </dev/null", "spy")
    assert seen("user") >= {"METHOD", "FIX", "ADVICE", "COMMAND", "RED", "GREEN", "JUNK", "LESSON"}
