"""The `[models.NAME]` sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from streamcf.config.plugins import is_plugin
from streamcf.config.section import Duration, Section, seconds

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=0, le=10**9)]

_VALUES = {"activity": ("binary", "count", "log-count"), "ratings": ("item-centered", "raw", "user-centered")}
_SIMILARITIES = {
    "activity": ("cosine", "conditional", "lift", "content", "learned"),
    "ratings": ("cosine", "pearson", "content", "learned"),
}
_SCORES = {
    "activity": ("sum", "weighted-average", "blend"),
    "ratings": ("weighted-average", "regression", "ordrec", "sum"),
}


def implied_signal(values: object, similarity: object, score: object) -> str:
    """The signal that a model's other keys point to; "" if they suit either."""
    for chosen, choices in ((values, _VALUES), (similarity, _SIMILARITIES), (score, _SCORES)):
        suited = [signal for signal in choices if chosen in choices[signal]]
        if len(suited) == 1:
            return suited[0]
    return "ratings" if score == "weighted-average" else ""


class ModelConfig(Section, frozen=True):
    signal: Literal["activity", "ratings", ""] = ""
    values: str = ""
    similarity: str = "cosine"
    score: str = ""
    neighbors: Count = -1  # by the signal, unless it is named
    k: Count | None = None
    clamp: bool = True
    min_neighbors: Annotated[int, Meta(ge=1)] = 1
    min_support: Count = 0
    shrinkage: Amount = 0.0
    prior: Amount = 0.0
    asymmetry: Share = 0.5
    damping: Annotated[float, Meta(ge=0, le=2)] = 0.0
    normalize_users: Share | bool = 0.0
    user_weights: Literal["trust", "pagerank", "none"] = "trust"
    half_life: Duration | None = None
    content_weight: Share = 0.0
    content_weighting: Literal["tfidf", "bm25"] = "tfidf"
    regularization: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    diversity: Share = 0.0

    def __post_init__(self) -> None:
        if not self.signal:
            force_setattr(
                self, "signal", implied_signal(self.values, self.similarity, self.score) or "activity"
            )
        if not self.values:
            averaged = self.signal == "activity" and self.score == "weighted-average"
            force_setattr(self, "values", "log-count" if averaged else _VALUES[self.signal][0])
        if self.neighbors < 0:
            long = self.signal == "ratings" and self.similarity != "learned"
            force_setattr(self, "neighbors", 500 if long else 100)
        if not self.score:
            force_setattr(self, "score", "sum" if self.values == "binary" else "weighted-average")
        if self.k is None:
            force_setattr(self, "k", 20 if self.predicts else 0)
        for key, choices in (("values", _VALUES), ("similarity", _SIMILARITIES), ("score", _SCORES)):
            chosen = getattr(self, key)
            if chosen not in choices[self.signal] and (key == "values" or not is_plugin(chosen)):
                allowed = ", ".join(choices[self.signal])
                raise ValueError(
                    f"`{key}` must be one of {allowed} for the {self.signal} signal, not {chosen!r}"
                )
        for senseless, message in self._conflicts():
            if senseless:
                raise ValueError(message)

    @property
    def predicts(self) -> bool:
        """Whether a score estimates the user's value for an item, from that item's own list."""
        return self.score in ("weighted-average", "regression", "ordrec")

    @property
    def reads_text(self) -> bool:
        return self.similarity == "content" or self.content_weight > 0

    @property
    def sums_plain_values(self) -> bool:
        """Whether the values enter the statistics as they are."""
        counts_users = self.similarity in ("conditional", "lift")
        return not (self.values == "user-centered" or self.normalize_users or self.half_life or counts_users)

    @property
    def half_life_seconds(self) -> float:
        return 0.0 if self.half_life is None else seconds(self.half_life, "half_life")

    def _about_users(self) -> dict[str, bool]:
        return {
            "shrinkage": self.shrinkage > 0,
            "min_support": self.min_support > 1,
            "damping": self.damping > 0,
            "normalize_users": self.normalize_users > 0,
            "user_weights": self.user_weights == "pagerank",
            "content_weight": self.content_weight > 0,
        }

    def _against_regression(self) -> dict[str, bool]:
        return {
            '`values = "user-centered"`': self.values == "user-centered",
            "`normalize_users`": self.normalize_users > 0,
            "`half_life`": self.half_life is not None,
            '`similarity = "content"`': self.similarity == "content",
            "`content_weight`": self.content_weight > 0,
        }

    def _conflicts(self) -> list[tuple[bool, str]]:
        similarity = self.similarity
        return [
            (
                similarity == "pearson" and self.values != "item-centered",
                '`similarity = "pearson"` goes with `values = "item-centered"`',
            ),
            (
                self.values == "binary" and self.score == "weighted-average",
                '`score = "weighted-average"` of binary `values` is the same for every item; use "sum"',
            ),
            (self.asymmetry != 0.5 and similarity != "cosine", '`asymmetry` needs `similarity = "cosine"`'),
            (
                self.half_life_seconds > 0 and (similarity != "cosine" or "centered" in self.values),
                '`half_life` needs `similarity = "cosine"` and `values` that are not centred: '
                "otherwise the passing of time would change every list",
            ),
            (
                self.normalize_users > 0 and self.values == "item-centered",
                '`normalize_users` cannot go with `values = "item-centered"`, which is centred in the sums; '
                'use "user-centered" or "raw"',
            ),
            (
                self.content_weighting != "tfidf" and not self.reads_text,
                '`content_weighting` needs `similarity = "content"` or a `content_weight`',
            ),
            *(
                (similarity == "content" and named, f'`{key}` does not apply to `similarity = "content"`')
                for key, named in self._about_users().items()
            ),
            *(
                (
                    self.score == "regression" and named,
                    f'`score = "regression"` fits co-raters\' plain ratings, so it cannot use {key}',
                )
                for key, named in self._against_regression().items()
            ),
            (
                is_plugin(self.score) and bool(self.k or self.min_neighbors > 1),
                "`k` and `min_neighbors` do not apply to a `score` of your own",
            ),
            (
                similarity == "learned" and self.score == "regression",
                '`score = "regression"` fits each pair itself, so it cannot use `similarity = "learned"`',
            ),
            (
                self.regularization is not None and similarity != "learned",
                '`regularization` needs `similarity = "learned"`',
            ),
            (
                self.prior > 0
                and (self.values != "item-centered" or not self.predicts or self.score == "regression"),
                '`prior` needs `values = "item-centered"` and `score = "weighted-average"` or "ordrec"',
            ),
            (
                self.min_neighbors > (self.k or self.min_neighbors),
                "`min_neighbors` is larger than `k`, so nothing could be scored",
            ),
        ]


