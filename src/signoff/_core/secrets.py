"""What counts as a secret."""

import re
from collections.abc import Mapping

KEY_PATTERN = (
    r"\b(?:sk-(?:ant|proj)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|gh[pousr]_[A-Za-z0-9]{36,}"
    r"|github_pat_\w{40,}|xox[abprs]-[\w-]{20,}|AIza[\w-]{35}|sk_live_[A-Za-z0-9]{20,})"
)

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|AUTHORIZATION", re.I)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_MIN_SECRET_LENGTH = 8
_PLAIN_WORD = re.compile(r"[a-z]{1,12}")
"""A password such as `postgres` protects nothing, and masking it would garble code and prose."""


def secret_values(variables: Mapping[str, str]) -> set[str]:
    """The values of variables that are named like secrets, and the passwords inside URLs."""
    named = {v for name, v in variables.items() if _SECRET_NAME.search(name) and not v.startswith("/")}
    in_urls = {password for value in variables.values() for password in _URL_PASSWORD.findall(value)}
    return {
        value
        for value in named | in_urls
        if len(value) >= _MIN_SECRET_LENGTH and not _PLAIN_WORD.fullmatch(value)
    }


def pattern_for(values: set[str]) -> str:
    """A regular expression for these secrets, and for anything shaped like a well-known key."""
    return "|".join([*map(re.escape, sorted(values, key=len, reverse=True)), KEY_PATTERN])
