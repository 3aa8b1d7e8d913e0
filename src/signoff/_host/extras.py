"""The error message for an optional dependency that is not installed."""

import shlex
import sys
from importlib.metadata import distributions
from pathlib import Path

from signoff._core.errors import UsageError


def missing_extra(what: str, package: str, extra: str) -> UsageError:
    """Suggests a command that fits how signoff was installed: a bare `pip` may be another environment's."""
    python = shlex.quote(sys.executable)
    if Path(sys.prefix, "pipx_metadata.json").exists():
        command = f"pipx inject {shlex.quote(Path(sys.prefix).name)} {package}"
    elif any(distributions(name="pip")):
        command = f"{python} -m pip install {package}"
    else:
        command = f"uv pip install --python {python} {package}"
    return UsageError(f"{what} needs {package}, from the extra signoff[{extra}]: {command}")
