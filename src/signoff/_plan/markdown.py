"""A plan and its open questions as Markdown that the user edits."""

from typing import Any

from pydantic import ValidationError

from signoff._core.errors import UsageError
from signoff._core.model import Frozen, explain
from signoff._plan.records import (
    Assumption,
    Gap,
    NonGoal,
    Plan,
    Question,
    Requirement,
    Retraction,
    System,
    open_questions,
)
from signoff._taskfiles import outline
from signoff._taskfiles.entries import TaskEntry
from signoff._taskfiles.formats import native
from signoff._taskfiles.outline import Node, nodes_for

_LISTS: dict[str, type[Frozen]] = {
    "requirement": Requirement,
    "retraction": Retraction,
    "system": System,
    "assumption": Assumption,
    "question": Question,
    "gap": Gap,
    "non-goal": NonGoal,
}
"""The plan's lists: each one's key in Markdown, and the model of its items."""
_EDIT_HINT = "Edit it, then run `signoff plan`. Each requirement and gap must be under a `Covers:`."
_ANSWER_HINT = "Write after `Answer:`, then run `signoff plan`. A lone + takes the suggestion."


def _field(key: str) -> str:
    return f"{key.replace('-', '_')}s"


def _node(key: str, item: Frozen) -> Node:
    fields = item.model_dump()
    node = Node(key, fields.pop("text"), fields.pop("id", ""))
    for name, value in fields.items():
        node.children += nodes_for(name, [value if isinstance(value, str) else ", ".join(value)])
    return node


def _fields(node: Node, kind: type[Frozen]) -> dict[str, Any]:
    names = [name for name in kind.model_fields if name not in ("id", "text")]
    node.allow(" ".join(names))
    fields: dict[str, Any] = {name: node.one(name) for name in names if name != "covers" and node.all(name)}
    fields |= {"covers": native.covered_by(node)} if "covers" in names else {}
    return fields | {"text": node.value} | ({"id": node.name.upper()} if "id" in kind.model_fields else {})


def plan_markdown(plan: Plan) -> str:
    sections = [
        Node(f"{key}s", children=[_node(key, item) for item in items])
        for key in _LISTS
        if (items := getattr(plan, _field(key)))
    ]
    for phase in sorted({entry.phase for entry in plan.tasks}):
        sections.append(Node("phase", plan.phases.get(phase, ""), str(phase)))
        for node in (native.entry_node(entry) for entry in plan.tasks if entry.phase == phase):
            node.children = [child for child in node.children if child.key != "phase"]
            sections.append(node)
    return outline.write("plan", f"Plan {plan.id}", _EDIT_HINT, [*sections, *native.doc_nodes(plan.docs)])


def read_plan(text: str, plan: Plan) -> Plan:
    """Return `plan` with its lists, tasks and docs replaced by those in the Markdown text."""
    root = outline.read(text)
    root.allow(" ".join(["phase task doc", *(f"{key}s" for key in _LISTS)]))
    fields: dict[str, Any] = {"docs": native.read_docs(root), "phases": {}}
    for key, kind in _LISTS.items():
        for section in root.all(f"{key}s"):
            section.allow(key)
        fields[_field(key)] = [_fields(n, kind) for section in root.all(f"{key}s") for n in section.children]
    entries: list[TaskEntry] = []
    phase = "1"
    for node in root.children:
        if node.key == "phase":
            node.allow()
            phase = node.name
            fields["phases"][phase] = node.value
        elif node.key == "task":
            if node.all("status"):
                raise node.error("a plan gives no task a status")
            node.children += [] if node.all("phase") else [Node("phase", phase)]
            entries.append(native.read_entry(node))
    try:
        return Plan.model_validate(plan.model_dump() | fields | {"tasks": entries})
    except ValidationError as error:
        raise UsageError(explain(error)) from error


def questions_markdown(plan: Plan) -> str:
    assumptions = {assumption.id: assumption for assumption in plan.assumptions}
    sections = []
    for question in open_questions(plan):
        found = assumptions.get(question.about)
        because = nodes_for(
            "because", [f"{found.verdict}: {found.text}\n{found.evidence}".strip()] if found else []
        )
        children = [*because, Node("suggestion", question.suggestion), Node("answer")]
        sections.append(Node("question", question.text, question.id, children))
    return outline.write("questions", f"Questions on plan {plan.id}", _ANSWER_HINT, sections)


def read_answers(text: str) -> dict[str, str]:
    root = outline.read(text)
    root.allow("question")
    for node in root.children:
        node.allow("because suggestion answer")
        for child in node.children:
            child.allow()
    return {node.name: answer for node in root.children if (answer := node.one("answer").strip())}
