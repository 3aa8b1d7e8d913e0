"""A desktop task in the verified step: what it needs, what refuses it, and what its receipt says."""

from signoff._core.contract import Contract
from signoff._core.desktop import DesktopProof
from signoff._core.records import Attempt
from signoff._step.workshop import Workshop


def proof(shop: Workshop, contract: Contract, attempt: Attempt) -> DesktopProof | None:
    if not contract.desktop:
        return None
    return DesktopProof(apps=contract.desktop, only=contract.desktop_only)
