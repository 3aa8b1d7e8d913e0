"""Which provider, account and model the user's Claude Code would use.

See https://code.claude.com/docs/en/settings, /third-party-integrations and /authentication.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from signoff._backends.clouds import Cloud, with_aws, with_azure, with_google
from signoff._backends.connection import (
    NO_ACCOUNT,
    Connection,
    ConnectionProblem,
    Helper,
    Login,
    Settings,
    at,
    folder_from,
    host_of,
    matching,
    merged,
    model_named_for,
    option_in,
    options_of,
    read_login,
    read_settings,
    seconds_from_milliseconds,
    table_at,
)
from signoff._core.config import AgentConfig

KEYCHAIN = "the login in the macOS keychain"
_CLOUDS: dict[str, tuple[str, Cloud]] = {
    "BEDROCK": ("Amazon Bedrock", with_aws),
    "FOUNDRY": ("Microsoft Foundry", with_azure),
    "ANTHROPIC_AWS": ("Anthropic on AWS", with_aws),
    "ANTHROPIC_GOOGLE_CLOUD": ("Anthropic on Google Cloud", with_google),
    "MANTLE": ("Amazon Bedrock (Mantle)", with_aws),
    "VERTEX": ("Google Vertex AI", with_google),
}
"""By the end of the variable CLAUDE_CODE_USE_* that chooses it. The first that is set wins."""
_PASSED = (
    r"ANTHROPIC_(?!ADMIN)\w+|VERTEX_REGION_\w+|CLOUD_ML_REGION|DISABLE_PROMPT_CACHING\w*|API_TIMEOUT_MS"
    r"|CLAUDE_CODE_(OAUTH_TOKEN|SKIP_\w+_AUTH|CLIENT_\w+|CERT_STORE|API_KEY_HELPER_TTL_MS|SUBAGENT_MODEL"
    rf"|MAX_OUTPUT_TOKENS|DISABLE_EXPERIMENTAL_BETAS|USE_({'|'.join(_CLOUDS)}))"
    r"|MAX_THINKING_TOKENS|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY|(https?|no)_proxy"
)
_CANNOT_BE_PASSED = r"ANTHROPIC_PROFILE|CLAUDE_CODE_(USE_GATEWAY|(OAUTH_TOKEN|API_KEY)_FILE_DESCRIPTOR)"
_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_PASSED_SETTINGS = ("model", "modelOverrides", "availableModels", "forceLoginMethod", "forceLoginOrgUUID")


def config_folder() -> Path:
    return folder_from("CLAUDE_CONFIG_DIR", ".claude")


def global_config() -> Path:
    return folder_from("CLAUDE_CONFIG_DIR", ".") / ".claude.json"


def login_file() -> Path:
    moved = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
    return (folder_from(moved, ".claude") if moved in os.environ else config_folder()) / ".credentials.json"


def _settings_in_options(agent: AgentConfig, checkout: Path) -> Settings:
    """`--settings` takes JSON or the path of a file."""
    if not (given := option_in(options_of(agent), "--settings")):
        return {}
    if given[-1].lstrip().startswith("{"):
        return table_at(json.loads(given[-1]))
    if not (path := checkout / Path(given[-1]).expanduser()).is_file():
        raise ConnectionProblem(f"names settings, but there is no file {path}")
    return read_settings(path)


def variables_in_settings(checkout: Path) -> dict[str, str]:
    return matching(".*", table_at(_settings(checkout, {}), "env"))


def _settings(checkout: Path, in_options: Settings) -> Settings:
    root = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
    managed = [Path(root, "managed-settings.json"), *sorted(Path(root).glob("managed-settings.d/*.json"))]
    project = [checkout / ".claude/settings.json", checkout / ".claude/settings.local.json"]
    weaker = map(read_settings, [config_folder() / "settings.json", *project])
    return merged(*weaker, in_options, *map(read_settings, managed))


def connect(agent: AgentConfig, checkout: Path) -> Connection:
    in_options = _settings_in_options(agent, checkout)
    settings, state = _settings(checkout, in_options), read_settings(global_config())
    # A variable in the settings wins over the shell's.
    variables = matching(".*", {**os.environ, **table_at(state, "env"), **table_at(settings, "env")})
    env = matching(_PASSED, variables)
    connection = Connection(
        model=model_named_for(agent) or env.get("ANTHROPIC_MODEL") or settings.get("model"),
        settings=in_options | {key: settings[key] for key in _PASSED_SETTINGS if key in settings},
    )
    cloud = next((name for name in _CLOUDS if _is_on(env.get(f"CLAUDE_CODE_USE_{name}"))), None)
    if agent.base_url or agent.api_key_env:
        cloud = None
        if agent.base_url and host_of(env.get("ANTHROPIC_BASE_URL") or agent.base_url) != host_of(
            agent.base_url
        ):
            return _for_another_host(connection, agent, env)
        env = _as_signoff_toml_says(agent, env)
    elif settings.get("forceLoginMethod") == "gateway":
        raise ConnectionProblem("signs in through a gateway, which signoff cannot pass on; set api_key_env")
    elif names := [name for name, value in matching(_CANNOT_BE_PASSED, variables).items() if value]:
        raise ConnectionProblem(f"signs in through {names[0]}, which signoff cannot pass on; set api_key_env")
    if not cloud:
        provider = host_of(env["ANTHROPIC_BASE_URL"]) if env.get("ANTHROPIC_BASE_URL") else "Anthropic"
        return _with_account(replace(connection, provider=provider, env=env), settings, state, checkout)
    provider, with_credentials = _CLOUDS[cloud]
    env = {name: value for name, value in env.items() if name not in _KEYS[1:]}
    url = env.get(f"ANTHROPIC_{cloud.removeprefix('ANTHROPIC_')}_BASE_URL")
    helpers = ["apiKeyHelper", *(["awsCredentialExport"] if with_credentials is with_aws else [])]
    connection = replace(
        connection,
        provider=provider + (f" through {host_of(url)}" if url else ""),
        account="cloud credentials",
        env=env,
        helpers=_helpers(settings, env, checkout, *helpers),
    )
    return with_credentials(connection, variables)


def _is_on(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true", "yes", "on")


def _for_another_host(connection: Connection, agent: AgentConfig, env: dict[str, str]) -> Connection:
    """The user's credentials are meant for the address in their settings, so `base_url` gets none of them."""
    withheld = {"ANTHROPIC_CUSTOM_HEADERS", *_KEYS} - set(agent.env)
    env = _as_signoff_toml_says(agent, {name: value for name, value in env.items() if name not in withheld})
    account = "an API key" if any(map(env.get, _KEYS)) else NO_ACCOUNT
    return replace(connection, provider=host_of(env["ANTHROPIC_BASE_URL"]), account=account, env=env)


