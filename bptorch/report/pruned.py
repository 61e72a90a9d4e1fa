"""The networks as they were before pruning. Those of ``solver=auto`` need not all start alike."""

from bptorch.training.record import Fit


def starting_sizes(fit: Fit) -> list[list[int]]:
    """Each member's hidden layer sizes."""
    sizes = [list(member.hidden) for member in fit.members]
    for removal in fit.removals:
        sizes[removal.member][removal.layer] += 1
    return sizes
