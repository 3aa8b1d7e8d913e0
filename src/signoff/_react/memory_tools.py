"""The tools with which the model recalls this run's steps and keeps notes for later runs."""

from signoff._core.text import one_line
from signoff._core.trace import TraceStep, action_of
from signoff._react.memory import Memory, StoredRun
from signoff._react.tool import Tool, ToolError

MAX_NOTES, MAX_NOTE = 50, 500


def _notes_text(memory: Memory) -> str:
    return "\n".join(f"{id}. {text}" for id, text in memory.notes().items())


def pinned_notes(memory: Memory, room: int) -> str:
    """Return the notes for the start of the prompt: the newest that fit in `room` characters."""
    notes = _notes_text(memory)
    if len(notes) > room:
        newest = notes[-room:].partition("\n")[2]
        notes = f"[Older notes are left out; `recall` lists all.]\n{newest}"
    return notes and f"Your notes from earlier runs:\n{notes}"


def _in_full(step: TraceStep) -> str:
    call = [action_of(step)] if step.tool else []
    return "\n".join(filter(None, [step.result, f"[step {step.number} was:]", step.thought, *call]))


def recall_tool(run: StoredRun, page: int) -> Tool:
    def recall(step: int | None = None, offset: int = 0) -> str:
        """Show an earlier step in full, from character `offset`. With no step, list all steps and notes."""
        steps = [entry.step for entry in run.entries if entry.state in ("plan", "ended")]
        if step is None:
            # If `recall` listed its own calls, its result would always differ and never count as a repeat.
            listed = (s for s in steps if s.tool != "recall")
            rows = (
                f"step {s.number}: {one_line(action_of(s) if s.tool else s.thought, 100)}" for s in listed
            )
            text = "\n".join([*rows, f"Notes:\n{_notes_text(run.memory) or 'none'}"])
        else:
            text = "\n\n".join(_in_full(s) for s in steps if s.number == step)
        if not text:
            raise ToolError(f"There is no step {step}; {run.replies - 1} have been taken.")
        if not 0 <= offset < len(text):
            raise ToolError(f"There are only {len(text)} characters.")
        shown = text[offset : offset + page].encode()[:page].decode(errors="ignore")
        end = offset + len(shown)
        return shown + (f"\n[read on with offset={end}]" if end < len(text) else "")

    return Tool(recall)


def note_tools(memory: Memory) -> list[Tool]:
    def remember(text: str) -> str:
        """Keep a short note for later runs: a lasting fact or preference, not this task's progress."""
        if not 0 < len(text.strip()) <= MAX_NOTE:
            raise ToolError(f"A note has 1 to {MAX_NOTE} characters.")
        if len(memory.notes()) >= MAX_NOTES:
            raise ToolError(f"There are {MAX_NOTES} notes already; forget one first.")
        memory.run("INSERT OR IGNORE INTO notes (text) VALUES (?)", one_line(text, MAX_NOTE))
        return (
            f"Kept as note {memory.value('SELECT id FROM notes WHERE text = ?', one_line(text, MAX_NOTE))}."
        )

    def forget(note: int) -> str:
        """Delete a note, by its number."""
        if not memory.forget(note):
            raise ToolError(f"There is no note {note}.")
        return f"Note {note} is deleted."

    return [Tool(remember), Tool(forget)]
