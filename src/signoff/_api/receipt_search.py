"""Finds the receipts that cover a commit, also after a reword, rebase, cherry-pick or squash.

A run of receipts covers a commit if the commit makes exactly their change, and no other.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from signoff._core.receipt import PATCH_CONTEXT, Receipt, ids_in, proof_id, receipts_in
from signoff._host import notes
from signoff._host.store import Store
from signoff._journal import Journal

_MAX_SQUASHED = 500
_MAX_MERGES = 100
"""How many runs of receipts are rebased to compare them with one commit."""


class Commit(NamedTuple):
    id: str
    tree: str
    parents: list[str]
    message: str


def log(store: Store, *revisions: str) -> list[Commit]:
    """The commits along first parents, newest first."""
    flags = ("-z", "--first-parent", "--no-show-signature", "--format=%H %T %P%n%B")
    commits = []
    for entry in store.repo.git.fields("log", *flags, *revisions, "--"):
        header, _, message = entry.partition("\n")
        id, tree, *parents = header.split()
        commits.append(Commit(id, tree, parents, message))
    return commits


def is_in_place(receipt: Receipt, commit: Commit) -> bool:
    """Whether the commit has the very tree and parents that the receipt names."""
    parents = list(filter(None, (receipt.parent, receipt.merged)))
    return (receipt.tree, parents) == (commit.tree, commit.parents)


class ReceiptSearch:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal, self._has_fetched = store, journal, False
        self._tree_of = cache(self._find_tree)
        self._covering: dict[str, list[Receipt]] = {}

    def fetch_notes(self) -> bool:
        """Fetch every remote's notes, once. Returns whether that may have brought new receipts."""
        repo, is_first, self._has_fetched = self._store.repo, not self._has_fetched, True
        if not (
            is_first and [ref for remote in repo.git("remote").split() if (ref := notes.fetch(repo, remote))]
        ):
            return False
        for name in ("_noted", "_known"):
            vars(self).pop(name, None)
        self._covering.clear()
        return True

    @cached_property
    def _noted(self) -> dict[str, list[Receipt]]:
        noted: dict[str, list[Receipt]] = defaultdict(list)
        for commit, text in notes.read_all(self._store.repo):
            noted[commit] += receipts_in(text)[0]
        return noted

    @cached_property
    def _known(self) -> list[Receipt]:
        """The receipts in notes, in the journal and on signoff's branch, here or on a remote."""
        repo = self._store.repo
        refs = repo.git(
            "for-each-ref", "--format=%(refname)", repo.ref, f"refs/remotes/*/{repo.branch}"
        ).split()
        on_branch = log(self._store, f"--max-count={_MAX_SQUASHED}", *refs) if refs else []
        return [
            *self._journal.attempts.shipped_receipts(),
            *(receipt for receipts in self._noted.values() for receipt in receipts),
            *(receipt for commit in on_branch for receipt in receipts_in(commit.message)[0]),
        ]

    def attached_to(self, commit: Commit) -> list[Receipt]:
        """The receipts that it holds, names or has a note with. Raises ValueError for an edited one."""
        whole, edited = receipts_in(commit.message)
        # In older receipts the digest covers the subject too, so a mere reword breaks it.
        if any(receipt is None or receipt not in self._known for receipt in edited):
            raise ValueError("its receipt was edited: the digest does not match")
        found = [*whole, *filter(None, edited), *self._noted.get(commit.id, [])]
        missing = ids_in(commit.message) - set(map(proof_id, found))
        return found + (
            [receipt for receipt in self._known if proof_id(receipt) in missing] if missing else []
        )

    def covering(self, commit: Commit) -> list[Receipt]:
        """The receipts whose changes together are the commit's, oldest first. Empty if there are none."""
        if commit.id not in self._covering:
            attached = self.attached_to(commit)
            in_place = [receipt for receipt in attached if is_in_place(receipt, commit)]
            self._covering[commit.id] = in_place[:1] or self._search(commit, attached)
        return self._covering[commit.id]

    def _search(self, commit: Commit, attached: list[Receipt]) -> list[Receipt]:
        store = self._store
        base = commit.parents[0] if commit.parents else store.empty_commit
        if not (paths := {edit.path for edit in store.edits(base, commit.id)}):
            return []
        receipts = list({proof_id(r): r for r in (*reversed(attached), *reversed(self._known))}.values())
        by_tree = {receipt.tree: receipt for receipt in reversed(receipts)}
        patch = store.patch_hash(base, commit.id, context=PATCH_CONTEXT)
        for last in receipts:
            if last.tree == commit.tree:
                for run in self._runs_ending_in(last, by_tree):
                    if self._tree_before(run[0]) == store.tree(base):
                        return run
            if last.patch and patch in (last.patch.own, last.patch.unmerged):
                length = 1 if patch == last.patch.own else last.patch.commits
                same = next((r for r in self._runs_ending_in(last, by_tree) if len(r) == length), None)
                if same and self._is_confirmed(same, base, commit):
                    return same
        likely = (run for last in receipts for run in self._runs_with_paths(last, by_tree, paths))
        for run in islice(likely, _MAX_MERGES):
            if self._rebased(self._tree_before(run[0]), run[-1].tree, base) == commit.tree:
                return run
        return []

    def _runs_ending_in(self, last: Receipt, by_tree: dict[str, Receipt]) -> Iterator[list[Receipt]]:
        """Yields the receipt alone, and then with one more of those before it each time.

        A run of merges alone is left out: its change is the user's own commits.
        """
        run = [last]
        while len(run) <= _MAX_SQUASHED:
            if not all(receipt.merged for receipt in run):
                yield run
            before = by_tree.get(self._tree_before(run[0]) or "")
            if before is None or any(before is member for member in run):
                return
            run = [before, *run]

    def _runs_with_paths(
        self, last: Receipt, by_tree: dict[str, Receipt], paths: set[str]
    ) -> Iterator[list[Receipt]]:
        """The runs whose trees git still has, and that change all of these paths."""
        for run in self._runs_ending_in(last, by_tree):
            start = self._tree_before(run[0])
            if not (start and self._tree_of(start) and self._tree_of(last.tree)):
                return
            changed = {edit.path for edit in self._store.edits(start, last.tree)}
            if changed.isdisjoint(paths) and not last.merged:
                return
            if len(changed) >= len(paths):  # The names differ if the new base has renamed a file.
                yield run

    def _is_confirmed(self, run: list[Receipt], base: str, commit: Commit) -> bool:
        """For a run whose hash is the commit's. If git still has its trees, a rebase decides exactly."""
        merged = next((receipt.merged for receipt in reversed(run) if receipt.merged), None)
        start = self._tree_of(merged or self._tree_before(run[0]) or "")
        has_trees = start and self._tree_of(run[-1].tree)
        return not has_trees or self._rebased(start, run[-1].tree, base) == commit.tree

    def _rebased(self, start: str | None, end: str, onto: str) -> str | None:
        """The tree of `onto`, with the change between two trees."""
        store = self._store
        start = store.commit(start or "", [])
        commit = store.rebase(store.commit(end, [start]), base=start, onto=onto)[0]
        return commit and store.tree(commit)

    def _tree_before(self, receipt: Receipt) -> str | None:
        if receipt.patch:
            return receipt.patch.on
        return self._tree_of(receipt.parent or self._store.empty_commit)

    def _find_tree(self, name: str) -> str | None:
        return self._store.git.output_or_none(
            "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{tree}}"
        )
