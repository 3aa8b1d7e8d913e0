"""Ralph's `prd.json`."""

from typing import Any

from signoff._taskfiles.builder import Builder, Item
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.fields import Fields, has


def read(data: Any) -> TaskFile | None:
    if not has(data, "userStories"):
        return None
    builder = Builder("ralph-prd")
    top = Fields(data, "the file", builder.unread)
    builder.name = top.text("branchName")
    builder.context = f"{top.text('project', 'projectName', 'name')}\n\n{top.text('description')}"
    builder.items = [
        Item(
            title=story.text("title", "description"),
            key=story.text("id"),
            problem=f"{story.text('description')}\n\n{story.sections('notes')}",
            criteria=story.texts("acceptanceCriteria"),
            status="done" if story.flag("passes") else "todo",
            after=story.texts("dependsOn", "dependencies"),
            rank=story.rank(),
        )
        for story in top.objects("userStories")
    ]
    return builder.task_file()
