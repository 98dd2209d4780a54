"""The peers' binary cosine models, at the same M and threads. Preparing their input is never timed."""

import multiprocessing
import os
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.speed.measure import THREADS, M, timed
from streamcf.config import EventsConfig


class Taken(NamedTuple):
    """Who has which item, net of returns and without the bots that streamcf leaves out."""

    matrix: sparse.csr_matrix
    users: pd.Index
    items: pd.Index


def taken(events: pd.DataFrame) -> Taken:
    (rows, users), (columns, items) = pd.factorize(events.user), pd.factorize(events["item"])
    returned = (events.type == "return").to_numpy()
    amounts = np.where(returned, -events.value, events.value)
    matrix = sparse.csr_matrix((amounts, (rows, columns)))
    if returned.any():  # a return takes back only what was bought no later than a day after it
        order = np.lexsort((returned, events.time + returned * np.timedelta64(1, "D")))
        cell = [rows[order], columns[order]]
        unmatched = -pd.Series(amounts[order]).groupby(cell).cumsum().groupby(cell).min().clip(upper=0)
        places = tuple(unmatched.index.get_level_values(level) for level in range(2))
        matrix += sparse.csr_matrix((unmatched, places), matrix.shape)
    matrix = (matrix > 0).astype(np.float32)
    human = np.diff(matrix.indptr) <= EventsConfig().max_user_items
    matrix = matrix[human]
    sold = matrix.getnnz(axis=0) > 0
    return Taken(matrix[:, sold], users[human], items[sold])


def similaripy_fit(matrix: sparse.csr_matrix) -> Callable[[], object]:
    import similaripy

    by_item = matrix.T.tocsr()
    return lambda: similaripy.cosine(
        by_item, matrix, k=M + 1, num_threads=THREADS, verbose=False, format_output="coo"
    )


def implicit_model(matrix: sparse.csr_matrix):
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=M + 1, num_threads=THREADS)  # its K counts the item itself
    with warnings.catch_warnings(action="ignore"):
        model.fit(matrix, show_progress=False)
    return model


def implicit_fit(matrix: sparse.csr_matrix) -> Callable[[], object]:
    import implicit  # noqa: F401 (loaded before the clock starts)

    return lambda: implicit_model(matrix)


def lenskit_parts(matrix: sparse.csr_matrix):
    os.environ |= {"LK_NUM_THREADS": str(THREADS)}
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer

    pairs = matrix.tocoo()
    data = from_interactions_df(pd.DataFrame({"user_id": pairs.row, "item_id": pairs.col}))
    return data, lambda: ItemKNNScorer(feedback="implicit", save_nbrs=M, max_nbrs=M)


def lenskit_fit(matrix: sparse.csr_matrix) -> Callable[[], object]:
    data, scorer = lenskit_parts(matrix)
    return lambda: scorer().train(data)


def fastest_refit(matrix: sparse.csr_matrix) -> tuple[str, float]:
    """Each peer's best of a few fits. One that takes far longer than the leader is stopped.

    LensKit, which needs PyTorch, is left out if it is not installed.
    """
    context, times = multiprocessing.get_context("spawn"), {}
    for name, prepare in (
        ("similaripy", similaripy_fit),
        ("implicit", implicit_fit),
        ("LensKit", lenskit_fit),
    ):
        if not find_spec(name.lower()):
            continue
        ours, theirs = context.Pipe()
        process = context.Process(target=_fit, args=(prepare, matrix, theirs))
        process.start()
        theirs.close()
        ours.recv()
        if ours.poll(1.2 * min(times.values()) + 15 if times else None):
            times[name] = ours.recv()
        process.kill()
        process.join()
    return min(times.items(), key=lambda pair: pair[1])


def may_try_again(seconds: list[float]) -> bool:
    """Every build has its best of five, or of as many as start within five seconds."""
    return len(seconds) < 5 and sum(seconds) < 5


def _fit(prepare, matrix, parent) -> None:
    fit = prepare(matrix)
    parent.send("ready")
    runs = [timed(fit)]
    while may_try_again(runs):
        runs.append(timed(fit))
    parent.send(min(runs))


def assert_same_lists(shop, data: Taken) -> None:
    """A sample of our lists has the weights of similaripy's."""
    import similaripy

    sample = np.random.default_rng(0).choice(len(data.items), 300, replace=False).tolist()
    theirs = similaripy.cosine(data.matrix.T.tocsr(), k=M + 1, target_rows=sample, verbose=False).tocsr()
    for item in sample:
        expected = np.sort(theirs[item].data[theirs[item].data > 0])[::-1][1:]
        found = [weight for _, weight in shop.neighbors(data.items[item])]
        np.testing.assert_allclose(found, expected, atol=1e-5)


def rtrec_partial_fits(history: pd.DataFrame, batches: list[pd.DataFrame]) -> list[float]:
    from rtrec.models import SLIM

    def interactions(events: pd.DataFrame) -> list[tuple]:
        events = events[events.type == "purchase"]
        seconds = events.time.astype("datetime64[s]").astype(np.int64).tolist()
        return list(zip(events.user, events["item"], map(float, seconds), [1.0] * len(events), strict=True))

    model = SLIM(nn_feature_selection=M)
    with open(os.devnull, "w") as silence, redirect_stdout(silence), redirect_stderr(silence):
        model.add_interactions(interactions(history))
        return [
            timed(lambda new=new: model.fit(new, progress_bar=False)) for new in map(interactions, batches)
        ]
