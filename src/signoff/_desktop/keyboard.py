"""Types text and presses keys. Text from an agent never becomes an argument of xdotool."""

import ctypes
import re
import time
from functools import cache

from signoff._core.text import one_line
from signoff._desktop.display import DesktopError, Display

_ALIASES = {
    **dict.fromkeys(("ctrl", "control"), "Control_L"),
    **dict.fromkeys(("super", "win", "cmd", "meta"), "Super_L"),
    "alt": "Alt_L",
    "shift": "Shift_L",
    "enter": "Return",
    "esc": "Escape",
    "del": "Delete",
    "backspace": "BackSpace",
    "pageup": "Prior",
    "pagedown": "Next",
    **{f"arrow{way}": way.title() for way in ("up", "down", "left", "right")},
}
_SPARE_KEYS = range(146, 191)
"""The key codes to which non-ASCII characters are bound."""
_KEYMAP = """xkb_keymap {{
    xkb_keycodes {{ include "evdev" }}; xkb_types {{ include "complete" }};
    xkb_compat {{ include "complete" }}; xkb_symbols {{ include "pc+us" {} }};
}};"""
_UNICODE = 0x1000000


class Keyboard:
    def __init__(self, display: Display) -> None:
        self._display, self._bound = display, list[str]()

    def type(self, text: str) -> None:
        text = re.sub(r"\r\n?", "\n", text)
        if odd := re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text):
            raise DesktopError(f"{odd[0]!r} cannot be typed; use `key` for it")
        part, wanted = "", set[str]()
        for character in text:
            if not character.isascii() and len(wanted | {character}) > len(_SPARE_KEYS):
                self._type(part)
                part, wanted = "", set()
            part += character
            wanted |= set() if character.isascii() else {character}
        self._type(part)

    def _type(self, text: str) -> None:
        self._bind(text)
        # xdotool would send Linefeed for a newline, which most applications ignore.
        self._display.run("xdotool", "type", "--delay", 8, "--file", "-", text=text.replace("\n", "\r"))

    def _bind(self, text: str) -> None:
        """Bind each non-ASCII character to a key. xdotool binds one only briefly, which a busy app misses."""
        wanted = [character for character in dict.fromkeys(text) if not character.isascii()]
        if not (new := [character for character in wanted if character not in self._bound]):
            return
        if len(self._bound) + len(new) > len(_SPARE_KEYS):
            self._display.settle()
            self._bound, new = [], wanted
        self._bound += new
        keys = (
            f'key <I{code}> {{ type="ONE_LEVEL", [ U{ord(character):04X} ] }};'
            for code, character in zip(_SPARE_KEYS, self._bound, strict=False)
        )
        self._display.run("xkbcomp", "-w", 0, "-", self._display.name, text=_KEYMAP.format(" ".join(keys)))
        time.sleep(0.1)

    def press(self, keys: str) -> None:
        words = re.sub(r"(?<=\w) \+ (?=\S)", "+", keys).split() or ["space"]
        chords = [re.split(r"(?<=[^+])\+(?=.)", word) for word in words]
        # In "ctrl+S", the capital letter does not mean shift.
        chords = [[n.lower() if len(n) == 1 and len(chord) > 1 else n for n in chord] for chord in chords]
        codes = ["+".join(hex(_keysym(name)) for name in chord) for chord in chords]
        self._bind("".join(name for chord in chords for name in chord if len(name) == 1))
        self._display.run("xdotool", "key", "--delay", 20, *codes)


@cache
def _xlib() -> ctypes.CDLL:
    return ctypes.CDLL("libX11.so.6")


def _keysym(name: str) -> int:
    if len(name) == 1 and name.isprintable():
        return ord(name) + (_UNICODE if ord(name) > 0xFF else 0)
    spellings = (_ALIASES.get(name.lower(), name), name.title(), name.lower())
    for spelling in spellings if re.fullmatch(r"\w+", name, re.A) else ():
        if found := _xlib().XStringToKeysym(spelling.encode()):
            return int(found)
    raise DesktopError(
        f"there is no key {one_line(name, 40)!r}; keys are named like Return, Tab, Down, F5, ctrl+s"
    )
