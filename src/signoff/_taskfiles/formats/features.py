"""`feature_list.json`: features, each with the steps that show it to work."""

from typing import Any

from signoff._taskfiles.builder import Builder, Item
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.fields import Fields, has


def read(data: Any) -> TaskFile | None:
    builder = Builder("feature-list")
    top = Fields(data if has(data, "features") else {"features": data}, "the file", builder.unread)
    if not any(has(item, "description") and has(item, "passes", "steps") for item in top.items("features")):
        return None
    builder.items = [
        Item(
            title=feature.text("description", "title", "name"),
            key=feature.text("id"),
            problem=feature.sections("title", "name", "category", "notes"),
            steps=feature.texts("steps"),
            status="done" if feature.flag("passes") else "todo",
            after=feature.texts("dependsOn", "dependencies"),
        )
        for feature in top.objects("features")
    ]
    return builder.task_file()
