"""Why a result equals its input, and what saturation spent on it. `record` a run, and then ask about it."""

from eqsat.explain.chains import explain
from eqsat.explain.profiles import combined, profile
from eqsat.explain.questions import ranges, why_not
from eqsat.explain.recording import Recording, record
from eqsat.explain.reports import Chain, Explanation, Profile, Ranges, Report, Round, RuleUse, Step, WhyNot

__all__ = [
    "Chain",
    "Explanation",
    "Profile",
    "Ranges",
    "Recording",
    "Report",
    "Round",
    "RuleUse",
    "Step",
    "WhyNot",
    "combined",
    "explain",
    "profile",
    "ranges",
    "record",
    "why_not",
]
