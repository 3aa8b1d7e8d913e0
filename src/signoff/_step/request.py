"""Prepares the user's request and messages for an executor's prompt."""

import json
import re
from typing import Any, NamedTuple

from signoff._agents.prompts import contract_text
from signoff._core.contract import Contract
from signoff._core.records import Task
from signoff._core.text import normalized
from signoff._journal import Journal

REQUEST_FILE = ".signoff/request.md"
_LONGEST_IN_A_PROMPT = 20_000
_PASSAGE = re.compile(r"\S.{0,1000}?(?:\n\s*\n|\Z)|\S.{0,1000}(?:[.!?]\s)|\S.{0,1000}\S*", re.S)


class RequestForPrompt(NamedTuple):
    variables: dict[str, Any]
    files: dict[str, str]
    """Files to put in the executor's clone. They do not ship."""


def set_quotes(journal: Journal, task: str, quotes: list[str]) -> None:
    """Store the quotes from the request that a task covers. Passages that contain them are chosen first."""
    journal.set_meta(f"quotes {task}", json.dumps(quotes))


def request_for(journal: Journal, task: Task, contract: Contract) -> RequestForPrompt:
    """The whole request if it is short. Otherwise the passages about this task, and a file with all of it."""
    text = journal.goals.get(task.goal).intent if task.goal else ""
    if len(text) <= _LONGEST_IN_A_PROMPT:
        return RequestForPrompt({"request": text, "request_file": ""}, {})
    quotes = json.loads(journal.get_meta(f"quotes {task.id}") or "[]")
    passages = _passages_about(text, contract_text(contract), list(map(normalized, quotes)))
    return RequestForPrompt({"request": passages, "request_file": REQUEST_FILE}, {REQUEST_FILE: text})


def notes_for(journal: Journal, task: Task) -> list[str]:
    """The user's messages and answers. An executor's question, which no manager sees, is included."""
    answered = (r for r in journal.inbox.of(task.id) if r.state == "answered" and not r.subject)
    questions: dict[str, list[str]] = {}
    for request in answered:
        questions.setdefault(request.answer, []).append(request.text)
    return [
        f"(asked: {questions[text].pop(0)}) {text}" if questions.get(text) else text
        for text in journal.goals.messages(task.goal, task.id)
    ]


def _passages_about(text: str, subject: str, quotes: list[str]) -> str:
    """Choose the passages that contain a quote, then those that share the rarest words with `subject`.

    They are returned in their original order.
    """
    passages = [found.strip() for found in _PASSAGE.findall(text)]
    wanted = _words(subject)
    shared = [_words(passage) & wanted for passage in passages]
    rarity = {word: 1 / sum(word in words for words in shared) for word in set().union(*shared)}
    scores = [
        100 * any(quote[:40] in normalized(passage) or quote[-40:] in normalized(passage) for quote in quotes)
        + sum(rarity[word] for word in words)
        for passage, words in zip(passages, shared, strict=True)
    ]
    chosen: list[int] = []
    room = _LONGEST_IN_A_PROMPT // 2
    for number in sorted(range(len(passages)), key=lambda number: -scores[number]):
        if (scores[number] or not chosen) and len(passages[number]) <= room:
            chosen.append(number)
            room -= len(passages[number])
    return "\n[...]\n".join(passages[number] for number in sorted(chosen))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold()))
