"""A small project with bugs that its suite misses, and the turns of scripted teams."""

import contextlib
import sqlite3

BRANCH = "autoresearch/improve"
BOARD = ".git/signoff/branches/autoresearch%2Fimprove"
NOTHING = {"say": {"findings": []}}
BLOCKED = {"say": {"blocked": "Nothing is left to do."}}

SHOP = """\
def total(prices):
    result = 0
    for price in prices:
        result = result + price
    return result


def discount(price, percent):
    return price - percent


def shipping(weight):
    return 5 if weight < 10 else 9


def unique(items):
    return [item for index, item in enumerate(items) if item not in items[:index]]
"""
FIX_DISCOUNT = ("price - percent", "price - price * percent / 100")
SIMPLIFY = (SHOP[SHOP.index("    result = 0") : SHOP.index("\n\n\ndef discount")], "    return sum(prices)")


def unit(*assertions):
    tests = "".join(
        f"\n    def test_{n}(self):\n        assert {text}\n" for n, text in enumerate(assertions)
    )
    return f"import unittest\n\nimport shop\n\n\nclass Shop(unittest.TestCase):{tests}"


PROJECT = {
    "shop.py": SHOP,
    "test_shop.py": unit(
        "shop.total([1, 2]) == 3", "shop.total([]) == 0", "shop.unique([2, 1, 2]) == [2, 1]"
    ),
}


def finding(line, what, assertion=None, *, name="test_discount", **fields):
    reproducer = assertion and {
        "path": f"{name}.py",
        "content": unit(assertion),
        "command": f"python3 -m unittest {name}",
    }
    said = {"path": "shop.py", "line": line, "what": what, "impact": "Customers pay the wrong sum."}
    return said | {"method": "", "fix": "", "reproducer": reproducer} | fields


DISCOUNT = finding(9, "discount(200, 10) gives 190, not 180.", "shop.discount(200, 10) == 180")


def reports(*findings):
    return {"say": {"findings": list(findings)}}


def shop_with(*changes, say="Scripted change"):
    """A turn that writes shop.py with these replacements."""
    text = SHOP
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return {"write": {"shop.py": text}, "say": say}


def sql(lab, query, *values):
    with contextlib.closing(sqlite3.connect(lab.root / BOARD / "journal.db", timeout=30)) as db:
        return db.execute(query, values).fetchall()


def roles(lab):
    return [role for (role,) in sql(lab, "SELECT role FROM calls ORDER BY id")]


def prompts(lab, role):
    ids = sql(lab, "SELECT id FROM calls WHERE role = ? ORDER BY id", role)
    return [(lab.root / BOARD / f"calls/{id}/stdin").read_text() for (id,) in ids]


def shipped(lab):
    """The task behind each commit on the branch, oldest first."""
    subjects = lab.git("log", "--reverse", "--format=%s", f"main..{BRANCH}").splitlines()
    return [subject.partition(":")[0] for subject in subjects]


def outcomes(report):
    """Each finding's state, and each task's status, with the reason."""
    tasks = {task["id"]: f"{task['status']}: {task['reason']}" for task in report["tasks"]}
    return tasks | {flaw["id"]: f"{flaw['state']}: {flaw['reason']}" for flaw in report["findings"]}
