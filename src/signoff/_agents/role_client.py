"""Calls a role with a fresh context each time, validates its reply, and asks again if that is invalid."""

import sqlite3
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from signoff._agents.assignments import AgentAssignments
from signoff._agents.caller import Caller, CallRequest
from signoff._agents.desktop_evidence import desktop_calls, with_desktop_evidence
from signoff._agents.house_rules import house_rules, places_named
from signoff._agents.json_reply import last_json_object
from signoff._agents.prompts import MAX_DOCS, Prompts
from signoff._agents.replies import Audit, RoleReply, SurveyReply, schema_of
from signoff._backends import is_instruction
from signoff._backends.base import Tools
from signoff._core.contract import Contract
from signoff._core.errors import Halt, TaskChanged, TaskOverBudget, UsageError
from signoff._core.model import explain
from signoff._core.records import Task
from signoff._core.roles import Role, properties_of
from signoff._core.text import clip, digest, one_line
from signoff._host.environment import Environment
from signoff._journal import Journal
from signoff._journal.calls import Reply

TRIES = 3
_MAX_OTHER_TASKS = 40

Parsed = TypeVar("Parsed", bound=RoleReply)
Accepted = TypeVar("Accepted")
_schema = cache(schema_of)


class OtherTask(NamedTuple):
    id: str
    terms: tuple[str, ...]
    """The task's title and the text of its visible criteria."""


class BadReply(Exception):
    """A reply that cannot be used. The message tells the agent why."""


class NoUsableReply(Exception):
    """Every try gave a bad reply."""


_ERRORS_UNRELATED_TO_REPLY = (Halt, TaskChanged, TaskOverBudget, OSError, sqlite3.OperationalError)


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain(error)
    if isinstance(error, BadReply | UsageError):
        return str(error)
    return f"signoff could not act on it ({type(error).__name__}: {error})"


