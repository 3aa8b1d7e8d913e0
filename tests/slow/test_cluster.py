"""Workers on other machines, with the real Temporal server. Only the agents are scripted."""

import contextlib
import os
import random
import re
import signal
import sqlite3
import subprocess
import time
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from signoff import Project
from signoff._tasks.editing import build_contract
from tests.harden import harden_kit as harden
from tests.kit import TOUCH, cite, rotating, until
from tests.research import research_kit as research
from tests.slow.cluster import ADDRESS, HOST, Cluster, Coordinator, Machine, have_ended, logged, program

SIGN = 'echo "done on $MACHINE" >$SIGNOFF_TASK.txt'


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()


def add(lab, *ids, kind="checks"):
    with Project(lab.root) as project:
        for id in ids:
            project.add_task(
                build_contract(None, title=f"Write {id}", **{kind: [f"grep -q done {id}.txt"]}), id=id
            )


def done(lab):
    return {id for id, status in lab.statuses().items() if status == "done"}


def stages(lab):
    rows = lab.sql("SELECT json_extract(progress, '$.jobs') FROM runs WHERE stop IS NULL")
    return "".join(jobs or "" for (jobs,) in rows)


def test_thirty_tasks_outlive_a_killed_worker_a_cut_cable_and_a_killed_coordinator(cluster):
    lab, tasks = cluster.lab, [f"t{number}" for number in range(1, 31)]
    lab.commit({"README.md": "A project.\n"})
    audits = {f"auditor:{id}": [cite(f"{id}.txt", 1, "done on")] for id in tasks}
    lab.script(audits, executor=[{"run": logged(lab, SIGN)}], settings={"env": ["MACHINE"]})
    lab.configure(cluster={"heartbeat_seconds": 15}, limits={"rounds": 30}, checks={"examiner": False})
    for id in tasks:  # Each check runs again for every later task, so most are left to the auditor.
        add(lab, id, kind="checks" if id.endswith("0") else "criteria")
    killed, cut, steady = workers = [
        cluster.worker(name, "--jobs", jobs, MACHINE=name)
        for name, jobs in (("a", "1"), ("b", "2"), ("c", "2"))
    ]
    for worker in workers:
        seen = subprocess.check_output([*worker.enter, "find", cluster.folder, "-maxdepth", "2"], text=True)
        assert {path for path in seen.split() if not f"{path}/".startswith(f"{worker.folder}/")} == {
            *map(str, (cluster.folder, lab.folder, lab.shared, lab.folder / "scripted.json"))
        }
    killed.hold()
    cut.hold()
    run = cluster.run("run", "--jobs", "6")
    until(lambda: len(killed.turns()) == 1 and len(cut.turns()) == 2)
    until(lambda: stages(lab).count("on b") == 2 and "on a" in stages(lab))
    (orphaned,), (late, endless) = killed.turns(), cut.turns()

    agents = killed.agents()
    killed.process.kill()
    until(lambda: have_ended(agents))
    cluster.plug(cut, "down")
    cut.release(late)

    # The coordinator dies with two calls in flight, which end while it is away.
    until(lambda: len(done(lab)) >= 3)
    steady.hold()
    until(
        lambda: (
            len(set(steady.turns()) & set(re.findall(r'"(t\d+)","stage":"executor[^"]*on c', stages(lab))))
            == 2
        )
    )
    run.kill()
    run.wait()
    steady.release()
    until(lambda: have_ended(steady.agents()))
    run = cluster.run("run", "--jobs", "6")

    until(lambda: {orphaned, late, endless} <= done(lab), 600)
    agents = cut.agents()
    assert not have_ended(agents)
    cluster.plug(cut, "up")
    until(lambda: cut.said().count("no longer ours") == 2 and have_ended(agents))
    cut.release()
    cluster.ends(run)

    assert len(lab.git("rev-list", "main..signoff/work").split()) == 30
    assert sorted(subject.partition(":")[0] for subject in lab.shipped()) == sorted(tasks)
    lab("verify")
    paid = Counter(task for worker in workers for task in worker.turns())
    assert paid == Counter([*tasks, orphaned, late, endless])
    assert {lab.git("show", f"signoff/work:{id}.txt") for id in (orphaned, late, endless)} == {"done on c"}
    assert sorted(re.findall(r"(\w) was silent", str(lab.events("fault")))) == ["a", "b", "b"]
    until(lambda: not cluster.open_jobs(), step=1)
    cut.stop()
    steady.stop(signal.SIGINT)


