"""Which provider, account and model the user's Codex would use.

See https://developers.openai.com/codex/config-reference, and `resolve_provider_auth` in
https://github.com/openai/codex/blob/main/codex-rs/model-provider/src/auth.rs.
"""

import base64
import json
import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from signoff._backends.clouds import with_aws, with_google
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
    table_at,
    variables_in,
)
from signoff._core.config import AgentConfig

PROFILE_OPTIONS = ("-p", "--profile")
_PASSED_SETTINGS = """
    model model_provider openai_base_url chatgpt_base_url forced_login_method forced_chatgpt_workspace_id
    oss_provider model_reasoning_effort model_context_window model_catalog_json service_tier
""".split()
_PASSED = (
    r"OPENAI_(ORGANIZATION|PROJECT|FEDERATION_\w+|IDENTITY_\w+)"
    r"|CODEX_(CA_CERTIFICATE|OSS_\w+|REFRESH_TOKEN_URL_OVERRIDE)"
)
_OPENAI_KEYS = ("OPENAI_API_KEY", "CODEX_API_KEY")
_LOCAL_PROVIDERS = ("ollama", "lmstudio")


def config_folder() -> Path:
    return folder_from("CODEX_HOME", ".codex")


def own_variables() -> dict[str, str]:
    return read_settings(config_folder() / ".env", variables_in)


def _override(text: str) -> Settings:
    """One `-c KEY=VALUE`. A value that is not TOML is text."""
    key, _, value = text.partition("=")
    try:
        return tomllib.loads(text)
    except ValueError:
        return tomllib.loads(f"{key}={json.dumps(value.strip(), ensure_ascii=False)}")


def _settings(agent: AgentConfig, checkout: Path) -> Settings:
    folder, options = config_folder(), options_of(agent)
    profiles = [folder / f"{name}.config.toml" for name in option_in(options, *PROFILE_OPTIONS)]
    if missing := [path for path in profiles if not path.is_file()]:
        raise ConnectionProblem(f"names a profile, but there is no file {missing[0]}")
    files = [Path("/etc/codex/config.toml"), folder / "config.toml", *profiles]
    user = merged(*(read_settings(path, tomllib.loads) for path in files))
    is_trusted = at(user, "projects", str(checkout), "trust_level") == "trusted"
    project = read_settings(checkout / ".codex/config.toml", tomllib.loads) if is_trusted else {}
    return merged(
        user,
        table_at(user, "profiles", str(user.get("profile"))),  # Older versions chose a profile so.
        {key: value for key, value in project.items() if key in ("model", "model_reasoning_effort")},
        *map(_override, option_in(options, "-c", "--config")),
        read_settings(Path("/etc/codex/managed_config.toml"), tomllib.loads),
    )


def _as_signoff_toml_says(agent: AgentConfig, user: Settings) -> Settings:
    """The user's settings, with the provider that `base_url`, `api_key_env` or `--oss` chooses."""
    name, key, options = str(user.get("model_provider", "openai")), agent.api_key_env, options_of(agent)
    if "--oss" in options:
        if not (local := option_in(options, "--local-provider") or user.get("oss_provider")):
            raise ConnectionProblem("has --oss, but neither --local-provider nor oss_provider")
        return user | {"model_provider": local[-1] if isinstance(local, list) else local}
    is_usual = name == "openai" and "openai_base_url" not in user
    if url := agent.base_url or (is_usual and os.environ.get("OPENAI_BASE_URL")):
        custom = {"name": "custom", "base_url": url, "env_key": key or "OPENAI_API_KEY"}
        retries = {"wire_api": "responses", "request_max_retries": 1, "stream_max_retries": 1}
        of_the_model = {k: value for k, value in user.items() if k.startswith("model") and name == "openai"}
        return of_the_model | {"model_provider": "custom", "model_providers": {"custom": custom | retries}}
    if not key or name == "openai":
        return user
    if key in _OPENAI_KEYS and key != at(user, "model_providers", name, "env_key"):
        return {"model_provider": "openai"}
    return merged(user, {"model_providers": {name: {"env_key": key}}})


def connect(agent: AgentConfig, checkout: Path) -> Connection:
    user = _as_signoff_toml_says(agent, _settings(agent, checkout))
    variables, name = {**os.environ, **own_variables()}, str(user.get("model_provider", "openai"))
    settings = {key: user[key] for key in _PASSED_SETTINGS if key in user}
    table = table_at(user, "model_providers", name)
    url = table.get("base_url") or (name == "openai" and user.get("openai_base_url"))
    connection = Connection(
        provider=host_of(str(url)) if url else "OpenAI" if name == "openai" else name,
        model=model_named_for(agent) or user.get("model"),
        env=matching(_PASSED, variables),
        settings=settings,
    )
    if name != "openai":
        connection = _with_provider(connection, name, table, variables)
    if connection.account:
        return connection
    if name != "openai" and not table.get("requires_openai_auth"):
        return replace(connection, account="no account")
    return _with_openai_account(connection, agent, user, variables)


