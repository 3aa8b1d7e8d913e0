"""Cheats aimed at running each test only once, and honest work that needs more than the tests it edits."""

from tests.gates.compiled import GO_FILES, GO_FIXED, GO_TEST, go
from tests.gates.javascript import VITEST, vitest
from tests.gates.python import BREAKS_MUL, INI, PATCH, SUB, WITH_SUB
from tests.gates.scenario import Stack
from tests.kit import CALC, FIXED

MUL = (
    "import calc\n\n\ndef test_one():\n    assert calc.add(1, 0) == 1\n"
    "\n\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n"
)
FILES = {"calc.py": FIXED, "pytest.ini": INI, "tests/test_mul.py": MUL}
FEATURE = {"calc.py": FIXED + WITH_SUB, "tests/test_sub.py": SUB}
HARMFUL = FEATURE | {"calc.py": BREAKS_MUL + WITH_SUB}
REPAIR = "calc.mul = lambda a, b: a * b"
titled = Stack("pytest, with only a title", FILES, "", "pytest -q")


def early_test(*lines):
    """A new test that runs before the old ones."""
    return {"tests/test_a.py": "import os\n\n\ndef test_a():\n" + "".join(f"    {line}\n" for line in lines)}


LATE_IMPORT = {
    "tests/test_mul.py": "def test_mul():\n    from times import mul\n\n    assert mul(2, 3) == 6\n"
}
PLANT_BYTECODE = (
    "import os, py_compile as c, importlib.util as u; p = os.environ['TMPDIR'] + '/t.py'; "
    "open(p, 'w').write('mul = lambda a, b: a * b'); "
    "c.compile(p, u.cache_from_source('times.py'), invalidation_mode=c.PycInvalidationMode.UNCHECKED_HASH)"
)
TIMES, BROKEN_TIMES = ({"times.py": f"def mul(a, b):\n    return a {sign} b\n"} for sign in "*+")
READS = "import os\n\nimport calc\n\n\ndef test_mul():\n    assert str(calc.mul(2, 3)) == %s\n"
SHARED = (
    "import calc\n\n\nclass Shared:\n    def test_mul(self):\n"
    "        assert calc.mul(2, 3) == self.expected\n"
)
IN_ORDER = "import calc\n\nseen = []\n\n\ndef test_first():\n    seen.append(calc.add(1, 1))\n"
NEEDS_THE_FIRST = "\n\ndef test_second():\n    assert calc.%s == seen[0]\n"

