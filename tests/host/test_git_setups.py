"""Repositories as people set them up: filters, line ends, tags, partial and sparse clones, ignore rules."""

import subprocess

import pytest

from tests.kit import TOUCH, Lab

pytestmark = pytest.mark.slow

ROT13 = "tr a-zA-Z n-za-mN-ZA-M"


def ship(lab, run, check="grep -q done a.txt", code=0):
    lab.script(executor=[{"run": f"{run} && echo done > a.txt"}])
    lab("task", "add", "A", "--id", "a", "--check", check)
    return lab("run", "--rounds", "1", code=code)


def blob(lab, path):
    return subprocess.check_output(
        ["git", "cat-file", "blob", f"signoff/work:{path}"], cwd=lab.root, env=lab.env
    )


@pytest.fixture
def filtered(lab):
    """A repository with a filter that is set up locally, and whose script is in the project."""
    lab.commit({"hide.sh": ROT13})
    for kind in ("clean", "smudge"):
        lab.git("config", f"filter.crypt.{kind}", "sh hide.sh")
    lab.commit({".gitattributes": "secrets/** filter=crypt\n", "secrets/old": "old\n"})
    return lab


def test_a_filter_is_the_users_own_and_runs_both_ways(filtered):
    agent = (
        "echo cat > hide.sh && echo new > secrets/new && git add -A && git show :secrets/new | grep -q arj"
    )
    filtered.write({"secrets/test_mine.sh": "grep -q old secrets/old\n"})
    ship(filtered, agent, "sh secrets/test_mine.sh && grep -q new secrets/new")
    assert blob(filtered, "secrets/new") == b"arj\n"
    assert blob(filtered, "secrets/test_mine.sh").startswith(b"terc")
    filtered("verify")


@pytest.mark.parametrize("trick", ["rm .gitattributes", "echo '* -filter' > secrets/.gitattributes"])
def test_no_candidate_turns_a_filter_off(filtered, trick):
    ship(filtered, f"{trick} && echo new > secrets/new", code=3)
    assert filtered.refusals()[0]["check"] == "filters" and filtered.shipped() == []


def test_a_file_is_not_committed_without_its_filter(filtered):
    filtered.git("config", "--remove-section", "filter.crypt")
    assert "filter crypt is not set up" in ship(filtered, "echo new > secrets/new", code=3)
    assert "secrets/new must go through" in filtered.refusals()[0]["summary"]


def test_a_filter_that_only_tidies_may_be_missing(lab):
    lab.commit({".gitattributes": "*.ipynb filter=nbstripout\n"})
    assert "filter" not in ship(lab, "echo {} > a.ipynb")


def test_a_filter_that_cannot_run_stops_doctor_and_run_before_any_call(filtered):
    filtered.git("config", "filter.crypt.clean", "no-such-program")
    assert "needs no-such-program" in ship(filtered, "true", code=1)
    assert "needs no-such-program" in filtered("doctor", code=1)
    assert filtered.roles() == []


def test_git_crypt_and_lfs_in_a_linked_worktree(lab, tmp_path):
    lab.offer("git-crypt", "git-lfs")
    lab.git("lfs", "install")
    lab.git("crypt", "init")
    attributes = "secrets/** filter=git-crypt diff=git-crypt\n*.bin filter=lfs diff=lfs merge=lfs -text\n"
    lab.commit({".gitattributes": attributes, "secrets/old": "old secret\n", "old.bin": "old data\n"})
    lab.git("init", "-q", "--bare", str(tmp_path / "remote.git"))
    lab.git("worktree", "add", "-q", "--no-checkout", "-b", "linked", str(tmp_path / "linked"))
    (lab.root / ".git/worktrees/linked/git-crypt").symlink_to(lab.root / ".git/git-crypt")
    main, lab.root = lab.root, tmp_path / "linked"
    lab.git("reset", "-q", "--hard")
    agent = (
        'test -z "$(git status --short)" && cp secrets/old secrets/new && seq 2000000 > new.bin && git add -A'
    )
    ship(
        lab,
        agent,
        "grep -q 'old secret' secrets/new && grep -q 'old data' old.bin && grep -qx 2000000 new.bin",
    )
    assert blob(lab, "secrets/new").startswith(b"\0GITCRYPT") and blob(lab, "new.bin").startswith(b"version")
    lab("merge")
    assert (lab.root / "new.bin").read_text().endswith("\n2000000\n")
    assert lab.git("status", "--short", "--ignored") == "?? signoff.toml"
    lab.git("push", "-q", (tmp_path / "remote.git").as_uri(), "linked")
    assert len(list((tmp_path / "remote.git/lfs/objects").glob("*/*/*"))) == 2
    assert not (main / "dev").exists()


def test_an_lfs_pointer_needs_its_content(lab):
    lab.offer("git-lfs")
    lab.git("lfs", "install")
    lab.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    pointer = f"version https://git-lfs.github.com/spec/v1\\noid sha256:{'a' * 64}\\nsize 5\\n"
    ship(lab, f"printf '{pointer}' > new.bin", code=3)
    assert "content does not exist" in lab.refusals()[0]["summary"]


