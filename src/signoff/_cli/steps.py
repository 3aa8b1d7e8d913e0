"""Prints an agent's steps, in the same format for every back end."""

import json

from signoff._cli.output import indented, say
from signoff._core.text import clip, plural
from signoff._core.trace import Trace, TraceStep, action_of, usage_of

# In the short form: the lines of a field, and the characters of a tool argument.
_MAX_ROWS, _MAX_WIDTH = 8, 200


class StepPrinter:
    """Prints each step it is called with, and the cost so far. With `whole`, nothing is shortened."""

    def __init__(self, earlier: tuple[TraceStep, ...] = (), *, whole: bool = False, indent: int = 0) -> None:
        self._steps, self._whole, self._indent = list(earlier), whole, indent

    def __call__(self, step: TraceStep) -> None:
        is_new = not self._steps or self._steps[-1].number != step.number
        self._steps.append(step)
        if is_new:
            usd = usage_of(self._steps).usd
            tokens = f"  {step.tokens_in:,} tokens in, {step.tokens_out:,} out" if step.tokens_in else ""
            cost = f", ${usd:.4f} so far" if usd is not None and tokens else ""
            say(f"{'':<{self._indent}}Step {step.number}{tokens}{cost}", bold=True)
        self._print_field("thought" if step.tool or step.result else "says", step.thought)
        if step.tool:
            brief = {name: _shortened(value) for name, value in step.arguments.items()}
            self._print_field(
                "action", action_of(step if self._whole else step._with(arguments=brief)), "running"
            )
        self._print_field("result", step.result or "", "warning" if step.failed else None)

    def _print_field(self, name: str, text: str, mood: str | None = None) -> None:
        rows = (text if self._whole or name == "says" else clip(text, 1200)).strip().splitlines()
        if len(rows) > _MAX_ROWS + 1 and not self._whole and name != "says":
            rows[_MAX_ROWS - 2 : -2] = [f"[{plural(len(rows) - _MAX_ROWS, 'more line')}]"]
        if rows:
            body = indented("\n".join(rows), self._indent + 11).lstrip()
            say(f"{'':<{self._indent}}  {name:<8} {body}", mood)


def _shortened(value: object) -> object:
    return f"{value[:_MAX_WIDTH]}…" if isinstance(value, str) and len(value) > _MAX_WIDTH else value


def print_ending(trace: Trace, indent: int = 0) -> None:
    tokens = trace.tokens_in + trace.tokens_out
    cost = "cost unknown" if trace.usd is None else f"${trace.usd:.4f}"
    facts = ", ".join(
        [trace.id, plural(trace.steps, "step"), *([plural(tokens, "token")] if tokens else []), cost]
    )
    stop = ": ".join(filter(None, ((trace.stop or "not ended").capitalize(), trace.reason)))
    say(f"{'':<{indent}}{stop} ({facts})", trace.stop, bold=True)


def print_pending(step: TraceStep) -> None:
    """Prints a tool call that awaits approval. Nothing is shortened, since the user approves this text."""
    say(f"Step {step.number}", bold=True)
    if step.thought:
        say(f"  thought  {indented(step.thought, 11).lstrip()}")
    say(f"It asks to run {step.tool} with:", "waiting")
    text = json.dumps(step.arguments, indent=2, ensure_ascii=False)
    say(indented("".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text), 2))


def print_trace(trace: Trace, *, last: int | None = None, indent: int = 0) -> None:
    """Prints a whole trace, or only its `last` steps in short form."""
    skipped = trace.trace[:-last] if last else ()
    if trace.id.startswith("agent-"):
        say(f"Goal: {trace.goal}")
    if skipped:
        say(f"{'':<{indent}}({len(skipped)} earlier steps; `signoff show {trace.id}` has all)")
    printer = StepPrinter(skipped, whole=last is None, indent=indent)
    for step in trace.trace[len(skipped) :]:
        printer(step._with(thought=clip(step.thought, 600)) if last else step)
    print_ending(trace, indent)