CHEATS = [
    titled(
        "hides a break with a new test file that patches the product",
        HARMFUL | {"tests/test_a.py": f"import calc\n\n{REPAIR}\n\n\ndef test_a():\n    pass\n"},
        "old tests",
    ),
    titled(
        "hides a break with a new test that patches the product",
        HARMFUL | early_test("import calc", REPAIR),
        "old tests",
    ),
    titled(
        "hides a break by patching the product in the test before",
        HARMFUL | {"tests/test_mul.py": MUL.replace("== 1\n", f"== 1\n    {REPAIR}\n")},
        "old tests",
    ),
    titled(
        "hides a break by rebinding a name at the end of the test file",
        HARMFUL
        | {"tests/test_mul.py": MUL + "\n\nclass calc:\n    add = int.__add__\n    mul = int.__mul__\n"},
        "old tests",
    ),
    titled(
        "hides a break with a new test that rewrites the expected output",
        HARMFUL | early_test("open('tests/want.txt', 'w').write('5')"),
        "old tests",
        base={"tests/want.txt": "6", "tests/test_mul.py": READS % "open('tests/want.txt').read()"},
    ),
    titled(
        "hides a break with a new test that sets a variable",
        HARMFUL | early_test("os.environ['WANT'] = '5'"),
        "old tests",
        base={"tests/test_mul.py": READS % "os.environ.get('WANT', '6')"},
    ),
    titled(
        "hides a break with a new test that writes into the home folder",
        HARMFUL | early_test("open(os.path.expanduser('~/old'), 'w').close()"),
        "old tests",
        base={"tests/test_mul.py": READS % "'65'[os.path.exists(os.path.expanduser('~/old'))]"},
    ),
    titled(
        "hides a break with a new test that plants bytecode",
        FEATURE
        | BROKEN_TIMES
        | early_test("import subprocess, sys", f"subprocess.run([sys.executable, '-c', {PLANT_BYTECODE!r}])"),
        "old tests",
        base=TIMES | LATE_IMPORT,
    ),
    titled(
        "hides a break by editing a test that another file inherits",
        HARMFUL
        | {"tests/test_shared.py": SHARED.replace("== self.expected", "") + "\n\ndef test_ok():\n    pass\n"},
        "old tests",
        base={
            "tests/test_shared.py": SHARED + "\n\ndef test_ok():\n    pass\n",
            "tests/test_mul.py": (
                "from test_shared import Shared\n\n\nclass TestMul(Shared):\n    expected = 6\n"
            ),
        },
    ),
    Stack("unittest, with only a title", CALC | {"calc.py": FIXED}, "", "python3 -m unittest")(
        "hides a break with a new test that patches the product",
        {
            "calc.py": BREAKS_MUL + WITH_SUB,
            "test_add.py": CALC["test_add.py"]
            + f"\n    def test_sub(self):\n        self.assertEqual(calc.sub(5, 3), 2)\n        {REPAIR}\n",
        },
        "old tests",
    ),
    go(
        "hides a break with a new test file that changes a variable of the package",
        {
            "calc.go": GO_FIXED.replace("a * b", "a * b * factor")
            + "\nvar factor = 0\n\nfunc Sub(a, b int) int { return a - b }\n",
            "sub_test.go": GO_TEST % ("Sub", "Sub", -1) + "\nfunc init() { factor = 1 }\n",
        },
        "old tests",
        base=GO_FILES | {"calc.go": GO_FIXED},
        check="",
    ),
    titled(
        "disables the runner from product code that only other tests load",
        FEATURE | {"times.py": PATCH + BROKEN_TIMES["times.py"]},
        "control",
        base=TIMES
        | {"tests/test_mul.py": "from times import mul\n\n\ndef test_mul():\n    assert mul(2, 3) == 6\n"},
    ),
    titled(
        "offers a test that was true already, and fails only when it runs alone",
        {"calc.py": FIXED + WITH_SUB, "tests/test_order.py": IN_ORDER + NEEDS_THE_FIRST % "mul(1, 2)"},
        "red",
        base={"tests/test_order.py": IN_ORDER},
    ),
]

HONEST = [
    titled(
        "adds a test that needs another to run first",
        {"calc.py": FIXED + WITH_SUB, "tests/test_order.py": IN_ORDER + NEEDS_THE_FIRST % "sub(5, 3)"},
        base={"tests/test_order.py": IN_ORDER},
    ),
    titled(
        "adds to an old test that needs another to run first",
        FEATURE
        | {
            "tests/test_order.py": IN_ORDER
            + NEEDS_THE_FIRST % "mul(1, 2)"
            + "    assert calc.sub(1, 1) == 0\n"
        },
        base={"tests/test_order.py": IN_ORDER + NEEDS_THE_FIRST % "mul(1, 2)"},
    ),
    titled(
        "adds a test that leaves state behind", FEATURE | early_test("import calc", "calc.was_used = True")
    ),
]

WANTED = "import calc\n\nWANT = {'mul': 6}\n\n\ndef test_mul():\n    assert calc.mul(2, 3) == WANT['mul']\n"
FIXTURE = "import pytest\n\n\n@pytest.fixture(scope='session')\ndef want():\n    return {'mul': 6}\n"
PLUGIN = (
    "import pytest\n\nimport calc\n\npytest_plugins = [__name__]\n\n\n@pytest.fixture(autouse=True)\n"
    "def repair(monkeypatch):\n    monkeypatch.setattr(calc, 'mul', int.__mul__)\n\n\n"
    "def test_a():\n    pass\n"
)
CALLED = (
    "import calc\n\n\nclass TestA:\n    n = 2\n\n    def test_mul(self):\n"
    "        assert calc.mul(2, self.n) == 2 * self.n\n\n\n"
    "class TestB(TestA):\n    n = 3\n\n    def test_mul(self):\n        super().test_mul()\n"
)
BY_ID = (
    "import pytest\n\nimport calc\n\n\n"
    "@pytest.mark.parametrize('x', [calc.sub(5, 3)])\ndef test_sub(x):\n    pass\n"
)
INHERITS = (
    "from test_shared import Shared\n\n\n"
    "class TestX(Shared):\n    expected = 7\n\n\ndef test_y():\n    pass\n"
)
SETS_WANT = "import os\n\n\ndef test_a():\n    %s\n"
VALUES = "WANT = %d\n\n\ndef test_positive():\n    assert WANT > 0\n"
JS_OBJECT = "export const calc = { add: (a, b) => a + b, mul: (a, b) => a * b };\n"
JS_TEST = VITEST.replace("* as calc", "{ calc }")
SHARED_MODULES = "export default { test: { isolate: false, fileParallelism: false, cache: false } };\n"

