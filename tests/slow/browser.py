"""Chromium, as found on PATH."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

_QUIET = "--disable-quic --disable-background-networking --disable-component-update --disable-sync".split()
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 375, "height": 760}


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser
        browser.close()
