"""Tells from an error's text why a call failed. One list serves all programs, as most quote the provider.

The texts are from the programs' tested versions: Claude Code's are listed at
https://code.claude.com/docs/en/errors, Codex's are in `codex-rs/protocol/src/error.rs`, Gemini CLI's in
`classifyGoogleError`, and OpenCode's in `session/retry.ts`.
"""

import re
import time

from signoff._core.faults import Fault, FaultKind, fault_for_status
from signoff._core.text import one_line


def _any_of(phrases: str) -> re.Pattern[str]:
    """Each line is a regular expression."""
    return re.compile("|".join(map(str.strip, phrases.strip().splitlines())), re.I)


_THE_AGENTS_OWN = _any_of(r"""
    context window|context.length|prompt is too long
    incomplete response returned|content.filter|content policy|usage policy
    output token maximum|disk quota
""")
_PASSES = _any_of(r"""
    another claude code process is refreshing|failed to refresh token: 5|token refresh failed: (5|429)
    not your usage limit|is experiencing high load
""")
_RESETS = _any_of(r"""
    you.ve (hit|reached) your\b(?! spend cap).{0,40}limit|usage.?limit.?(has been )?(reached|error|exceeded)
    free usage exceeded|daily quota|quota will reset|QUOTA_EXHAUSTED
""")
_NEEDS_A_PERSON = _any_of(r"""
    not logged in|run /login|(log|sign) ?in again|login (is required|is restricted|expired)|logging out
    failed to authenticate|authentication (required|failed|error|_error)|could not be refreshed|invalid_grant
    token refresh failed|failed to refresh oauth|manual authorization is required|(an|invalid) auth method
    no providers are
    invalid (api key|auth token|request header|anthropic_custom)
    api.key.(not valid|invalid|is missing|expired)
    incorrect api key|apikeyhelper script|missing environment variable|unauthorized|forbidden
    must specify (the|either)\b.{0,20}(GEMINI|GOOGLE)
    credentials (expired|rejected)|could not load .{0,30}credentials|failed to initialize provider
    credit balance|out of (credits|usage|extra usage)|requires usage credits|usage credits required
    spend(ing)? (cap|limit)|budget reached|insufficient.(quota|balance|credits|funds|g1_credits)|past due
    exceeded your current quota.{0,200}platform\.openai\.com
    ^quota exceeded\. check your plan|upgrade to plus|limit: 0\b|usage limit is set to|seat type doesn
    disabled (organization|claude subscription|api key|by your admin|for your org)|account is on hold
    access program|inference hook|blocked by cloudflare|location is not supported|ineligible
    requires setting the google_cloud_project|invalid google cloud project|resource_name is missing
    model.not.found|issue with the selected model|model .{0,80}(is not (supported|available)|does not exist)
    is not available with the claude|no models are available|model provider .{0,80} not found
    self.signed certificate|unable to connect to api: ssl|version.too.old
""")
_RATE_LIMITS = _any_of(r"""
    rate.?limit|too many requests|quota|RESOURCE_EXHAUSTED|exhausted your|usage limit
""")
_CONNECTION = _any_of(r"""
    high demand|overloaded|capacity|unavailable|server.error|try again|timed out|timeout|disconnected
    connection|(cannot|unable to|couldn.t) connect|can.t reach|no internet|fetch failed|socket hang up
    \bE(CONN|TIMEDOUT|PIPE|NOTFOUND|AI_AGAIN)|reading the server response|decompression failed|empty response
    thoughts but no final|invalid stream|^API Error
""")
_STATUS = re.compile(r"""(?i)(?:status(?: code)?:?|error:|HTTP|"code":|rejected \()\s*([45]\d\d)\b""")
_DELAY = re.compile(r"(?i)(?:reset|retry|try again)\w* (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?)+)")
_UNITS = {"ms": 0.001, "mil": 0.001, "d": 86_400, "h": 3600, "m": 60, "s": 1}


def kind_of(message: str, status: int | None = None) -> FaultKind:
    """`status` is the HTTP status, if the program gave it apart from the text."""
    by_text: list[tuple[re.Pattern[str], FaultKind]] = [
        (_THE_AGENTS_OWN, "failed"),
        (_PASSES, "transient"),
        (_RESETS, "limit"),
    ]
    status = status or int(found[1] if (found := _STATUS.search(message)) else 0)
    if status < 500:  # The error page of a server that is down can hold any words.
        by_text.append((_NEEDS_A_PERSON, "refused"))
    if not status:
        by_text += [(_RATE_LIMITS, "limit"), (_CONNECTION, "transient")]
    otherwise = fault_for_status(status) if status else "failed"
    return next((kind for pattern, kind in by_text if pattern.search(message)), otherwise)


def fault_from(message: str, status: int | None = None) -> Fault:
    return Fault(kind=kind_of(message, status), message=one_line(message, 400), retry_at=_retry_at(message))


def _retry_at(message: str) -> float | None:
    """Reads a delay such as "reset in 2 days 3 hours" or "retry after 1h2m3s"."""
    found = _DELAY.search(message)
    seconds = sum(
        float(number) * next((size for start, size in _UNITS.items() if unit.startswith(start)), 0)
        for number, unit in re.findall(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", found[1].lower() if found else "")
    )
    return time.time() + seconds if seconds else None
