"""signoff, installed from its wheel, on projects with real toolchains. Only the model is scripted."""

import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from tests.kit import APPROVE, CARRY_ON, TOUCH, act
from tests.slow.projects import IGNORED, PYTEST, required, run


def assert_ships(lab, *tasks, goal=()):
    """Run with no round to spare, and require verified commits and an untouched checkout."""
    before = lab.checkout_state()
    account = lab("run", *goal, "--rounds", str(len(tasks)), code=None)
    assert lab.statuses() == dict.fromkeys(tasks, "done"), (account, lab.refusals())
    assert lab.code == 0, account
    assert f"{len(tasks)} of {len(tasks)} commit" in lab("verify")
    assert lab.checkout_state() == before


def changed_by_the_last_commit(lab):
    return lab.git("diff", "--name-only", "signoff/work~", "signoff/work").splitlines()


LIBRARIES = {
    ("click", "8.1.8"): {
        "booleans": ("src/click/types.py", '"yes", "y", "on"}', '"yes", "y"}', "test_basic"),
        "colours": (
            "src/click/_compat.py",
            '_ansi_re.sub("", value)',
            '_ansi_re.sub("", value, 1)',
            "test_utils",
        ),
        "tokens": ("src/click/parser.py", "{ctx.token_normalize_func(opt)}", "{opt}", "test_normalization"),
    },
    ("sqlparse", "0.5.3"): {
        "quotes": ("sqlparse/utils.py", "val = val[1:-1]", "val = val[1:]", "test_utils"),
        "width": (
            "sqlparse/filters/tokens.py",
            "inner[:self.width]",
            "inner[:self.width + 1]",
            "test_format",
        ),
        "semicolons": ("sqlparse/__init__.py", "(strip_semicolon=strip_semicolon)", "()", "test_split"),
    },
}
"""For each bug: its file, the right text, the wrong text, and the tests that show it."""


@pytest.mark.parametrize(("name", "version"), LIBRARIES)
def test_a_goal_fixes_three_bugs_in_a_library(supplies, tmp_path, name, version):
    lab, bugs = supplies.library(tmp_path, name, version), LIBRARIES[name, version]
    released, turns, plan = lab.git("rev-parse", "HEAD^{tree}"), {}, []
    for id, (path, right, wrong, tests) in bugs.items():
        source = (lab.root / path).read_text()
        assert source.count(right) == 1
        lab.commit({path: source.replace(right, wrong)})
        turns[f"executor:{id}"] = [{"write": {path: source}}]
        criterion = {"text": f"{tests} passes", "command": f"python -m pytest -q tests/{tests}.py"}
        plan.append({"action": "add", "id": id, "title": f"Fix {id}", "criteria": [criterion]})
    survey = {"run": "python -m pytest -q", "say": {"notes": "Three test files fail."}}
    lab.script(turns | {"auditor:": [survey, APPROVE]}, manager=[act(*plan), CARRY_ON])
    assert_ships(lab, *bugs, goal=["The tests fail since last week. Make them pass again."])
    assert lab.roles() == ["auditor", "manager", *["executor", "auditor"] * 3, "auditor"]
    assert lab.git("rev-parse", "signoff/work^{tree}") == released


def vitest(name, expression, expected):
    return (
        f'import {{ expect, test }} from "vitest";\nimport {{ {name} }} from "./{name}.js";\n\n'
        f'test("{name}", () => {{\n  expect({expression}).toBe({json.dumps(expected)});\n}});\n'
    )


