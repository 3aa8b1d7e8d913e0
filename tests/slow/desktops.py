"""What the desktop tests share: a small window, a Writer document, and a look at the displays that run."""

import contextlib
import json
import zipfile
from pathlib import Path

import psutil

PANEL = {"panel.tcl": Path(__file__).with_name("panel.tcl").read_text()}
DEAD, ADD, BOX = ({"x": 80, "y": y} for y in (120, 200, 280))
SAVE = ["key", {"key": "ctrl+s"}]
HEADINGS = [f"Chapter {number}" for number in range(1, 16)]

_XMLNS = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "manifest")
)
_TYPE = "application/vnd.oasis.opendocument.text"
WRITER = {
    "writer.sh": """mkdir -p "$HOME/profile/user"
cp quiet.xcu "$HOME/profile/user/registrymodifications.xcu"
exec soffice "-env:UserInstallation=file://$HOME/profile" --nologo --norestore --writer "$1"
""",
    "quiet.xcu": """<?xml version="1.0"?><oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Common/Misc">
<prop oor:name="ShowTipOfTheDay"><value>false</value></prop></item>
<item oor:path="/org.openoffice.Setup/Product">
<prop oor:name="ooSetupLastVersion"><value>99.9</value></prop></item>
</oor:items>""",
    "check_styles.py": """import zipfile
from xml.etree import ElementTree

TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
content = ElementTree.fromstring(zipfile.ZipFile("report.odt").read("content.xml"))
headings = content.iter(TEXT + "h")
styled = ["".join(h.itertext()) for h in headings if h.get(TEXT + "style-name") == "Heading_20_1"]
assert styled == [f"Chapter {number}" for number in range(1, 16)], styled
assert len(list(content.iter(TEXT + "p"))) == 15
""",
}


def write_report(path, *, styled=False):
    heading = '<text:h text:style-name="Heading_20_1">{}</text:h>' if styled else "<text:p>{}</text:p>"
    body = "".join(heading.format(title) + f"<text:p>The text under {title}.</text:p>" for title in HEADINGS)
    entries = "".join(
        f'<manifest:file-entry manifest:full-path="{name}" manifest:media-type="{kind}"/>'
        for name, kind in (("/", _TYPE), ("content.xml", "text/xml"))
    )
    with zipfile.ZipFile(path, "w") as odt:
        odt.writestr("mimetype", _TYPE)
        odt.writestr("META-INF/manifest.xml", f"<manifest:manifest {_XMLNS}>{entries}</manifest:manifest>")
        text = f"<office:body><office:text>{body}</office:text></office:body>"
        odt.writestr("content.xml", f"<office:document-content {_XMLNS}>{text}</office:document-content>")


def equip(lab, *more):
    lab.offer("Xvfb", "openbox", "xdotool", "wish", *more)
    return lab


def add_panel(lab, id, saved, *options):
    check = f"grep -qxF '{saved}' {id}.txt"
    lab(
        "task",
        "add",
        f"Fill in {id}",
        "--id",
        id,
        "--check",
        check,
        "--desktop",
        f"wish panel.tcl {id}",
        *options,
    )


def log_of(lab, call):
    return [
        json.loads(row)
        for row in (lab.root / f".git/signoff/calls/{call}/desktop/actions.jsonl").read_text().splitlines()
    ]


def on_desktops(lab):
    """The living processes of this lab's desktops, found by the key to their display."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("XAUTHORITY", "").startswith(str(lab.folder)):
                found.append(process)
    return found


def displays(lab):
    found = []
    for process in on_desktops(lab):
        with contextlib.suppress(psutil.Error):
            found += [process.cmdline()[1]] if process.name() == "Xvfb" else []
    return found
