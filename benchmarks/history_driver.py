"""What `benchmarks.history` does inside a project, in a process with that project's environment."""

import json
import sys
from pathlib import Path

from signoff._agents.assignments import NoAgentError
from signoff._agents.replies import Claim
from signoff._checks.check_runner import CheckRunner
from signoff._core.contract import Contract
from signoff._core.errors import UsageError
from signoff._core.files import is_runner, is_test
from signoff._core.records import Finish
from signoff._host.environment import Environment
from signoff._host.repo import Repo
from signoff._step.branch import bring_up_to_date
from signoff._step.project_state import ProjectState
from signoff._step.run import resolve_agents, run_loop

BARE_PROMPT = """Make this change to the project in the current folder. Nobody is watching, so
ask nothing. If you cannot finish it, reply `{"blocked": "the reason"}` on a line of its own.

{{ message }}
"""


def agents(source):
    """Exits if the settings, a copy of `source`, name no agent or one that cannot start."""
    try:
        resolve_agents(ProjectState(Repo.find(Path.cwd())), None)
    except NoAgentError:
        sys.exit(f"{source} names no agent")
    except UsageError as error:
        sys.exit(f"{source}, used as signoff.toml: {error}")
    print("true")


def bare(message, patch):
    """Call the executor's agent once, with the message alone. Prints whether it says that it is done."""
    project = ProjectState(Repo.find(Path.cwd()))
    (prompts := Path(".signoff/prompts")).mkdir(parents=True, exist_ok=True)
    (prompts / "bare.md").write_text(BARE_PROMPT)

    def call(run):
        bring_up_to_date(run)
        base = run.store.tip()
        reply = run.roles.execute(
            "executor",
            "bare",
            None,
            agent_index=0,
            commit=base,
            contract=Contract(title="The change"),
            variables=lambda: {"message": message},
            template="bare",
        )
        run.store.git("diff", "--binary", f"--output={patch}", base, reply.tree or base)
        claim = Claim.read(reply.text)
        return Finish("stuck" if reply.fault or claim.blocked or claim.question else "done", "")

    finish = run_loop(project, resolve_agents(project, None), call)
    if finish.stop == "error":
        sys.exit(finish.reason)
    print(json.dumps(finish.stop == "done"))


def grade(real, *results):
    """Prints, for each result, whether it passes the real commit's tests wherever that commit does."""
    project = ProjectState(Repo.find(Path.cwd()))
    environment = Environment(project.repo, project.config())
    store, runner = environment.store, CheckRunner(environment)
    project.repo.prepare()
    store.prepare()
    suite = environment.settings(real).suite
    expected, verdicts = runner.run(real, suite), []
    for result in results:
        edits = store.edits(result, real)
        tests = {edit.path: edit.new for edit in edits if is_test(edit.path) or is_runner(edit.path)}
        found = runner.run(store.with_changes(result, tests), suite)
        verdicts.append(expected.passed and found.passed and not found.not_passing(expected.passing))
    print(json.dumps([expected.passed, *verdicts]))


if __name__ == "__main__":
    {"agents": agents, "bare": bare, "grade": grade}[sys.argv[1]](*sys.argv[2:])