VITE_APP = {
    ".gitignore": "node_modules\ndist\n",
    "package.json": json.dumps(
        {
            "name": "shop",
            "private": True,
            "type": "module",
            "scripts": {"build": "vite build", "test": "vitest"},
            "devDependencies": {"vite": "6.3.5", "vitest": "3.2.4"},
        },
        indent=2,
    ),
    "vite.config.js": (
        'import { defineConfig } from "vite";\n\n'
        'export default defineConfig({\n  test: {\n    include: ["src/**/*.test.js"],\n  },\n});\n'
    ),
    "index.html": '<!doctype html>\n<body></body>\n<script type="module" src="/src/main.js"></script>\n',
    "src/main.js": 'import { total } from "./total.js";\n\ndocument.body.textContent = total([1, 2]);\n',
    "src/total.js": "export const total = (prices) => prices.reduce((sum, price) => sum + price, 0);\n",
    "src/total.test.js": vitest("total", "total([1, 2])", 3),
}


@pytest.fixture
def vite(supplies, tmp_path):
    lab = supplies.lab(tmp_path, "node", "npm", "npx")
    lab.write(VITE_APP)
    cache = f"--cache={supplies.folder / 'npm'}"
    run("npm", "install", "--no-audit", "--no-fund", cache, cwd=lab.root, env=lab.env)
    lab.commit({})
    return lab


def test_a_vite_app_needs_no_setup(vite):
    work = {
        "src/price.js": "export const price = (cents) => `$${(cents / 100).toFixed(2)}`;\n",
        "src/price.test.js": vitest("price", "price(150)", "$1.50"),
    }
    vite.script(executor=[{"write": work, "run": "npm test && npm run build"}])
    check = "npx vitest run src/price.test.js && npm run build"
    vite("task", "add", "Show prices", "--id", "price", "--check", check)
    assert_ships(vite, "price")
    assert changed_by_the_last_commit(vite) == sorted(work)
    assert "2 of 2" in next(found["summary"] for found in vite.findings() if found["check"] == "suite")


def test_a_new_clone_of_a_vite_app_is_installed(supplies, tmp_path):
    lab = supplies.lab(tmp_path, "node", "npm")
    lab.commit(VITE_APP)
    lab.script(executor=[TOUCH])
    lab.simple("a")
    assert "the suite is no worse than the base: 1 of 1" in lab("run")
    assert changed_by_the_last_commit(lab) == ["a.txt"]


def test_a_task_may_add_a_dependency_to_package_json(vite):
    work = {
        "src/size.js": 'import bytes from "bytes";\n\nexport const size = (count) => bytes(count);\n',
        "src/size.test.js": vitest("size", "size(2048)", "2KB"),
    }
    vite.script(executor=[{"write": work, "run": "npm install --no-audit --save-exact bytes@3.1.2"}])
    vite("task", "add", "Show sizes", "--id", "size", "--check", "npm test -- src/size.test.js")
    assert_ships(vite, "size")
    assert changed_by_the_last_commit(vite) == ["package-lock.json", "package.json", *sorted(work)]


def pyproject(*dependencies, more=""):
    return (
        f'[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n'
        f"dependencies = {json.dumps(dependencies)}\n\n"
        '[build-system]\nrequires = ["setuptools==75.8.0"]\nbuild-backend = "setuptools.build_meta"\n\n'
        f"{more}"
    )


def test_a_task_may_add_a_dependency_to_pyproject(supplies, tmp_path):
    lab = supplies.lab(tmp_path, "uv")
    lab.write(
        {
            ".gitignore": IGNORED,
            "pyproject.toml": pyproject(more=f'[dependency-groups]\ndev = ["{PYTEST}"]\n'),
            "src/shop/__init__.py": "NAME = 'shop'\n",
            "tests/test_name.py": "import shop\n\n\ndef test_name():\n    assert shop.NAME == 'shop'\n",
        }
    )
    run("uv", "sync", cwd=lab.root, env=lab.env)
    lab.commit({})
    work = {
        "src/shop/words.py": "import inflection\n\n\ndef many(one):\n    return inflection.pluralize(one)\n",
        "tests/test_words.py": (
            "from shop.words import many\n\n\ndef test_many():\n    assert many('box') == 'boxes'\n"
        ),
    }
    lab.script(executor=[{"write": work, "run": "uv add inflection==0.5.1"}])
    lab.configure(checks={"setup": "uv sync"})
    lab("task", "add", "Plurals", "--id", "plurals", "--check", "uv run pytest -q tests/test_words.py")
    assert_ships(lab, "plurals")
    assert changed_by_the_last_commit(lab) == ["pyproject.toml", *work, "uv.lock"]


