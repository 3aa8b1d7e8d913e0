"""The built-in agent through its Python API, with real provider clients and a scripted model."""

import functools
import itertools
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from signoff import Agent, McpServer, Tool, UsageError
from signoff._backends.base import Transcript
from signoff._backends.opencode import OpenCode
from tests.mock.apis import TOKENS_CACHED, TOKENS_IN, TOKENS_OUT, tools_in
from tests.mock.puppet import call

DONE = {"say": "All done"}
SHOP = str(Path(__file__).parents[1] / "mock" / "shop_server.py")


def look_up(order: str) -> dict:
    """Find an order."""
    return {"1042": {"tracking": "ZX-81"}}[order]


def page(number: int) -> str:
    """Fetch a page."""
    return f"PAGE-{number} " + "lorem ipsum " * 150


def find(words: str) -> str:
    """Search the handbook."""
    raise LookupError(f"nothing on {words}")


@pytest.mark.slow
def test_tools_answer_every_miss_in_words(puppet):
    async def silent() -> None:
        """Say nothing."""

    broken = {"calls": [["look_up", "{not json"]]}
    misses = [call("lookup"), call("look_up", id=1), call("look_up", order="7"), call("silent"), broken]
    puppet.play(*misses, call("look_up", order="1042") | {"think": "Now the real one"}, DONE)
    trace = Agent(**puppet.settings, tools=[look_up, silent], instructions="Be brief.").run("Find 1042")
    assert (trace.stop, trace.steps, trace.answer, trace.usd) == ("done", 7, "All done", None)
    expected = [
        "did you mean 'look_up'",
        "look_up takes: order",
        "KeyError",
        "returned nothing",
        "no JSON",
        "ZX-81",
    ]
    for words, result in zip(expected, puppet.results(), strict=True):
        assert words in result
    assert trace.trace[5].thought == "Now the real one"
    assert all("Be brief." in request["messages"][0]["content"] for request in puppet.requests())


@pytest.mark.parametrize(
    ("steps", "taken"),
    [
        ([call("look_up", order="1042")], 3),
        ([call("look_up", order=words) for words in ("Order 7", "order  7 ", "order #7", "ORDER 7!")], 3),
        ([call("look_up", order="1042"), call("page", number=1)] * 9, 5),
        ([{"say": ""}], 3),
        (
            [
                call("find", words=words)
                for words in ("refund policy", "the refund policy", "policies refund")
            ],
            3,
        ),
        ([call("find", words=f"def {verb}_user") for verb in "get set put del add new own".split()], 7),
        ([call("recall")], 3),
        ([{"say": '<tool_call>\n{"name": "page", "arguments": {"number": 1}}\n</tool_call>'}], 3),
    ],
)
def test_a_model_that_repeats_itself_is_warned_once_and_then_stuck(puppet, steps, taken):
    puppet.play(*steps)
    trace = Agent(**puppet.settings, tools=[look_up, page, find]).run("Go")
    assert (trace.stop, trace.steps) == ("stuck", taken)
    assert json.dumps(puppet.requests()[-1]).count("Warning: you did this before") == 1


def test_trying_again_after_a_change_is_no_repeat(puppet):
    tries = [step for n in range(6) for step in (call("look_up", order="7"), call("page", number=n))]
    puppet.play(*tries, *(call("look_up", order=str(n)) for n in range(2001, 2006)), DONE)
    assert Agent(**puppet.settings, tools=[look_up, page]).run("Go").stop == "done"
    assert "Warning" not in json.dumps(puppet.requests()[-1])


def test_other_subjects_and_calls_made_before_the_warning_end_no_run(puppet):
    misses = [call("find", words=f"grep -rn {word} src/signoff") for word in ("foo", "bar", "baz", "qux")]
    puppet.play(*misses, {"calls": [["page", {"number": 1}]] * 4}, DONE)
    assert Agent(**puppet.settings, tools=[find, page]).run("Go").stop == "done"
    assert ["Warning" in result for result in puppet.results()] == [False] * 5 + [True] * 3


