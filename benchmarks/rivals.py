"""Other libraries' recommenders, each trained on the same events and asked the same questions."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, sparse

Scores = Callable[[np.ndarray], np.ndarray]  # from a history's items to a score for every item


def implicit_neighbours(name: str, neighbours: int, taken: sparse.csr_matrix) -> Scores:
    from implicit import nearest_neighbours

    model = getattr(nearest_neighbours, f"{name}Recommender")(K=neighbours)
    model.fit(taken.astype(np.float64), show_progress=False)
    return lambda items: np.ones(len(items)) @ model.similarity[items]


def implicit_als(taken: sparse.csr_matrix) -> Scores:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=64, regularization=0.05, random_state=0)
        model.fit(taken, show_progress=False)

    def scores(items: np.ndarray) -> np.ndarray:
        history = sparse.csr_matrix(
            (np.ones(len(items), np.float32), items, [0, len(items)]), (1, taken.shape[1])
        )
        return model.item_factors @ model.recalculate_user(0, history)

    return scores


def ease(taken: sparse.csr_matrix, regularization: float = 200.0, most: int = 6_000) -> Scores:
    """Steck's closed form, over the items with the most users if a dense matrix of all is too large."""
    kept = np.argsort(-taken.getnnz(axis=0), kind="stable")[:most]
    place = np.full(taken.shape[1], -1)
    place[kept] = np.arange(len(kept))
    gram = (taken[:, kept].T @ taken[:, kept]).toarray()
    gram[np.diag_indices_from(gram)] += regularization
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
    weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    return lambda items: np.bincount(kept, weights[place[items[place[items] >= 0]]].sum(axis=0), len(place))


def session_knn(taken: sparse.csr_matrix, neighbours: int = 100) -> Scores:
    """The items of the histories that are most like this one, by cosine."""
    by_item, norms = taken.T.tocsr(), np.sqrt(np.maximum(taken.getnnz(axis=1), 1))

    def scores(items: np.ndarray) -> np.ndarray:
        likeness = np.ones(len(items)) @ by_item[items] / norms
        nearest = np.argpartition(-likeness, neighbours)[:neighbours]
        return likeness[nearest] @ taken[nearest]

    return scores


BASELINES: dict[str, Callable[[sparse.csr_matrix], Scores]] = {
    "cosine 20": partial(implicit_neighbours, "Cosine", 20),
    "cosine 100": partial(implicit_neighbours, "Cosine", 100),
    "BM25": partial(implicit_neighbours, "BM25", 20),
}
OTHERS: dict[str, Callable[[sparse.csr_matrix], Scores]] = {
    "EASE": ease,
    "ALS": implicit_als,
    "session kNN": session_knn,
}


def lenskit_predictions(name: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """The defaults, with LensKit's own bias model where the neighbours say nothing."""
    from lenskit.basic import BiasScorer
    from lenskit.data import ItemList

    scorer, data = _lenskit(name, train, "explicit")
    fallback = BiasScorer()
    fallback.train(data)
    predicted = np.empty(len(test))
    for user, rows in test.groupby("user_id").indices.items():
        query, items = _query(data, user), ItemList(item_ids=test.item_id.to_numpy()[rows])
        scores = scorer(query, items).scores()
        predicted[rows] = np.where(np.isnan(scores), fallback(query, items).scores(), scores)
    return predicted.clip(train.rating.min(), train.rating.max())


def surprise_predictions(similarity: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    from surprise import Dataset, KNNWithMeans, Reader

    data = Dataset.load_from_df(train, Reader(rating_scale=(train.rating.min(), train.rating.max())))
    model = KNNWithMeans(sim_options={"name": similarity, "user_based": False}, verbose=False)
    model.fit(data.build_full_trainset())
    return np.array([model.predict(*pair).est for pair in zip(test.user_id, test.item_id, strict=True)])


PREDICTORS: dict[str, Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]] = {
    "LensKit item-item": partial(lenskit_predictions, "Item"),
    "LensKit user-user": partial(lenskit_predictions, "User"),
    "Surprise KNNWithMeans msd": partial(surprise_predictions, "msd"),
    "Surprise KNNWithMeans pearson_baseline": partial(surprise_predictions, "pearson_baseline"),
}


def _lenskit(name: str, train: pd.DataFrame, feedback: str):
    from lenskit import knn
    from lenskit.data import from_interactions_df

    data, scorer = from_interactions_df(train), getattr(knn, f"{name}KNNScorer")(feedback=feedback)
    scorer.train(data)
    return scorer, data


def _query(data, user: int):
    from lenskit.data import ItemList, RecQuery

    known = data.users.number(user, missing=None) is not None
    return RecQuery(user_id=user, user_items=data.user_row(user) if known else ItemList([]))
