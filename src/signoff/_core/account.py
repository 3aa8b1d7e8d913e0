"""The account of work that is not merged yet: what a colleague would tell the user on handing it over."""

from signoff._core.model import Frozen


class Account(Frozen):
    """Each item is one sentence or two, as plain text."""

    changed: tuple[str, ...] = ()
    decided: tuple[str, ...] = ()
    """What was decided for the user, who may want to decide otherwise."""
    expectations: tuple[str, ...] = ()
    """What existing tests expected before, and no longer do."""
    risks: tuple[str, ...] = ()
    not_done: tuple[str, ...] = ()
    read_first: tuple[str, ...] = ()


_HEADINGS = {
    "changed": "What changed",
    "decided": "Decided for you",
    "expectations": "Changed expectations",
    "risks": "Risks",
    "not_done": "Not done",
    "read_first": "Read first",
}


def sections_of(account: Account) -> list[tuple[str, tuple[str, ...]]]:
    """The headings that have items, with those items."""
    return [(heading, items) for name, heading in _HEADINGS.items() if (items := getattr(account, name))]


def as_text(account: Account) -> str:
    sections = (
        "\n".join([heading, *(f"- {item}" for item in items)]) for heading, items in sections_of(account)
    )
    return "\n\n".join(sections)
