"""What each desktop tool does."""

import base64
import io
import json
import time
from collections.abc import Callable
from typing import Any

from PIL import Image
from pydantic import ValidationError

from signoff._core.model import explain
from signoff._core.table import Table, suggestion_for
from signoff._core.text import one_line
from signoff._desktop import tool_schemas as tools
from signoff._desktop.display import DesktopError, Display
from signoff._desktop.keyboard import Keyboard
from signoff._desktop.log import Log
from signoff._desktop.stalls import STALLED, WARN_AFTER, Stalls

_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_MAX_FAILED_ARGUMENTS = 1000
"""The arguments of a failed call are logged only if their JSON has at most this many characters."""
_WHEEL = {"up": 4, "down": 5, "left": 6, "right": 7}


class Tools:
    """Runs the desktop tools. Not thread-safe. Every use is logged before it is answered."""

    def __init__(self, display: Display, log: Log) -> None:
        self._display, self._log = display, log
        self._keyboard, self._stalls = Keyboard(display), Stalls(display.grab)
        self.stall = ""
        """Describes the repeated action once it has become a stall. Empty until then."""

    def use(self, name: str, arguments: dict[str, Any]) -> tools.ToolResult:
        try:
            if name not in tools.TOOLS:
                raise DesktopError(
                    f"there is no tool {one_line(name, 40)!r}; {suggestion_for(name[:40], list(tools.TOOLS))}"
                )
            action = tools.TOOLS[name].model_validate(arguments)
            if isinstance(action, tools.Input):
                return self._act(name, action)
            text = self._look(action)
            return self.record(name, action.model_dump(exclude_unset=True), text)
        except (DesktopError, ValidationError) as error:
            text = one_line(explain(error) if isinstance(error, ValidationError) else str(error), 600)
            tried = arguments if len(json.dumps(arguments)) <= _MAX_FAILED_ARGUMENTS else {}
            self._log.add(tool=one_line(name, 40), arguments=tried, result=text, failed=True)
            return tools.ToolResult(text, failed=True)

    def _act(self, name: str, action: tools.Input) -> tools.ToolResult:
        def perform() -> Image.Image:
            self._perform(action)
            return self._display.settle()

        times, arguments = self._stalls.count(action, perform), action.model_dump(exclude_unset=True)
        if times < WARN_AFTER:
            return self.record(name, arguments, "Done.")
        # The manager is shown this message, and must never see text that an executor wrote.
        given = "with the same text" if name == "type" else one_line(json.dumps(arguments), 100)
        repeated = f"{name} {given} was repeated {times} times with no change on the screen"
        if times < STALLED:
            text = f"Warning: {repeated}. Do something else: at {STALLED} times it is a stall."
        else:
            text, self.stall = f"Stalled: {repeated}.", repeated
        return self.record(name, arguments, text, repeats=times)

    def _perform(self, action: tools.Input) -> None:
        def at(x: int, y: int, *words: str | int) -> None:
            self._display.run("xdotool", "mousemove", x, y, "sleep", "0.05", *words)

        match action:
            case tools.Click():
                at(
                    action.x,
                    action.y,
                    "click",
                    "--repeat",
                    action.count,
                    "--delay",
                    60,
                    _BUTTONS[action.button],
                )
            case tools.Scroll():
                at(
                    action.x,
                    action.y,
                    "click",
                    "--repeat",
                    action.amount,
                    "--delay",
                    20,
                    _WHEEL[action.direction],
                )
            case tools.Drag():
                at(action.x, action.y, "mousedown", 1)
                for step in (1, 2, 3):
                    at(
                        action.x + (action.to_x - action.x) * step // 4,
                        action.y + (action.to_y - action.y) * step // 4,
                    )
                at(action.to_x, action.to_y, "mouseup", 1)
            case tools.Type():
                self._keyboard.type(action.text)
            case tools.Key():
                self._keyboard.press(action.key)

    def _look(self, action: Table) -> str:
        match action:
            case tools.ListWindows():
                rows = [
                    f"{json.dumps(w.title, ensure_ascii=False)} at {w.x},{w.y}, {w.width}x{w.height}"
                    + (", focused" if w.focused else "")
                    for w in self._display.windows()
                ]
                return "\n".join(rows) or "There is no window."
            case tools.Wait(window=""):
                time.sleep(action.seconds)
                return "Done."
            case tools.Wait():
                wanted = action.window.casefold()
                if not _wait_until(
                    action.seconds, lambda: any(wanted in w.title.casefold() for w in self._display.windows())
                ):
                    return "No such window appeared."
                self._display.settle()
                return "The window is there."
        return ""

    def record(self, tool: str, arguments: dict[str, Any], text: str, repeats: int = 0) -> tools.ToolResult:
        """Take a screenshot, log the action with it, and return the result for the agent."""
        png, screen = io.BytesIO(), self._display.grab()
        screen.save(png, "PNG", compress_level=3)
        name = self._log.save_screenshot(png.getvalue())
        # Identical results are how a looping agent is detected. Results are numbered, so that only repeated
        # `screenshot` and `list_windows` calls can count as a loop.
        numbered = "" if tool in ("screenshot", "list_windows") else f"Action {self._log.length}. "
        failed = repeats >= STALLED
        self._log.add(
            tool=tool, arguments=arguments, result=text, repeats=repeats, failed=failed, screen=name
        )
        empty = "" if screen.getbbox() else "The screen is empty; the applications may have ended. "
        shown = f"{text}\n{empty}{numbered}Screen {name[:8]}, {tools.WIDTH}x{tools.HEIGHT}:".strip()
        return tools.ToolResult(shown, failed, base64.b64encode(png.getvalue()).decode())


def _wait_until(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.3)
    return holds
