"""The losses that additive rules minimise: one `Objective` each, with a kernel for its gradient and hessian.

A learner sees only scores (sums of weight × membership) and the derivatives of the loss by them. To add a loss, write
its kernel in `kernels.py` with a code and a branch in `block_loss`, subclass `Objective`, and let `objective_for`
choose it. The code is a value and not a type, so the search is compiled once for all losses.

- Anything known for each row (an exposure, an event flag, a sort order) is one more row of what `encode` gives.
- A constant (a quantile, a Tweedie power) is `Targets.parameter`.
- A loss that ties rows together (Cox) sets `separable = False`, and its kernel gets all rows as one block.
- A dispersion is profiled out, in `profile_dispersion`. At its optimum it adds nothing to the gradient.
- Any other parameter (ordinal cutpoints) is held still by the kernel, and fitted in turns with it by `revised`.
"""

from rulewright.learning.objectives.choice import objective_for
from rulewright.learning.objectives.kernels import Derivatives, Targets, block_loss, profile_dispersion
from rulewright.learning.objectives.objective import Objective, Solution, TargetScale

__all__ = [
    "Derivatives",
    "Objective",
    "Solution",
    "TargetScale",
    "Targets",
    "block_loss",
    "objective_for",
    "profile_dispersion",
]
