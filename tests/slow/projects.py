"""Real projects in a lab, run by a signoff that was installed from its wheel."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.kit import Lab

PYTHON = os.path.realpath(sys.executable)
PYTEST = "pytest==8.3.5"
IGNORED = ".venv/\n__pycache__/\n*.egg-info/\n.pytest_cache/\n"
REGISTRY_SETTINGS = """SSL_CERT_FILE PIP_CERT NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE PIP_INDEX_URL
    UV_DEFAULT_INDEX npm_config_registry HTTPS_PROXY https_proxy NO_PROXY no_proxy""".split()


def required(program):
    found = shutil.which(program)
    assert found, f"{program} is not on PATH"
    return found


def run(*argv, **options):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv}\n{done.stdout}\n{done.stderr}"
    return done.stdout.strip()


class Supplies:
    """The installed wheel, and the downloads that labs share."""

    def __init__(self, folder):
        self.folder, self.uv = Path(folder).resolve(), required("uv")
        self.bin = self.folder / "signoff/bin"
        if not (self.bin / "signoff").exists():
            run(self.uv, "build", "--wheel", "--out-dir", self.folder, Path(__file__).parents[2])
            self.install(self.bin.parent, *self.folder.glob("*.whl"))

    def install(self, venv, *requirements):
        if not venv.exists():
            run(self.uv, "venv", "--no-project", "--python", PYTHON, venv)
        options = ["--python", venv, "--link-mode=copy", "--compile-bytecode"]
        run(self.uv, "pip", "install", *options, *requirements, cwd=self.folder)

    def release(self, name, version):
        """The folder of an unpacked sdist."""
        folder = self.folder / f"{name}-{version}"
        if not folder.exists():
            options = ["--no-deps", "--no-binary", name, "--dest", folder]
            run(self.uv, "tool", "run", "--python", PYTHON, "pip", "download", *options, f"{name}=={version}")
            with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
                archive.extractall(folder / "unpacked", filter="data")
        return next((folder / "unpacked").iterdir())

    def lab(self, folder, *programs):
        """A lab whose PATH leads to no package of signoff's own development."""
        lab = Lab(folder, program=[str(self.bin / "signoff")])
        (lab.bin / "pytest").unlink()
        for name in ("python", "python3"):
            lab.tool(name, f'exec "{PYTHON}" "$@"')
        lab.offer(*filter(required, programs))
        lab.env["PATH"] = str(lab.bin)
        lab.env |= {name: os.environ[name] for name in REGISTRY_SETTINGS if name in os.environ}
        return lab

    def library(self, folder, name, version, *requirements):
        """A lab that holds a release, installed in editable mode in an ignored `.venv`."""
        lab = self.lab(folder)
        shutil.copytree(self.release(name, version), lab.root, dirs_exist_ok=True)
        lab.commit({".gitignore": IGNORED})
        self.install(lab.root / ".venv", PYTEST, *requirements, "-e", lab.root)
        return lab
