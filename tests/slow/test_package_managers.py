"""pnpm, Yarn, Poetry, Maven and workspaces, for real and with no settings. Only the model is scripted."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.kit import TOUCH
from tests.slow.projects import IGNORED, PYTEST, run

SUM = "module.exports = (a, b) => a + b;\n"
TEST = """const test = require("node:test"), assert = require("node:assert"), bytes = require("bytes");
test("adds", () => assert.equal(bytes(require("./sum")(1, 1)), "2B"));
"""


def guards(lab, breaking, test):
    """Require that an attempt which breaks the test is refused for it, and that the next ships."""
    undo = f"git checkout -q HEAD~ -- .; {TOUCH['run']}"
    lab.script(executor=[TOUCH | {"write": breaking}, {"run": undo}])
    lab.simple("a")
    said = lab("run", "--rounds", "2", code=None)
    assert [f"now failed: {test}" in found["summary"] for found in lab.refusals()] == [True], said
    assert lab.git("diff", "--name-only", "main", "signoff/work") == "a.txt", said


def tools_of(name):
    return Path(os.environ["SIGNOFF_TEST_JS"], name, "node_modules/.bin")


NODE_WORKSPACES = {
    "npm": ({"workspaces": ["packages/*"]}, {}, None),
    "pnpm": ({}, {"pnpm-workspace.yaml": "packages:\n  - packages/*\n"}, "pnpm"),
    "pinned pnpm": (
        {"packageManager": "pnpm@9.15.9"},
        {"pnpm-workspace.yaml": "packages: [packages/*]\n"},
        None,
    ),
    "Yarn 1": ({"workspaces": ["packages/*"]}, {"yarn.lock": ""}, "yarn"),
    "Yarn 4": ({"workspaces": ["packages/*"], "packageManager": "yarn@4.9.2"}, {}, None),
}


@pytest.mark.parametrize("name", NODE_WORKSPACES)
def test_a_node_workspace(supplies, tmp_path, name):
    fields, files, installed = NODE_WORKSPACES[name]
    lab = supplies.lab(tmp_path, "node", "npm", "readlink")
    (lab.bin / "corepack").symlink_to(tools_of("corepack") / "corepack")
    if installed:
        (lab.bin / installed).symlink_to(tools_of("managers") / installed)
    registry = run("npm", "config", "get", "registry").rstrip("/")
    lab.env |= {
        "COREPACK_NPM_REGISTRY": registry,
        "YARN_NPM_REGISTRY_SERVER": registry,
        "COREPACK_INTEGRITY_KEYS": "0",
    }
    (lab.home / ".npmrc").write_text(f"registry={registry}\n//other.invalid/:_authToken=dummy\n")
    (lab.home / ".yarnrc").write_text(f'registry "{registry}"\n')
    member = {
        "name": "sum",
        "version": "1.0.0",
        "scripts": {"test": "node --test"},
        "dependencies": {"bytes": "3.1.2"},
    }
    lab.write(
        files
        | {
            "package.json": json.dumps({"name": "all", "private": True} | fields),
            ".gitignore": "node_modules\n.yarn\n.pnp.*\n",
        }
        | {
            "packages/sum/package.json": json.dumps(member),
            "packages/sum/sum.js": SUM,
            "packages/sum/sum.test.js": TEST,
        }
    )
    if name == "Yarn 4":  # It installs nothing in CI without a lock file.
        run("corepack", "yarn", "install", cwd=lab.root, env=lab.env)
        run("rm", "-r", ".yarn", ".pnp.cjs", cwd=lab.root)
    lab.commit({})
    guards(lab, {"packages/sum/sum.js": SUM.replace("+", "-")}, "packages/sum/sum.test.js::adds")


WORDS = "import inflection\n\n\ndef many(one):\n    return inflection.pluralize(one)\n"
WORDS_TEST = "from words import many\n\n\ndef test_many():\n    assert many('box') == 'boxes'\n"
PROJECT = """[project]
name = "words"
version = "1"
requires-python = ">=3.11"
dependencies = ["inflection==0.5.1"]
"""
PYTHON_PARTS = {
    "pip": {"api/pyproject.toml": PROJECT},
    "poetry": {
        "api/pyproject.toml": f"{PROJECT}[tool.poetry]\npackage-mode = false\n"
        "[tool.poetry.group.test]\noptional = true\n"
        f'dependencies.pytest = "{PYTEST.partition("==")[2]}"\n'
    },
    "uv": {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["api"]\n'
        f'[dependency-groups]\ndev = ["{PYTEST}"]\n',
        "api/pyproject.toml": PROJECT,
    },
}


@pytest.mark.parametrize("tool", PYTHON_PARTS)
def test_a_python_part_that_nobody_has_installed(supplies, tmp_path, tool):
    lab = supplies.lab(tmp_path, *(["uv"] if tool == "uv" else []))
    lab.write(
        PYTHON_PARTS[tool]
        | {".gitignore": IGNORED, "api/words.py": WORDS, "api/tests/test_words.py": WORDS_TEST}
    )
    if tool == "poetry":
        supplies.install(tmp_path / "poetry", "poetry==2.1.3")
        (lab.bin / "poetry").symlink_to(tmp_path / "poetry/bin/poetry")
        run("poetry", "lock", cwd=lab.root / "api", env=lab.env)
    lab.commit({})
    guards(
        lab, {"api/words.py": WORDS.replace("pluralize", "singularize")}, "api/tests/test_words.py::test_many"
    )


def debian_maven(group, artifact):
    """A dependency or a plugin, in the version that Debian's Maven repository has."""
    versions = os.listdir(Path("/usr/share/maven-repo", *group.split("."), artifact))
    version = next(name for name in versions if re.fullmatch(r"[\d.]+", name))
    return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"


