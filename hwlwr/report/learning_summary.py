"""One line that says how a core learns."""

from hwlwr.design.learning import BaseLearning, Learning
from hwlwr.design.lmn.design import LmnLearning
from hwlwr.design.lmn.registers import get_rate_shift

__all__ = ["describe_learning"]


def describe_learning(learning: BaseLearning) -> str:
    """Return the policy and each test that a new sample passes, as a phrase without a full stop."""
    if learning.read_only:
        return "none: the core is read-only"
    phrases = []
    if isinstance(learning, LmnLearning):
        phrases.append(f"normalised LMS at a rate of 1/{2 ** get_rate_shift(learning.rate)}")
    if isinstance(learning, Learning):
        phrases.append(f"{learning.policy} replacement")
    if learning.error_limit is None:
        phrases.append("no error limit")
    else:
        phrases.append(f"errors limited to {learning.error_limit} × their running median")
    if isinstance(learning, Learning) and any(learning.change_thresholds or ()):
        phrases.append("the selected samples stay until the plant changes")
    if isinstance(learning, Learning) and learning.surprise is not None:
        phrases.append("only errors over the surprise threshold are stored")
    return "; ".join(phrases)