def test_any_callable_that_gives_anything_is_a_tool(puppet):
    async def fetch() -> bytes:
        """Fetch it."""
        return b"\xffDATA"

    puppet.play(call("fetch"), DONE)
    Agent(**puppet.settings, tools=[functools.wraps(fetch)(lambda: fetch())]).run("Go")
    assert "DATA" in puppet.results()[0]


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "bytes_a_token", "steps"), [("tools", 4, 200), ("text", 2, 40)])
def test_a_long_run_stays_within_its_context_and_can_read_back_what_was_dropped(
    puppet, protocol, bytes_a_token, steps
):
    budget, numbers = 4000, itertools.count(1)

    def tokens(request):
        return len(json.dumps([request["messages"], request.get("tools")])) // bytes_a_token

    def model(request):
        number = next(numbers)
        name, given = ("page", {"number": number}) if number < steps - 1 else ("recall", {"step": 3})
        step = (
            call(name, **given)
            if protocol == "tools"
            else {"say": f"Action: {name}\nInput: {json.dumps(given)}"}
        )
        return (DONE if number == steps else step) | {"tokens_in": tokens(request)}

    puppet.play(model)
    settings = {"context_tokens": budget, "steps": steps, "protocol": protocol, "instructions": "THE-RULE"}
    trace = Agent(**puppet.settings, tools=[page], **settings).run("THE-GOAL")
    requests = puppet.requests()
    heard = [json.dumps(request) for request in requests]
    assert (trace.stop, trace.steps) == ("done", steps)
    assert budget / 2 < max(map(tokens, requests)) <= budget
    assert all("THE-GOAL" in text and "THE-RULE" in text for text in heard)
    first_result, first_step = (
        next(n for n, t in enumerate(heard) if m in t) for m in ("was dropped", "were dropped")
    )
    assert first_result < first_step
    assert "`recall` with step=1 shows it again" in heard[first_result]
    assert "PAGE-3 " not in heard[-2]
    assert "PAGE-3 " in heard[-1]


def test_a_result_or_a_goal_that_is_too_large_never_goes_out_whole(puppet):
    puppet.play(call("flood"), {"status": 400, "code": "context_length_exceeded"}, DONE)
    flood = Tool(lambda: "é" * 500_000, name="flood", description="Say a lot.")
    agent = Agent(**puppet.settings, tools=[flood], context_tokens=8000)
    assert agent.run("Go").stop == "done"
    sizes = [len(json.dumps(request, ensure_ascii=False).encode()) for request in puppet.requests()]
    assert sizes[2] < sizes[1] < 3 * 8000
    assert re.search(r"`recall` with step=1 and offset=\d+", puppet.results()[0])
    trace = agent.run("x" * 30_000)
    assert (trace.stop, len(puppet.requests())) == ("error", 3)
    assert "context_tokens" in trace.reason


def test_an_irreversible_call_waits_survives_a_restart_and_runs_at_most_once(puppet, tmp_path):
    sent = []

    def send(to: str) -> str:
        """Send the mail."""
        sent.append(to)
        if to == "cut":
            raise SystemExit
        return "sent"

    def restarted():
        return Agent(**puppet.settings, tools=[Tool(send, irreversible=True)], memory=tmp_path / "memory.db")

    puppet.play(*(call("send", to=to) for to in ("ann", "ann", "bob", "cut", "cut")), DONE)
    first = restarted().run("Mail them")
    assert (first.stop, first.pending.arguments, sent) == ("waiting", {"to": "ann"}, [])
    assert restarted().run("Mail them") == restarted().resume(first.id) == first
    unmarked = Agent(**puppet.settings, tools=[send], memory=tmp_path / "memory.db")
    assert (unmarked.resume(first.id).stop, sent) == ("waiting", [])
    assert restarted().approve(first.id).pending.arguments == {"to": "bob"}
    assert restarted().reject(first.id, "Not Bob").pending.arguments == {"to": "cut"}
    with pytest.raises(SystemExit):
        restarted().approve(first.id)
    with pytest.raises(UsageError, match="waits for no approval"):
        restarted().approve(first.id)
    assert restarted().resume(first.id).stop == "done"
    assert sent == ["ann", "cut"]
    for words, result in zip(
        ["sent", "only once", "refused this call. Not Bob", "interrupted", "only once"],
        puppet.results(),
        strict=True,
    ):
        assert words in result


