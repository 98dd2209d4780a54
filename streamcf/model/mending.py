"""The kernels that carry dirty items' weights into the lists. `compactor` explains the steps."""

from typing import NamedTuple

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, prefetch, signed
from streamcf.kernels.topk import Workspace, shortlist
from streamcf.model.neighbors import DOUBTFUL, REWRITTEN, Lists, make_list, reaches_floor, store_entry
from streamcf.model.pairs import Changes, list_partners, sum_pairs
from streamcf.model.rows import Scratch, clear, look_ahead
from streamcf.model.weights import PairInputs, close_row, entry_of, fill_numerators, open_row

CLEAN, PATCHED, REMADE = range(3)  # what a compaction does for an item


class ReverseIndex(NamedTuple):
    """Where clean lists hold dirty items: for item i, entries `bounds[i]` to `bounds[i + 1]`."""

    bounds: Array
    source_item: Array
    position: Array
    bar: Array  # by list: the numerator times column factor below which an entry is surely under its floor


class Candidates(NamedTuple):
    """Entries that clean lists lack."""

    source_item: Array
    item: Array
    values: Array


@njit_noalloc
def _check_floor(inputs: PairInputs, lists: Lists, source_item: int, position: int) -> None:
    item = lists.item[position]
    weight = lists.values[position, 0] * inputs.row_factor[source_item] * inputs.column_factor[item]
    if not reaches_floor(lists, source_item, weight, item):
        lists.flags[DOUBTFUL, source_item] = True


@njit_noalloc
def _update_entries(
    inputs: PairInputs,
    lists: Lists,
    reverse_index: ReverseIndex,
    item: int,
    sums: Array,
    scratch: Scratch,
    whole: bool,
) -> None:
    """A row that is not `whole` has only the pairs marked in `scratch.seen`; the rest are unchanged."""
    for at in range(reverse_index.bounds[item], reverse_index.bounds[item + 1]):
        source_item, position = reverse_index.source_item[at], reverse_index.position[at]
        position += lists.start[source_item]
        if (whole or scratch.seen[source_item]) and store_entry(
            lists.values, position, entry_of(inputs, sums, scratch, item, source_item, True)
        ):
            lists.flags[REWRITTEN, source_item] = True
        _check_floor(inputs, lists, source_item, position)


@njit_noalloc
def _add_candidate(
    inputs: PairInputs,
    lists: Lists,
    source_item: int,
    item: int,
    entry: tuple[float, ...],
    candidates: Candidates,
    count: int,
) -> int:
    """Add the entry to `count` candidates if it reaches the source item's floor; gives their number."""
    if not reaches_floor(
        lists, source_item, entry[0] * inputs.row_factor[source_item] * inputs.column_factor[item], item
    ):
        return count
    candidates.source_item[count], candidates.item[count] = source_item, item
    store_entry(candidates.values, count, entry)
    return count + 1


@njit_noalloc
def _find_candidates(
    inputs: PairInputs,
    lists: Lists,
    reverse_index: ReverseIndex,
    item: int,
    row: tuple[Array, Array],
    scratch: Scratch,
    work: Workspace,
    candidates: Candidates,
    count: int,
) -> int:
    """Offer the item to each clean list that lacks it and whose floor it reaches."""
    sums, others = row
    source_items = reverse_index.source_item[reverse_index.bounds[item] : reverse_index.bounds[item + 1]]
    column, bar = inputs.column_factor[item], reverse_index.bar
    margins = scratch.weights[: len(others)]
    if inputs.formula.plain and len(others) == len(scratch.everything):
        for index in range(len(others)):
            margins[index] = sums[index] * column - bar[index]
    else:
        fill_numerators(inputs, sums, others, item, True, scratch)
        for index in range(len(others)):
            margins[index] = margins[index] * column - bar[others[index]]
    for source_item in source_items:
        scratch.seen[source_item] |= 2
    for index in work.chosen[: shortlist(margins, 0.0, True, work.chosen)]:
        source_item = signed(others[index])
        if scratch.seen[source_item] < 2:
            entry = entry_of(inputs, sums, scratch, item, source_item, True)
            count = _add_candidate(inputs, lists, source_item, item, entry, candidates, count)
    for source_item in source_items:
        scratch.seen[source_item] = 0
    return count


