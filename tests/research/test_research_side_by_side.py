"""`research run --jobs`: the agents wait for each other, so these tests end only if calls overlap."""

import pytest

from tests.kit import until
from tests.research.research_kit import BRANCH, job, knobs, measured, meet, prompts, run, sql, turn


@pytest.mark.slow
def test_researchers_think_at_once_and_each_gain_is_measured_on_the_best(bare):
    lab, log = bare, bare.shared / "log"
    ideas = [
        turn("B", 5, meet(lab, "e1", "go")),
        [turn("A", 20, meet(lab, "e2", "late")), turn("A", 20)],
        turn("A", 10, meet(lab, "e3", "e1", "e2")),
        turn("B", -1, meet(lab, "e4", "late")),
        turn("C", -1, meet(lab, "e5", "late")),
    ]
    job(lab, ideas, start=knobs(), guard="python3 -S guard.py")
    real = (lab.bin / "python3").read_text().splitlines()[1].replace("exec ", "")
    lab.tool("python3", f"echo in >> {log}; sleep 0.1; {real}; code=$?; echo out >> {log}; exit $code")
    lab.configure(sandbox={"kind": "none"})
    command = ("research", "run", "--tag", "t", "--experiments", "5", "--jobs", "3")
    with lab.start(*command) as process:
        until(lambda: (lab.shared / "e4").exists() or process.poll() is not None)
        process.kill()
    (lab.shared / "go").touch()
    with lab.start(*command) as process:
        until(lambda: (lab.shared / "e5").exists() or process.poll() is not None)
        (lab.shared / "late").touch()
        assert process.wait(120) == 0, process.communicate()

    results = run(lab, 5)
    fates = [(e["status"], e["value"], e["parent"]) for e in results["experiments"][1:5]]
    assert fates == [("keep", 85, 3), ("keep", 75, 1), ("keep", 90, 0), ("discard", 91, 3)]
    assert (results["best"], len(results["experiments"])) == (2, 6)
    assert lab.git("show", f"{BRANCH}:solver.py") == knobs(20, 5).strip()
    assert [measured(lab, f"{BRANCH}~{back}")["against_value"] for back in range(3)] == [85, 90, 100]
    rows = [row.split("\t") for row in lab("research", "results").splitlines()]
    assert [float(row[1]) for row in rows if row[3] == "keep"] == [100, 90, 85, 75]
    assert sql(lab, "SELECT count(*) FROM calls") == [(6,)], "only the conflict that could win costs a call"
    assert "e1, e2: no word yet" in prompts(lab, "e4")[0]
    assert "+A = 20" in prompts(lab, "e2")[1]
    assert "in in" not in " ".join(log.read_text().split()), "no guard or measurement ran beside another"
    lab("--branch", BRANCH, "verify")
    assert "from 1 to 256" in lab("research", "run", "--jobs", "0", code=2)
