"""A site for an agent that may know the present code, and nothing of how it came to be."""

import copy
from dataclasses import replace

from signoff._host.environment import Environment
from signoff._host.sandbox import Sandbox


def without_history(environment: Environment) -> Environment:
    """Its clones hold one commit and borrow no objects, and its sandbox lacks the user's git directory."""
    repo, settings, twin = environment.repo, environment.config.sandbox, copy.copy(environment)
    hiding = environment.config._with(sandbox=settings._with(hide=(*settings.hide, str(repo.common_dir))))
    twin.store = copy.copy(environment.store)
    twin.store.shares_history = False
    # The sandbox of a private repository would lend its objects again.
    twin.sandbox = Sandbox(replace(repo, private=False), hiding)
    twin.sandbox.hidden_files = environment.sandbox.hidden_files
    return twin
