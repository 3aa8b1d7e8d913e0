"""The CSV that Jira exports. A field with several values, such as a link, repeats its column."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator

from signoff._core.errors import UsageError
from signoff._taskfiles.builder import Builder, Item, is_done, step
from signoff._taskfiles.entries import TaskFile

_HEADER = re.compile(
    r'(?im)^(?![-*+#> ]+\S)(?=(.*[,;\t|])?[ "]*summary[ "]*([,;\t|]|$)).*\b(issue|work item)\skey\b.*'
)
_MAX_PREAMBLE_CHARS = 100_000
_PRIORITIES = {
    "highest": 0,
    "blocker": 0,
    "high": 1,
    "critical": 1,
    "low": 3,
    "minor": 3,
    "lowest": 4,
    "trivial": 4,
}
_USUAL_PRIORITY = 2
_STATUSES = {
    "to do": "todo",
    "backlog": "todo",
    "reopened": "todo",
    "in review": "review",
    "resolved": "done",
}
_NOT_TO_BE_DONE = re.compile(r"(?i)won.?t (do|fix)|duplicate|cannot reproduce|declined|rejected|cancell?ed")
_PARENTS = ("parent key", "parent", "parent id", "epic link")
_DETAILS = ("issue type", "labels", "components", "component/s", "environment")


class _Issue:
    """One row. It remembers which columns were read."""

    def __init__(self, names: list[str], cells: list[str]) -> None:
        self._values: dict[str, list[str]] = defaultdict(list)
        for name, cell in zip(names, cells, strict=False):
            if cell.strip():
                self._values[name].append(cell.strip())
        self.unread = set(self._values)

    def all(self, *names: str) -> list[str]:
        self.unread -= set(names)
        return [value for name in names for value in self._values.get(name, ())]

    def one(self, *names: str) -> str:
        return next(iter(self.all(*names)), "")


def read(text: str) -> TaskFile | None:
    if not (header := _HEADER.search(text, 0, _MAX_PREAMBLE_CHARS)):
        return None
    builder, issues = Builder("jira"), list(_issues(text, header))
    if not issues:
        raise UsageError("it has Jira's columns, but no issue")
    builder.items = [_item(issue) for issue in issues]
    _link(builder, issues)
    builder.unread.update({name for issue in issues for name in issue.unread})
    return builder.task_file()


def _issues(text: str, header: re.Match[str]) -> Iterator[_Issue]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, above = max(",;\t|", key=header[0].count), text.count("\n", 0, header.start())
    rows = csv.reader(io.StringIO(text[header.start() :]), delimiter=separator, skipinitialspace=True)
    try:
        names = [_column(name) for name in next(rows)]
        for cells in (cells for cells in rows if any(map(str.strip, cells))):
            issue = _Issue(names, cells)
            if len(cells) < len(names) or any(cells[len(names) :]) or not issue.one("issue key"):
                problem = (
                    f"{len(cells)} fields, not {len(names)}" if issue.one("issue key") else "no issue key"
                )
                raise UsageError(f"the row that ends at line {above + rows.line_num} has {problem}")
            yield issue
    except csv.Error as error:
        raise UsageError(f"line {above + rows.line_num} is not valid CSV: {error}") from error


def _column(name: str) -> str:
    """Newer versions of Jira call an issue a work item."""
    name = " ".join(name.lower().split()).replace("work item", "issue").replace("work type", "issue type")
    return custom[1] if (custom := re.fullmatch(r"custom field \((.*)\)", name)) else name


def _item(issue: _Issue) -> Item:
    details = (f"{name.capitalize()}: {', '.join(found)}" for name in _DETAILS if (found := issue.all(name)))
    # A comment's cell is "date;author;text".
    comments = (f"Comment: {comment.split(';', 2)[-1]}" for comment in issue.all("comment"))
    criteria = (
        row for text in issue.all("acceptance criteria") for row in re.split(r"(?m)^\s*[*#-]+ ", text)
    )
    return Item(
        title=issue.one("summary"),
        key=issue.one("issue key"),
        problem="\n\n".join(filter(None, (issue.one("description"), *details, *comments))),
        criteria=list(filter(str.strip, criteria)),
        status=_status(issue),
        rank=_PRIORITIES.get(issue.one("priority").lower(), _USUAL_PRIORITY),
    )


def _status(issue: _Issue) -> str:
    """Each project names its own statuses, so their category and the resolution count first."""
    status, category, resolution = (
        issue.one(name).lower() for name in ("status", "status category", "resolution")
    )
    if any(map(_NOT_TO_BE_DONE.fullmatch, (status, resolution))):
        return "cancelled"
    if status in ("blocked", "on hold"):
        return "blocked"
    word = category or ("done" if resolution in ("done", "fixed") else status)
    return _STATUSES.get(word, word)


def _link(builder: Builder, issues: list[_Issue]) -> None:
    """A link names an issue by its key or its number. A parent's children are its steps, and come first."""
    pairs = list(zip(issues, builder.items, strict=True))
    items = {name: item for issue, item in pairs for name in issue.all("issue key", "issue id")}
    blockers: dict[str, list[str]] = defaultdict(list)
    children: dict[str, list[Item]] = defaultdict(list)
    for issue, item in pairs:
        blockers[item.key] += (
            items[n].key if n in items else n for n in issue.all("inward issue link (blocks)")
        )
        for name in filter(items.__contains__, issue.all("outward issue link (blocks)")):
            blockers[items[name].key].append(item.key)
        if parent := next(filter(items.__contains__, issue.all(*_PARENTS)), None):
            children[items[parent].key].append(item)
        elif parent := issue.one(*_PARENTS):
            builder.note("parents left out, since the file has no such issue", f"{item.key} -> {parent}")
    for item in builder.items:
        wanted = [child for child in children[item.key] if child.status != "cancelled"]
        item.after, item.implied = blockers[item.key], [child.key for child in wanted]
        item.steps = [step(f"{child.key} {child.title}", done=is_done(child.status)) for child in wanted]
