"""Each real program gets the provider, account and model of the user's settings. The model is a mock."""

import json
import os
import shutil

import pytest
import tomlkit

from tests.kit import APPROVE
from tests.mock.apis import TOKENS_IN, TOKENS_OUT
from tests.mock.server import URL, jwt, tokens
from tests.slow.clis import AUDITOR, EXECUTOR, WORK, Offline

PERSONAL = {
    "accessToken": "personal-access-token-000",
    "refreshToken": "personal-refresh-token-00",
    "expiresAt": 4_000_000_000_000,
    "scopes": ["user:inference"],
    "subscriptionType": "max",
}
CLAUDE_LOGIN = {".claude/.credentials.json": {"claudeAiOauth": PERSONAL}}


@pytest.fixture
def lab(tmp_path):
    """No agent has settings in signoff.toml, and the shell has no keys."""
    lab = Offline(tmp_path)
    del lab.env["ANTHROPIC_API_KEY"], lab.env["OPENAI_API_KEY"]
    del lab.settings["agents"]["claude"], lab.settings["agents"]["codex"]
    return lab


def files_in_home(lab):
    files = (path.relative_to(lab.home) for path in lab.home.rglob("*") if path.is_file())
    return {str(path) for path in files if path.parts[:2] != (".cache", "signoff")}


def keys_sent(lab):
    return [request["key"] for request in lab.requests(EXECUTOR)]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "sandbox-runtime"])
def test_claude_signs_for_bedrock_with_a_profile_that_nothing_else_can_read(lab, sandbox):
    secret, model = "dummy-secret-of-the-company", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": URL, "AWS_PROFILE": "work"}
    lab.write_home(
        {
            ".claude/settings.json": {"env": env | {"AWS_EC2_METADATA_DISABLED": "true"}, "model": model},
            ".aws/config": "[profile work]\nregion = us-west-2\n",
            ".aws/credentials": f"[work]\naws_access_key_id = COMPANY\naws_secret_access_key = {secret}\n",
        }
        | CLAUDE_LOGIN
    )
    lab.env |= {"ANTHROPIC_API_KEY": "personal-key-0000", "AWS_SESSION_NOTE": "only for the executor"}
    look = f"env; cat ~/.aws/* {lab.home}/.aws/* ~/.claude/.credentials.json"
    lab.script(auditor=[{"run": f"({look}) > {lab.shared}/seen", **APPROVE}])
    lab.confine(sandbox)
    if sandbox == "sandbox-runtime" and os.geteuid() == 0:  # It needs a /proc of which no part is covered.
        lab.program = [shutil.which("unshare"), "--mount-proc", *lab.program]
    lab.cast(executor="claude")
    lab.simple("a")
    lab.run({EXECUTOR: [[{"run": look}, *WORK]], "": [[{"say": "It first tries which models it may use."}]]})
    request = lab.requests(EXECUTOR)[-1]
    assert "claude-sonnet-4-5" in request["path"]
    assert request["headers"]["authorization"].startswith("AWS4-HMAC-SHA256 Credential=COMPANY/")
    assert "personal-" not in lab.heard(EXECUTOR)
    assert not any(word in (lab.shared / "seen").read_text() for word in ("AWS_", secret))
    assert secret in lab.heard(EXECUTOR)
    assert secret not in (lab.root / ".git/signoff/calls/1/stdout").read_text()


