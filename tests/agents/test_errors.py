"""Each error that an agent's program is known to end with, as that program prints it."""

import json
import time

import pytest

from signoff._backends import BACKENDS
from signoff._backends.base import Transcript

EVENTS = {
    "claude": lambda text: {"type": "result", "is_error": True, "result": text},
    "codex": lambda text: {"type": "turn.failed", "error": {"message": text}},
    "gemini": lambda text: {"type": "result", "status": "error", "error": {"message": text}},
    "opencode": lambda text: {"type": "error", "error": {"name": "UnknownError", "data": {"message": text}}},
    "acp": lambda text: {"type": "end", "error": {"code": -32603, "message": "Internal error", "data": text}},
}
ERRORS = """
claude refused Failed to authenticate: OAuth session expired and could not be refreshed
claude refused Not logged in · Please run /login
claude refused Authentication required · Sign in again to continue
claude refused Invalid API key · Fix external API key
claude refused AWS credentials expired or invalid · run your refresh command
claude refused API Error: Could not load Google Cloud credentials · none found
claude refused Credit balance is too low
claude refused Your organization has disabled Claude subscription access for Claude Code
claude refused Your account is on hold and can't use Claude Code.
claude refused There's an issue with the selected model (x).
claude refused Your ANTHROPIC_API_KEY belongs to a disabled organization
claude refused Your apiKeyHelper script is failing
claude refused Claude Opus is not available with the Claude Pro plan.
claude refused Your org is out of usage · add funds to continue
claude refused Your group's usage limit is set to $0
claude refused API Error: Unable to connect to API: Self-signed certificate detected
claude limit You've hit your weekly limit · resets Mon 9am
claude limit You've hit your monthly spend limit
claude limit API Error: Request rejected (429) · too many requests
claude transient Failed to refresh OAuth token: another Claude Code process is refreshing it.
claude transient API Error: Server is temporarily limiting requests (not your usage limit)
claude transient API Error: Repeated 529 Overloaded errors.
claude transient API Error: Can't reach the API server — check your internet or DNS (ENOTFOUND)
claude transient Request timed out
claude failed Prompt is too long
claude failed API Error: Claude's response exceeded the 32000 output token maximum.
claude failed API Error: Claude Code is unable to respond to this request, which may violate our Usage Policy
acp failed cannot write src/login/form.py
acp failed You must specify a path
acp failed Disk quota exceeded
acp refused 429 You exceeded your current quota. See https://platform.openai.com/docs/guides/error-codes
gemini refused When using Gemini API, you must specify the GEMINI_API_KEY environment variable.
claude failed API Error: 400 due to tool use concurrency issues.
claude failed Reached maximum number of turns (3)
codex refused Your workspace is out of credits. Add credits to continue.
codex refused You hit your spend cap set in your workspace. Increase your spend cap to continue.
codex refused To use Codex with your ChatGPT plan, upgrade to Plus: https://chatgpt.com/explore/plus.
codex refused Your API project has reached its spend limit.
codex refused Quota exceeded. Check your plan and billing details.
codex refused budget reached
codex refused The requested access program is not enabled.
codex refused Your access token could not be refreshed because your refresh token was already used.
codex refused Missing environment variable: `KEY`.
codex refused unexpected status 402 Payment Required: Unknown error
codex refused {"detail":"The 'x' model is not supported when using Codex with a ChatGPT account."}
codex limit You\u2019ve hit your usage limit. Upgrade to Plus to continue using Codex, or try again later.
codex limit exceeded retry limit, last status: 429 Too Many Requests
codex limit rate limit exceeded: slow down
codex transient We\u2019re currently experiencing high demand, which may cause temporary errors.
codex transient Selected model is at capacity. Please try a different model.
codex transient Flex capacity unavailable.
codex transient unexpected status 503 Service Unavailable: <a href="/login">Sign in again</a>
codex transient Error while reading the server response: reset
codex transient Failed to refresh token: 502: Bad Gateway
codex failed Codex ran out of room in the model's context window. Start a new thread before retrying.
codex failed stream disconnected before completion: Incomplete response returned, reason: content_filter
gemini refused [API Error: API key not valid. Please pass a valid API key.]
gemini refused [API Error: Quota exceeded for metric: requests, limit: 0]
gemini refused [API Error: Your project has exceeded its spending cap.]
gemini refused [API Error: Could not load the default credentials.]
gemini refused [API Error: User location is not supported for the API use.]
gemini limit [API Error: You have exhausted your daily quota on this model.]
gemini limit [API Error: You exceeded your current quota, please check your plan and billing details.]
gemini limit [API Error: No]. Please wait. Request a quota increase, or switch to another /auth method
gemini transient [API Error: fetch failed]
gemini failed The model response was blocked due to safety settings.
opencode refused Model not found: a/b.
opencode refused Token refresh failed: 401
opencode refused No providers are available
opencode transient Token refresh failed: 503
opencode transient SSE read timed out
acp refused 401 no such key
acp limit 429 slow down
acp transient 503 a server is down
acp failed a bug at line 404 of its code
"""


def fault_of(kind, *events):
    transcript = Transcript()
    BACKENDS[kind].read("".join(f"{json.dumps(event)}\n" for event in events), transcript)
    return transcript.fault


def test_each_known_error():
    rows = [tuple(line.split(" ", 2)) for line in ERRORS.strip().splitlines()]
    assert [(kind, fault_of(kind, EVENTS[kind](text)).kind, text) for kind, _, text in rows] == rows


def test_claudes_own_word_for_an_error_decides_if_the_text_is_new():
    said = {"type": "assistant", "error": "billing_error", "message": {"content": []}}
    assert fault_of("claude", said, EVENTS["claude"]("Something new")).kind == "refused"
    assert fault_of("claude", said, {"type": "result", "result": "It went on after all"}) is None


def test_opencode_tells_an_empty_account_from_a_rate_limit_by_the_body():
    def kind(body):
        data = {"message": "No", "statusCode": 429, "responseBody": body}
        return fault_of("opencode", {"type": "error", "error": {"name": "APIError", "data": data}}).kind

    assert (kind('{"code": "insufficient_quota"}'), kind("{}")) == ("refused", "limit")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Your quota will reset after 1h2m3s.", 3723),
        ("Usage limit reached. It will reset in 2 days 3 hours. To go on, pay", 183_600),
        ("Rate limit. Please retry in 11.5s", 11.5),
    ],
)
def test_a_stated_delay_is_the_time_of_the_retry(text, seconds):
    before = time.time()
    assert before <= fault_of("gemini", EVENTS["gemini"](text)).retry_at - seconds <= time.time()


def test_an_unknown_error_that_opencode_sits_out_is_a_limit():
    log = 'level=ERROR message="stream error" id=1 small=false agent=build error.error="No"'
    faults = [BACKENDS["opencode"].silent_fault(log, seconds) for seconds in (20, 60)]
    assert (faults[0], faults[1].kind) == (None, "limit")