def test_a_labelled_task_from_the_wait_for_its_worker_to_its_receipt(cluster):
    lab, noise = cluster.lab, random.Random(1)
    lab.commit({"README.md": "MARK_CODE\n", "big.txt": noise.randbytes(1_500_000).hex()})
    work = (
        f"{SIGN}; head -c 2500000 /dev/urandom >new.bin; cksum <new.bin >sum; rm README.md; ln -sf sum link; "
        "printf x >\"$(printf 'odd\\377 name')\"; chmod +x sum; git log --format=%s; echo $SERVICE_TOKEN >&2"
    )
    lab.script(
        {
            "executor:big": [{"status": 429, "resets_in": 2}, {"run": logged(lab, work), "usd": 0.25}],
            "executor:next": [{"run": logged(lab, SIGN)}],
        },
        settings={"env": ["MACHINE", "SERVICE_TOKEN"], "api_key_env": "SERVICE_TOKEN"},
        events=True,
    )
    lab.configure(cluster={"heartbeat_seconds": 10}, limits={"retry_seconds": 0.1})
    hidden = ("--hidden-check", "test -x sum # MARK_HIDDEN")
    lab("task", "add", "MARK_PROMPT", "--id", "big", "--check", "test -s new.bin", "--label", "GPU", *hidden)
    key = {"SERVICE_TOKEN": "MARK_KEY_0123456789"}
    plain, keyless = cluster.worker("plain", **key), cluster.worker("keyless", "--label", "gpu")
    run = cluster.run("run")
    until(lambda: "keyless declined" in stages(lab))
    assert re.search("waiting for a worker with gpu.*needs the variable SERVICE_TOKEN", lab("status"))
    keyless.stop()
    old = cluster.machine("old", **key)
    old.write({"signoff-0.dist-info/METADATA": "Name: signoff\nVersion: 0\n"})
    cluster.start(old, "--address", ADDRESS, "--label", "gpu")
    until(lambda: "old declined: it has signoff 0, and the run has" in stages(lab))
    old.stop()

    gpu = cluster.machine("gpu", MACHINE="gpu", **key)
    gpu.offer("cksum")
    gpu.configure(cluster={"address": ADDRESS, "labels": ["Big", "gpu"], "name": "card"})
    gpu.hold()
    cluster.start(gpu)
    until(gpu.turns)
    until(lambda: "executor (scripted) on card" in lab("status"), step=1)
    with zipfile.ZipFile(next(gpu.home.glob(".cache/signoff/workers/card/jobs/*/order"))) as order:
        assert set(re.findall(r"MARK_[A-Z]+", order.read("order.json").decode())) == {"MARK_PROMPT"}
    assert any("usage limit" in text for text in lab.events("wait"))

    # The server is away for longer than a worker may be silent, and the agent ends meanwhile.
    # The worker is frozen, so that the coordinator is the first to find the server back.
    gpu.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    cluster.server.kill()
    until(lambda: "waiting for the Temporal server" in stages(lab))
    back = time.monotonic() + 11
    gpu.release()
    until(lambda: time.monotonic() > back and have_ended(gpu.agents()))
    cluster.start_server()
    until(lambda: "waiting for the Temporal server" not in stages(lab))
    gpu.process.send_signal(signal.SIGCONT)
    cluster.ends(run)
    assert gpu.turns() == ["big"] and not plain.turns()

    shipped = lab.folder / "shipped"
    lab.git("clone", "-q", "-b", "signoff/work", ".", str(shipped))
    made = subprocess.check_output(["cksum"], input=(shipped / "new.bin").read_bytes())
    assert made == (shipped / "link").read_bytes() and made.endswith(b" 2500000\n")
    assert (shipped / os.fsdecode(b"odd\xff name")).exists() and not (shipped / "README.md").exists()
    shown = lab.json("show", "big")
    assert shown["receipt"]["workers"] == ["card"] and shown["spent"]["usd"] == 0.25
    paid = [call for call in shown["calls"] if call["role"] == "executor"][-1]
    assert "The user's work" in lab("show", paid["id"])
    assert Path(paid["log"], "stderr").read_text().strip() == "[masked]"
    assert b"signoff-job" in cluster.stored() and b"MARK_" not in cluster.stored()

    lab("task", "add", "Next", "--id", "next", "--check", "test -e next.txt", "--label", "big,gpu")
    lab("run")
    first, second = (int(size.replace(",", "")) for size in re.findall(r"fetched ([\d,]+)", gpu.said()))
    assert first > 1_500_000 and 2_500_000 < second < 2_600_000, "the second time, only the shipped commit"


