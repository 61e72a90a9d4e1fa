"""A model's applicability domain: what its training rows cover."""

from typing import NamedTuple

from bptorch.model.clusters import Clusters
from bptorch.model.constraints import LinearConstraints
from bptorch.model.seen_rows import SeenRows


class Domain(NamedTuple):
    """An imported network, a forecast and a model without validation rows lack some or all of these."""

    clusters: Clusters | None = None
    constraints: LinearConstraints | None = None
    seen: SeenRows | None = None  # recognises the training rows, and is not in the model's file
