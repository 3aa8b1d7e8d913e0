"""One scripted step as a reply in each provider's format: stream events, and the same as one body."""

import itertools
import json
import re

TOKENS_IN, TOKENS_CACHED, TOKENS_OUT = 1000, 400, 20
"""Of each request. The cached tokens are among those that go in."""

_ids = itertools.count(1)
_SHELLS = {"Bash": {}, "shell": {}, "bash": {"description": "Run it"}, "run_shell_command": {}}
_PATH_KEYS = {"Write": "file_path", "write_file": "file_path", "create": "path"}


def _id(prefix):
    return f"{prefix}_{next(_ids):06d}"


def _text(said):
    return said if isinstance(said, str) else json.dumps(said)


def tools_in(node):
    """The names of the tools that a request offers. Codex lists them in groups, among its input."""
    inputs = (item for item in node.get("input", []) if isinstance(item, dict) and "tools" in item)
    names = set()
    for member in (*node.get("tools", []), *node.get("functionDeclarations", []), *inputs):
        grouped = "tools" in member or "functionDeclarations" in member
        named = member.get("function", member)
        names |= tools_in(member) if grouped else {named.get("name", member.get("type"))}
    return names


def _calls(step, request):
    """The step's tool calls, under the names that this agent has for them."""
    offered = tools_in(request)
    if "tool" in step:
        return [(step["tool"], step.get("input", {}))]
    if "run" in step:
        name = next((name for name in _SHELLS if name in offered), "Bash")
        return [(name, {"command": step["run"], **_SHELLS[name]})]
    if "write" in step:
        name = next((name for name in ("write_file", "write", "create") if name in offered), "Write")
        key = _PATH_KEYS.get(name) or ("filePath" if "bash" in offered else "path")
        content = "file_text" if name == "create" else "content"
        # Qwen Code takes only absolute paths. It tells the model its folder.
        folder = name == "write_file" and re.search(r"/[\w./-]+/tree/project", json.dumps(request))
        start = f"{folder[0]}/" if folder else ""
        return [(name, {key: start + path, content: text}) for path, text in step["write"].items()]
    if isinstance(step.get("say"), dict) and "StructuredOutput" in offered:
        return [("StructuredOutput", step["say"])]
    return step.get("calls", [])


def _said(step, calls):
    return step.get("think", "") if calls else _text(step.get("say", ""))


def messages(step, request):
    calls = _calls(step, request)
    blocks = [{"type": "text", "text": said}] if (said := _said(step, calls)) or not calls else []
    blocks += [
        {"type": "tool_use", "id": _id("toolu"), "name": name, "input": given} for name, given in calls
    ]
    usage = {
        "input_tokens": TOKENS_IN - TOKENS_CACHED,
        "cache_read_input_tokens": TOKENS_CACHED,
        "output_tokens": TOKENS_OUT,
    }
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
    events = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": _text(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"stop_reason": "tool_use" if calls else "end_turn"}
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return events, message | ending | {"content": blocks, "usage": usage}


def _codex_call(step):
    """Codex's default model acts through one tool, which runs JavaScript."""
    if "tool" in step:
        code = f"{step['tool']}({json.dumps(step.get('input', {}))})"
    elif "run" in step:
        code = f"exec_command({json.dumps({'cmd': step['run']})})"
    else:
        files = "".join(
            f"*** Add File: {path}\n" + "".join(f"+{row}\n" for row in text.splitlines())
            for path, text in step["write"].items()
        )
        patch = f"*** Begin Patch\n{files}*** End Patch"
        code = f"apply_patch({json.dumps(patch)})"
    script = f"text(await tools.{code})"
    if step.get("tool", "").startswith("mcp__"):
        script = (
            f'for (const c of (await tools.{code}).content) (c.type == "image" ? image(c) : text(c.text))'
        )
    return {"type": "custom_tool_call", "name": "exec", "namespace": "functions", "input": script}


def responses(step, request):
    if request.get("stream") and step.keys() & {"run", "write", "tool"}:
        calls = [_codex_call(step)]
    else:
        calls = [
            {"type": "function_call", "name": n, "arguments": _text(a)} for n, a in _calls(step, request)
        ]
    items = [call | {"id": _id("fc"), "call_id": _id("call"), "status": "completed"} for call in calls]
    if (said := _said(step, calls)) or not calls:
        content = [{"type": "output_text", "text": said, "annotations": []}]
        items.insert(0, {"type": "message", "id": _id("msg"), "role": "assistant", "content": content})
    response = {"id": _id("resp"), "object": "response", "model": request["model"], "created_at": 1}
    usage = {
        "input_tokens": TOKENS_IN,
        "input_tokens_details": {"cached_tokens": TOKENS_CACHED},
        "output_tokens": TOKENS_OUT,
        "total_tokens": TOKENS_IN + TOKENS_OUT,
    }
    events, completed = (
        [{"type": "response.created", "response": response}],
        {"status": "completed", "usage": usage},
    )
    if "breaks" in step:
        failed = {"status": "failed", "error": {"code": step["breaks"], "message": "a scripted error"}}
        return [*events, {"type": "response.failed", "response": response | failed}], None
    events += [
        {"type": "response.output_item.done", "output_index": n, "item": i} for n, i in enumerate(items)
    ]
    events.append({"type": "response.completed", "response": response | completed})
    return events, response | completed | {"output": items}


def chat(step, request):
    calls = _calls(step, request)
    message = {"role": "assistant", "content": _said(step, calls) or None}
    for index, (name, given) in enumerate(calls):
        call = {"id": _id("call"), "type": "function", "function": {"name": name, "arguments": _text(given)}}
        message.setdefault("tool_calls", []).append(call | {"index": index})
    read = step.get("tokens_in", TOKENS_IN)
    usage = {
        "prompt_tokens": read,
        "prompt_tokens_details": {"cached_tokens": min(read, TOKENS_CACHED)},
        "completion_tokens": TOKENS_OUT,
        "total_tokens": read + TOKENS_OUT,
    }
    ending = {"index": 0, "finish_reason": step.get("finish") or ("tool_calls" if calls else "stop")}
    chunk = {"id": _id("chat"), "object": "chat.completion.chunk", "created": 1, "model": request["model"]}
    events = [
        chunk | {"choices": [{"index": 0, "delta": message}]},
        chunk | {"choices": [ending | {"delta": {}}], "usage": usage},
        "[DONE]",
    ]
    return events, chunk | {
        "object": "chat.completion",
        "choices": [ending | {"message": message}],
        "usage": usage,
    }


def gemini(step, request):
    calls = _calls(step, request)
    parts = [{"text": said}] if (said := _said(step, calls)) or not calls else []
    parts += [{"functionCall": {"name": name, "args": given}} for name, given in calls]
    usage = {
        "promptTokenCount": TOKENS_IN,
        "cachedContentTokenCount": TOKENS_CACHED,
        "candidatesTokenCount": TOKENS_OUT,
        "totalTokenCount": TOKENS_IN + TOKENS_OUT,
    }
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": usage}
    return [whole], whole


ROUTES = {
    "/messages": messages,
    ":streamRawPredict": messages,
    ":rawPredict": messages,
    "/invoke-with-response-stream": messages,
    "/invoke": messages,
    "/responses": responses,
    "/chat/completions": chat,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}
