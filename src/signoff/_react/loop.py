"""The ReAct loop: ask the model, run the tools that it calls, show it the results, and ask again.

The next action depends only on the stored run, so a run can be resumed after a pause or a kill.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from signoff._core.config import Limits
from signoff._core.cost_meter import CostMeter
from signoff._core.errors import Halt
from signoff._core.records import Spent
from signoff._core.repeats import RepeatDetector
from signoff._core.table import suggestion_for
from signoff._core.text import one_line
from signoff._core.trace import TraceStep, action_of
from signoff._react.memory import StoredRun, StoredStep
from signoff._react.model_client import ModelClient
from signoff._react.tool import Outcome, Tool

_INTERRUPTED = "This call was interrupted. It may or may not have taken effect, and was not run again."
_WARNING = (
    "\n\nWarning: you did this before and got the same result. "
    "Do something else or give your answer; another repeat ends the run."
)


@dataclass
class Loop:
    run: StoredRun
    model_client: ModelClient
    tools: Mapping[str, Tool]
    execute: Callable[[Tool, TraceStep], Outcome]
    listener: Callable[[TraceStep], None]
    on_note: Callable[[str], None]
    max_steps: int
    limits: Limits
    confirm: bool
    """If true, every tool call waits for approval, not only those of irreversible tools."""

    def until_answered(self) -> str:
        """Run until the model answers, and return the answer. Any other stop raises `Halt`."""
        run, repeats = (
            self.run,
            RepeatDetector(entry.step for entry in self.run.entries if entry.state == "ended"),
        )
        first, meter = run.replies, CostMeter(self.limits, self._spent, self.on_note)
        while not (run.entries and run.entries[-1].state == "answer"):
            for entry in run.open_entries():
                self._record_outcome(entry, self._act(entry), repeats)
            self._check_limits(run.replies - first, meter)
            entries = self.model_client.next_steps(run)
            run.add(entries)
            if entries[0].state in ("plan", "answer"):
                self.listener(entries[0].step)
        return run.entries[-1].step.thought

    def _act(self, entry: StoredStep) -> Outcome:
        step = entry.step
        if entry.state == "started":
            return Outcome(_INTERRUPTED, failed=True)
        if entry.state == "rejected":
            return Outcome(f"The user refused this call. {entry.objection}".strip(), failed=True)
        if entry.objection or step.tool is None:
            return Outcome(entry.objection, failed=True)
        tool = self.tools.get(step.tool)
        if tool is None:
            hint = suggestion_for(step.tool, list(self.tools)) if self.tools else "you have no tools"
            return Outcome(f"There is no tool {step.tool!r}; {hint}", failed=True)
        if problem := tool._problem_with(step.arguments):
            return Outcome(problem, failed=True)
        if tool.irreversible and (earlier := self.run.already_ran(step)):
            return Outcome(f"This irreversible call ran in step {earlier}, and runs only once.", failed=True)
        if (tool.irreversible or self.confirm or entry.state == "waiting") and entry.state != "approved":
            self.run.update(entry, state="waiting")
            raise Halt("waiting", f"its call of {tool.name} needs approval")
        self.run.update(entry, state="started", ran=True)
        return self.execute(tool, step)

    def _record_outcome(self, entry: StoredStep, outcome: Outcome, repeats: RepeatDetector) -> None:
        step = outcome.applied_to(entry.step)
        verdict = repeats.judge(step)
        warning = _WARNING if verdict != "fine" else ""
        self.run.update(entry, state="ended", step=step, warning=warning, images=outcome.images)
        self.listener(step._with(result=f"{step.result}{_WARNING}") if verdict == "warn" else step)
        if verdict == "stuck":
            what = one_line(action_of(step)) if step.tool else "a reply that cannot be used"
            raise Halt("stuck", f"after a warning, it repeated itself with the same result: {what}")

    def _spent(self) -> Spent:
        steps = [entry.step for entry in self.run.entries]
        return Spent(
            usd=sum(s.usd or 0 for s in steps), tokens=sum(s.tokens_in + s.tokens_out for s in steps)
        )

    def _check_limits(self, steps_taken: int, meter: CostMeter) -> None:
        if steps_taken >= self.max_steps:
            raise Halt("limit", f"the steps are used up ({self.max_steps})")
        meter.check()
        if self.run.entries:
            spent = self._spent()
            meter.warn_if_unreported("the model", spent.usd or None, spent.tokens)
