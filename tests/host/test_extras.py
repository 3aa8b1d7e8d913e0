"""The command that installs a missing extra."""

import sys

from signoff._host import extras


def test_the_command_reaches_the_environment_that_signoff_is_in(tmp_path, monkeypatch):
    def advice():
        return str(extras.missing_extra("plotting", "matplotlib", "lab"))

    prefix = tmp_path / "signoff"
    prefix.mkdir()
    monkeypatch.setattr(sys, "prefix", str(prefix))
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    monkeypatch.setattr(sys, "path", [str(prefix)])
    assert advice().endswith("signoff[lab]: uv pip install --python '/my tools/python' matplotlib")
    (prefix / "pip-1.dist-info").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path), f"{prefix}/"])  # The first listing is cached.
    assert advice().endswith(": '/my tools/python' -m pip install matplotlib")
    (prefix / "pipx_metadata.json").touch()
    assert advice().endswith(": pipx inject signoff matplotlib")
