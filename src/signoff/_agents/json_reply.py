"""Finds the JSON object in an agent's reply, and never mistakes part of a damaged object for the whole."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

_MAX_SEARCHED_CHARS = 1_000_000
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_OBJECT_START = re.compile(r'\{\s*(?:\}|"(?:[^"\\\n]|\\.){0,200}"\s*:)')
_BEFORE_NESTED_VALUE = re.compile(r"""(?:\[|[}\]"']\s*,|["']\w+["']\s*:)\Z""")
_AFTER_NESTED_VALUE = re.compile(r"""\s*(?:[\]}]|,\s*(?:["'{\[]|\w+\s*:|\Z)|"\s*[,}\]])""")
_TRUNCATED_OBJECT = re.compile(r"""^[ \t]*\{\s*"\w+"\s*:|\{\s*(?:"\w*"?\s*)?\Z""", re.M)
_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonObject(NamedTuple):
    fields: dict[str, Any]
    start: int
    end: int


class _RepeatedKey(ValueError):
    """Two objects have run together, because a brace between them was lost."""


def last_json_object(text: str, keys: Collection[str] = ()) -> dict[str, Any] | None:
    """Return the last JSON object in the text's final megabyte.

    Returns None if there is none, or if it may be a fragment of a larger object. `keys` are the keys that
    the reply may have. An object inside a sentence that has none of them is ignored.
    """
    found = find_reply(text[-_MAX_SEARCHED_CHARS:], keys)
    return found.fields if found else None


def find_reply(text: str, keys: Collection[str]) -> JsonObject | None:
    """Like `last_json_object`, but searches the whole text and also returns the object's position."""
    try:
        objects = _complete_objects(text)
    except (RecursionError, ValueError):
        return None
    prose, known = _blank_objects(text, objects), "|".join(map(re.escape, keys))
    replies = [found for found in objects if not (keys and _is_part_of_prose(found, text, known))]
    if not replies or (keys and replies[-1].fields.keys().isdisjoint(keys)):
        return None
    *earlier, last = replies
    before, after = prose[: last.start], prose[last.end :]
    names = known or "|".join(re.escape(key) for key in last.fields if key) or "(?!)"
    is_fragment = (
        _BEFORE_NESTED_VALUE.search(before.rstrip()[-300:])
        or _AFTER_NESTED_VALUE.match(after)
        or _is_inside_an_object(before, names, starts_a_line=not before or before.endswith("\n"))
        or re.search(rf"""(?i)["'](?:{names})["']\s*:|\{{\s*["']?(?:{names})\b""", after)
        or _TRUNCATED_OBJECT.search(after)
    )
    if is_fragment or (_starts_mid_line(last, text) and _may_be_quoted(last, earlier, text, after, names)):
        return None
    return last


def _starts_mid_line(found: JsonObject, text: str) -> bool:
    lead = text[max(0, found.start - 200) : found.start].rpartition("\n")[2]
    return bool(lead.strip().removeprefix("```json").strip("`"))


def _is_part_of_prose(found: JsonObject, text: str, names: str) -> bool:
    """Whether the object is inside a sentence and has no key of a reply, as in "it returns `{}`"."""
    return _starts_mid_line(found, text) and not re.search(
        rf'(?i)"(?:{names})"', text[found.start : found.end]
    )


def _may_be_quoted(last: JsonObject, earlier: list[JsonObject], text: str, after: str, names: str) -> bool:
    """Whether an object inside a sentence may only be quoted by the agent, and not be its reply."""
    rest_of_line, _, later_lines = after.partition("\n")
    conflicting = [
        found for found in earlier if found.fields != last.fields and found.fields.keys() & last.fields
    ]
    return bool(
        after.count("}") > after.count("{")
        or re.search(rf"(?i)\b(?:{names})\W{{0,3}}[:=]", after)
        or (rest_of_line.strip(" .`") and (conflicting or later_lines.strip()))
        or any(not _starts_mid_line(found, text) for found in conflicting)
    )


def _complete_objects(text: str) -> list[JsonObject]:
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_as_dict)
    objects, position = [], 0
    while start := _OBJECT_START.search(text, position):
        try:
            fields, position = decoder.raw_decode(text, start.start())
            objects.append(JsonObject(fields, start.start(), position))
        except json.JSONDecodeError as error:
            # A stray quote in the prose makes the next object's brace look like a part of a string.
            position = max(start.start() + 1, text.rfind("{", start.start(), error.pos))
        except _RepeatedKey:
            position = start.start() + 1
            objects.clear()
    return objects


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if any(fields[key] != value for key, value in pairs if fields[key] is not value):
        raise _RepeatedKey
    return {_replace_surrogates(key): _replace_surrogates(value) for key, value in fields.items()}


def _replace_surrogates(value: Any) -> Any:
    """Replace lone surrogates. JSON can encode them, but UTF-8, and so the journal, cannot."""
    if isinstance(value, list):
        return [_replace_surrogates(item) for item in value]
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def _blank_objects(text: str, objects: list[JsonObject]) -> str:
    """Return the text with each complete object replaced by a `{...}` placeholder of the same length."""
    pieces, position = [], 0
    for _, start, end in objects:
        pieces += [text[position:start], "{", "." * (end - start - 2), "}"]
        position = end
    return "".join([*pieces, text[position:]])


def _is_inside_an_object(before: str, names: str, *, starts_a_line: bool) -> bool:
    """Whether the text ends within an object that may be the reply.

    An unescaped quote hides where strings are, so braces are counted both with and without the strings.
    """
    own_key = rf"""\{{\s*["']?(?:{names})["']?\s*:"""
    opening = re.compile(own_key if starts_a_line else rf"{own_key}|{_OBJECT_START.pattern}")
    for tokens in (r"[{}]", rf"[{{}}]|{_STRING}"):
        unclosed: list[int] = []
        for token in re.finditer(tokens, before):
            if token[0] == "{":
                unclosed.append(token.start())
            elif token[0] == "}" and unclosed:
                unclosed.pop()
        if any(opening.match(before, position) for position in unclosed):
            return True
    return False
