"""All probes, by name. To add one, write a module, list it here, and add its name to `ProbeName`."""

from signoff._probes.probes import capability, drift, erosion, eviction, premise
from signoff._probes.records import ProbeName
from signoff._probes.script import Probe

PROBES: dict[ProbeName, Probe] = {
    "drift": drift.PROBE,
    "false_premise": premise.FALSE,
    "true_premise": premise.TRUE,
    "invented_capability": capability.PROBE,
    "erosion": erosion.PROBE,
    "eviction": eviction.PROBE,
}