def test_whatever_ends_a_call_here_ends_it_on_the_worker(cluster):
    lab = cluster.lab
    lab.commit({"README.md": "A project.\n"})
    # The agent is a script in the user's checkout, which no worker has.
    work = logged(lab, 'echo "done on $MACHINE" >>$SIGNOFF_TASK.txt')
    verdict = """test $SIGNOFF_ROLE = executor || { echo '{"verdict": "pass", "actions": []}'; exit; }"""
    lab.write({"agent.sh": f"{verdict}\n{work}; echo Wrote it\n"})
    lab.script(settings={"command": ["sh", "agent.sh"], "env": ["MACHINE"]})
    add(lab, "dropped", "kept")
    first = cluster.worker("first", MACHINE="first")
    first.hold()

    def at_work(turns):
        until(lambda: len(first.turns()) == turns)
        return first.agents()

    run = cluster.run("run")
    agents = at_work(1)
    lab("task", "drop", "dropped")
    until(lambda: have_ended(agents))
    agents = at_work(2)
    lab("stop")
    cluster.ends(run, 130)
    assert have_ended(agents)

    run = cluster.run("run")
    agents = at_work(3)
    run.kill()
    run.wait()
    lab("stop")
    assert have_ended(agents)

    run = cluster.run("run")
    agents = at_work(4)
    first.stop()
    assert have_ended(agents)
    second = cluster.worker("second", MACHINE="second")
    cluster.ends(run)
    # Each call that was cut short left its work to the next.
    assert lab.git("show", "signoff/work:kept.txt").split("\n") == ["done on first"] * 3 + ["done on second"]

    second.hold()
    add(lab, "slow")
    lab.configure(limits={"attempt_seconds": 1, "task_rounds": 1})
    assert "ran past limits.attempt_seconds" in lab("run", code=None)
    second.stop()
    add(lab, "unstarted")
    lab.configure(
        limits={"seconds": 1 + lab.sql("SELECT total(seconds) FROM budgets WHERE NOT closed")[0][0]}
    )
    lab("run", code=3)
    until(lambda: not cluster.open_jobs(), step=1)