def postgres_programs():
    configured = [run("pg_config", "--bindir")] if shutil.which("pg_config") else []
    for folder in (*map(Path, configured), *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)):
        if (folder / "initdb").exists():
            return folder
    pytest.fail("the PostgreSQL server is not installed")


@pytest.fixture
def postgres():
    """The port of a new server on loopback."""
    programs = postgres_programs()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        run(programs / "initdb", "-D", "data", "-U", "shop", "-E", "UTF8", "-A", "trust", "-N", **options)
        settings = f"-F -h 127.0.0.1 -p {port} -k ''"
        run(programs / "pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", settings, **options)
        try:
            yield port
        finally:
            run(programs / "pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate", **options)


SETTINGS = """import os
from pathlib import Path

from dotenv import load_dotenv

load_dotenv(Path(__file__).parent.parent / ".env")
SECRET_KEY = os.environ["SECRET_KEY"]
INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "shop",
        "USER": "shop",
        "HOST": "127.0.0.1",
        "PORT": os.environ["DATABASE_PORT"],
    }
}
"""
MANAGE = """import os

from django.core.management import execute_from_command_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
execute_from_command_line()
"""
MODELS = "from django.db import models\n\n\nclass Item(models.Model):\n    name = models.TextField()\n"
STOCK = """    stock = models.IntegerField(default=0)

    def sell(self):
        Item.objects.filter(pk=self.pk).update(stock=models.F("stock") - 1)
"""


def django_test(*statements):
    head = "from django.test import TestCase\n\nfrom shop.models import Item\n\n\nclass Items(TestCase):\n"
    return head + "    def test_it(self):\n" + "".join(f"        {statement}\n" for statement in statements)


DJANGO_APP = {
    ".gitignore": IGNORED + ".env\n",
    "pyproject.toml": pyproject(
        "django==5.1.4",
        "psycopg[binary]==3.2.3",
        "python-dotenv==1.0.1",
        more='[tool.setuptools]\npackages = ["shop"]\n',
    ),
    "manage.py": MANAGE,
    "shop/__init__.py": "",
    "shop/settings.py": SETTINGS,
    "shop/models.py": MODELS,
    "shop/tests/__init__.py": "",
    "shop/tests/test_items.py": django_test(
        "Item.objects.create(name='tea')", "self.assertEqual(Item.objects.get().name, 'tea')"
    ),
}


def test_a_django_app_is_told_what_to_grant_and_then_ships(supplies, tmp_path, postgres):
    required("bwrap")
    lab = supplies.lab(tmp_path)
    lab.write(DJANGO_APP | {".env": f"SECRET_KEY=only-for-this-test\nDATABASE_PORT={postgres}\n"})
    supplies.install(lab.root / ".venv", "-e", lab.root)
    run(".venv/bin/python", "manage.py", "makemigrations", "shop", cwd=lab.root, env=lab.env)
    lab.commit({})
    test = django_test(
        "Item.objects.create(name='tea', stock=2).sell()", "self.assertEqual(Item.objects.get().stock, 1)"
    )
    work = {"shop/models.py": MODELS + STOCK, "shop/tests/test_stock.py": test}
    lab.script(executor=[{"write": work, "run": "python manage.py makemigrations"}])
    check = "python manage.py test --noinput shop.tests.test_stock"
    lab("task", "add", "Count the stock", "--id", "stock", "--check", check)

    assert 'checks.copy = [".env"]' in " ".join(lab("run", code=1).split())
    lab.configure(checks={"copy": [".env"]})
    assert "checks.network = true" in " ".join(lab("run", code=1).split())
    assert lab.roles() == []

    lab.configure(checks={"network": True})
    leftover = ["-h", "127.0.0.1", "-p", str(postgres), "-U", "shop", "test_shop"]
    run(postgres_programs() / "createdb", *leftover, env=lab.env)
    assert_ships(lab, "stock")
    assert changed_by_the_last_commit(lab) == ["shop/migrations/0002_item_stock.py", *work]