def test_claude_uses_foundry(lab):
    lab.env |= {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": f"{URL}/anthropic"}
    lab.env |= {"ANTHROPIC_FOUNDRY_API_KEY": "dummy-foundry-key", "ANTHROPIC_MODEL": "our-deployment"}
    lab.execute("claude", WORK)
    request = lab.requests(EXECUTOR)[0]
    assert (request["key"], request["body"]["model"]) == ("dummy-foundry-key", "our-deployment")


def test_claude_gets_headers_and_a_key_from_a_helper_that_needs_the_real_home(lab):
    env = {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_CUSTOM_HEADERS": "X-Team: payments"}
    env["CLAUDE_CODE_API_KEY_HELPER_TTL_MS"] = "1000"
    helper = "cat ~/.ssh/gateway; echo dummy-second-key > ~/.ssh/gateway"
    lab.write_home({".ssh/gateway": "dummy-first-key\n", ".claude/settings.json": {"apiKeyHelper": helper}})
    lab.write_home(CLAUDE_LOGIN)
    lab.write({".claude/settings.local.json": json.dumps({"env": env})})
    lab.execute("claude", [{"run": "sleep 3"}, {"run": "sleep 1"}, *WORK])
    assert keys_sent(lab)[-1] == "dummy-second-key"
    assert set(keys_sent(lab)) <= {"dummy-first-key", "dummy-second-key"}
    assert lab.requests(EXECUTOR)[0]["headers"]["x-team"] == "payments"


def test_claude_uses_a_subscription_and_waits_for_its_reset(lab):
    lab.write_home(CLAUDE_LOGIN)
    lab.env["ANTHROPIC_BASE_URL"] = URL
    # Its token server cannot be mocked, so its shell does the refresh.
    refresh = {"run": "echo 'sed -i s/personal-/fresh-/g ~/.claude/.credentials.json' | sh"}
    lab.execute("claude", [refresh, {"status": 429, "resets_in": 5}], WORK)
    assert lab.faults() == ["limit", None]
    assert lab.sql("SELECT started FROM calls")[1][0] >= lab.replies("executor")[0]["fault"]["retry_at"]
    assert (keys_sent(lab)[0], keys_sent(lab)[-1]) == ("personal-access-token-000", "fresh-access-token-000")
    assert "fresh-refresh-token" in (lab.home / ".claude/.credentials.json").read_text()
    assert files_in_home(lab) == {".gitconfig", ".claude/.credentials.json"}


def codex_settings(lab, **settings):
    lab.write_home({".codex/config.toml": tomlkit.dumps(settings)})
    lab.agent("codex", args=["-c", "features.enable_request_compression=false"])


def log_codex_in(lab):
    identity = jwt(
        **{"https://api.openai.com/auth": {"chatgpt_account_id": "me", "chatgpt_plan_type": "plus"}}
    )
    login = {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "last_refresh": "2020-01-01T00:00:00Z"}
    lab.write_home(
        {".codex/auth.json": login | {"tokens": tokens(0) | {"id_token": identity, "account_id": "me"}}}
    )
    lab.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{URL}/oauth/token"
    codex_settings(lab, openai_base_url=f"{URL}/v1", chatgpt_base_url=URL)


def test_jobs_of_codex_renew_a_login_once_and_the_user_has_it_while_they_still_run(lab):
    log_codex_in(lab)
    lab.agent("codex", writable=[str(lab.shared)])
    lab.cast(executor="codex")
    lab.simple("a", "b", "c")
    # Each call lasts until all three run, which they may only once the user's file has the new token.
    meet = f"cd {lab.shared}; touch $SIGNOFF_TASK; until [ -e a -a -e b -a -e c ]; do sleep 0.1; done; cd -"
    lab.run({EXECUTOR: [[{"run": f"{meet}; echo done > $SIGNOFF_TASK.txt"}, WORK[1]]]}, "--jobs", "3")
    assert lab.faults() == [None] * 3
    assert (len(lab.requests("renewed")), len(lab.requests("reused"))) == (1, 0)
    assert set(keys_sent(lab)) == {tokens(1)["access_token"]}
    assert json.loads((lab.home / ".codex/auth.json").read_text())["tokens"].items() >= tokens(1).items()
    assert files_in_home(lab) == {".gitconfig", ".codex/auth.json", ".codex/config.toml"}


def test_codex_without_a_login_uses_the_usual_key(lab):
    codex_settings(lab, openai_base_url=f"{URL}/v1", chatgpt_base_url=URL)
    lab.env["OPENAI_API_KEY"] = "dummy-openai-key"
    lab.execute("codex", WORK)
    assert set(keys_sent(lab)) == {"dummy-openai-key"}


@pytest.mark.parametrize(
    "credential",
    [
        {"env_key": "GATEWAY_KEY"},
        {"experimental_bearer_token": "dummy-gateway-key"},
        {"auth": {"command": "sh", "args": ["-c", "cat ~/.ssh/gateway"]}},
    ],
    ids=lambda credential: next(iter(credential)),
)
def test_codex_uses_the_provider_in_its_settings_and_not_a_login(lab, credential):
    log_codex_in(lab)
    provider = {
        "name": "Ours",
        "base_url": f"{URL}/ours",
        "http_headers": {"X-Team": "payments"},
        **credential,
    }
    codex_settings(lab, model="gpt-6.1-sol", model_provider="ours", model_providers={"ours": provider})
    lab.write_home({".codex/.env": "GATEWAY_KEY=dummy-gateway-key\r\n", ".ssh/gateway": "dummy-gateway-key"})
    lab.execute("codex", WORK)
    request = lab.requests(EXECUTOR)[0]
    assert (request["path"], request["key"]) == ("/ours/responses", "dummy-gateway-key")
    assert (request["body"]["model"], request["headers"]["x-team"]) == ("gpt-6.1-sol", "payments")
    assert not lab.requests("renewed")


def test_gemini_uses_vertex_although_it_has_a_key_and_a_login(lab):
    settings = {"security": {"auth": {"selectedType": "vertex-ai"}}, "model": {"name": "gemini-2.5-pro"}}
    lab.write_home(
        {
            ".gemini/settings.json": f"// Ours\n{json.dumps(settings)}",
            ".gemini/.env": f"GOOGLE_API_KEY=dummy-vertex-key\nGOOGLE_VERTEX_BASE_URL={URL}\n",
            ".gemini/oauth_creds.json": {"access_token": "personal-access-token-000"},
        }
    )
    lab.env["GEMINI_API_KEY"] = "personal-key-0000"
    lab.execute("gemini", WORK)
    assert set(keys_sent(lab)) == {"dummy-vertex-key"}
    assert "publishers/google/models/gemini-2.5-pro" in lab.requests(EXECUTOR)[0]["path"]


def test_opencode_uses_the_model_and_provider_in_its_settings(lab):
    options = {"baseURL": "{env:GATEWAY}/v1", "apiKey": "{file:~/.ssh/gateway}"}
    provider = {"ours": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"big": {}}}}
    text = json.dumps({"model": "ours/big", "provider": provider})
    lab.write_home(
        {".config/opencode/opencode.jsonc": f"// Ours\n{text[:-1]},}}", ".ssh/gateway": "dummy-key\n"}
    )
    lab.env["GATEWAY"] = URL
    lab.execute("opencode", WORK)
    assert (keys_sent(lab)[0], lab.requests(EXECUTOR)[0]["body"]["model"]) == ("dummy-key", "big")