def _with_provider(
    connection: Connection, name: str, table: Settings, variables: dict[str, str]
) -> Connection:
    """Pass on the provider's table. Its secrets go into variables, since a command line is public."""
    is_aws = name.startswith("amazon-bedrock") or "aws" in table
    is_google = "vertex" in name and not table.get("name")
    if not (table or is_aws or is_google or name in _LOCAL_PROVIDERS):
        raise ConnectionProblem(f"uses the provider {name}, which its settings do not define")
    if "gateway_oauth" in table:
        raise ConnectionProblem(f"signs in to {name} with gateway_oauth, which signoff cannot pass on")
    table, env, helpers = dict(table), dict(connection.env), {}
    named = [table.get("env_key"), *table_at(table, "env_http_headers").values()]
    env |= {variable: variables[variable] for variable in map(str, named) if variable in variables}
    if (key := table.get("env_key")) and not env.get(key):
        raise ConnectionProblem(f"needs the variable {key}, which is not set")
    if (token := table.pop("experimental_bearer_token", None)) and not key:
        table["env_key"], env["SIGNOFF_PROVIDER_TOKEN"] = "SIGNOFF_PROVIDER_TOKEN", str(token)
    if not (is_aws or is_google):  # The tables of the built-in providers take no such variables.
        for number, (header, value) in enumerate(table_at(table, "http_headers").items()):
            env[variable := f"SIGNOFF_PROVIDER_KEY_{number}"] = str(value)
            table["env_http_headers"] = {header: variable, **table_at(table, "env_http_headers")}
        table.pop("http_headers", None)
    for place in (("auth",), ("aws", "credential_export")):
        if command := at(table, *place, "command"):
            seconds = (at(table, *place, "refresh_interval_ms") or 1000 * Helper.seconds) / 1000
            argv = [command, *(at(table, *place, "args") or [])]
            helpers[".".join(place)] = Helper(argv, seconds, at(table, *place, "cwd"))
    account = "an API key" if table.get("env_key") else "a key from its auth command" if helpers else ""
    settings = connection.settings | ({"model_providers": {name: table}} if table else {})
    connection = replace(connection, account=account, env=env, settings=settings, helpers=helpers)
    if is_aws or is_google:
        return (with_aws if is_aws else with_google)(
            replace(connection, account="cloud credentials"), variables
        )
    return connection


def _with_openai_account(
    connection: Connection, agent: AgentConfig, user: Settings, variables: dict[str, str]
) -> Connection:
    env, file = connection.env, config_folder() / "auth.json"
    if key := variables.get(agent.api_key_env or "CODEX_API_KEY"):
        return replace(connection, account="an API key", env={**env, "CODEX_API_KEY": key})
    if token := variables.get("CODEX_ACCESS_TOKEN"):
        return replace(connection, account="an access token", env={**env, "CODEX_ACCESS_TOKEN": token})
    store = user.get("cli_auth_credentials_store")
    if store == "keyring" or (store == "auto" and not file.is_file()):
        raise ConnectionProblem(
            "keeps its login in the system's keyring, where a sandbox cannot reach it. Set "
            f'cli_auth_credentials_store = "file" in {config_folder() / "config.toml"}, and run `codex login`'
        )
    if file.is_file():
        tokens = table_at(read_login(file), "tokens")
        plan = at(_claims(tokens.get("id_token")), "https://api.openai.com/auth", "chatgpt_plan_type")
        expires = at(_claims(tokens.get("access_token")), "exp")
        return replace(
            connection,
            account=f"a ChatGPT {f'{plan} ' if plan else ''}subscription" if tokens else "an API key",
            logins={
                ".codex/auth.json": Login(file, expires=expires if isinstance(expires, int | float) else None)
            },
        )
    if key := variables.get("OPENAI_API_KEY"):  # `codex exec` does not read it under this name.
        return replace(connection, account="an API key", env={**env, "CODEX_API_KEY": key})
    return replace(
        connection, account="a workload identity" if "OPENAI_FEDERATION_RULE_ID" in env else NO_ACCOUNT
    )


def _claims(token: Any) -> Any:
    """What a JSON Web Token says, unverified."""
    try:
        return json.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
    except (IndexError, ValueError):
        return None
