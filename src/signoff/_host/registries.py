"""The user's settings for package registries. Only `setup` gets their credentials.

Each process has a new home folder, so without them a private package's name would be looked up in public.
"""

import contextlib
import json
import netrc
import os
import re
from functools import cached_property
from pathlib import Path

from signoff._core.manifests import table_in, toml_table
from signoff._core.secrets import secret_values
from signoff._host.folders import is_inside_without_links, remove, write_atomically
from signoff._host.repo import Repo

_CONFIG_FILES = """
    pip/pip.conf uv/uv.toml pypoetry/config.toml pypoetry/auth.toml go/env
    pnpm/rc pnpm/config.yaml pnpm/auth.ini
""".split()
_MACOS_CONFIG = "Library/Application Support"
_HOME_FILES = """
    .npmrc .yarnrc .yarnrc.yml .pip/pip.conf .m2/settings.xml .m2/settings-security.xml .bundle/config
""".split()
_MOVED_BY = {
    "npm_config_userconfig": ".npmrc",
    "pip_config_file": ".config/pip/pip.conf",
    "goenv": ".config/go/env",
}
"""Variables, in lower case, that name another place for a file."""
_VARIABLES = re.compile(
    r"(?i)(pip|uv|npm_config|pnpm_config|yarn|poetry|cargo|corepack|bundle)_\w+"
    r"|GO(PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|INSECURE|FLAGS)"
)
_ADDRESS = re.compile(
    r"(?im)^\s*(\[\w+\]|((@[\w.-]+:)?registry|(extra[-_])?index[-_]url|GO(PROXY|PRIVATE|NOPROXY|NOSUMDB))\s*=.*"
    r"(\n[ \t]+\w+://.*)*)$"
)
"""A setting that says where a registry is, or a line that starts a section of `pip.conf`."""
_ADDRESS_VARIABLE = re.compile(
    r"(?i)(npm_config|pnpm_config|yarn|yarn_npm|corepack_npm)_registry(_server)?"
    r"|(pip|uv)_(extra_|default_)?index(_url)?"
    r"|cargo_registries_\w+_index|GO(PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|INSECURE|FLAGS)"
)
_ONLY_TO_PUBLISH = re.compile(r"(?i)cargo_registry_token|uv_publish_\w+|poetry_pypi_token_\w+")
_FILES_WITH_ADDRESSES = ("npmrc", "pip.conf", "go/env", "pnpm/rc")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_REFERENCE = re.compile(r"\$\{(?:env\.)?(\w+)\}")
_CREDENTIAL = re.compile(
    r"""(?im)(?:_auth|token|password|authident)\w*["']?\s*[=:]\s*["']?([^\s"'$]+)|<password>([^<$]+)<"""
)
_PROJECT_FILES = (".npmrc", ".yarnrc.yml")


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() and os.access(path, os.R_OK) else ""


def _cargo_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")


def _netrc_file() -> Path:
    return Path(os.environ.get("NETRC") or Path.home() / ".netrc")


def user_files() -> dict[str, Path]:
    """Maps each file's place in a home folder to where this user keeps it."""
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    files = {name: home / name for name in _HOME_FILES}
    files |= {f".config/{name}": config / name for name in _CONFIG_FILES}
    files |= {f"{_MACOS_CONFIG}/{name}": home / _MACOS_CONFIG / name for name in _CONFIG_FILES}
    return files | {
        _MOVED_BY[name.lower()]: Path(os.environ[name]) for name in os.environ if name.lower() in _MOVED_BY
    }


def files_with_credentials(root: Path) -> list[Path]:
    """The files to hide. Those that hold other settings too, which tools read in place, only if need be."""
    mixed = (root / ".npmrc", _cargo_home() / "config.toml", _cargo_home() / "config")
    return [
        *user_files().values(),
        *(_cargo_home() / name for name in ("credentials.toml", "credentials")),
        _netrc_file(),
        *(path for path in mixed if _CREDENTIAL.search(text := _read(path)) or _USER_IN_URL.search(text)),
    ]


