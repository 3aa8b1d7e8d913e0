"""A review as plain text, as Markdown, and as annotations for GitHub Actions."""

from collections.abc import Iterator
from typing import NamedTuple

from signoff._core.markdown import code_span, escaped_with_code
from signoff._core.permissions import change_in_words
from signoff._core.text import one_line, plural, strip_controls
from signoff._review.records import ChangedTest, Remark, Review

_MAX_ITEMS = 25
_VERDICTS = {
    "ok": "Nothing is worse",
    "changed": "Expectations changed, for a person to judge",
    "failed": "Failed",
}


class Section(NamedTuple):
    heading: str
    items: list[Remark]
    mood: str | None = None


def _as_remark(test: ChangedTest) -> Remark:
    what = change_in_words(test.old, test.new)
    return Remark(
        text=f"{test.name} is {test.change}{what and ': '}{what}",
        path=test.path if test.line else "",
        line=test.line,
    )


def sections_of(review: Review) -> list[Section]:
    old = {True: "; their old versions still pass", False: "; their old versions do not all pass", None: ""}
    sections = [
        Section("Why it fails", list(review.problems), "fail"),
        Section("Passes only with changed expectations", list(review.to_judge), "warning"),
        Section(
            f"Existing tests that changed{old[review.old_tests_pass]}",
            [*map(_as_remark, review.changed_tests)],
            "warning",
        ),
        Section("Red without the change, green with it", [Remark(text=t) for t in review.red_to_green], "ok"),
        Section(
            "Changed code that no test notices",
            [r for r in review.unnoticed if r not in review.problems],
            "warning",
        ),
        Section("No worse", [Remark(text=text) for text in review.held], "ok"),
        Section("Notes", [Remark(text=text) for text in review.notes]),
    ]
    return [section._replace(items=_limited(section.items)) for section in sections if section.items]


def _limited(items: list[Remark]) -> list[Remark]:
    more = len(items) - _MAX_ITEMS
    return [*items[:_MAX_ITEMS], *[Remark(text=f"and {more:,} more; --json has all")] * (more > 0)]


def headline(review: Review) -> str:
    what = review.revision[:10] if review.revision else "the working tree"
    return f"{_VERDICTS[review.verdict]}: {what} against {review.base[:10]}, {plural(review.files, 'file')}"


def _place(remark: Remark) -> str:
    return f"{one_line(remark.path)}:{remark.line}" if remark.path else ""


def rows_of(section: Section) -> Iterator[str]:
    """No row starts with a test's own words, which a CI system could take for a command."""
    for item in section.items:
        yield f"- {': '.join(filter(None, (_place(item), one_line(item.text, 1000))))}"
        yield from (f"  | {row}" for row in strip_controls(item.output).splitlines())


def as_text(review: Review) -> str:
    sections = ("\n".join([section.heading, *rows_of(section)]) for section in sections_of(review))
    return "\n\n".join([*sections, headline(review)])


def as_markdown(review: Review) -> str:
    blocks = [f"## {headline(review)}"]
    for section in sections_of(review):
        blocks += [
            f"### {section.heading}",
            "\n".join(row for item in section.items for row in _markdown_rows(item)),
        ]
    return "\n\n".join(blocks) + "\n"


def _markdown_rows(item: Remark) -> Iterator[str]:
    yield f"- {code_span(_place(item)) + ': ' if item.path else ''}{escaped_with_code(item.text, 1000)}"
    if item.output:
        yield from ("", *(f"      {row}" for row in strip_controls(item.output).splitlines()), "")


def annotations(review: Review) -> Iterator[str]:
    """See https://docs.github.com/actions/reference/workflow-commands-for-github-actions."""
    changed = (_as_remark(test)._with(path=test.path) for test in review.changed_tests)
    levels = {"error": review.problems, "warning": (*review.to_judge, *changed), "notice": review.unnoticed}
    for level, remarks in levels.items():
        for remark in remarks[:_MAX_ITEMS]:
            path = _escaped(remark.path).replace(":", "%3A").replace(",", "%2C")
            place = f"file={path},line={remark.line or 1}," if path else ""
            yield f"::{level} {place}title=signoff check::{_escaped(one_line(remark.text, 1000))}"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
