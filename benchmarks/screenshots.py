"""Pictures of every page of the dashboard, wide and narrow, light and dark, in the folder that is given."""

import sys
import tempfile
from pathlib import Path

from tests.slow.browser import NARROW, WIDE, chromium
from tests.slow.showcase import PAGES, showcase
from tests.web.served import Served


def shoot(lab, out, pages=PAGES):
    with Served(lab) as served, chromium() as browser:
        page = browser.new_page()
        for name, path in pages.items():
            page.goto(served.at(path))
            for size, scheme in ((WIDE, "light"), (NARROW, "dark")):
                page.set_viewport_size(size)
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=out / f"{name}-{scheme}.png", full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shoot(showcase(folder), Path(sys.argv[1]))