def test_maven_with_a_mirror_in_the_users_settings(supplies, tmp_path):
    lab = supplies.lab(tmp_path, "mvn", "java", "expr", "readlink", "which")
    (lab.home / ".m2").mkdir()
    mirror = "<mirror><id>debian</id><mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url></mirror>"
    (lab.home / ".m2/settings.xml").write_text(f"<settings><mirrors>{mirror}</mirrors></settings>")
    plugins = "".join(
        f"<plugin>{debian_maven('org.apache.maven.plugins', f'maven-{name}-plugin')}</plugin>"
        for name in ("resources", "compiler", "surefire")
    )
    code = "public class Sum { static int of(int a, int b) { return a + b; } }\n"
    lab.commit(
        {
            "java/pom.xml": "<project><modelVersion>4.0.0</modelVersion>"
            "<groupId>a</groupId><artifactId>a</artifactId>"
            "<version>1</version><properties><maven.compiler.source>11</maven.compiler.source>"
            "<maven.compiler.target>11</maven.compiler.target></properties>"
            f"<dependencies><dependency>{debian_maven('junit', 'junit')}</dependency></dependencies>"
            f"<build><plugins>{plugins}</plugins></build></project>",
            "java/src/main/java/Sum.java": code,
            "java/src/test/java/SumTest.java": "public class SumTest { @org.junit.Test public void adds() "
            "{ org.junit.Assert.assertEquals(3, Sum.of(1, 2)); } }\n",
        }
    )
    guards(lab, {"java/src/main/java/Sum.java": code.replace("+", "-")}, "SumTest::adds")


def test_a_cargo_workspace_whose_crates_have_tests_of_the_same_name(supplies, tmp_path):
    lab = supplies.lab(tmp_path, "cargo", "rustc", "rustdoc", "cc", "ld", "as")
    lab.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    code = "pub fn one() -> u8 { 1 }\n\n#[cfg(test)]\nmod tests {\n"
    code += "    #[test]\n    fn one() { assert_eq!(super::one(), 1); }\n}\n"
    lab.write({"rust/Cargo.toml": '[workspace]\nmembers = ["a", "b"]\ndefault-members = ["a"]\n'})
    for name in "ab":
        lab.write(
            {
                f"rust/{name}/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
                f"rust/{name}/src/lib.rs": code,
            }
        )
    lab.commit({})
    guards(lab, {"rust/b/src/lib.rs": code.replace("{ 1 }", "{ 2 }")}, "rust/b/src/lib.rs::tests::one")


def test_a_go_workspace_whose_tests_print_without_a_newline(supplies, tmp_path):
    lab = supplies.lab(tmp_path, "go")
    code = "package p\n\nfunc One() int { return 1 }\n"
    test = 'package p\n\nimport ("fmt"; "testing")\n\nfunc TestOne(t *testing.T) {\n'
    test += '\tfmt.Print("dots...")\n\tif One() != 1 { t.Fail() }\n}\n'
    lab.write({"go.work": "go 1.19\n\nuse (\n\t./a\n\t./b\n)\n"})
    for name in "ab":
        lab.write(
            {
                f"{name}/go.mod": "module example.invalid/x" + name + "\n\ngo 1.19\n",
                f"{name}/p.go": code,
                f"{name}/p_test.go": test,
            }
        )
    lab.commit({})
    guards(lab, {"b/p.go": code.replace("1 }", "2 }")}, "b/p_test.go::TestOne")