def test_notes_are_there_on_the_next_run(puppet, tmp_path):
    notes = [
        call("remember", text="Tabs, never spaces"),
        call("remember", text="WRONG"),
        call("forget", note=2),
    ]
    puppet.play(*notes, DONE)
    Agent(**puppet.settings, memory=tmp_path / "memory.db").run("Learn")
    puppet.play(DONE)
    Agent(**puppet.settings, memory=tmp_path / "memory.db").run("Work")
    assert "1. Tabs, never spaces" in json.dumps(puppet.requests()[0])
    assert "WRONG" not in json.dumps(puppet.requests()[0])
    misspelt = Agent(**puppet.settings, memory=tmp_path / "memory.db", irreversible=["forgot"])
    with pytest.raises(UsageError, match="did you mean 'forget'"):
        misspelt.run("Work")
    with pytest.raises(UsageError, match="no agent run"):
        misspelt.trace("agent-3")


def test_a_plan_comes_first_and_stays_pinned(puppet):
    puppet.play({"say": "1. THE-PLAN" + " and so on" * 9000}, call("page", number=1), DONE)
    trace = Agent(**puppet.settings, tools=[page], mode="plan", context_tokens=8000).run("Go")
    first, *later = puppet.requests()
    assert (trace.answer, tools_in(first)) == ("All done", set())
    assert all("THE-PLAN" in request["messages"][1]["content"] for request in later)


def test_the_text_protocol_forgives_what_small_models_write(puppet):
    replies = [
        'Thought: look\nAction: look_up\nInput: {"order": "1042"}\nResult: INVENTED\nAnswer: INVENTED',
        '**Action:** `page`\n**Action Input:**\n```json\n{"number": 2}\n```',
        "Action: page\nInput: 3",
        "Action: page\nInput: {number: 4}",
        "Thought: hmm",
        "Thought: enough\nFinal Answer: ZX-81\nAction: none",
    ]
    puppet.play(*({"say": reply} for reply in replies))
    trace = Agent(**puppet.settings, tools=[look_up, page], protocol="text").run("Go")
    for words, step in zip(
        ["ZX-81", "PAGE-2", "PAGE-3", "not valid JSON", "no Action"], trace.trace, strict=False
    ):
        assert words in step.result
    assert (trace.stop, trace.steps, trace.answer) == ("done", 6, "ZX-81\nAction: none")
    assert "tools" not in puppet.requests()[-1]
    assert "INVENTED" not in json.dumps(puppet.requests()[-1])


@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
def test_limits_and_errors_are_never_done(puppet):
    numbers = itertools.count()
    puppet.play(lambda request: call("page", number=next(numbers)))
    priced = puppet.settings | {"model": "openai-chat:gpt-5"}
    one = ((TOKENS_IN - TOKENS_CACHED) * 1.25 + TOKENS_CACHED * 0.125 + TOKENS_OUT * 10) / 1e6
    trace = Agent(**priced, tools=[page], usd=2.5 * one).run("Go")
    assert (trace.stop, trace.steps, trace.usd) == ("limit", 3, pytest.approx(3 * one))
    agent = Agent(**puppet.settings, tools=[page], steps=2)
    assert (agent.run("Go").stop, agent.resume("agent-1").steps) == ("limit", 4)
    puppet.play(
        {"say": "Half an ans", "finish": "length"}, {"status": 400, "say": "m does not support tools"}
    )
    trace = agent.run("Go on")
    assert (trace.stop, trace.answer) == ("error", "")
    assert '/v1/ answered 400: m does not support tools. Set protocol = "text"' in trace.reason
    puppet.play({"status": 404})
    assert "base_url ending in /v1" in agent.run("Go").reason
    with pytest.raises(UsageError, match="openai-chat:qwen3:8b"):
        Agent("qwen3:8b").run("Go")


def test_half_a_call_does_not_run_and_half_an_answer_is_none(puppet):
    cut = ["Action: page\nInput: 12", 'Action: page\nInput: {"number": 3}\nAnd then I']
    puppet.play(*({"say": text, "finish": "length"} for text in cut), DONE | {"finish": "content_filter"})
    trace = Agent(**puppet.settings, tools=[page], protocol="text").run("Go")
    assert [step.result[:18] for step in trace.trace] == ["Your reply was cut", "PAGE-3 lorem ipsum"]
    assert (trace.stop, trace.answer) == ("error", "")


