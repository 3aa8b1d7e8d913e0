"""Before the first experiment: the branch, the guards, the baseline and its noise."""

from signoff._core.errors import Halt
from signoff._core.text import clip, count, some
from signoff._host.measurer import SEED
from signoff._research.context import BASELINE_SECONDS, Lab
from signoff._research.keep_rule import BASELINE, Knowledge, Referee
from signoff._research.records import Experiment, programs_of
from signoff._research.sampler import Crash
from signoff._step.baseline import require_baseline
from signoff._step.branch import UPSTREAM
from signoff._step.ship import START

_HINT = (
    "It runs in a clean checkout of your last commit, offline, with an empty home folder; "
    "see research.data, checks.setup, checks.env and checks.network"
)


def open_study(lab: Lab) -> None:
    shop, notebook = lab.shop, lab.notebook
    if folder := shop.repo.branch_checked_out_at():
        text = f"{shop.repo.branch} is checked out in {folder}, so nothing can be kept; switch away from it"
        raise Halt("waiting", text)
    if len(notebook.experiments()) <= 1:
        _start_branch(lab)
    if all(experiment.status for experiment in notebook.experiments()):
        require_champion(lab)
        require_baseline(shop)
        _require_guards(lab)
    if not notebook.experiments():
        _measure_baseline(lab)
    notebook.set_warnings(_warnings(lab))
    for warning in notebook.warnings():
        shop.journal.log("warning", f"warning: {warning}")


def require_champion(lab: Lab) -> None:
    """Stop if someone else has moved the branch, since no number is known for what it now holds."""
    commit, repo = lab.kept_commits().get(lab.notebook.knowledge().champion), lab.shop.repo
    if commit and repo.tip() != commit:
        way_out = f"Choose a new --tag, or put it back with `git branch -f {repo.branch} {commit}`"
        raise Halt("error", f"{repo.branch} no longer holds the best version that was measured. {way_out}")


def _start_branch(lab: Lab) -> None:
    """Until there is an experiment, the branch follows the user, who may still be mending the job."""
    repo, journal = lab.shop.repo, lab.shop.journal
    head, tip, started = repo.head(), repo.tip(), journal.recall(START)
    ours = tip in (None, started) or (head and repo.git.contains(head, tip or head))
    start = head if ours else tip
    assert start
    if changed := [path for path in repo.uncommitted() if path not in ("signoff.toml", lab.settings.program)]:
        journal.log("note", f"the work starts from a commit, without your changes to {some(changed, 3)}")
    if start != tip and not repo.move_branch(start, expected=tip):
        raise Halt("error", f"{repo.branch} moved while it was being set up; run again")
    if (start, lab.study) != (started, lab.notebook.study()):
        lab.shop.store.pin("start", start)
        with journal.transaction():
            lab.notebook.begin(lab.study)
            journal.remember(START, start)
            journal.remember(UPSTREAM, repo.current_branch() or "")
            journal.log("branch", f"{repo.branch} starts at {start[:10]}")


def _require_guards(lab: Lab) -> None:
    for command in lab.settings.guard:
        if not (result := lab.shop.bench.run(lab.shop.store.tip(), command)).passed:
            text = f"the guard `{command}` must pass before any change, and does not: {result.summary}"
            raise Halt("error", f"{text}\n{clip(result.output.strip(), 1500)}")


def _measure_baseline(lab: Lab) -> None:
    journal, commit, known = lab.shop.journal, lab.shop.store.tip(), Knowledge()
    with lab.scales("baseline", {BASELINE: commit}) as scales:
        try:
            version = Referee(lab.rule, known, scales).baseline(*lab.size(commit))
        except Crash as crash:
            scales.forget()
            hint = "Is research.metric the right name?" if str(crash).startswith("it printed no") else _HINT
            text = f"the baseline cannot be measured with `{lab.study.measure}`: {crash}. {hint}"
            output = clip(crash.output.strip(), 1500) or "(nothing)"
            raise Halt("error", f"{text}\nIts output:\n{output}") from crash
    repeats = count(len(version.values), "measurement")
    noise = "the same every time" if known.exact else f"noise {version.noise:.2g}"
    baseline = Experiment(
        number=BASELINE,
        status="keep",
        description="baseline",
        reason=repeats if lab.rule.keep == "greedy" else f"{repeats}, {noise}",
        value=version.value,
        memory_gb=scales.peak(BASELINE),
        commit=commit,
        best=True,
        lines=version.lines,
        measurements=len(version.values),
        noise=None if lab.rule.keep == "greedy" else version.noise,
    )
    with journal.transaction():
        lab.notebook.learn(known)
        lab.notebook.write(baseline)
        journal.remember(BASELINE_SECONDS, str(max(reading.seconds for _, reading in scales.taken)))
        journal.log("baseline", f"baseline: {lab.study.metric} {version.value:.6g} ({baseline.reason})")


def _warnings(lab: Lab) -> list[str]:
    study, store, start = lab.study, lab.shop.store, lab.kept_commits()[BASELINE]
    floor = f"only research.min_gain ({lab.rule.min_gain:g}) stops a lucky seed"
    warnings = []
    if study.keep == "greedy":
        warnings.append("the greedy rule keeps any better number, and many of those are noise")
    elif lab.notebook.knowledge().exact:
        warnings.append(
            f"the seed has no effect, so each experiment is measured once. That is right for an exact "
            f"{study.metric}; if the job fixes a seed of its own, {floor}"
        )
    elif SEED not in study.measure and store.git.ask("grep", "-qF", SEED, start, "--", ":!*.md") is None:
        warnings.append(
            f"the seed has no effect: no file mentions {SEED}. "
            f"If the job fixes a seed of its own, that hides part of its noise, and {floor}"
        )
    if own := sorted(filter(lab.may_edit, programs_of(study.measure))):
        warnings.append(f"{some(own)} may be edited and prints the metric itself, so read the diffs")
    if lab.settings.holdout and not lab.shop.bench.site.sandbox.confines:
        warnings.append("the holdout is unsealed: without bubblewrap, an agent can read it")
    private = programs_of(lab.settings.holdout or "") - programs_of(study.measure)
    if seen := sorted(private.intersection(store.entries(start))):
        warnings.append(f"the holdout's {some(seen)} is committed, so every agent can read it")
    return warnings
