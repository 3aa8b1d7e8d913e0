"""signoff's own task files, in JSON and in Markdown. Both are read back without loss."""

import json
import re
from typing import Any

from pydantic import ValidationError

from signoff._core.contract import TERMS, Contract, Criterion, terms_of
from signoff._core.errors import UsageError
from signoff._core.model import explain
from signoff._taskfiles import outline
from signoff._taskfiles.entries import TaskEntry, TaskFile
from signoff._taskfiles.outline import Node, nodes_for

FORMAT = "signoff"

_ADVICE = "Edit it freely, and load it with `signoff task import`. A task is known by its id."


def is_signoff_file(text: str) -> bool:
    """Whether `text` is the start of a file in one of signoff's formats."""
    return bool(outline.kind_of(text) or re.match(r'\W{0,9}"signoff":', text))


def to_json(task_file: TaskFile) -> str:
    tasks = [
        {"id": entry.id, "title": entry.contract.title}
        | entry.model_dump(mode="json", exclude={"contract", "covers"})
        | entry.contract.model_dump(mode="json", exclude_defaults=True)
        for entry in task_file.entries
    ]
    return json.dumps({"signoff": outline.VERSION, "tasks": tasks, "docs": task_file.docs}, indent=2) + "\n"


def from_json(data: Any) -> TaskFile | None:
    if not (isinstance(data, dict) and "signoff" in data and isinstance(data.get("tasks"), list)):
        return None
    if data["signoff"] != outline.VERSION:
        raise UsageError(f"the file is in version {data['signoff']} of signoff's format; upgrade signoff")
    entries = []
    for number, task in enumerate(data["tasks"], 1):
        if not isinstance(task, dict):
            raise UsageError(f"task {number} is not an object")
        entry_fields = {name: value for name, value in task.items() if name in TaskEntry.model_fields}
        contract = {name: value for name, value in task.items() if name not in entry_fields}
        entries.append(_entry(entry_fields | {"contract": contract}, f"task {number}"))
    return task_file_of(entries, data.get("docs", {}))


def to_markdown(task_file: TaskFile) -> str:
    return outline.write(
        "tasks", "Tasks", _ADVICE, [*map(entry_node, task_file.entries), *doc_nodes(task_file.docs)]
    )


def from_markdown(text: str) -> TaskFile:
    if outline.kind_of(text) != "tasks":
        raise UsageError("this file belongs to a plan; load it with `signoff plan --from FILE`")
    root = outline.read(text)
    root.allow("task doc")
    return task_file_of([read_entry(node) for node in root.all("task")], read_docs(root))


def task_file_of(entries: list[TaskEntry], docs: Any) -> TaskFile:
    try:
        task_file = TaskFile(format=FORMAT, entries=tuple(entries), docs=docs)
        task_file.model_dump_json()
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    except ValueError as error:
        raise UsageError("it holds half of a Unicode surrogate pair") from error
    return task_file


def doc_nodes(docs: dict[str, str]) -> list[Node]:
    return [Node("doc", path, children=[Node("text", text)]) for path, text in docs.items()]


def read_docs(root: Node) -> dict[str, str]:
    for node in root.all("doc"):
        node.allow("text")
    return {node.value: node.one("text") for node in root.all("doc")}


def entry_node(entry: TaskEntry) -> Node:
    contract = entry.contract
    facts = {
        "status": entry.status if entry.status != "todo" else "",
        "reason": entry.reason,
        "phase": str(entry.phase),
        "lane": entry.lane if entry.lane != "auto" else "",
        "after": ", ".join(entry.after),
    }
    children = [Node(key, value) for key, value in facts.items() if value]
    terms = terms_of(contract)
    children += [Node(term.key, "yes") for term, value in terms if value is True]
    children += [Node(term.key, value) for term, value in terms if isinstance(value, str)]
    for term, value in terms:
        children += nodes_for(term.key, value, code=term.is_code) if isinstance(value, tuple) else []
    children += [_criterion_node(c, entry.covers.get(c.id, ())) for c in contract.criteria]
    return Node("task", contract.title, entry.id, children)


def _criterion_node(criterion: Criterion, covers: tuple[str, ...]) -> Node:
    children = [
        *nodes_for("check", [criterion.command or ""], code=True),
        *nodes_for("covers", [", ".join(covers)]),
        *(Node(key, "yes") for key in ("hidden", "examined") if getattr(criterion, key)),
        *(Node("file", path, children=[Node("text", text)]) for path, text in criterion.files.items()),
    ]
    return Node("criterion", criterion.text, children=children)


def read_entry(node: Node) -> TaskEntry:
    for check in node.all("check"):
        raise check.error("a Check must be indented under a `- Criterion:`")
    node.allow(" ".join(["status reason phase lane after criterion", *(term.key for term in TERMS.values())]))
    for child in node.children:
        child.allow("check covers hidden examined file" if child.key == "criterion" else "")
    criteria = {f"c{number}": child for number, child in enumerate(node.all("criterion"), 1)}
    contract = {
        "title": node.value,
        "criteria": [_read_criterion(id, child) for id, child in criteria.items()],
        **{name: _read_term(node, name) for name in TERMS},
    }
    fields = {
        "id": node.name,
        "contract": contract,
        "status": node.one("status", "todo").lower().replace(" ", "_"),
        "reason": node.one("reason"),
        "after": node.words("after"),
        "phase": node.one("phase", "1"),
        "lane": node.one("lane", "auto").lower(),
        "covers": {id: covers for id, child in criteria.items() if (covers := covered_by(child))},
    }
    return _entry(fields, f"line {node.line}, task {node.name}")


def _read_term(node: Node, name: str) -> bool | str | list[str]:
    key, default = TERMS[name].key, Contract.model_fields[name].default
    if isinstance(default, bool):
        return node.flag(key)
    return node.one(key) if isinstance(default, str) else node.values(key)


def covered_by(node: Node) -> tuple[str, ...]:
    return tuple(word.upper() for word in node.words("covers"))


def _read_criterion(id: str, node: Node) -> dict[str, Any]:
    return {
        "id": id,
        "text": node.value,
        "command": node.one("check") or None,
        "hidden": node.flag("hidden"),
        "examined": node.flag("examined"),
        "files": {file.value: file.one("text") for file in node.all("file")},
    }


def _entry(fields: dict[str, Any], where: str) -> TaskEntry:
    try:
        return TaskEntry.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"{where}: {explain(error)}") from error
