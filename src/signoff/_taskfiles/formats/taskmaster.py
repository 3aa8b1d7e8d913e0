"""Task Master's `tasks.json`, with or without tags."""

from typing import Any

from signoff._taskfiles.builder import Builder, Item, is_done, step
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.fields import Fields, has


def read(data: Any) -> TaskFile | None:
    if not isinstance(data, dict):
        return None
    tags = (
        {"master": data} if has(data, "tasks") and not any(has(v, "tasks") for v in data.values()) else data
    )
    if not any(has(tag, "tasks") for tag in tags.values()):
        return None
    builder = Builder("taskmaster")
    for name, tag in tags.items():
        if not has(tag, "tasks"):
            builder.unread[name] += 1
            continue
        prefix = "" if name.lower() == "master" else f"{name}-"
        tasks = Fields(tag, f"the tag {name}", builder.unread).objects("tasks")
        builder.items += [_item(task, prefix) for task in tasks]
    return builder.task_file()


def _item(task: Fields, prefix: str) -> Item:
    id, subtasks = task.text("id"), task.objects("subtasks")
    siblings = {subtask.text("id") for subtask in subtasks}

    def task_keys(dependencies: list[str]) -> list[str]:
        """A dependency on another task's subtask becomes one on that task."""
        parents = (dependency.partition(".")[0] for dependency in dependencies)
        return [prefix + parent for parent in parents if parent != id]

    title, strategy = task.text("title", "description"), task.text("testStrategy")
    own, of_subtasks = task.texts("dependencies"), [d for s in subtasks for d in s.texts("dependencies")]
    return Item(
        title=title,
        key=id and prefix + id,
        problem=f"{task.text('description')}\n\n{task.sections('details')}",
        steps=[_step(id, subtask) for subtask in subtasks],
        criteria=[title, f"Test strategy: {strategy}"] if strategy else [],
        status=task.text("status"),
        after=task_keys([d for d in own if "." not in d]),
        implied=task_keys([*(d for d in own if "." in d), *(d for d in of_subtasks if d not in siblings)]),
        rank=task.rank(),
    )


def _step(parent: str, subtask: Fields) -> str:
    status, after = subtask.text("status"), ", ".join(subtask.texts("dependencies"))
    head = f"{parent}.{subtask.text('id')} {subtask.text('title')}" + (f" (after {after})" if after else "")
    if status.lower() in ("cancelled", "deferred"):
        head = f"({status.lower()}: leave it out) {head}"
    body = (subtask.text("description"), subtask.sections("details", "test_strategy"))
    return step("\n".join((head, *filter(None, body))), done=is_done(status))
