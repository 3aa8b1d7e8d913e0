"""What each desktop tool does, and the log that is kept of it."""

import base64
import hashlib
import io
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import ValidationError

from signoff._core import desktop_tools as tools
from signoff._core.desktop import LOG, DesktopAction
from signoff._core.model import explain
from signoff._core.secrets import KEY_PATTERN
from signoff._core.table import Table, nearest
from signoff._core.text import line
from signoff._host.desktop.display import DesktopError, Display
from signoff._host.desktop.keyboard import Keyboard
from signoff._host.desktop.stalls import REPORTED, STALLED, Stalls

_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_WHEEL = {"up": 4, "down": 5, "left": 6, "right": 7}


class Tools:
    """For one thread at a time. With a `folder`, every use is logged there before it is answered."""

    def __init__(self, display: Display, folder: Path | None = None, secrets: str = KEY_PATTERN) -> None:
        self._display, self._folder, self._secrets = display, folder, secrets
        self._keyboard, self._stalls = Keyboard(display), Stalls(display.grab)
        self._started, self._number = time.monotonic(), 0
        self.logged = hashlib.sha256()
        self.stall = ""
        """What was repeated, once that has become a stall."""

    def use(self, name: str, arguments: dict[str, Any]) -> tools.Answer:
        try:
            if name not in tools.TOOLS:
                raise DesktopError(
                    f"there is no tool {line(name, 40)!r}; {nearest(name[:40], list(tools.TOOLS))}"
                )
            action = tools.TOOLS[name].model_validate(arguments)
            if isinstance(action, tools.Input):
                return self._act(name, action)
            text = self._look(action)
            return self.record(name, action.model_dump(exclude_unset=True), text)
        except (DesktopError, ValidationError) as error:
            text = line(explain(error) if isinstance(error, ValidationError) else str(error), 600)
            self._log(tool=line(name, 40), result=text, failed=True)
            return tools.Answer(text, failed=True)

    def _act(self, name: str, action: tools.Input) -> tools.Answer:
        def perform() -> Image.Image:
            self._perform(action)
            return self._display.settle()

        times, arguments = self._stalls.count(action, perform), action.model_dump(exclude_unset=True)
        if times < REPORTED:
            return self.record(name, arguments, "Done.")
        # The manager reads of a stall, and is never shown an executor's own words.
        given = "with the same text" if name == "type" else line(json.dumps(arguments), 100)
        repeated = f"{name} {given} was repeated {times} times with no change on the screen"
        if times < STALLED:
            text = f"Warning: {repeated}. Do something else: at {STALLED} times the attempt ends as a stall."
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
                if not _within(
                    action.seconds, lambda: any(wanted in w.title.casefold() for w in self._display.windows())
                ):
                    return "No such window appeared."
                self._display.settle()
                return "The window is there."
        return ""

    def record(self, tool: str, arguments: dict[str, Any], text: str, repeats: int = 0) -> tools.Answer:
        png = io.BytesIO()
        self._display.grab().save(png, "PNG", compress_level=3)
        name = f"{hashlib.sha256(png.getvalue()).hexdigest()[:32]}.png"
        if self._folder:
            (self._folder / name).write_bytes(png.getvalue())
        # Equal answers are what marks an agent that goes round in circles. Here only looking can be that.
        numbered = "" if tool in ("screenshot", "list_windows") else f"Action {self._number}. "
        failed = repeats >= STALLED
        self._log(tool=tool, arguments=arguments, result=text, repeats=repeats, failed=failed, screen=name)
        shown = f"{text}\n{numbered}Screen {name[:8]}, {tools.WIDTH}x{tools.HEIGHT}:".strip()
        return tools.Answer(shown, failed, base64.b64encode(png.getvalue()).decode())

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._masked(item) for name, item in value.items()}
        return re.sub(self._secrets, "[masked]", value) if isinstance(value, str) else value

    def _log(self, **fields: Any) -> None:
        seconds = round(time.monotonic() - self._started, 1)
        entry = DesktopAction(number=self._number, seconds=seconds, **self._masked(fields))
        self._number += 1
        if self._folder:
            row = entry.model_dump_json().encode() + b"\n"
            self.logged.update(row)
            with (self._folder / LOG).open("ab") as log:
                log.write(row)


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.3)
    return holds