BUILT_IN_MODELS = {
    "activity": ModelConfig(signal="activity", score="blend"),
    "ratings": ModelConfig(signal="ratings", neighbors=300, k=30, shrinkage=25.0, prior=3.0),
}

# A blend keeps three more kinds of list, under its name and these endings, which no model's name can have.
NEAR_LISTS, ORDER_LISTS, TEXT_LISTS = "/near", "/orders", "/text"
BASKET_LISTS = NEAR_LISTS, ORDER_LISTS
TEXT_MODEL = ModelConfig(similarity="content", score="sum", neighbors=40)


def blends(models: Mapping[str, ModelConfig]) -> list[str]:
    return [name for name, model in models.items() if model.score == "blend"]


def default_model(models: Mapping[str, ModelConfig], predicting: bool) -> str:
    """The model that answers a query which names none."""
    signal = "ratings" if predicting else "activity"
    return signal if signal in models else min(models, key=lambda each: models[each].signal != signal)


def default_blend(models: Mapping[str, ModelConfig]) -> str | None:
    """The model that answers the queries about orders, which only a blend can."""
    usual = default_model(models, predicting=False)
    return min(blends(models), key=lambda name: name != usual, default=None)


def with_built_in_activity(models: Mapping[str, Any]) -> dict[str, Any]:
    """An `activity` section without keys is the built-in model."""
    return {
        name: {"score": "blend"} if name == "activity" and keys == {} else keys
        for name, keys in models.items()
    }


def describe_routing(models: Mapping[str, ModelConfig]) -> str:
    """Which model answers which query, for whoever applies a configuration."""
    lists, orders, ratings = default_model(models, False), default_blend(models), default_model(models, True)

    def named(name: str) -> str:
        return f"{name} ({models[name].similarity}, {models[name].score})"

    lines = [
        f"recommend, similar and rank are answered by {named(lists)}",
        f"bought-together, buy-again and audience by {named(orders) if orders else 'no model'}",
        f"predict by {named(ratings)}",
    ]
    advice = (
        "" if orders == lists else " An empty [models.activity] section brings back the built-in ranking."
    )
    return f"Unless a query names a model, {'; '.join(lines)}.{advice}"