def with_mock(lab, cli, **settings):
    lab.env["KEY"] = "dummy-key-0000"
    models = {
        "claude": "claude-sonnet-4-5",
        "codex": "gpt-6.1-sol",
        "gemini": "gemini-2.5-pro",
        "opencode": "m",
    }
    url = f"{URL}/v1" if cli in ("codex", "opencode") else URL
    lab.agent(cli, base_url=url, api_key_env="KEY", model=models[cli], **settings)


def out_of(what):
    reached = {"x-codex-rate-limit-reached-type": f"workspace_owner_{what}"}
    return {"status": 429, "error": {"type": "usage_limit_reached"}, "headers": reached}


@pytest.mark.parametrize(
    ("cli", "step", "kind", "words"),
    [
        ("codex", out_of("credits_depleted"), "refused", "out of credits"),
        ("codex", out_of("usage_limit_reached"), "refused", "spend cap"),
        ("codex", {"status": 429, "error": {"type": "usage_not_included"}}, "refused", "upgrade to Plus"),
        ("claude", {"status": 400, "say": "Your credit balance is too low"}, "refused", "balance is too low"),
        (
            "opencode",
            {
                "status": 429,
                "say": "Usage limit reached. Resets in 3 hours.",
                "headers": {"retry-after": 9999},
            },
            "limit",
            "Resets in 3 hours",
        ),
    ],
    ids=["credits", "spend cap", "plan", "balance", "silent wait"],
)
def test_an_account_that_cannot_go_on_costs_no_round_and_the_fallback_works(lab, cli, step, kind, words):
    with_mock(lab, cli, fallback="scripted")
    lab.script(executor=[{"write": WORK[0]["write"]}])
    assert "scripted is used instead" in lab.execute(cli, [step])
    assert lab.faults() == [kind, None]
    assert words in lab.replies("executor")[0]["fault"]["message"]


@pytest.mark.parametrize("ending", [{"status": 400}, {"hang": "headers"}], ids=["fails", "is ended"])
@pytest.mark.parametrize("cli", ["codex", "gemini"])
def test_a_call_that_does_not_finish_counts_towards_the_budget(lab, cli, ending):
    with_mock(lab, cli)
    lab.configure(limits={"tokens": 1500, "idle_seconds": 6})
    lab.cast(executor=cli)
    lab.simple("a")
    assert "limits.tokens is used up" in lab.run(
        {EXECUTOR: [[{"run": "ls"}, {"run": "echo"}, ending]]}, code=3
    )
    ((used, usd),) = lab.sql("SELECT tokens, usd FROM calls")
    assert used == 2 * (TOKENS_IN + TOKENS_OUT)
    assert usd > 0


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode"])
def test_it_can_read_the_skills_that_it_is_offered(lab, cli):
    skill = "---\nname: {0}\ndescription: How to {0}\n---\n{1}\n"
    lab.write_home({".claude/skills/greet/SKILL.md": skill.format("greet", "THE-USERS-WAY")})
    lab.commit({".agents/skills/judge/SKILL.md": skill.format("judge", "THE-PROJECTS-WAY")})
    with_mock(lab, cli, skills=True)
    lab.script(executor=[WORK[0]])
    lab.cast(auditor=cli)
    lab.simple("a")
    read = f"cat {lab.home}/.claude/skills/greet/SKILL.md ../../supplies/skills/.agents/skills/judge/SKILL.md"
    lab.run({AUDITOR: [[{"run": read}, APPROVE]]})
    assert all(words in lab.heard(AUDITOR) for words in ("How to judge", "THE-USERS-WAY", "THE-PROJECTS-WAY"))
