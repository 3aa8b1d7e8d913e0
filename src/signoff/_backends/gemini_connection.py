"""Which provider, account and model the user's Gemini CLI would use.

See https://geminicli.com/docs/get-started/authentication, and `validateNonInteractiveAuth` in its source.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

from signoff._backends.clouds import with_google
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
    read_settings,
    variables_in,
)
from signoff._core.config import AgentConfig

_PASSED = (
    r"GEMINI_(MODEL|CLI_CUSTOM_HEADERS|API_KEY_AUTH_MECHANISM|CLI_SYSTEM_\w+_PATH)|CODE_ASSIST_ENDPOINT"
    r"|GOOGLE_(CLOUD_\w+|GENAI_API_VERSION|(GEMINI|VERTEX)_BASE_URL)"
)
_KEY, _LOGIN, _VERTEX, _MACHINE = (
    "gemini-api-key",
    "oauth-personal",
    "vertex-ai",
    "compute-default-credentials",
)
_TYPES_BY_SWITCH = {"GOOGLE_GENAI_USE_GCA": _LOGIN, "GOOGLE_GENAI_USE_VERTEXAI": _VERTEX}


def config_folder() -> Path:
    return folder_from("GEMINI_CLI_HOME", ".") / ".gemini"


def _settings(checkout: Path) -> Settings:
    system = Path("/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli")
    last = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or system / "settings.json")
    first = Path(os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or last.with_name("system-defaults.json"))
    files = [first, config_folder() / "settings.json", checkout / ".gemini/settings.json", last]
    return merged(*(read_settings(path, json_with_comments) for path in files))


def own_variables(checkout: Path) -> dict[str, str]:
    """It reads only the first `.env` file that it finds."""
    settings = _settings(checkout)
    names = [".gemini/.env", *([] if at(settings, "advanced", "ignoreLocalEnv") else [".env"])]
    files = [folder / name for folder in (checkout, *checkout.parents) for name in names]
    files += [config_folder() / ".env", config_folder().with_name(".env")]
    found = next(filter(os.path.isfile, files), None)
    return read_settings(found, variables_in) if found else {}


def _type_of_account(settings: Settings, variables: dict[str, str]) -> str:
    # Google's own guides write `True`.
    switched_on = (
        kind for name, kind in _TYPES_BY_SWITCH.items() if variables.get(name, "").lower() == "true"
    )
    chosen = at(settings, "security", "auth", "selectedType") or next(switched_on, None)
    enforced = at(settings, "security", "auth", "enforcedType")
    if chosen and enforced and chosen != enforced:
        raise ConnectionProblem(f"signs in with {chosen}, but its settings allow only {enforced}")
    if chosen := chosen or enforced:
        return {"gateway": _KEY, "cloud-shell": _MACHINE}.get(str(chosen), str(chosen))
    if variables.get("GEMINI_API_KEY") or variables.get("GOOGLE_GEMINI_BASE_URL"):
        return _KEY
    if "true" in (variables.get("CLOUD_SHELL"), variables.get("GEMINI_CLI_USE_COMPUTE_ADC")):
        return _MACHINE
    return _LOGIN if (config_folder() / "oauth_creds.json").exists() else _KEY


def connect(agent: AgentConfig, checkout: Path) -> Connection:
    settings = _settings(checkout)
    variables = {**own_variables(checkout), **os.environ}
    kind = _KEY if agent.base_url or agent.api_key_env else _type_of_account(settings, variables)
    env = matching(_PASSED, variables) | (
        {"GOOGLE_GEMINI_BASE_URL": agent.base_url} if agent.base_url else {}
    )
    connection = Connection(
        model=model_named_for(agent) or env.get("GEMINI_MODEL") or at(settings, "model", "name"),
        env=env,
        settings={"security": {"auth": {"selectedType": kind}}},
    )
    if kind == _KEY:
        key, url = variables.get(agent.api_key_env or "GEMINI_API_KEY"), env.get("GOOGLE_GEMINI_BASE_URL")
        stored = config_folder() / "gemini-credentials.json"
        return replace(
            connection,
            provider=host_of(url) if url else "the Gemini API",
            account="an API key" if key or stored.exists() else NO_ACCOUNT,
            env=env | ({"GEMINI_API_KEY": key} if key else {}),
            files={} if key else {f".gemini/{stored.name}": stored},
        )
    if kind == _LOGIN:
        login = config_folder() / "oauth_creds.json"
        account = "a Google login" if login.exists() else NO_ACCOUNT
        logins = {f".gemini/{login.name}": Login(login)}
        return replace(connection, provider="Gemini Code Assist", account=account, logins=logins)
    if kind not in (_VERTEX, _MACHINE):
        raise ConnectionProblem(f"signs in with {kind}, which signoff cannot pass on; set api_key_env")
    url, key_env = env.get("GOOGLE_VERTEX_BASE_URL"), matching("GOOGLE_API_KEY", variables)
    vertex = "Google Vertex AI" + (f" through {host_of(url)}" if url else "")
    connection = replace(
        connection,
        provider=vertex if kind == _VERTEX else "Gemini Code Assist",
        account="an API key" if key_env and kind == _VERTEX else "cloud credentials",
        env=env | key_env,
    )
    return with_google(connection, variables)