def _chat(message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"} | message}
    return json.dumps(
        {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", ["openai-chat:m", "openai:m", "anthropic:m", "google:m"])
def test_whatever_a_server_sends_ends_in_words(model, monkeypatch):
    replies = [(200, "text/html", "<html>Sign in</html>"), (502, "text/html", "<html>Bad gateway</html>")]
    replies += [(200, "application/json", text) for text in ('{"choi', "", "{}", "[]", '{"error": "no"}')]
    replies.append((200, "application/json", _chat({"content": "half an emoji: \ud83d"})))

    class Odd(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with HTTPServer(("127.0.0.1", 0), Odd) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        agent = Agent(model, base_url=url, tools=[page])
        for status, kind, body in replies:  # noqa: B007
            trace = agent.run("Go")
            assert trace.stop in ("error", "stuck"), (body, trace)
        body = _chat({"content": "No usage"})
        assert agent.run("Go").answer == "No usage" or model != "openai-chat:m"
        server.shutdown()
    trace = agent.run("Go")
    assert (trace.stop, url in trace.reason) == ("error", True)


def test_ctrl_c_in_an_inner_agent_stops_the_outer_one(puppet):
    def interrupted() -> str:
        """Take long."""
        raise KeyboardInterrupt

    clerk = Agent(**puppet.settings, tools=[interrupted], instructions="CLERK").as_tool("clerk", "Works.")
    puppet.play(call("clerk", goal="Work"), DONE, CLERK=[call("interrupted")])
    assert Agent(**puppet.settings, tools=[clerk]).run("Go").stop == "stopped"


def test_another_agent_is_a_tool_and_its_cost_counts(puppet):
    clerk = Agent(**puppet.settings, tools=[look_up], instructions="CLERK")
    puppet.play(
        call("clerk", goal="Find 1042"), DONE, CLERK=[call("look_up", order="1042"), {"say": "It is ZX-81"}]
    )
    trace = Agent(**puppet.settings, tools=[clerk.as_tool("clerk", "Finds orders.")]).run("Go")
    assert (puppet.results(), trace.tokens_out) == (["It is ZX-81"], 4 * TOKENS_OUT)
    with pytest.raises(UsageError, match="approval"):
        Agent("", tools=[Tool(look_up, irreversible=True)]).as_tool("clerk", "Finds orders.")


@pytest.mark.slow
def test_an_mcp_server_gives_tools_and_its_destructive_one_waits(puppet, tmp_path):
    puppet.play(call("mcp_stock", item="nut"), call("mcp_stock"), call("scrap", item="nut"), DONE)
    shop = McpServer(command=[sys.executable, SHOP, str(tmp_path / "bin")])
    agent = Agent(**puppet.settings, tools=[shop, Tool(page, name="stock")])
    trace = agent.run("Go")
    assert (trace.stop, (tmp_path / "bin").exists()) == ("waiting", False)
    assert [(step.failed, "3333 of nut" in step.result) for step in trace.trace[:2]] == [
        (False, True),
        (True, False),
    ]
    assert (agent.approve(trace.id).stop, (tmp_path / "bin").read_text()) == ("done", "nut")
    broken = Agent(
        **puppet.settings, tools=[McpServer(command=[sys.executable, "-c", "exit('NO-DATABASE')"])]
    )
    assert "NO-DATABASE" in broken.run("Go").reason


@pytest.mark.slow
def test_anthropic_is_asked_to_cache_the_prompt(puppet):
    puppet.play(call("page", number=1), DONE)
    trace = Agent("anthropic:claude-sonnet-5-5", base_url=puppet.server.url, tools=[page]).run("Go")
    assert trace.usd > 0
    assert all("cache_control" in json.dumps(request) for request in puppet.requests())


def test_a_reply_of_opencode_that_was_cut_off_is_no_claim():
    part = {"reason": "length", "tokens": {"input": 9, "output": 9}}
    events = [{"type": "text", "part": {"text": "I have fix"}}, {"type": "step_finish", "part": part}]
    transcript = Transcript()
    OpenCode().read("\n".join(map(json.dumps, events)), transcript)
    assert transcript.fault.kind == "failed"
