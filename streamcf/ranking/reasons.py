"""Which of the profile's items spoke for an item, and how much."""

import numpy as np

from streamcf.kernels.arrays import Array, offsets
from streamcf.model.demand import USERS
from streamcf.ranking import inputs
from streamcf.ranking.inputs import COUNT, LAST, LONG, START, VALUES, Evidence, Scratch
from streamcf.ranking.voting import FEW_USERS


def votes_for(
    items: list[int], evidence: Evidence, count: int, scratch: Scratch
) -> list[tuple[Array, Array]]:
    """For each item, the voters whose lists hold it. Each kind of vote counts as a share of the best item's.

    An item that the user has bought before is its own reason too.
    """
    voters, weights = scratch.voters.item[:count], scratch.voters.weight[:count]
    cast = np.zeros((len(items), count))
    for lists, long, last in (
        (evidence.similar, inputs.SIMILAR_LONG, inputs.SIMILAR_LAST),
        (evidence.text, inputs.TEXT_LONG, inputs.TEXT_LAST),
        (evidence.near, inputs.NEAR_LONG, inputs.NEAR_LAST),
        (evidence.orders, inputs.ORDER_LONG, inputs.ORDER_LAST),
    ):
        if len(lists.span) == 0:
            continue
        lengths = lists.span[voters, COUNT]
        voter = np.repeat(np.arange(count), lengths)
        entry = np.arange(len(voter)) - offsets(lengths)[voter]
        listed = lists.item[lists.span[voters, START][voter] + entry]
        value = lists.values[lists.span[voters, VALUES][voter] + lists.width * entry]
        if lists.width == 2:
            value = value / (evidence.demand.table[voters, USERS] + FEW_USERS)[voter]
        for place, item in enumerate(items):
            found = listed == item
            for column, weighting in ((long, LONG), (last, LAST)):
                part = value[found] * weights[voter[found], weighting]
                if part.sum() > 0:
                    share = min(scratch.votes[scratch.row[item], column] / scratch.peaks[column], 1.0)
                    cast[place, voter[found]] += share * part / part.sum()
    found_by_item = []
    for item, votes in zip(items, cast, strict=True):
        by, votes = voters[votes > 0], votes[votes > 0]
        if times := scratch.bought[scratch.row[item], inputs.TIMES]:
            by, votes = np.append(by, item), np.append(votes, times * max(votes.sum(), 1.0))
        found_by_item.append((by, votes))
    return found_by_item
