"""What `doctor` says of each agent's provider, and what is refused before any code is sent."""

import json
import os

import pytest

from tests.kit import APPROVE, TOUCH, until

CLAUDE_LOGIN = {
    ".claude/.credentials.json": {"claudeAiOauth": {"accessToken": "a", "subscriptionType": "max"}}
}
BEDROCK = json.dumps({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}, "model": "opus"}, indent=1)
AZURE = """model = "gpt-5"
model_provider = "azure"
[model_providers.azure]
base_url = "https://user:hunter2@ours.example/v1?key=hunter2"
env_key = "AZURE_KEY"
"""
ONLY_VERTEX = {"security": {"auth": {"enforcedType": "vertex-ai"}}}
OPENCODE = ".config/opencode/opencode.json"
GATEWAY = {"env": {"ANTHROPIC_BASE_URL": "https://ours.example"}, "apiKeyHelper": "echo key"}


def set_up(lab, kind, files, env):
    lab.tool(kind, f"touch {lab.shared}/started")
    lab.write_home(files)
    lab.env |= {name: value.replace("~", str(lab.home)) for name, value in env.items()}
    lab.configure(roles={"default": kind})


@pytest.mark.parametrize(
    ("kind", "files", "env", "said"),
    [
        ("claude", CLAUDE_LOGIN, {}, "Anthropic, a max subscription, its default model"),
        ("claude", CLAUDE_LOGIN, {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_MODEL": "m"}, "an API key, model m"),
        ("claude", CLAUDE_LOGIN, {"CLAUDE_CODE_USE_VERTEX": "1"}, "Google Vertex AI, cloud credentials"),
        ("claude", CLAUDE_LOGIN, {"CLAUDE_CODE_USE_VERTEX": "0"}, "Anthropic, a max subscription"),
        (
            "claude",
            CLAUDE_LOGIN | {"work/settings.json": "\ufeff" + BEDROCK.replace("\n", "\r\n")},
            {"CLAUDE_CONFIG_DIR": "~/work"},
            "Amazon Bedrock, cloud credentials, model opus",
        ),
        ("claude", {".claude/settings.json": ""}, {}, "Anthropic, no login or key found"),
        ("codex", {".codex/config.toml": AZURE}, {"AZURE_KEY": "k"}, "ours.example, an API key, model gpt-5"),
        ("codex", {".codex/auth.json": {"tokens": {"a": "b"}}}, {}, "OpenAI, a ChatGPT subscription"),
        (
            "gemini",
            {".gemini/oauth_creds.json": {}},
            {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GEMINI_API_KEY": "k"},
            "Google Vertex AI, cloud credentials",
        ),
        ("gemini", {".gemini/oauth_creds.json": {}}, {"GOOGLE_GENAI_USE_VERTEXAI": "True"}, "Vertex AI"),
        ("gemini", {".gemini/oauth_creds.json": {}, ".gemini/settings.json": ONLY_VERTEX}, {}, "Vertex AI"),
        (
            "claude",
            {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": None}}},
            {},
            "Anthropic, no login",
        ),
        (
            "codex",
            {".codex/config.toml": 'model = "m"'},
            {"OPENAI_BASE_URL": "http://h", "OPENAI_API_KEY": "k"},
            "h, an API key, model m",
        ),
        (
            "opencode",
            {OPENCODE: {"model": "a/b", "default_agent": "x", "agent": {"x": {"model": "c/d"}}}},
            {},
            "model c/d",
        ),
        (
            "opencode",
            {".local/state/opencode/model.json": {"recent": [{"providerID": "google", "modelID": "g"}]}},
            {"GOOGLE_GENERATIVE_AI_API_KEY": "k"},
            "google, an API key, model google/g",
        ),
    ],
)
def test_doctor_names_the_provider_the_account_and_the_model(lab, kind, files, env, said):
    set_up(lab, kind, files, env)
    assert said in next(row for row in lab("doctor").splitlines() if f"provider of {kind}" in row)
    assert "hunter2" not in lab.out


@pytest.mark.parametrize(
    ("kind", "files", "env", "said"),
    [
        ("claude", {".claude/settings.json": BEDROCK[:-1]}, {}, "settings.json cannot be read"),
        ("claude", CLAUDE_LOGIN, {"ANTHROPIC_PROFILE": "work"}, "through ANTHROPIC_PROFILE"),
        ("codex", {".codex/config.toml": AZURE}, {"OPENAI_API_KEY": "k"}, "needs the variable AZURE_KEY"),
        ("codex", {".codex/config.toml": 'model_provider = "ours"'}, {}, "settings do not define"),
        ("codex", {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'}, {}, "system's keyring"),
        ("opencode", {}, {"ANTHROPIC_API_KEY": "k"}, "needs a model"),
        (
            "opencode",
            {OPENCODE: {"model": "a/b", "provider": {"a": {"api": "{file:gone}"}}}},
            {},
            "not a file",
        ),
        ("opencode", {OPENCODE: {"model": "a/b", "enabled_providers": 1}}, {}, "signoff cannot read"),
        (
            "opencode",
            {
                ".local/state/opencode/model.json": {"recent": [{"providerID": "mine", "modelID": "m"}]},
                ".local/share/opencode/auth.json": {"https://ours.example": {"type": "wellknown"}},
            },
            {},
            "needs a model",
        ),
        ("claude", {".claude.json": "{"}, {}, ".claude.json cannot be read"),
        ("claude", {".claude/settings.json": {"forceLoginMethod": "gateway"}}, {}, "through a gateway"),
        ("claude", {".claude/settings.json": {"model": ["a"]}}, {}, "not a name"),
        (
            "gemini",
            {".gemini/settings.json": ONLY_VERTEX},
            {"GOOGLE_GENAI_USE_GCA": "true"},
            "allow only vertex",
        ),
        (
            "opencode",
            {".config/opencode/opencode.json": {"model": "a/b", "enabled_providers": ["c"]}},
            {},
            "settings turn off",
        ),
    ],
)
def test_a_call_that_could_go_elsewhere_is_refused_before_it_starts(lab, kind, files, env, said):
    set_up(lab, kind, files, env)
    lab.simple("a")
    assert said in lab("run", code=2)
    assert not (lab.shared / "started").exists()


@pytest.mark.parametrize(
    ("kind", "agent", "said"),
    [
        ("claude", {"base_url": "https://ours.example/"}, "ours.example, a key from apiKeyHelper"),
        ("claude", {"base_url": "https://other.example"}, "other.example, no login or key found"),
        (
            "claude",
            {"command": ["claude", "--settings", BEDROCK]},
            "Amazon Bedrock, cloud credentials, model opus",
        ),
        ("codex", {"api_key_env": "OTHER_KEY"}, "ours.example, an API key"),
        ("codex", {"api_key_env": "OPENAI_API_KEY"}, "OpenAI, an API key, its default model"),
        ("codex", {"command": ["codex", "--profile", "local", "-m", "q"]}, "ollama, no account, model q"),
        (
            "codex",
            {"command": ["env", "-c", "x", "codex", "--oss", "--local-provider=lmstudio"]},
            "lmstudio, no",
        ),
        (
            "codex",
            {
                "args": [
                    "-c",
                    "model_providers.azure.base_url=http://b",
                    "-c",
                    "model_providers.azure.env_key=OTHER_KEY",
                ]
            },
            "b, an API key",
        ),
        ("acp", {"command": ["acp"]}, "no login or key found"),
    ],
)
def test_an_agents_own_settings_and_options_count(lab, kind, agent, said):
    files = {".claude/settings.json": GATEWAY, ".codex/config.toml": AZURE}
    files[".codex/local.config.toml"] = 'model_provider = "ollama"'
    set_up(lab, kind, CLAUDE_LOGIN | files, {"OTHER_KEY": "k", "OPENAI_API_KEY": "k"})
    lab.configure(agents={kind: {"kind": kind, **agent}})
    assert said in next(row for row in lab("doctor").splitlines() if f"provider of {kind}" in row)


def test_a_login_that_is_not_json_is_refused(lab):
    lab.write_home({"login.yaml": "token: a"})
    lab.script(settings={"logins": "~/login.yaml"})
    lab.simple("a")
    assert "~/login.yaml, which is not JSON; name it in home_files" in lab("run", code=2)


@pytest.mark.slow
@pytest.mark.parametrize("mount", ["--bind", "--ro-bind"])
def test_a_login_that_is_mounted_as_one_file_is_never_lost(lab, mount):
    lab.write_home({".claude/.credentials.json": {"claudeAiOauth": {"refreshToken": "old", "expiresAt": 1}}})
    login = lab.home / ".claude/.credentials.json"
    renew = f"sed -i s/old/new/ ~/.claude/.credentials.json; {TOUCH['run']}"
    lab.script(events=True, executor=[{"run": renew}])
    lab.configure(sandbox={"kind": "none"})
    lab.simple("a")
    lab.program = ["bwrap", "--dev-bind", "/", "/", mount, str(login), str(login), *lab.program]
    lab("run", code=None)
    assert os.listdir(login.parent) == [login.name]
    if mount == "--bind":
        assert (lab.code, '"new"' in login.read_text()) == (0, True)
    else:
        assert ("is read-only" in lab.out + lab.err, lab.shipped()) == (True, [])


def test_a_helper_that_fails_is_a_refusal_and_the_fallback_works(lab):
    lab.write_home({".claude/settings.json": {"apiKeyHelper": "echo the vault is locked >&2; exit 1"}})
    lab.script(name="first", events=True, settings={"fallback": "second"}, executor=[TOUCH])
    lab.script(name="second", executor=[TOUCH])
    lab.configure(roles={"default": "first"})
    lab.simple("a")
    assert "got no credential from its apiKeyHelper: the vault is locked" in lab("run", "--rounds", "1")
    assert lab.sql("SELECT DISTINCT agent FROM calls") == [("second",)]


@pytest.mark.slow
def test_a_file_of_cloud_credentials_reaches_its_agent_alone(lab, confined):
    (key := lab.folder / "service-account.json").write_text("dummy-private-key")
    lab.env |= {"CLAUDE_CODE_USE_VERTEX": "1", "GOOGLE_APPLICATION_CREDENTIALS": str(key)}
    lab.script(name="claude", events=True, executor=[{"run": f"grep -q dummy {key} && {TOUCH['run']}"}])
    lab.script(name="other", auditor=[{"run": f"(env; cat {key}) > {lab.shared}/seen", **APPROVE}])
    lab.configure(roles={"default": "other", "executor": "claude", "auditor": "other"})
    lab("task", "add", "A", "--id", "a", "--check", f'grep -q done a.txt && test -z "$(cat {key})"')
    lab("run", "--rounds", "1")
    assert not any(word in (lab.shared / "seen").read_text() for word in ("GOOGLE", "dummy"))


def tokens(name, **more):
    return {"oauth": {"accessToken": f"access-{name}", "refreshToken": f"refresh-{name}"}, **more}


def step(lab, name):
    return f"touch {lab.shared}/{name}; until [ -e {lab.shared}/{name}-go ]; do sleep 0.05; done"


@pytest.mark.slow
def test_a_renewed_login_goes_both_ways_at_once_even_after_signoff_is_killed(lab):
    lab.write_home({"login.json": tokens("1", theme="dark")})
    users = lab.home / "login.json"
    work = [
        step(lab, "started"),
        "until grep -q refresh-2 ~/login.json; do sleep 0.05; done",
        "sed -i 's/-2/-3/g; s/^{/{\"planted\": 1,/' ~/login.json",
        step(lab, "renewed"),
        "sed -i 's/[a-z]*-3//g' ~/login.json",  # As Claude Code does when it is rejected.
        TOUCH["run"],
    ]
    lab.script(settings={"logins": "~/login.json"}, executor=[{"run": "; ".join(work)}])
    lab.simple("a")
    with lab.start("run") as run:
        until((lab.shared / "started").exists)
        run.kill()
    users.write_text(json.dumps(tokens("2", theme="light")))
    (lab.shared / "started-go").touch()
    until(lambda: "refresh-3" in users.read_text())
    (lab.shared / "renewed-go").touch()
    lab("run")
    assert json.loads(users.read_text()) == tokens("3", theme="light")
    assert list(lab.home.glob(".cache/**/login.json")) == []


def test_skills_come_from_the_user_and_the_base_and_never_from_a_candidate(lab):
    skill = "\ufeff---\r\nname: {}\r\ndescription: {}\r\n---\r\n{}\r\n"
    lab.write_home({".codex/skills/greet/SKILL.md": skill.format("greet", "Use when: greeting", "THE-USERS")})
    lab.commit({".claude/skills/judge/SKILL.md": skill.format("judge", "How to judge", "THE-BASES")})
    planted = {
        f".claude/skills/{name}/SKILL.md": skill.format(name, "PLANTED", "PLANTED")
        for name in ("judge", "new")
    }
    read = f"cat ../../supplies/skills/.claude/skills/*/SKILL.md > {lab.shared}/read"
    turns = {"executor": [TOUCH | {"write": planted}], "auditor": [{"run": read, **APPROVE}]}
    lab.script(turns, settings={"skills": True})
    lab.simple("a")
    lab("run")
    listed = lab.prompts("auditor")[0].partition("\n## Skills\n")[2]
    assert "- judge: How to judge (" in listed
    assert f"- greet: Use when: greeting ({lab.home}/.codex/skills/greet/SKILL.md)" in listed
    assert "PLANTED" not in listed + (lab.shared / "read").read_text()
    assert "THE-BASES" in (lab.shared / "read").read_text()
    lab.script(turns | {"executor": [TOUCH]})
    lab.simple("b")
    lab("run")
    assert "## Skills" not in lab.prompts("executor")[-1]


def test_a_failed_call_that_reports_no_tokens_is_estimated(lab):
    lab.script(events=True, executor=[{"repeat": 2, "status": 400}])
    lab.simple("a")
    lab("run", "--rounds", "1", code=3)
    assert lab.sql("SELECT tokens FROM calls")[0][0] >= 3 * (len(lab.prompts("executor")[0]) // 4)
