"""The paths that read: each turns its parameters into one call of the `Recommender`."""

import time
from collections.abc import Callable
from typing import Any

from streamcf.http import parameters as given
from streamcf.http.replies import (
    EventList,
    ItemList,
    PlacementList,
    RejectionList,
    ResultList,
    RuleList,
    UserList,
)
from streamcf.query import Placed, Recommender, Result
from streamcf.query.arguments import parse_pins
from streamcf.query.experiments import ArmResult
from streamcf.query.filters import parse_where


def recommend(shop: Recommender, asked: given.RecommendParameters) -> ResultList:
    """Recommendations for a user, a cart, both, or an anonymous visitor."""
    return ResultList(
        shop.recommend(
            asked.user, asked.items or None, asked.n, buy_again=asked.buy_again, **_ranking_of(asked)
        )
    )


def similar(shop: Recommender, asked: given.SimilarParameters) -> ResultList:
    """The items most like one item."""
    return ResultList(shop.similar(asked.item, asked.n, **_ranking_of(asked)))


def bought_together(shop: Recommender, asked: given.BoughtTogetherParameters) -> ResultList:
    """What is in the same orders as these items."""
    return ResultList(shop.bought_together(asked.items, asked.n, **_ranking_of(asked)))


def buy_again(shop: Recommender, asked: given.BuyAgainParameters) -> ResultList:
    """Items that the user has bought, the most due first."""
    return ResultList(shop.buy_again(asked.user, asked.n, **_ranking_of(asked)))


def rank(shop: Recommender, asked: given.RankParameters) -> ResultList:
    """All of these items, best first."""
    return ResultList(
        shop.rank(asked.items, asked.user, model=asked.model, explain=asked.explain, **_rules_of(asked))
    )


def recently_viewed(shop: Recommender, asked: given.RecentlyViewedParameters) -> ResultList:
    """What the user has viewed, newest first."""
    return ResultList(shop.recently_viewed(asked.user, asked.n, offset=asked.offset, **_rules_of(asked)))


def bestsellers(shop: Recommender, asked: given.BestsellersParameters) -> ResultList:
    """The items in the most orders."""
    return ResultList(shop.bestsellers(asked.days, asked.n, offset=asked.offset, **_rules_of(asked)))


def place(shop: Recommender, asked: given.PlaceParameters) -> Placed:
    """A named placement's items, with the user's arm and the `request` to send back."""
    return shop.place(asked.name, asked.user, asked.items)


def placements(shop: Recommender, asked: given.Parameters) -> PlacementList:
    """The configured placements, each with the query of each arm."""
    return PlacementList(
        {
            name: {arm_name: arm.query for arm_name, arm in placement.resolved_arms().items()}
            for name, placement in shop.config.placements.items()
        }
    )


def results(shop: Recommender, asked: given.Parameters) -> dict[str, dict[str, ArmResult]]:
    """By placement and arm, what was shown and earned, and how the arms compare."""
    return shop.results()


def audience(shop: Recommender, asked: given.AudienceParameters) -> UserList:
    """The users who lack an item and are likely to want it."""
    return UserList(
        shop.audience(asked.item, asked.n, model=asked.model, offset=asked.offset, guests=asked.guests)
    )


def predict(shop: Recommender, asked: given.PredictParameters) -> Result:
    """The rating that a user would give an item."""
    return shop.predict(asked.user, asked.item, model=asked.model, explain=asked.explain)


def rules(shop: Recommender, asked: given.CartParameters) -> RuleList:
    """Association rules for a cart, with support, confidence and lift."""
    return RuleList(shop.rules(asked.items, asked.offset + asked.n, model=asked.model)[asked.offset :])


def items(shop: Recommender, asked: given.ItemsParameters) -> ItemList:
    """The catalogue fields of the given items, and whether the store knows each."""
    return ItemList([{"item": item, "known": shop.knows(item)} | shop.describe(item) for item in asked.items])


def search(shop: Recommender, asked: given.SearchParameters) -> ItemList:
    """Items by part of their id or title."""
    found = shop.search(asked.q, asked.offset + asked.n)[asked.offset :]
    return items(shop, given.ItemsParameters(items=tuple(found)))


def history(shop: Recommender, asked: given.HistoryParameters) -> EventList:
    """A user's events, newest first."""
    return EventList(shop.history(asked.user, asked.n, asked.offset))


def user_data(shop: Recommender, asked: given.UserParameters) -> dict[str, Any]:
    """Everything that the store holds about one user."""
    return shop.user_data(asked.user)


def rejected(shop: Recommender, asked: given.PageParameters) -> RejectionList:
    """The latest rejected events, newest first."""
    return RejectionList(shop.rejected(asked.offset + asked.n)[asked.offset :])


def status(shop: Recommender, asked: given.Parameters) -> dict[str, Any]:
    """Counts, lag, freshness, and whether a writer is at work. An unknown figure is null."""
    return shop.status() | {"now": time.time()}


def warm_up(shop: Recommender) -> None:
    """Ask one question of each kind, so that no request waits for a kernel to load or compile."""
    shop.history("none", 1)
    shop.recently_viewed("none")
    shop.bestsellers()
    shop.recommend(categories="none")  # builds the index of categories
    item = next(iter(shop.search("", 1)), "none")
    for model, definition in shop.config.active_models.items():
        shop.recommend("none", [item], model=model, explain=True, diversity=0.5)
        shop.similar(item, model=model)
        shop.predict("none", item, model=model)
        shop.rank([item], model=model)
        if definition.score == "blend":
            shop.bought_together([item], model=model)
            shop.buy_again("none", model=model)


def _ranking_of(asked: given.RankingParameters) -> dict[str, Any]:
    return _rules_of(asked) | {
        "model": asked.model,
        "offset": asked.offset,
        "explain": asked.explain,
        "diversity": asked.diversity,
    }


def _rules_of(asked: given.RuleParameters) -> dict[str, Any]:
    """Only the rules that were asked for, since a query without any takes a shorter path."""
    options: dict[str, Any] = {}
    if asked.pin or asked.fields:
        options.update(pins=parse_pins(asked.pin), fields=asked.fields)
    if asked.category or asked.exclude:
        options.update(categories=asked.category, exclude=asked.exclude)
    if asked.where:
        options["where"] = parse_where(asked.where)
    if asked.min_price is not None or asked.max_price is not None:
        options.update(min_price=asked.min_price, max_price=asked.max_price)
    if asked.boost or asked.category_boost:
        options.update(boosts=given.factors(asked.boost), category_boosts=given.factors(asked.category_boost))
    return options


Query = Callable[[Recommender, Any], Any]

# Quick queries run on the event loop, since most take less time than handing them to a thread would.
QUICK_QUERIES: tuple[Query, ...] = (
    recommend,
    similar,
    bought_together,
    buy_again,
    rank,
    recently_viewed,
    bestsellers,
    place,
    placements,
    predict,
    rules,
    items,
    status,
)
# The time of these grows with the store or with a user's history, so they run in a thread.
SLOW_QUERIES: tuple[Query, ...] = (results, audience, search, history, user_data, rejected)
# A query's annotations and docstring are its OpenAPI entry.
QUERIES = QUICK_QUERIES + SLOW_QUERIES


def path_of(query: Query) -> str:
    if query is place:
        return "/v1/placements/{name}"
    return f"/v1/{query.__name__.replace('_', '-')}"
