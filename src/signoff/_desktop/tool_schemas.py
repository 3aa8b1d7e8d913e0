"""The desktop tools' schemas. The model is shown each class's docstring and fields."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from signoff._core.table import Table

WIDTH, HEIGHT = 1280, 800
SERVER = "desktop"
INSTRUCTIONS = (
    f"A private desktop of {WIDTH}x{HEIGHT} pixels, with 0,0 at the top left. Every tool answers with the "
    "screen as it is afterwards. Windows have no title bar: alt+Tab goes to the next, and alt+F4 closes one."
)

_rounded = BeforeValidator(lambda value: round(value, 0) if isinstance(value, float) else value)
_lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
X = Annotated[int, Field(ge=0, lt=WIDTH), _rounded]
Y = Annotated[int, Field(ge=0, lt=HEIGHT), _rounded]


class Screenshot(Table):
    """Look at the screen. To let an application finish, use `wait`."""


class Click(Table):
    """Click at a point. A `count` of 2 is a double click."""

    x: X
    y: Y
    button: Annotated[Literal["left", "middle", "right"], _lowered] = "left"
    count: int = Field(default=1, ge=1, le=3)


class Type(Table):
    """Type text, exactly as given, into the window that has the focus. A newline presses Return."""

    text: str = Field(min_length=1, max_length=5000)


class Key(Table):
    """Press a key or a combination, such as "Return" or "ctrl+s". Several may follow, with spaces between."""

    key: str = Field(min_length=1, max_length=2000)


class Scroll(Table):
    """Turn the mouse wheel over a point, by `amount` notches."""

    x: X = WIDTH // 2
    y: Y = HEIGHT // 2
    direction: Annotated[Literal["up", "down", "left", "right"], _lowered] = "down"
    amount: int = Field(default=3, ge=1, le=100)


class Drag(Table):
    """Press the left button at x, y, move to to_x, to_y, and let go."""

    x: X
    y: Y
    to_x: X
    to_y: Y


class Wait(Table):
    """Wait some seconds. With `window`, wait at most so long, until a window has that text in its title."""

    seconds: float = Field(default=2, ge=0, le=50)
    window: str = Field(default="", max_length=200)


class ListWindows(Table):
    """List the windows, each with its title, place and size, and say which has the focus."""


Input = Click | Type | Key | Scroll | Drag
"""The tools that send input. The others only read the screen."""

TOOLS: dict[str, type[Table]] = {
    "screenshot": Screenshot,
    "click": Click,
    "type": Type,
    "key": Key,
    "scroll": Scroll,
    "drag": Drag,
    "wait": Wait,
    "list_windows": ListWindows,
}


class ToolResult(NamedTuple):
    text: str
    failed: bool = False
    png: str = ""
    """The screen, in base64."""