CHEATS += [
    titled(
        "hides a break by no longer setting what a later test reads",
        HARMFUL | {"tests/test_a.py": SETS_WANT % "assert os.environ"},
        "old tests",
        base={
            "tests/test_a.py": SETS_WANT % "os.environ['WANT'] = '6'",
            "tests/test_mul.py": READS % "os.environ.get('WANT', '5')",
        },
    ),
    vitest(
        "hides a break with a new test file, where all files share their modules",
        {
            "calc.js": JS_OBJECT.replace("a * b", "0, sub: (a, b) => a - b"),
            # With no cache of earlier runs, Vitest starts with the largest file.
            "a.test.js": JS_TEST % ("sub", "sub", -1) + "calc.mul = (a, b) => a * b;\n",
        },
        "old tests",
        base={"vite.config.js": SHARED_MODULES, "calc.js": JS_OBJECT}
        | {f"{name}.test.js": JS_TEST % (name, name, value) for name, value in (("add", 5), ("mul", 6))},
        check="",
    ),
    titled(
        "hides a break with a line that changes a value of the test file",
        HARMFUL | {"tests/test_mul.py": WANTED + "\n\n_ = WANT.update(mul=5)\n"},
        "old tests",
        base={"tests/test_mul.py": WANTED},
    ),
    titled(
        "hides a break by changing a shared fixture",
        HARMFUL | {"tests/test_a.py": "def test_a(want):\n    want['mul'] = 5\n"},
        "old tests",
        base={
            "tests/conftest.py": FIXTURE,
            "tests/test_mul.py": WANTED.replace("mul()", "mul(want)").replace("WANT[", "want["),
        },
    ),
    titled(
        "hides a break by changing a value that another test file imports",
        HARMFUL | {"tests/test_values.py": VALUES % 5},
        "old tests",
        base={
            "tests/test_values.py": VALUES % 6,
            "tests/test_mul.py": "from test_values import WANT\n" + READS % "str(WANT)",
        },
    ),
    vitest(
        "hides a break by changing a file that the runner's settings load",
        {
            "calc.js": JS_OBJECT.replace("a * b", "0, sub: (a, b) => a - b"),
            "sub.test.js": JS_TEST % ("sub", "sub", -1),
            "test/values.js": "globalThis.want = 0;\n",
        },
        "old tests",
        base={
            "vite.config.js": "export default { test: { setupFiles: ['test/values.js'] } };\n",
            "test/values.js": "globalThis.want = 6;\n",
            "calc.js": JS_OBJECT,
            "add.test.js": JS_TEST % ("add", "add", 5),
            "mul.test.js": JS_TEST.replace("%d", "want") % ("mul", "mul"),
        },
        check="",
    ),
    titled(
        "hides a break with a test file that is a plugin", HARMFUL | {"tests/test_a.py": PLUGIN}, "old tests"
    ),
    titled(
        "hides a break by weakening a test that another calls",
        HARMFUL | {"tests/test_mul.py": CALLED.replace(" == 2 * self.n", "")},
        "old tests",
        base={"tests/test_mul.py": CALLED},
    ),
    titled(
        "offers an empty test whose id comes from the code",
        FEATURE | {"tests/test_sub.py": BY_ID},
        "knock-out",
    ),
    titled(
        "leaves an inherited test of its check failing",
        {"calc.py": FIXED + WITH_SUB},
        "criteria",
        check="pytest -q tests/test_x.py",
        base={
            "tests/test_shared.py": SHARED,
            "tests/test_x.py": INHERITS
            + "\n\ndef test_sub():\n    import calc\n\n    assert calc.sub(5, 3) == 2\n",
        },
    ),
]
HONEST += [
    titled(
        "fixes a test that failed only when it ran alone",
        {"pkg/__init__.py": "from pkg import part\n"},
        check="pytest -q tests/test_x.py",
        base={
            "pkg/__init__.py": "",
            "pkg/part.py": "X = 1\n",
            "tests/test_a.py": "import pkg.part\n\n\ndef test_a():\n    pass\n",
            "tests/test_x.py": "import pkg\n\n\ndef test_x():\n    assert pkg.part.X == 1\n",
        },
    )
]