class Registries:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    @cached_property
    def _files(self) -> dict[str, str]:
        files = {name: text for name, path in user_files().items() if (text := _read(path))}
        own = _read(self._repo.root / ".npmrc")
        if own and self._repo.git.output_or_none("cat-file", "-e", "HEAD:.npmrc") is None:  # Clones lack it.
            files[".npmrc"] = f"{files.get('.npmrc', '')}\n{own}"
        return files

    @cached_property
    def _project_settings(self) -> str:
        """The registry settings in the user's checkout. An agent's version could name any variable."""
        places = (f"{'*/' * depth}{name}" for depth in (0, 1) for name in _PROJECT_FILES)
        return "\n".join(_read(path) for place in places for path in self._repo.root.glob(place))

    @cached_property
    def _variables(self) -> dict[str, str]:
        referenced = set(_REFERENCE.findall("\n".join([*self._files.values(), self._project_settings])))
        names = (name for name in os.environ if _VARIABLES.fullmatch(name) or name in referenced)
        names = (name for name in names if not _ONLY_TO_PUBLISH.fullmatch(name))
        return {name: os.environ[name] for name in names if name.lower() not in _MOVED_BY} | _cargo_tokens()

    @cached_property
    def _netrc(self) -> str:
        """The entries of `~/.netrc` for the hosts that these settings name. It holds other logins too."""
        named = "\n".join(
            [*self._files.values(), *self._variables.values(), _read(self._repo.root / "pyproject.toml")]
        )
        addresses = "\n".join(re.findall(r"(?im)^.*(?:index|registry|proxy|private|url)\w*\W*[=:].*$", named))
        hosts = set(re.findall(r"[\w.-]+", "\n".join([addresses, *self._variables.values()])))
        with contextlib.suppress(OSError, ValueError, netrc.NetrcParseError):
            logins = netrc.netrc(_netrc_file()).hosts if _netrc_file().is_file() else {}
            return "".join(
                f"machine {host} login {login} password {password}\n"
                for host, (login, _, password) in logins.items()
                if host in hosts and host != "default"
            )
        return ""

    @cached_property
    def secrets(self) -> set[str]:
        texts = list(self._files.values())
        found = ["".join(groups) for text in texts for groups in _CREDENTIAL.findall(text)]
        found += re.findall(r" password (.*)", self._netrc)
        values = {f"TOKEN{number}": value for number, value in enumerate(found)}
        return secret_values(self._variables | values | {"files": "\n".join(texts)})

    def provide_all(self, home: Path) -> dict[str, str]:
        """Write the settings, with their credentials, into a home folder. Returns the variables to add."""
        _write(home, self._files | {".netrc": self._netrc})
        # Java takes its home folder from the system's list of users, and not from HOME.
        return self._variables | {"MAVEN_OPTS": f"-Duser.home={home}"}

    def provide_addresses(self, home: Path) -> dict[str, str]:
        """Like `provide_all`, but only with where the registries are."""
        simple = {name: text for name, text in self._files.items() if name.endswith(_FILES_WITH_ADDRESSES)}
        _write(
            home,
            {name: "".join(map(_without_user, _ADDRESS.finditer(text))) for name, text in simple.items()},
        )
        addresses = {
            name: _USER_IN_URL.sub("", value)
            for name, value in self._variables.items()
            if _ADDRESS_VARIABLE.fullmatch(name)
        }
        # Yarn refuses to run at all if its settings refer to a variable that is not set.
        placeholders = dict.fromkeys(_REFERENCE.findall(self._project_settings), "unset")
        # Maven would refuse a cached file that came from a repository which it is not told of.
        maven = f"-Duser.home={home} -Daether.enhancedLocalRepository.trackingFilename=_untracked"
        return placeholders | addresses | {"MAVEN_OPTS": maven}


def provide_cargo_addresses(cargo_home: Path) -> None:
    """Tell Cargo of the user's registries and mirrors. It finds its downloads by their address."""
    settings = toml_table(_read(_cargo_home() / "config.toml") or _read(_cargo_home() / "config"))
    lines = [
        f"{table}.{json.dumps(name)}.{key} = {json.dumps(_USER_IN_URL.sub('', str(value)))}\n"
        for table in ("registries", "source")
        for name in table_in(settings, table)
        for key, value in table_in(settings, table, name).items()
        if key in ("index", "registry", "replace-with")
    ]
    _write(cargo_home.parent, {f"{cargo_home.name}/config.toml": "".join(lines)})


def _cargo_tokens() -> dict[str, str]:
    """The tokens of private registries. That of crates.io serves only to publish."""
    tokens = {}
    for file in ("config.toml", "credentials", "credentials.toml"):
        registries = table_in(toml_table(_read(_cargo_home() / file)), "registries")
        for name in registries:
            if token := table_in(registries, name).get("token"):
                tokens[f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_TOKEN"] = str(token)
    return tokens


def _without_user(line: re.Match[str]) -> str:
    return f"{_USER_IN_URL.sub('', line[1])}\n"


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = folder / name
        if text and is_inside_without_links(folder, path):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove(path)
            write_atomically(path, text.encode())
