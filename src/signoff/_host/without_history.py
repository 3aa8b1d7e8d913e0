"""An environment for an agent that may see the current code but not its history."""

import copy
from dataclasses import replace

from signoff._host.environment import Environment
from signoff._host.sandbox import Sandbox


def without_history(environment: Environment) -> Environment:
    """Returns a copy whose clones hold only one commit, and whose sandbox hides the user's git directory."""
    repo, settings, isolated = environment.repo, environment.config.sandbox, copy.copy(environment)
    hiding = environment.config._with(sandbox=settings._with(hide=(*settings.hide, str(repo.common_dir))))
    isolated.store = copy.copy(environment.store)
    isolated.store.shares_history = False
    # With private=True, the sandbox would mount the repository's objects again.
    isolated.sandbox = Sandbox(replace(repo, private=False), hiding, environment.sandbox.hidden_files)
    return isolated
