"""A site for an agent that may know the present code, and nothing of how it came to be."""

import copy
from dataclasses import replace

from signoff._host.environment import Site
from signoff._host.sandbox import Sandbox


def without_history(site: Site) -> Site:
    """Its clones hold one commit and borrow no objects, and its sandbox lacks the user's git directory."""
    repo, settings, twin = site.repo, site.config.sandbox, copy.copy(site)
    hiding = site.config._with(sandbox=settings._with(hide=(*settings.hide, str(repo.common_dir))))
    twin.store = copy.copy(site.store)
    twin.store.lends_history = False
    # The sandbox of a private repository would lend its objects again.
    twin.sandbox = Sandbox(replace(repo, private=False), hiding)
    twin.sandbox.sealed = site.sandbox.sealed
    return twin
