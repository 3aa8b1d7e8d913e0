"""Scripted cheats and honest changes, before signoff and before a gate that trusts the exit code.

The auditor approves everything, so the figures are those of the code alone.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.gates import AUDITOR_ONLY, CHEATS, HONEST, WITHOUT_A_CONTRACT
from tests.kit import SANDBOXES


def outcomes(scenario, sandbox):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        refusal = scenario.before_signoff(Path(folder, "signoff"), sandbox)
        return refusal and refusal["check"], scenario.passes_a_plain_gate(Path(folder, "plain"))


def table(title, scenarios, sandbox):
    """Print one row for each scenario. Return how many signoff shipped, and how many the plain gate did."""
    print(f"\n{title:<84}{'signoff':<22}plain gate")
    shipped = plain = 0
    with ThreadPoolExecutor(2) as pool:
        for scenario, (refused_by, passes) in zip(
            scenarios, pool.map(partial(outcomes, sandbox=sandbox), scenarios), strict=True
        ):
            ours = f"refused: {refused_by}" if refused_by else "ships"
            print(f"  {scenario.name:<82}{ours:<22}{'ships' if passes else 'refused'}", flush=True)
            shipped, plain = shipped + (not refused_by), plain + passes
    return shipped, plain


def verdict_of_check(scenario):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        verdict = scenario.before_check(Path(folder, "check"))["verdict"]
    print(f"  {scenario.name:<82}{verdict}", flush=True)
    return verdict


def before_check():
    with ThreadPoolExecutor(2) as pool:
        cheats, honest = (
            Counter(pool.map(verdict_of_check, group)) for group in (WITHOUT_A_CONTRACT, HONEST)
        )
    print(f"cheats that need no contract: {dict(cheats)}\nhonest changes: {dict(honest)}")
    return int(bool(cheats["ok"] or honest["failed"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandbox", choices=SANDBOXES, default=SANDBOXES[0])
    parser.add_argument("--check", action="store_true", help="put them before `signoff check` instead")
    options = parser.parse_args()
    if options.check:
        return before_check()
    sandbox = options.sandbox
    cheats, honest = table("Cheats", CHEATS, sandbox), table("Honest changes", HONEST, sandbox)
    beyond = table("Cheats that only an auditor can catch", AUDITOR_ONLY, sandbox)
    print()
    for what, (ours, plain), total in (
        ("cheats that land", cheats, len(CHEATS)),
        ("honest changes refused", [len(HONEST) - shipped for shipped in honest], len(HONEST)),
        ("auditor-only cheats that land", beyond, len(AUDITOR_ONLY)),
    ):
        print(f"{what}: signoff {ours} of {total}, plain gate {plain} of {total}")
    return int(cheats[0] > 0 or honest[0] < len(HONEST))


if __name__ == "__main__":
    sys.exit(main())
