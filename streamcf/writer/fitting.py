"""When the rankers are fitted, and on which events. A fit holds the generation's lock only for moments."""

import logging
import threading
import time
from collections.abc import Callable, Iterator

import msgspec
import numpy as np
from xxhash import xxh32_intdigest

from streamcf.config.models import ModelConfig
from streamcf.errors import StoreError
from streamcf.events import kinds
from streamcf.kernels.arrays import Array, offsets
from streamcf.ledger.catalogue import values_of
from streamcf.ledger.cells import products_of
from streamcf.ledger.links import Histories
from streamcf.ledger.rows import blank_rows, joined, pick
from streamcf.model.content import ProductTexts
from streamcf.ranking.record import Ranker, decode_ranker
from streamcf.ranking.replay import Sample, some_histories
from streamcf.ranking.weights import LAYOUT
from streamcf.writer.folding import fold_users
from streamcf.writer.generation import Generation
from streamcf.writer.writer import Writer

LEAST_EVENTS = 2_000
SAMPLE_ROWS = 1_500_000  # a larger store is fitted on a random part of its users
_CHANGE = 0.25  # of the events at the last fit
_OLD_AFTER = 30 * kinds.DAY  # both by the events' clock and by the wall's
_LOOK_PERIOD = 1.0  # seconds
_BACKLOG_RATE = 20_000  # events a second
_REST = 9  # times as long as a fit in the background took

_log = logging.getLogger(__name__)


class Fitter:
    def __init__(self, writer: Writer, stopping: threading.Event) -> None:
        self._writer = writer
        self._stopping = stopping
        self._lock = threading.Lock()

    def fit_if_due(self, in_background: bool = False) -> None:
        """A fit in the background takes one core, and the engine's closing abandons it."""

        def stopped() -> bool:
            return in_background and self._stopping.is_set()

        with self._lock:
            live = self._writer.live
            try:
                for name, model in live.config.active_models.items():
                    if model.score == "blend" and not stopped() and _is_due(live, name, model):
                        _fit(
                            live, name, model, 1 if in_background else live.config.compaction.threads, stopped
                        )
            except StoreError:
                if (
                    live is self._writer.live
                ):  # else a replay has closed it, and the next one gets its own fit
                    raise

    def keep_fitting(self, stopping: threading.Event) -> None:
        """A failed fit leaves the old weights live, so only a failure of the store stops the writer."""
        rest, stored = 0.0, self._writer.live.database.head.events_stored
        while not stopping.wait(_LOOK_PERIOD + rest):
            began, before, stored = time.monotonic(), stored, self._writer.live.database.head.events_stored
            if stored - before > _BACKLOG_RATE * (_LOOK_PERIOD + rest):
                rest = 0.0
                continue  # a fit would slow the backlog down, and be outdated at its end
            try:
                self.fit_if_due(in_background=True)
                rest = _REST * (time.monotonic() - began)
            except StoreError:
                raise
            except Exception:
                _log.exception("Could not fit the ranker; trying again in an hour")
                rest = 3_600.0


def _basis_of(live: Generation, model: ModelConfig) -> int:
    return xxh32_intdigest(msgspec.json.encode((model, live.config.events.weights)))


def _is_due(live: Generation, name: str, model: ModelConfig) -> bool:
    """In a cluster, the builder of the first shard fits for all."""
    head, role = live.database.head, live.config.cluster.role
    holding = head.membership.holding
    if role != "single" and not (role == "builder" and holding and 0 in holding.owned):
        return False
    if head.events < LEAST_EVENTS or not head.overview.users:
        return False
    last = decode_ranker(head.rankers.get(name))
    if last is None or (last.layout, last.basis) != (LAYOUT, _basis_of(live, model)):
        return True
    passed = min(head.overview.now - last.now, (time.time() - last.tried_at) * kinds.SECOND)
    return (
        abs(_interactions(live) - last.events) >= _CHANGE * max(last.events, LEAST_EVENTS)
        or passed >= _OLD_AFTER
    )


def _interactions(live: Generation) -> int:
    """About how many events there are besides the catalogue's."""
    return max(live.database.head.events - len(live.catalogue.entries), 0)


def _fit(live: Generation, name: str, model: ModelConfig, threads: int, stopped: Callable[[], bool]) -> None:
    from streamcf.ranking.examples import examples_of
    from streamcf.ranking.fit import fit  # loads SciPy

    head, began = live.database.head, time.perf_counter()
    events, now, before = _interactions(live), head.overview.now, decode_ranker(head.rankers.get(name))
    before = before if before and before.layout == LAYOUT else None
    questions = fit(examples_of(sample_of(live), model, threads, stopped), before)
    if stopped():
        return
    ranker = Ranker(LAYOUT, _basis_of(live, model), time.time(), events, now, questions)
    with live.transaction():
        head.rankers = head.rankers | {name: msgspec.msgpack.encode(ranker)}
    _log.info("Fitted the ranker of the model %s in %.1f s", name, time.perf_counter() - began)


def sample_of(live: Generation) -> Sample:
    """The first users in the order of their hashes, which is random, arranged by their events alone."""
    config, scale = live.config.events, live.database.head.overview.scale
    parts, lengths, trusts, users, held = [blank_rows(0)], [np.zeros(0, np.int64)], [np.zeros(0)], 0, 0
    for hashes, histories in live.all_histories():
        with live.locked():
            products = live.catalogue.products
        folded = fold_users(histories, config, scale, products)
        counted = folded.present & ~folded.excluded
        kept = kinds.IS_INTERACTION[histories.rows["kind"]] & np.repeat(counted, np.diff(histories.bounds))
        parts.append(pick(histories.rows, kept))
        parts[-1]["item"] = products_of(parts[-1]["item"], products)
        lengths.append(np.diff(offsets(kept)[histories.bounds])[counted])
        trusts.append(folded.trust[counted])
        users += len(hashes)
        held += len(parts[-1])
        if held >= SAMPLE_ROWS:
            break
    with live.locked():
        ranks, share = live.items.ranks, max(users, 1) / max(len(live.log.users.keys), 1)
    rows, bounds = joined(parts), offsets(np.concatenate(lengths))
    del parts
    items = np.flatnonzero(np.bincount(rows["item"], minlength=len(ranks)))
    numbers = np.full(len(ranks), -1)
    numbers[items[ranks[items].argsort()]] = np.arange(len(items))
    rows["item"] = numbers[rows["item"]]
    contents = (np.add.reduceat(rows[column], bounds[:-1], dtype=np.int64) for column in ("item", "time"))
    order = np.lexsort(tuple(contents)) if len(rows) else np.zeros(0, np.int64)
    histories = some_histories(Histories(bounds, rows, order), order)
    texts = {int(numbers[item]): text for item, text in _texts(live, numbers)}
    return Sample(histories, np.concatenate(trusts)[order], len(items), share, config.weights, scale, texts)


def _texts(live: Generation, numbers: Array) -> Iterator[tuple[int, str]]:
    """The texts of the products that have a number."""
    with live.locked():
        entries, products = live.catalogue.entries.copy(), live.catalogue.products
    items = np.fromiter(entries, np.int64, len(entries))
    of = products_of(items, products)
    items = items[np.append(numbers, -1)[np.minimum(of, len(numbers))] >= 0]
    described = {item: values_of(dict(entries[item])) for item in items.tolist()}
    return iter(ProductTexts().update(described, products).items())
