"""Pure rules, on generated input."""

import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signoff._agents.prompts import quoted
from signoff._checks.mutations import undone_hunks
from signoff._core.commit_message import Message
from signoff._core.config import CommitsConfig
from signoff._core.graph import find_cycle
from signoff._core.mixed_files import with_test_part
from signoff._core.receipt import CriterionProof, Receipt, receipts_in
from signoff._core.text import clip, strip_controls
from signoff._host.runner import Capture
from signoff._step.commits import full_message

texts = st.text() | st.sampled_from(["\nSignoff-Digest: x", "Signoff-Tree: 1", "1e5", "true", "```", "007"])


@pytest.mark.slow
@given(texts, texts, texts, st.lists(texts, max_size=3))
def test_a_receipt_survives_any_text_in_and_around_it(subject, description, command, caveats):
    proof = CriterionProof(id="c1", proof="proved", command=command)
    receipt = Receipt(
        task=subject, parent=None, tree="1e10", criteria=(proof,), sandbox="none", caveats=tuple(caveats)
    )
    message = full_message(Message(f"t1: {subject}", description), [receipt], CommitsConfig())
    assert receipts_in(message) == ([receipt], [])


@given(texts)
def test_quoted_text_cannot_close_its_block(text):
    fence = re.match("`+", quoted(text))[0]
    assert quoted(text).count(fence) == 2


@pytest.mark.slow
@given(st.text(), st.integers(10, 50))
def test_shown_text_is_bounded_and_inert(text, limit):
    assert len(clip(text, limit)) <= limit + 40
    assert not re.search(r"[\x00-\x08\x1b\x9b\r]", strip_controls(text))


@given(st.lists(st.integers(0, 60), max_size=8))
def test_a_secret_is_masked_wherever_the_stream_is_cut(tmp_path_factory, cuts):
    data, path = (
        b"one s3cr3t-value two\ns3cr3t-value\nthree s3cr3t-value",
        tmp_path_factory.mktemp("out") / "log",
    )
    capture, edges = Capture(str(path), re.compile(b"s3cr3t-value")), [0, *sorted(cuts), len(data) + 60]
    for start, end in pairwise(edges):
        capture.add(data[start:end])
    capture.close()
    assert path.read_bytes() == data.replace(b"s3cr3t-value", b"[masked]")


@given(st.dictionaries(st.sampled_from("abcde"), st.lists(st.sampled_from("abcde"))))
def test_a_cycle_that_is_reported_is_one(after):
    cycle = find_cycle(after)
    assert all(later in after[earlier] for earlier, later in pairwise(cycle))
    assert cycle or not any(id in others for id, others in after.items())


@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from("abc")))
def test_every_knockout_changes_the_file_and_a_change_has_one(old, new):
    old, new = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
    knockouts = [knockout.text for knockout in undone_hunks("a.py", old, new)]
    assert new not in knockouts
    assert bool(knockouts) == (old != new)


@given(
    st.sampled_from(["pyproject.toml", "package.json", "setup.cfg", "Cargo.toml", "a.rs"]),
    st.text(),
    st.text(),
)
def test_blending_never_fails_and_a_file_with_itself_is_itself(path, text, other):
    with_test_part(path, text, other)
    assert with_test_part(path, text, text) == text
