"""Users' importance, from the graph of who trusts or cites whom."""

import numpy as np

from streamcf.kernels.arrays import Array

_FOLLOW = 0.85  # the chance of following an edge rather than jumping to anyone
_MOST_STEPS = 300  # 0.85^300 is far below rounding


def pagerank(source: Array, target: Array, weight: Array) -> tuple[Array, Array]:
    """The graph's users, and their PageRank in units of that of a user whom nobody endorses.

    Whoever endorses nobody passes their rank on to everyone, which changes only the unit. So users
    outside the graph need not be known: each has 1.
    """
    from scipy.sparse import csr_array

    users, ends = np.unique(np.append(source, target), return_inverse=True)
    source, target = np.split(ends, 2)
    share = _FOLLOW * weight / np.bincount(source, weight)[source]
    flow, rank = csr_array((share, (target, source)), (len(users), len(users))), np.ones(len(users))
    for _ in range(_MOST_STEPS):
        rank, before = 1 + flow @ rank, rank
        if (rank - before <= 1e-13 * rank).all():
            break
    return users, rank
