"""What a store keeps of a fit. It holds nothing about any user or item, and reading it needs no Numba."""

from typing import Any

import msgspec

QUESTIONS = NEW_ITEMS, NEXT_ORDER, CART, TOGETHER = "new items", "next order", "cart", "bought together"


class Fitted(msgspec.Struct):
    """One question's live weights, and their NDCG@10 on the latest held-out period."""

    weights: bytes  # 32-bit floats; empty while the prior's are live
    fitted_at: float | None
    cases: int  # held out
    ndcg: float
    trending_ndcg: float


class Ranker(msgspec.Struct):
    """What the last attempt to fit a model left, and the state of the store at that time."""

    layout: int  # a hash of the signals' names; weights of another layout are not used
    basis: int  # a hash of the settings that the signals depend on
    tried_at: float
    events: int
    now: int
    questions: dict[str, Fitted]


def decode_ranker(stored: bytes | None) -> Ranker | None:
    return msgspec.msgpack.decode(stored, type=Ranker) if stored else None


def summary(ranker: Ranker | None) -> dict[str, dict[str, Any]]:
    """By question, for `status`. The gain is the NDCG as a multiple of trending's."""
    return {
        question: {
            "fitted_at": each.fitted_at,
            "held_out_cases": each.cases,
            "ndcg": each.ndcg,
            "trending_ndcg": each.trending_ndcg,
            "gain_over_trending": each.ndcg / each.trending_ndcg if each.trending_ndcg else None,
        }
        for question, each in (ranker.questions if ranker else {}).items()
    }