def _as_signoff_toml_says(agent: AgentConfig, env: dict[str, str]) -> dict[str, str]:
    dropped = {
        *matching(r"CLAUDE_CODE_USE_\w+|ANTHROPIC_PROFILE", env),
        *(_KEYS if agent.api_key_env else ()),
    }
    own = {"ANTHROPIC_BASE_URL": agent.base_url, "ANTHROPIC_API_KEY": os.environ.get(agent.api_key_env or "")}
    return {name: value for name, value in env.items() if name not in dropped} | {
        name: value for name, value in own.items() if value
    }


def _helpers(settings: Settings, env: Mapping[str, str], checkout: Path, *names: str) -> dict[str, Helper]:
    milliseconds = env.get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS", "")
    seconds = int(milliseconds) / 1000 if milliseconds.isdecimal() else Helper.seconds
    commands = {name: str(settings[name]) for name in names if settings.get(name)}
    return {name: Helper(["/bin/sh", "-c", text], seconds, str(checkout)) for name, text in commands.items()}


def _with_account(connection: Connection, settings: Settings, state: Settings, checkout: Path) -> Connection:
    """The login is copied only if nothing ranks above it, so that a refused key cannot fall back to it."""
    env, login = connection.env, at(read_login(login_file()), "claudeAiOauth")
    if name := next(filter(env.get, _KEYS[:2]), None):
        return replace(
            connection, account="an API key" if name == "ANTHROPIC_API_KEY" else f"the token in {name}"
        )
    if helpers := _helpers(settings, env, checkout, "apiKeyHelper"):
        return replace(connection, account="a key from apiKeyHelper", helpers=helpers)
    if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return replace(connection, account="a subscription's token")
    if env.get("ANTHROPIC_FEDERATION_RULE_ID"):
        return replace(connection, account="a workload identity")
    if key := not login and state.get("primaryApiKey"):
        return replace(connection, account="a Console login", env={**env, "ANTHROPIC_API_KEY": str(key)})
    if login_file().is_file():
        plan, expires = at(login, "subscriptionType"), seconds_from_milliseconds(at(login, "expiresAt"))
        logins = {".claude/.credentials.json": Login(login_file(), expires=expires)}
        return replace(connection, account=f"a {f'{plan} ' if plan else ''}subscription", logins=logins)
    return replace(connection, account=KEYCHAIN if sys.platform == "darwin" else NO_ACCOUNT)