class RoleClient:
    def __init__(
        self, journal: Journal, environment: Environment, assignments: AgentAssignments, caller: Caller
    ) -> None:
        self._journal, self._store, self.assignments, self.caller = (
            journal,
            environment.store,
            assignments,
            caller,
        )
        self._prompts = Prompts(environment.repo.root, environment.config)

    def intent(self, goal: int | None, task: str | None = None) -> str:
        """Return what the user wrote: the goal, then any messages that they added."""
        stated = [self._journal.goals.get(goal).intent] if goal else []
        added = [f"The user added: {text}" for text in self._journal.goals.messages(goal, task)]
        return "\n\n".join(stated + added)

    def house_rules(self, base: str | None = None, work: Iterable[str] = ()) -> str:
        return house_rules(self._store, base or self._store.tip(), work)

    def other_tasks(self, task: Task) -> list[OtherTask]:
        """Return the other open tasks, starting with those that have the same goal."""
        board = self._journal.board
        others = sorted((t for t in board.open() if t.id != task.id), key=lambda t: t.goal != task.goal)
        criteria = ((other, board.contract(other).criteria) for other in others[:_MAX_OTHER_TASKS])
        return [
            OtherTask(
                other.id, tuple(dict.fromkeys((other.title, *(c.text for c in its_criteria if not c.hidden))))
            )
            for other, its_criteria in criteria
        ]

    def task_variables(
        self, task: Task, contract: Contract, *, base: str | None = None, paths: Iterable[str] = ()
    ) -> dict[str, Any]:
        """Return the template variables for a prompt about a task. `paths` are files of its work."""
        entries = self._store.entries(self._store.tip()) if contract.docs else {}
        docs = {}
        for path in contract.docs:
            if path in entries:
                docs[path] = self._store.text_for_prompt(entries[path])
            else:
                docs[path] = self._journal.get_meta(f"doc {path}") or "(this file does not exist yet)"
        subject = " ".join(
            [contract.title, contract.problem, *(c.text for c in contract.criteria if not c.hidden)]
        )
        return {
            "task": task,
            "contract": contract,
            "docs": {path: clip(text, MAX_DOCS // len(docs)) for path, text in docs.items()},
            "intent": self.intent(task.goal, task.id),
            "survey": self._journal.goals.get(task.goal).survey if task.goal else "",
            "house_rules": self.house_rules(base, [*paths, *places_named(contract)]),
            "lessons": self._journal.lessons.relevant(subject, task.id),
            "told": [event.text for event in self._journal.events_for_user(task.id)][-20:],
        }

    def desktop_evidence(self, task: Task, candidate: str) -> tuple[str, list[str]]:
        """Return the candidate with its desktop logs and screenshots added, if any, and the logs' paths."""
        made = [attempt for attempt in self._journal.attempts.of(task.id) if attempt.candidate == candidate]
        return with_desktop_evidence(
            self._store, candidate, desktop_calls(self._journal, made[-1]) if made else []
        )

    def execute(
        self,
        role: Role,
        key: str,
        task: str | None,
        *,
        agent_index: int,
        commit: str,
        contract: Contract,
        variables: Callable[[], dict[str, Any]],
        template: str | None = None,
    ) -> Reply:
        """Call a role that edits files, in a clone of `commit`. The template is by default the role's own."""

        def prompt() -> str:
            return self._render(template or role, variables())

        agent = self.assignments.agent_at(role, agent_index)
        return self.caller.call(
            CallRequest(key, role, agent, prompt, "edit", commit, task=task, contract=contract)
        )

    def ask(
        self,
        role: Role,
        template: str,
        key: str,
        *,
        variables: dict[str, Any],
        answer: type[Parsed],
        accept: Callable[[Parsed, str], Accepted],
        commit: str | None = None,
        task: str | None = None,
        optional: bool = False,
    ) -> Accepted:
        """Ask until `accept(reply, agent_name)` does not raise, and return its result.

        With `commit`, the role may read files and run commands in a copy of that commit. Without it, the
        role has no tools and no files. An `optional` question is asked once, and a crash on it does not
        stop the run.
        """
        tools: Tools = "inspect" if commit else "none"
        commit = commit and self._without_instructions(commit)
        # The key includes the intent, so a stored reply is not reused after the intent changes.
        turn = f"{self._journal.get_meta(f'turn {key}') or 0}:{digest(variables['intent'])[:12]}"
        problem, tries = "", 1 if optional else TRIES
        for number in range(tries):
            call_key = f"{key}:{turn}:{number}"

            def prompt(problem: str = problem, call_key: str = call_key) -> str:
                if commit:  # The branch may have moved before a later run resumes this call.
                    self._journal.set_meta(f"shown {call_key}", commit)
                retry_note = (
                    f"\nYour last reply could not be used: {problem}\nAnswer again.\n" if problem else ""
                )
                return self._render(template, variables) + retry_note

            journal_role = "auditor" if role == "reviewer" else role
            agent = self.assignments.agent_at(role, number)
            reply = self.caller.call(
                CallRequest(
                    call_key,
                    journal_role,
                    agent,
                    prompt,
                    tools,
                    commit,
                    _schema(answer),
                    task,
                    optional,
                    variables.get("contract"),
                )
            )
            shown = commit and (self._journal.get_meta(f"shown {call_key}") or commit)
            try:
                must_be_unchanged = None if properties_of(role).may_edit_its_copy else shown
                accepted = accept(parsed := self._read(reply, answer, must_be_unchanged), reply.agent)
                # An auditor's notes are about one commit, and are kept with its findings.
                for note in () if isinstance(parsed, Audit) else getattr(parsed, "for_user", ()):
                    self._journal.log("for_user", note, task)
                return accepted
            except _ERRORS_UNRELATED_TO_REPLY:
                raise
            except Exception as error:  # The reply is stored, so an uncaught error would recur on every run.
                problem = one_line(_describe_error(error), 2000)
            self._journal.log("void", f"the {role}'s reply is void: {problem}", task)
        self.expire_reply(key)
        raise NoUsableReply(f"the {role} gave no usable reply in {tries} tries: {problem}")

    def _render(self, template: str, variables: dict[str, Any]) -> str:
        rules = {} if "house_rules" in variables else {"house_rules": self.house_rules()}
        return self._prompts.render(template, **rules, **variables)

    def expire_reply(self, key: str) -> None:
        """Make the next question under this key a new call, and not a replay of the stored one."""
        self._journal.set_meta(f"turn {key}", str(int(self._journal.get_meta(f"turn {key}") or 0) + 1))

    def _read(self, reply: Reply, answer: type[Parsed], commit: str | None) -> Parsed:
        if reply.fault:
            raise BadReply(f"the call failed: {reply.fault.message}")
        if commit and reply.moved_refs:
            raise BadReply("it changed git refs in a copy that it may only read")
        if (
            commit
            and reply.tree
            and (edited := [e.path for e in self._store.edits(commit, reply.tree) if e.old])
        ):
            raise BadReply(
                f"it changed tracked files in a copy that it may only read: {', '.join(edited[:5])}"
            )
        found = last_json_object(reply.text, answer.model_fields)
        if answer is SurveyReply and not (found or {}).get("notes"):
            found = {"notes": reply.text}
        if found is None:
            raise BadReply(
                f"it holds no whole JSON object with the field {next(iter(answer.model_fields))!r}; "
                "if you sent one, it was cut off or is not valid JSON"
            )
        return answer.model_validate(found)

    def _without_instructions(self, commit: str) -> str:
        """Return the commit without agent instruction files, which could steer the role that judges it."""
        return self._store.with_changes(
            commit, dict.fromkeys(self._store.entries(commit).where(is_instruction))
        )
