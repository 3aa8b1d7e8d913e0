"""Beads' `issues.jsonl`. A child issue becomes both a task of its own and a step of its parent."""

from collections import defaultdict
from typing import Any

from signoff._taskfiles.builder import Builder, Item, is_done, step
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.fields import Fields, has

_BLOCKING = ("blocks", "conditional-blocks")
_MAX_DEPTH = 20


def read(data: Any) -> TaskFile | None:
    lines = data if isinstance(data, list) else [data]
    typical_fields = ("created_at", "issue_type", "status", "priority")
    if not any(has(value, "id") and has(value, "title") and has(value, *typical_fields) for value in lines):
        return None
    builder, issues = Builder("beads"), []
    for number, value in enumerate(lines, 1):
        issue = Fields(value, f"issue {number}", builder.unread)
        if issue.text("_type") == "memory" or issue.text("status").lower() == "tombstone":
            builder.note("memories and deleted issues, left out", issue.text("id") or issue.where)
        else:
            issues.append(issue)
    issues.sort(key=lambda issue: issue.text("created_at"))
    builder.items = [_item(issue) for issue in issues]
    _link(builder, issues)
    return builder.task_file()


def _item(issue: Fields) -> Item:
    comments = [f"Comment: {c.text('text')}" for c in issue.objects("comments")]
    details = issue.sections("design", "notes", "issue_type", "labels", "close_reason", "defer_until")
    return Item(
        title=issue.text("title"),
        key=issue.text("id"),
        problem="\n\n".join(filter(None, (issue.text("description"), details, *comments))),
        criteria=issue.texts("acceptance_criteria"),
        status=issue.text("status"),
        rank=issue.rank(),
    )


def _link(builder: Builder, issues: list[Fields]) -> None:
    """Set each item's steps, dependencies and rank from the links between the issues."""
    items = {item.key: item for item in builder.items}
    edges: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for issue in issues:
        for edge in issue.objects("dependencies"):
            source, target = edge.text("issue_id") or issue.text("id"), edge.text("depends_on_id")
            kind = edge.text("type").lower() or "blocks"
            if kind in _BLOCKING and target in items and items[target].status == "pinned":
                kind = "on a pinned issue"
            edges["blocks" if kind in _BLOCKING else kind][source].append(target)
            if kind not in (*_BLOCKING, "parent-child", "waits-for"):
                builder.note("links that never block, left out", f"{source} -> {target} ({kind})")
    children = defaultdict(list)
    for child, parents in edges["parent-child"].items():
        for parent in parents:
            children[parent].append(child)

    def ancestors(key: str) -> list[str]:
        found = [key]
        while len(found) <= _MAX_DEPTH and (parents := edges["parent-child"].get(found[-1])):
            found.append(parents[0])
        return found[1:]

    for key, item in items.items():
        child_items = [items[child] for child in children[key] if child in items]
        item.steps = [step(f"{child.key} {child.title}", done=is_done(child.status)) for child in child_items]
        awaited = [child for target in edges["waits-for"][key] for child in children[target] if child != key]
        item.after = [*edges["blocks"][key], *awaited]
        # A child waits for as long as its parent is blocked.
        item.implied = [
            blocker
            for parent in ancestors(key)
            for blocker in edges["blocks"][parent]
            if blocker in items and not is_done(items[blocker].status) and parent not in ancestors(blocker)
        ]
    for key, item in items.items():
        for height, parent in enumerate(filter(items.__contains__, ancestors(key)), 1):
            items[parent].rank = max(items[parent].rank, item.rank + height / 100)
