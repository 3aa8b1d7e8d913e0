"""The entry points: `watch`, and its line in `doctor`."""

from collections.abc import Callable
from contextlib import closing

from signoff._api.diagnosis import Diagnosis
from signoff._core.config import CommitsConfig, Config
from signoff._core.errors import SignoffError, UsageError
from signoff._core.text import plural
from signoff._core.tracker_config import TrackerConfig
from signoff._host.signals import on_interrupt
from signoff._step.project_state import ProjectState
from signoff._step.run import require_jobs, resolve_agents
from signoff._tracker.clock import Clock
from signoff._tracker.records import Records
from signoff._tracker.session import Session
from signoff._tracker.watcher import Agents, Outcome, Watcher


def _settings_of(project: ProjectState, config: Config) -> TrackerConfig:
    if not config.tracker:
        raise UsageError(
            "signoff.toml has no [tracker]; it needs `kind`, `repo` and `token_env`, and maybe `url`"
        )
    if project.repo.private:
        raise UsageError("`watch` needs a clone of the tracker's repository, and this is a plain folder")
    if config.cluster:
        raise UsageError("`watch` does not work with [cluster]")
    return config.tracker


def watch(
    project: ProjectState, *, once: bool, jobs: int, agent: str | None, say: Callable[[str], None]
) -> list[Outcome]:
    """Returns the state of each issue that has not ended. Raises Halt if it is stopped."""
    project.require_work_branch()
    require_jobs(jobs)
    config = project.config()._with(commits=CommitsConfig(style="clean"))
    settings = _settings_of(project, config)
    from_outside = config._with(lanes=config.lanes._with(human=("**",)))
    agents = Agents(resolve_agents(project, agent, config), resolve_agents(project, agent, from_outside))
    with project.lock("watch"), closing(Records(project.repo.state_root, settings.repo)) as records:
        clock = Clock(project, say)
        with on_interrupt(clock.interrupt):
            session = Session(project.repo, config, settings, clock.sleep)
            say(f'watching {settings.repo} for the label "{settings.label}", as {session.login}')
            return Watcher(session, records, agents, clock, jobs=jobs, once=once).run()


def diagnosis(project: ProjectState) -> Diagnosis:
    """It only reads from the tracker."""

    def give_up(_: float, reason: str) -> None:
        raise SignoffError(reason)

    try:
        settings = _settings_of(project, config := project.config())
        session = Session(project.repo, config, settings, give_up)
        issues = plural(len(session.tracker.labelled_issues()), "open issue")
    except SignoffError as error:
        return Diagnosis(subject="tracker", state="problem", detail=str(error))
    detail = f'{settings.repo}, as {session.login}; {issues} with the label "{settings.label}"'
    return Diagnosis(subject="tracker", state="ok", detail=detail)