@njit_noalloc
def compute_rows(
    inputs: PairInputs,
    lists: Lists,
    reverse_index: ReverseIndex,
    due: Array,
    owned: Array,
    scratch: Scratch,
    work: Workspace,
    candidates: Candidates,
) -> tuple[int, int]:
    """Make the lists of the owned `due` items, and carry all their weights to the clean lists.

    Without `reverse_index.bar` there are no clean lists. Stops early when `candidates` may not hold another
    row's; gives how many items were done and how many candidates made.
    """
    found, spreading = 0, len(reverse_index.bar) > 0
    for done, item in enumerate(due):
        if spreading and found + len(scratch.everything) > len(candidates.item):
            return done, found
        look_ahead(inputs.ratings, due, done)
        sums, others = row = open_row(inputs, item, scratch)
        if owned[item]:
            make_list(inputs, lists, item, row, scratch, work)
        if spreading:
            _update_entries(inputs, lists, reverse_index, item, sums, scratch, True)
            found = _find_candidates(
                inputs, lists, reverse_index, item, row, scratch, work, candidates, found
            )
        close_row(inputs, item, others, scratch)
    return len(due), found


@njit_noalloc
def _patch_list(
    inputs: PairInputs,
    lists: Lists,
    item: int,
    others: Array,
    scratch: Scratch,
    candidates: Candidates,
    count: int,
) -> int:
    """Bring the item's changed pairs into its own list; gives the number of candidates."""
    for position in range(lists.start[item], lists.start[item] + lists.length[item]):
        other = signed(lists.item[position])
        if scratch.seen[other]:
            scratch.seen[other] = 2
            if store_entry(
                lists.values, position, entry_of(inputs, scratch.sums, scratch, item, other, False)
            ):
                lists.flags[REWRITTEN, item] = True
    for index in range(len(others)):
        other = signed(others[index])
        if scratch.seen[other] == 1:
            entry = entry_of(inputs, scratch.sums, scratch, item, other, False)
            count = _add_candidate(inputs, lists, item, other, entry, candidates, count)
        scratch.seen[other] = 1
    lists.flags[DOUBTFUL, item] = True
    return count


@njit_noalloc
def patch_rows(
    changes: Changes,
    inputs: PairInputs,
    lists: Lists,
    reverse_index: ReverseIndex,
    due: Array,
    owned: Array,
    scratch: Scratch,
    work: Workspace,
    candidates: Candidates,
) -> tuple[int, int]:
    """As `compute_rows`, from only the changed pairs. The same entry may be offered twice."""
    found, width, sums = 0, inputs.formula.width, scratch.sums
    for done, item in enumerate(due):
        if found + 2 * len(scratch.everything) > len(candidates.item):
            return done, found
        others = scratch.touched[: list_partners(inputs.ratings, changes, item, owned, scratch)]
        sum_pairs(inputs.ratings, inputs.kept, item, others, width, scratch)
        if owned[item]:
            found = _patch_list(inputs, lists, item, others, scratch, candidates, found)
        _update_entries(inputs, lists, reverse_index, item, sums, scratch, False)
        found = _find_candidates(
            inputs, lists, reverse_index, item, (sums, others), scratch, work, candidates, found
        )
        clear(scratch, others, width)
    return len(due), found


@njit_noalloc
def find_dirty_entries(
    inputs: PairInputs, lists: Lists, source_items: Array, state: Array, partner: Array, found: Array
) -> tuple[int, int]:
    """Put (dirty item, source item, position) in `found` until it is full. Gives lists done, and rows.

    A patched item has no changed pair with a source item that is nobody's `partner`, so that is settled here.
    """
    done = count = kept = 0
    while done < len(source_items) and count + lists.length[source_items[done]] <= len(found):
        source_item = source_items[done]
        items = lists.item[lists.start[source_item] :][: lists.length[source_item]]
        for position in range(len(items)):
            if state[items[position]] != CLEAN:
                found[count, 0], found[count, 1], found[count, 2] = items[position], source_item, position
                prefetch(lists.values, (lists.start[source_item] + position) * lists.values.shape[1])
                count += 1
        done += 1
    for at in range(count):
        item, source_item, position = found[at, 0], found[at, 1], found[at, 2]
        if state[item] == REMADE or partner[source_item]:
            found[kept, 0], found[kept, 1], found[kept, 2] = item, source_item, position
            kept += 1
        else:
            _check_floor(inputs, lists, source_item, lists.start[source_item] + position)
    return done, kept
