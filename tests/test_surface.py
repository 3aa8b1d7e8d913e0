"""What has been released keeps working, and the reference says what there is."""

from tests import cli_reference
from tests.surface import pinned, surface


def test_nothing_public_has_gone():
    assert sorted(pinned() - surface()) == []


def test_whatever_is_new_is_pinned():
    assert sorted(surface() - pinned()) == [], "if it is meant to stay, run `python -m tests.surface`"


def test_the_reference_is_current():
    written = cli_reference.PAGE.read_text(encoding="utf-8")
    assert written == cli_reference.page(), "run `python -m tests.cli_reference`"


def test_no_list_of_commands_cuts_a_sentence_short():
    _, *listed = cli_reference.commands()
    assert [path for path, command in listed if command.get_short_help_str(60).endswith("...")] == []
