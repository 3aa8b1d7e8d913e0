"""Which provider, account and model the user's OpenCode would use.

See https://opencode.ai/docs/config and /docs/models. With no model, OpenCode may choose a free one whose
provider keeps what it is sent (https://opencode.ai/docs/zen#privacy). So signoff always names one, and allows
no other provider.
"""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from signoff._backends.clouds import Cloud, with_aws, with_azure, with_google
from signoff._backends.connection import (
    NO_ACCOUNT,
    Connection,
    ConnectionProblem,
    Login,
    Settings,
    at,
    folder_from,
    host_of,
    json_with_comments,
    matching,
    merged,
    model_named_for,
    read_login,
    read_settings,
    seconds_from_milliseconds,
    table_at,
)
from signoff._core.config import AgentConfig

_CLOUDS: dict[str, Cloud] = {"amazon-bedrock": with_aws, "google-vertex": with_google, "azure": with_azure}
"""By the start of the provider's id."""
_UNUSUAL_KEYS = {
    "google": "GOOGLE_GENERATIVE_AI_API_KEY",
    "github-copilot": "GITHUB_TOKEN",
    "opencode-go": "OPENCODE_API_KEY",
}
_REFERENCE = re.compile(r"\{(env|file):([^}]+)\}")
_NAMES = ("opencode.json", "opencode.jsonc")


def data_folder() -> Path:
    return folder_from("XDG_DATA_HOME", ".local/share") / "opencode"


def config_folder() -> Path:
    return folder_from("XDG_CONFIG_HOME", ".config") / "opencode"


def _weaker_user_files() -> list[Path]:
    """Those that the project's settings win over."""
    named = filter(None, [os.environ.get("OPENCODE_CONFIG")])
    return [*(config_folder() / name for name in ("config.json", *_NAMES)), *map(Path, named)]


def _stronger_user_files() -> list[Path]:
    folders = [Path.home() / ".opencode", *map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG_DIR")]))]
    return [folder / name for folder in folders for name in _NAMES]


def private_files() -> list[Path]:
    """The user's settings, and the files that they take values from, such as a key."""
    files = [path for path in (*_weaker_user_files(), *_stronger_user_files()) if os.path.isfile(path)]
    texts = {path: path.read_text(errors="replace") for path in files if os.access(path, os.R_OK)}
    named = (
        path.parent / os.path.expanduser(name)
        for path, text in texts.items()
        for kind, name in _REFERENCE.findall(text)
        if kind == "file"
    )
    return [*files, *filter(os.path.isfile, named)]


def _layers(checkout: Path) -> list[tuple[Settings, Path]]:
    """Each file's settings and folder, from the weakest to the strongest."""
    project = [folder / name for folder in (checkout, checkout / ".opencode") for name in _NAMES]
    managed = Path("/Library/Application Support" if sys.platform == "darwin" else "/etc", "opencode")
    files = [*_weaker_user_files(), *project, *_stronger_user_files(), *(managed / name for name in _NAMES)]
    layers = [(read_settings(path, json_with_comments), path.parent) for path in files]
    try:
        content = json_with_comments(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError as error:
        raise ConnectionProblem(f"cannot read OPENCODE_CONFIG_CONTENT: {error}") from error
    layers.insert(-len(_NAMES), (table_at(content), checkout))
    return layers


def _filled(value: Any, folder: Path) -> Any:
    """Replace `{env:NAME}` and `{file:PATH}`, which the call could not: it has another home."""

    def content(found: re.Match[str]) -> str:
        if found[1] == "env":
            return os.environ.get(found[2], "")
        if not (path := folder / os.path.expanduser(found[2])).is_file():
            raise ConnectionProblem(f"has settings that name {path}, which is not a file")
        return path.read_text(encoding="utf-8-sig").strip()

    if isinstance(value, dict):
        return {key: _filled(item, folder) for key, item in value.items()}
    return _REFERENCE.sub(content, value) if isinstance(value, str) else value


def _last_used_model() -> str | None:
    """None if an organization's settings may name another. They come from its server."""
    if any(at(entry, "type") == "wellknown" for entry in read_login(data_folder() / "auth.json").values()):
        return None
    match read_login(folder_from("XDG_STATE_HOME", ".local/state") / "opencode/model.json"):
        case {"recent": [{"providerID": str(provider), "modelID": str(model)}, *_]}:
            return f"{provider}/{model}"
    return None


def connect(agent: AgentConfig, checkout: Path) -> Connection:
    if agent.base_url:
        return _custom(agent, agent.base_url)
    layers = _layers(checkout)
    user = merged(*(_filled(settings, folder) for settings, folder in layers))
    usual_agent = table_at(user, "agent", str(user.get("default_agent", "build")))
    chosen = model_named_for(agent) or usual_agent.get("model") or user.get("model")
    model = str(chosen or _last_used_model() or "")
    name, slash, _ = model.partition("/")
    if not slash:
        raise ConnectionProblem(
            'needs a model, as in model = "anthropic/claude-sonnet-5-5". '
            "Without one, OpenCode may send your code to a free model that trains on it"
        )
    if name in (user.get("disabled_providers") or []) or name not in user.get("enabled_providers", [name]):
        raise ConnectionProblem(f"uses the provider {name}, which your OpenCode settings turn off")
    table = table_at(user, "provider", name)
    if agent.api_key_env:
        table = merged(table, {"options": {"apiKey": f"{{env:{agent.api_key_env}}}"}})
    prefix = re.sub(r"\W", "_", name).upper()
    keys = [f"{prefix}_API_KEY", _UNUSUAL_KEYS.get(name, ""), *map(str, table.get("env") or [])]
    in_address = re.findall(r"\$\{(\w+)\}", str(at(table, "options", "baseURL")))
    env = matching("|".join([*map(re.escape, keys), f"{prefix}_BASE_URL", *in_address]), os.environ)
    url = at(table, "options", "baseURL") or env.get(f"{prefix}_BASE_URL")
    connection = Connection(
        provider=name + (f" through {host_of(str(url))}" if url else ""),
        account="an API key" if at(table, "options", "apiKey") or any(map(env.get, keys)) else NO_ACCOUNT,
        model=model,
        env=env,
        settings={"enabled_providers": [name], "provider": {name: table} if table else {}},
    )
    if cloud := next((cloud for start, cloud in _CLOUDS.items() if name.startswith(start)), None):
        connection = cloud(replace(connection, account="cloud credentials"), os.environ)
    # A subscription's login would win over the key that signoff.toml names.
    return connection if agent.api_key_env else _with_login(connection, name)


def _custom(agent: AgentConfig, url: str) -> Connection:
    key = {"apiKey": f"{{env:{agent.api_key_env}}}"} if agent.api_key_env else {}
    model = agent.model or "default"
    table = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, **key}, "models": {model: {}}}
    return Connection(
        provider=host_of(url),
        account="an API key" if key else "no account",
        model=f"custom/{model}",
        settings={"enabled_providers": ["custom"], "provider": {"custom": table}},
    )


def _with_login(connection: Connection, name: str) -> Connection:
    """The call gets this provider's entry, and those that bring an organization's settings."""
    entries = read_login(file := data_folder() / "auth.json")
    keys = [key for key, entry in entries.items() if key == name or at(entry, "type") == "wellknown"]
    if not keys:
        return connection
    accounts = {"oauth": "a subscription", "api": "an API key"}
    login = Login(file, keys, seconds_from_milliseconds(at(entries, name, "expires")))
    return replace(
        connection,
        account=accounts.get(at(entries, name, "type"), "an organization's login"),
        logins={".local/share/opencode/auth.json": login},
    )