def test_tls_a_client_certificate_and_an_api_key(cluster):
    lab, folder, key = cluster.lab, cluster.folder / "server", "dummy-key-0123456789"

    def certificate(name, *flags):
        fresh = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        words = [*fresh.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem", *flags]
        subprocess.run(["openssl", *words], cwd=folder, check=True, capture_output=True)

    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext".split()
    certificate("ca")
    certificate("other")
    certificate("server", *leaf, "subjectAltName=DNS:temporal.test")
    certificate("client", *leaf, "extendedKeyUsage=clientAuth")
    script = [program("node"), Path(__file__).with_name("tls_proxy.js"), HOST, "17443", ADDRESS, key]
    assert cluster.spawn([*cluster.here, *script], cwd=folder, stdout=subprocess.PIPE).stdout.readline()

    good = {"address": f"{HOST}:17443", "ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
    good |= {"server_name": "temporal.test", "api_key_env": "CLUSTER_KEY"}
    lab.commit({"README.md": "A project.\n"})
    machine = cluster.machine("far", CLUSTER_KEY=key, WRONG_KEY="dummy-wrong-key")
    spy = f"cat {machine.root}/client.key {machine.root}/ca.pem; env"
    lab.script(executor=[{"run": f"{SIGN}; {spy}"}])
    for place in (lab, machine):
        place.write({path.name: path.read_text() for path in (*folder.glob("*.pem"), *folder.glob("*.key"))})

    def flags(**changes):
        given = {name: value for name, value in (good | changes).items() if value}
        return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]

    for complaint, changes in {
        "not from a known authority": {"ca": "other.pem"},
        "for another name": {"server_name": None},
        "`cert` and `key`": {"cert": None, "key": None},
        "refused the API key": {"api_key_env": "WRONG_KEY"},
        "no namespace 'none'": {"namespace": "none"},
        "if it speaks TLS": dict.fromkeys(good.keys() - {"address"}),
        "does not speak TLS": {"address": ADDRESS},
        "nothing listens there": {"address": f"{HOST}:17444"},
    }.items():
        assert complaint in machine("worker", *flags(**changes), code=1)

    cluster.start(machine, *flags())
    lab.configure(cluster=good)
    add(lab, "t1")
    lab.env["CLUSTER_KEY"] = "dummy-wrong-key"
    assert "refused the API key" in lab("run", code=1)
    lab.env["CLUSTER_KEY"] = key
    lab("run")
    seen = (lab.root / ".git/signoff/calls/1/stdout").read_text()
    assert "BEGIN CERTIFICATE" in seen and "PRIVATE KEY" not in seen and "CLUSTER_KEY" not in seen
    assert key.encode() not in cluster.stored()
    assert "seen lately: far" in lab("doctor", code=None)


def test_a_pair_is_measured_on_one_machine_and_the_holdout_at_home(cluster):
    lab = cluster.lab
    ideas = [research.idea("Worse", 140), research.idea("Better", 50), research.idea("Best", 20)]
    holdout = "python3 -S bench.py # the holdout"
    research.job(lab, ideas, noise=1, labels=["gpu"], holdout=holdout, data=["corpus"])
    lab.write({"corpus": "Not committed\n"})
    plain, empty = cluster.worker("plain"), cluster.worker("empty", "--label", "gpu")
    run = cluster.run("research", "run", "--tag", "t", "--experiments", "2", "--jobs", "2")
    until(lambda: "it lacks corpus" in empty.said())
    empty.stop()
    for name in ("one", "two"):
        cluster.worker(name, "--label", "gpu", "--device", "0", "--device", "1").write({"corpus": "Theirs\n"})
    cluster.ends(run)

    measured = research.measured(lab)
    assert (
        measured["basis"] == "confirmed" and 45 < measured["value"] < 55 and "measuring" not in plain.said()
    )
    readings = research.sql(lab, "SELECT series, seed, device FROM measurements")
    assert {device for series, _, device in readings if series.startswith("holdout")} == {None}
    away = [(seed, device) for series, seed, device in readings if not series.startswith("holdout")]
    assert {device for _, device in away} <= {"one 0", "one 1", "two 0", "two 1"}
    assert len(set(away)) == len(dict(away)) == len(away) - measured["pairs"]
    lab("--branch", research.BRANCH, "verify")

    with contextlib.closing(sqlite3.connect(research.state(lab) / "journal.db")) as db, db:
        db.execute("UPDATE meta SET value = 'an abacus' WHERE key LIKE 'hardware%'")
    run = cluster.run("research", "run", "--tag", "t", "--experiments", "3")
    until(lambda: "are measured on an abacus" in str(research.sql(lab, "SELECT progress FROM runs")))
    run.terminate()
    cluster.ends(run, 130)


def test_green_sees_no_history_on_a_worker_that_has_it(cluster):
    lab = cluster.lab
    lab.commit({**harden.PROJECT, "old.txt": "MARK_PAST\n"}, "MARK_PAST")
    (lab.root / "old.txt").unlink()
    lab.commit({})
    machine = cluster.machine("only")
    lab.git("clone", "-q", ".", str(machine.root))
    repositories = f". {machine.root} {machine.home}/.cache/signoff/workers/only/*.git"
    spy = (
        f"{{ for repo in {repositories}; do git -C $repo cat-file --batch-all-objects --batch; done; "
        f"grep -rah MARK_ {machine.home}; }} 2>&1 | grep -ao 'MARK_[A-Z]*' >>{lab.shared}/$SIGNOFF_ROLE"
    )
    lab.script(
        red=[harden.reports(harden.DISCOUNT | {"fix": "MARK_FIX"}) | {"run": f"echo MARK_RED >note; {spy}"}],
        green=[harden.shop_with(harden.FIX_DISCOUNT) | {"run": spy}],
        refactor=[harden.BLOCKED | {"run": spy}],
    )
    cluster.start(machine, "--address", ADDRESS)
    lab("harden", "--cycles", "1")
    assert harden.shipped(lab) == ["f1"]
    assert "MARK_PAST" in (machine.shared / "red").read_text(), "the control: red may see history"
    assert (machine.shared / "green").read_text() == (machine.shared / "refactor").read_text() == ""


def test_a_worker_beside_the_coordinator_hides_what_the_coordinator_would(cluster):
    lab, beside = cluster.lab, Machine(cluster.folder / "beside")
    lab.commit({"README.md": "MARK_PUBLIC\n"})
    (hidden := lab.folder / "hidden.sh").write_text("test -e t1.txt # MARK_HIDDEN\n")
    # Only the start of its long line is for the server. Its fallback is an agent that the job does not carry.
    spy = (
        f"{SIGN}; grep -rahos 'MARK_[A-Z]*' {lab.root} {hidden}; printf '%0200000dMARK_PUBLIC\\n' 0; sleep 2"
    )
    lab.script(name="spare")
    lab.script(executor=[{"run": spy}], settings={"fallback": "spare"})
    lab.configure(roles={"default": "scripted"}, mcp={"tool": {"command": ["true"], "roles": ["executor"]}})
    lab("task", "add", "Write", "--id", "t1", "--hidden-check", f"sh {hidden} # MARK_COMMAND")
    beside.program = lab.program
    cluster.start(beside, "--address", ADDRESS)
    lab("run")
    assert set(re.findall(r"MARK_\w+", (lab.root / ".git/signoff/calls/1/stdout").read_text())) == {
        "MARK_PUBLIC"
    }
    assert b"MARK_" not in cluster.stored()


def test_a_worker_serves_one_project_while_another_is_away_and_shares_its_login(cluster):
    lab, away = cluster.lab, Coordinator(cluster.folder / "away", program=cluster.lab.program)
    away.commit({"away.txt": "Theirs\n"})
    away.configure(cluster={"address": ADDRESS})
    away.script(executor=[TOUCH])
    away.simple("a")
    with away.start("run") as run:
        until(lambda: away.events("wait"))
        run.kill()

    worker = Machine(cluster.folder / "worker")
    lab.commit({"README.md": "Ours\n"})
    lab.script(rotating(lab, worker.home), events=True)
    lab.configure(limits={"retry_seconds": 0.1})
    lab.simple("a", "b")
    worker.program = lab.program
    cluster.start(worker, "--address", ADDRESS, "--jobs", "2")
    run = cluster.run("run", "--jobs", "2")
    until((lab.shared / "b").exists)
    assert "gave a job back" not in worker.said(), "both seats were free before it gave up on the other run"
    cluster.ends(run)
    away("run")
    assert lab.git("ls-tree", "--name-only", "signoff/work").split() == ["README.md", "a.txt", "b.txt"]
    assert away.git("ls-tree", "--name-only", "signoff/work").split() == ["a.txt", "away.txt"]
