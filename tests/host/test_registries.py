"""The user's registries reach `setup` with their credentials, and others without."""

import pytest

from tests.kit import TOUCH

pytestmark = pytest.mark.slow

TOKEN = "dummy-0123456789"
FILES = {
    ".npmrc": f"@corp:registry=https://npm.invalid/\n//npm.invalid/:_authToken={TOKEN}-npm\nemail=${{GOOGLE_MAIL}}\n",
    ".config/pip/pip.conf": f"[global]\nextra-index-url =\n  https://me:{TOKEN}-pip@pypi.invalid/simple\n",
    ".config/go/env": "GOPRIVATE=git.invalid/corp\n",
    ".netrc": f"machine git.invalid login me password {TOKEN}-go\n"
    "machine bank.invalid login me password other-secret-1\n",
    ".m2/settings.xml": f"<settings><password>{TOKEN}-maven</password></settings>",
    ".cargo/config.toml": f'[registries.corp]\nindex = "sparse+https://me:{TOKEN}@cargo.invalid/"\n',
    ".cargo/credentials.toml": f'[registries.corp]\ntoken = "{TOKEN}-cargo"\n',
}


def test_credentials_reach_setup_alone(lab):
    for name, text in FILES.items():
        (lab.home / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.home / name).write_text(text)
    lab.env |= {"GOOGLE_MAIL": f"{TOKEN}-mail", "POETRY_HTTP_BASIC_MY_REGISTRY": TOKEN}
    files = " ".join(f"{home}/{name}" for home in ("~", lab.home) for name in FILES)
    lab.write({".npmrc": f"//own.invalid/:_authToken={TOKEN}-own\n"})  # Not committed.
    everything = f"(env; cat {files} {lab.root}/.npmrc; grep -rs . $CARGO_HOME) 2>&1 | tr a-z A-Z"
    wanted = " && ".join(
        f"grep -qi {TOKEN}-{kind} ~/seen" for kind in "npm pip go maven cargo mail own".split()
    )
    lab.configure(checks={"setup": f"{everything} > ~/seen; {wanted} && ! grep -qi other-secret ~/seen"})
    lab.script(executor=[{"run": f"{everything} > agent.txt"}])
    lab("task", "add", "A", "--check", f"{everything}; cat agent.txt")
    lab("run")
    [seen] = [found["output"] for found in lab.findings() if found["check"] == "criteria"]
    assert TOKEN.upper() not in seen and "OTHER-SECRET" not in seen and "PERMISSION DENIED" not in seen
    assert all(seen.count(address) == 2 for address in ("NPM.INVALID", "HTTPS://PYPI.INVALID", "GIT.INVALID"))


@pytest.mark.parametrize("sandbox", ["auto", pytest.param("landlock", marks=pytest.mark.slow)])
def test_a_program_in_the_sessions_folder_is_found_and_its_sockets_are_not(lab, sandbox, tmp_path):
    """fnm puts a link to Node there."""
    lab.confine(sandbox)
    session, node = tmp_path / "run", lab.home / "fnm/v22"
    (node / "bin").mkdir(parents=True)
    (node / "tool.sh").write_text("#!/bin/sh\ntest -e a.txt\n")
    (node / "tool.sh").chmod(0o755)
    (node / "bin/tool").symlink_to("../tool.sh")
    (session / "shells").mkdir(parents=True)
    (session / "shells/1").symlink_to(node)
    (session / "bus").write_text("a socket")
    lab.env |= {"XDG_RUNTIME_DIR": str(session), "PATH": f"{session}/shells/1/bin:{lab.env['PATH']}"}
    lab.script(executor=[TOUCH])
    lab("task", "add", "A", "--id", "a", "--check", f'tool && test -z "$(cat {session}/bus)"')
    lab("run", "--rounds", "1")
