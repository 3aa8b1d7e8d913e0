"""Two protocols for tool calls: the provider's native one, and plain text for models that have none."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

from signoff._react.context import ShownTurn
from signoff._react.tool import Tool


class ToolCall(NamedTuple):
    tool: str | None
    arguments: dict[str, Any]
    id: str = ""
    objection: str = ""
    closed: bool = False
    """Whether the call's end was seen, so that it is complete even if the reply was cut off."""


class ParsedReply(NamedTuple):
    thought: str
    calls: list[ToolCall]
    """Empty if the thought is the answer."""
    kept: str
    """The reply, in the form in which `replay` needs it."""


class ToolProtocol(Protocol):
    manual: str
    """Text for the model's instructions that explains how to call tools."""
    definitions: list[ToolDefinition]
    stops: list[str]

    def read(self, response: ModelResponse) -> ParsedReply: ...

    def replay(self, turn: ShownTurn) -> list[ModelMessage]: ...


_CALL_AS_TEXT_OBJECTION = (
    "You wrote a tool call as text, so it did not run. Make a real call, or give your answer."
)
_CALL_AS_TEXT = re.compile(
    r"""(?:\A\s*(?:```\w*)?|<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\])\s*
        (?:\[?\s*\{\s*(?:"type":\s*"function",\s*)?"name":\s*"|<function=)([\w-]+)""",
    re.X,
)


def _has_call_as_text(text: str, tools: Mapping[str, Tool]) -> bool:
    """Whether the text holds a tool call, which happens if a server cannot parse its model's calls."""
    found = _CALL_AS_TEXT.search(text)
    return bool(found and found[1] in tools)


class NativeProtocol:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools, self.manual, self.stops = tools, "", list[str]()
        self.definitions = [
            ToolDefinition(name=name, description=tool.description, parameters_json_schema=tool._schema)
            for name, tool in tools.items()
        ]

    def read(self, response: ModelResponse) -> ParsedReply:
        calls = []
        for part in response.tool_calls:
            try:
                calls.append(
                    ToolCall(part.tool_name, part.args_as_dict(raise_if_invalid=True), part.tool_call_id)
                )
            except (ValueError, AssertionError):
                calls.append(
                    ToolCall(part.tool_name, {}, part.tool_call_id, "The arguments are no JSON object.")
                )
        if not calls and _has_call_as_text(response.text or "", self._tools):
            calls = [ToolCall(None, {}, objection=_CALL_AS_TEXT_OBJECTION)]
        # Signed thinking parts must be sent back unchanged, so all parts are kept.
        bare = ModelResponse(
            response.parts, model_name=response.model_name, provider_name=response.provider_name
        )
        kept = ModelMessagesTypeAdapter.dump_python([bare], mode="json", exclude_none=True)[0]
        del kept["usage"], kept["timestamp"]
        thought = response.text or (response.thinking if calls else None) or ""
        return ParsedReply(
            thought.strip(), calls, json.dumps(kept, ensure_ascii=False, separators=(",", ":"))
        )

    def replay(self, turn: ShownTurn) -> list[ModelMessage]:
        parts: list[ModelRequestPart] = [
            ToolReturnPart(entry.step.tool, result, entry.call_id)
            if entry.step.tool
            else UserPromptPart(result)
            for entry, result in zip(turn.entries, turn.results, strict=True)
        ]
        return [
            *ModelMessagesTypeAdapter.validate_json(f"[{turn.entries[0].reply}]"),
            ModelRequest([*parts, *_image_parts(turn)]),
        ]


def _image_parts(turn: ShownTurn) -> list[UserPromptPart]:
    images = [BinaryContent(base64.b64decode(data), media_type=kind) for kind, data in turn.images]
    return [UserPromptPart(["The images of those results:", *images])] if images else []


_REPLY_FORMAT = """To use a tool, reply in exactly this form, and then stop:

Thought: why
Action: the tool's name
Input: its arguments as one JSON object

You then get its result. When you have finished, reply:

Answer: your answer"""


def _label(words: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t*#]*(?:{words})\**:\**[ \t]*", re.M | re.I)


_THOUGHT, _ACTION, _ANSWER = _label("Thought"), _label("Action"), _label("(?:Final )?Answer")
_INPUT = _label("(?:Action )?Input")


class TextProtocol:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools, self.definitions = tools, list[ToolDefinition]()
        listed = "\n".join(
            f"- {name} {_describe_arguments(tool)}: {tool.description}" for name, tool in tools.items()
        )
        self.manual = f"Your tools (? marks what is optional):\n{listed}\n\n{_REPLY_FORMAT}" if tools else ""
        self.stops = ["\nResult:", "\nObservation:"] if tools else []

    def read(self, response: ModelResponse) -> ParsedReply:
        text = (response.text or "").strip()
        if not self._tools:
            return ParsedReply(text, [], text)
        action, answer = _ACTION.search(text), _ANSWER.search(text)
        if action and not (answer and answer.start() < action.start()):
            call, end = self._call(text, action.end())
            # What follows the call is the model's guess at its result.
            return ParsedReply(_THOUGHT.sub("", text[: action.start()]).strip(), [call], text[:end])
        if not answer and (_THOUGHT.match(text) or _has_call_as_text(text, self._tools)):
            return ParsedReply(
                text,
                [ToolCall(None, {}, objection=f"That has no Action and no Answer. {_REPLY_FORMAT}")],
                text,
            )
        return ParsedReply(text[answer.end() :].strip() if answer else text, [], text)

    def _call(self, text: str, start: int) -> tuple[ToolCall, int]:
        named = re.compile(r"[`\s]*([\w-]*)").match(text, start)
        assert named
        name, given = named[1], _INPUT.search(text, named.end())
        tool, opening = self._tools.get(name), text.find("{", named.end())
        required = tool._schema.get("required", []) if tool else []
        bare = text[given.end() :].partition("\n")[0].strip(" `") if given else ""
        if given and bare and bare != "json" and not bare.startswith("{") and len(required) == 1:
            end = given.end() + len(text[given.end() :].partition("\n")[0])
            return ToolCall(name, {required[0]: bare}, closed=end < len(text)), end
        if opening < 0:
            return ToolCall(name, {}), len(text)
        try:
            arguments, end = json.JSONDecoder(strict=False).raw_decode(text, opening)
        except (ValueError, RecursionError) as error:
            return ToolCall(name, {}, objection=f"The Input is not valid JSON: {error}."), len(text)
        return ToolCall(name, arguments, closed=True), end

    def replay(self, turn: ShownTurn) -> list[ModelMessage]:
        reply = ModelResponse([TextPart(turn.entries[0].reply or "(nothing)")])
        return [reply, ModelRequest([UserPromptPart(f"Result:\n{turn.results[0]}"), *_image_parts(turn)])]


def _describe_arguments(tool: Tool) -> str:
    required, fields = tool._schema.get("required", ()), tool._schema.get("properties", {})
    if "$defs" in tool._schema:
        return json.dumps(tool._schema)

    def kind(schema: dict[str, Any]) -> str:
        plain = schema.keys() <= {"type", "default", "title"} and isinstance(schema.get("type"), str)
        return str(schema["type"]) if plain else json.dumps(schema)

    return "{" + ", ".join(f'"{n}"{"" if n in required else "?"}: {kind(s)}' for n, s in fields.items()) + "}"