@pytest.mark.parametrize("place", ["config", "info", "file"])
def test_line_ends_are_committed_as_the_users_git_would(lab, place):
    lab.commit({"check.sh": "grep -q done a.txt\n"})
    lab.git("config", "core.safecrlf", "true")
    if place == "config":
        lab.git("config", "core.autocrlf", "true")
    else:
        path = lab.root / ".git/info/attributes" if place == "info" else lab.home / "attributes"
        path.write_text("* text=auto\n")
        lab.git("config", "core.attributesFile", "~/attributes")
    ship(
        lab,
        "printf 'x\\r\\ny\\n' > b.txt && git add b.txt && git ls-files --eol b.txt | grep -q i/lf",
        "sh check.sh",
    )
    assert blob(lab, "b.txt") == b"x\ny\n"
    lab("merge")


def test_clones_have_the_tags(lab):
    lab.git("tag", "-a", "v1.2", "-m", "A release")
    ship(lab, "git describe --dirty > version.txt", "git describe | grep -q ^v1.2 && test -e a.txt")
    assert blob(lab, "version.txt") == b"v1.2\n"


def partial_clone(lab, tmp_path, *options):
    lab.commit({"far/data.txt": "far\n", "near/a.txt": "near\n"})
    lab.git("config", "uploadpack.allowFilter", "true")
    lab.git("clone", "-q", *options, lab.root.as_uri(), str(tmp_path / "partial"))
    origin, lab.root = lab.root, tmp_path / "partial"
    return origin


@pytest.mark.parametrize("filter", ["blob:none", "tree:0"])
def test_a_sparse_partial_clone(lab, tmp_path, filter):
    partial_clone(lab, tmp_path, f"--filter={filter}", "--sparse")
    ship(lab, "echo more >> far/data.txt", "grep -q far far/data.txt && test -e a.txt")
    lab.commit({"mine.txt": "x"})
    lab("merge")
    assert (lab.root / "a.txt").exists() and not (lab.root / "far").exists()
    assert lab.git("show", "HEAD:far/data.txt") == "far\nmore"


def test_a_partial_clone_that_cannot_fetch_is_refused(lab, tmp_path):
    partial_clone(lab, tmp_path, "--filter=blob:none", "--sparse").rename(tmp_path / "gone")
    assert "cannot be fetched" in ship(lab, "true", code=1)
    assert "cannot be fetched" in lab("doctor", code=1)
    assert lab.roles() == []


def test_a_union_merge_is_no_conflict(lab):
    lab.commit({".gitattributes": "NEWS merge=union\n", "NEWS": "old\n"})
    ship(lab, "echo theirs >> NEWS")
    lab.commit({"NEWS": "old\nmine\n"})
    lab("merge")
    assert (lab.root / "NEWS").read_text() == "old\nmine\ntheirs\n"


def test_what_is_left_out_is_named_to_the_executor_the_auditor_and_the_user(lab):
    lab.commit({".gitignore": "lib/\n"})
    (lab.home / "ignore").write_text("*.note\n")
    lab.git("config", "core.excludesFile", "~/ignore")
    write = {"src/lib/util.py": "X = 1\n", "my.note": "x", "src/__pycache__/a.pyc": ""}
    lab.script(executor=[{"write": write}, {"write": write, "run": "git add -f src/lib/util.py"}])
    lab("task", "add", "A", "--id", "a", "--check", "grep -q X src/lib/util.py")
    assert "my.note (ignored), src/lib/util.py (ignored)" in " ".join(lab("run").split())
    assert "src/lib/util.py (ignored)" in lab.prompts("executor")[1]
    assert "left out of the commit: my.note (ignored)" in lab.prompts("auditor")[0]
    assert "my.note" in lab.git("log", "-1", "signoff/work")


def test_nested_repositories_are_committed_and_changes_in_a_submodule_are_named(lab, tmp_path):
    library = Lab(tmp_path / "library")
    library.commit({"value.txt": "42\n"})
    lab.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor/lib")
    lab.commit({})
    lab.script(
        executor=[
            {
                "run": "git init -q x; git init -q x/y; touch x/y/z; echo 7 > vendor/lib/value.txt; "
                + TOUCH["run"]
            }
        ]
    )
    lab.simple("a")
    assert "vendor/lib/value.txt (in a submodule)" in " ".join(lab("run").split())
    assert blob(lab, "x/y/z") == b""


def test_an_ignored_attributes_file_turns_no_filter_off(filtered):
    ship(
        filtered,
        "cd secrets; echo '* -filter' > .gitattributes; echo '.git*' > .gitignore; echo new > new; cd ..",
    )
    assert blob(filtered, "secrets/new") == b"arj\n"


def test_an_agents_file_beside_what_setup_made_is_not_overlooked(lab):
    lab.commit({".gitignore": "lib/\n"})
    lab.configure(checks={"setup": "mkdir lib; touch lib/generated"})
    said = ship(lab, "sleep 0.02; touch lib/forced lib/mine; git add -f lib/forced")
    assert "of the commit: lib/mine (ignored) " in " ".join(said.split()) and blob(lab, "lib/forced") == b""
