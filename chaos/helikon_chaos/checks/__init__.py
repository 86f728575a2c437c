"""Checkers. Each reads only the evidence, and answers held, violated or unknown, or has nothing to say."""

from helikon_chaos.checks import operations, repeats
from helikon_chaos.checks.evidence import Evidence
from helikon_chaos.checks.verdicts import Check

CHECKERS = {
    "G1": repeats.resume,
    "G2": repeats.one_key,
    "G3": repeats.at_most_once,
    "G4": repeats.model_errors,
    "G5": repeats.tool_errors,
    "G6": repeats.seed,
    "G7": operations.liveness,
    "G8": operations.size,
    "G9": operations.posture,
    "G10": operations.upgrade,
    "progress": operations.progress,
}


def check(evidence: Evidence) -> list[Check]:
    return [found for name, checker in CHECKERS.items() if (found := Check.of(name, checker(evidence)))]