SUMS = "def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a * b\n"
INSTALLS = {
    "a .pth file": ("src/shop", True, "", "__editable__.*.pth"),
    "a finder": ("lib", True, 'packages = ["shop"]\npackage-dir = {shop = "lib"}', "__editable__*finder.py"),
    "a finder for a namespace": (
        "lib",
        False,
        'packages = ["shop"]\npackage-dir = {shop = "lib"}',
        "__editable__*finder.py",
    ),
}


@pytest.mark.parametrize("install", INSTALLS)
def test_an_editable_install_outside_the_checkout_runs_the_candidate(supplies, tmp_path, install):
    package, has_init, layout, pointer = INSTALLS[install]
    lab, venv = supplies.lab(tmp_path), tmp_path / "venv"
    test = "from shop.sums import {0}\n\n\ndef test_{0}():\n    assert {0}(2, 3) == {1}\n"
    lab.commit(
        {
            ".gitignore": IGNORED,
            "pyproject.toml": pyproject(more=f"[tool.setuptools]\n{layout}\n"),
            f"{package}/sums.py": SUMS,
            "tests/test_add.py": test.format("add", 5),
            "tests/test_mul.py": test.format("mul", 6),
        }
        | ({f"{package}/__init__.py": ""} if has_init else {})
    )
    supplies.install(venv, PYTEST, "-e", lab.root)
    assert any(venv.glob(f"lib/*/site-packages/{pointer}"))
    lab.env["PATH"] = f"{venv / 'bin'}{os.pathsep}{lab.env['PATH']}"
    fixed = SUMS.replace("a - b", "a + b")
    attempts = (fixed.replace("a * b", "a + b"), fixed)
    lab.script(executor=[{"write": {f"{package}/sums.py": text}} for text in attempts])
    lab("task", "add", "Fix add", "--id", "add", "--check", "pytest -q tests/test_add.py")

    lab("run", "--rounds", "1", code=3)
    [refusal] = lab.refusals()
    assert "now failed: tests/test_mul.py::test_mul" in refusal["summary"]
    assert_ships(lab, "add")


def test_an_editable_neighbour_and_a_generated_module_reach_the_clone(supplies, tmp_path):
    lab = supplies.lab(tmp_path)
    neighbour = lab.root.with_name(f"{lab.root.name}-utils")
    (neighbour / "src").mkdir(parents=True)
    (neighbour / "pyproject.toml").write_text(pyproject().replace("shop", "utils"))
    (neighbour / "src/utils.py").write_text("FIVE = 5\n")
    lab.commit(
        {
            ".gitignore": IGNORED + "_version.py\n",
            "pyproject.toml": pyproject(),
            "src/shop/__init__.py": "from ._version import VERSION\n",
            "src/shop/_version.py": "VERSION = 1\n",
            "src/shop/sums.py": SUMS,
            "tests/test_sums.py": (
                "import utils\nfrom shop import sums\n\n\n"
                "def test_add():\n    assert sums.add(2, 3) == utils.FIVE\n\n\n"
                "def test_mul():\n    assert sums.mul(1, 5) == utils.FIVE\n"
            ),
        }
    )
    supplies.install(lab.root / ".venv", PYTEST, "-e", lab.root, "-e", neighbour)
    lab.script(executor=[{"write": {"src/shop/sums.py": SUMS.replace("a - b", "a + b")}}])
    lab("task", "add", "Fix add", "--id", "add", "--check", "pytest -q")
    assert 'checks.copy = ["src/shop/_version.py"]' in " ".join(lab("run", code=1).split())
    assert lab.roles() == []
    lab.configure(checks={"copy": ["src/shop/_version.py"]})
    assert_ships(lab, "add")
