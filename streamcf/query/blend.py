"""`score = "blend"`: the fitted ranker, fed from a reader's lists and demand. See `streamcf.ranking`."""

from typing import NamedTuple

import numpy as np

from streamcf.config.models import NEAR_LISTS, ORDER_LISTS, TEXT_LISTS
from streamcf.kernels.arrays import Array
from streamcf.query.choice import Rules
from streamcf.query.snapshot import Snapshot
from streamcf.ranking.candidates import ANY, CHOOSE_CANDIDATES, LEADERS, MARK_VOTED, VOTED, runners_up
from streamcf.ranking.inputs import (
    NO_BASKET_LISTS,
    NO_ITEMS,
    NO_LISTS,
    NO_PURCHASES,
    NO_SALES,
    Evidence,
    Lists,
    Profile,
    Purchases,
    new_scratch,
)
from streamcf.ranking.reasons import votes_for
from streamcf.ranking.record import NEW_ITEMS, decode_ranker
from streamcf.ranking.signals import SCORE, SIGNALS
from streamcf.ranking.voting import ADD_VOTES, CHOOSE_VOTERS, CONTEXTS
from streamcf.ranking.weights import serving_weights

_MOST_BOOSTED = 200  # so many of the items with the largest boosts are always candidates


class Question(NamedTuple):
    kind: str  # a key of `serving_weights`
    profile: Profile  # with the cart as its latest basket
    purchases: Purchases = NO_PURCHASES
    cart: Array = NO_ITEMS
    among: int = ANY  # which items may be candidates


class Blend:
    """`ask` begins a question. The other methods are about the last one asked."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.snapshot, self.name, self.model = snapshot, name, snapshot.models[name]
        self._followed = -1
        self._stamp, self._stamped = 0.0, (-1, -1)
        self._record: bytes | None = b""
        self._scratch = new_scratch(snapshot.items.ranks, 0, len(CONTEXTS))
        self._buffers = np.empty((2, len(SIGNALS)))

    def ask(self, question: Question) -> None:
        if self._followed != self.snapshot.follows:
            self._follow()
        scratch, now = self._scratch, self._demand.now
        count = CHOOSE_VOTERS.call(question.profile, question.cart, now, self._demand, scratch)
        self._question = question
        self._voters = count
        self._evidence = self._gather()
        ADD_VOTES.call(self._evidence, question.purchases, now, count, scratch)

    def candidates(self, rules: Rules) -> Array:
        """Under narrow rules or boosts, the items most in demand are looked for among all that pass."""
        snapshot, evidence, question = self.snapshot, self._evidence, self._question
        held, passing = len(question.profile.item), snapshot.catalogue.few_allowed(rules.allowed)
        if passing is None and len(rules.boosts):
            passing = snapshot.trends.everything[0]
        if passing is not None:
            shares = snapshot.trends.scores(passing)
            leaders, _ = snapshot.chooser.best(passing, shares, rules, LEADERS + held)
            evidence = evidence._replace(leaders=np.array(leaders, np.uint32))
        count = CHOOSE_CANDIDATES.call(evidence, held, question.among, *rules, self._scratch)
        items = self._scratch.candidates[:count]
        if len(rules.boosts) and question.among in (ANY, VOTED):
            boosted = np.flatnonzero(rules.boosts > 1).astype(np.uint32)
            keys = 1 + snapshot.trends.scores(boosted)
            boosted = np.array(snapshot.chooser.best(boosted, keys, rules, _MOST_BOOSTED)[0], np.uint32)
            self._scratch.chosen[self._scratch.row[boosted]] = True
            items = np.union1d(items, boosted)
        return items

    def scores(self, items: Array) -> Array:
        """For each of some distinct items, about the chance that it is the one that the user takes."""
        near, scores = self._near.require(items), np.empty(len(items))
        evidence = self._evidence if near is self._evidence.near else self._evidence._replace(near=near)
        weights = self._weights[self._question.kind]
        SCORE.call(evidence, items, weights, self._scratch, self._buffers, scores)
        return scores

    def runners_up(self) -> tuple[Array, Array]:
        """The other items with votes that `candidates` could have chosen, and keys to order them by."""
        return runners_up(self._scratch)

    def has_votes(self, items: Array | list[int]) -> list[bool]:
        """Whether anything in the profile speaks for each item."""
        voted = np.empty(len(items), bool)
        MARK_VOTED.call(np.array(items, np.uint32), self._scratch, voted)
        return voted.tolist()

    def reasons(self, items: list[int], scores: list[float]) -> list[tuple[Array, Array]]:
        """Each score, shared among the profile's items in proportion to their votes for it."""
        found = votes_for(items, self._gather(), self._voters, self._scratch)
        return [
            (by, votes * (score / (votes.sum() or 1.0)))
            for (by, votes), score in zip(found, scores, strict=True)
        ]

    def _gather(self) -> Evidence:
        """With the voters' lists, which stay in place only until their caches are next used."""
        voters, orders, text = self._scratch.voters.item[: self._voters], NO_BASKET_LISTS, NO_LISTS
        sales = NO_SALES
        if self._text:
            text = Lists(*self._text.require(voters)[:3])
        if self._question.kind != NEW_ITEMS:
            orders = self.snapshot.baskets(self.name + ORDER_LISTS).require(voters)
            sales = self.snapshot.sales
        lists = Lists(*self._similar.require(voters)[:3]), text, self._near.require(voters), orders
        return Evidence(*lists, sales, self.model.neighbors, self._demand, self._leaders, self._stamp)

    def _follow(self) -> None:
        snapshot, head = self.snapshot, self.snapshot.view.head
        trends, ranks = snapshot.trends, snapshot.items.ranks
        self._demand, self._leaders = trends.demand, trends.leaders
        self._similar, self._near = snapshot.lists(self.name), snapshot.baskets(self.name + NEAR_LISTS)
        self._text = snapshot.lists(self.name + TEXT_LISTS) if self.name + TEXT_LISTS in head.models else None
        if len(self._scratch.row) < len(ranks) + 2:
            self._scratch = new_scratch(ranks, len(trends.table), len(CONTEXTS))
        self._scratch = self._scratch._replace(order=self._scratch.order._replace(ranks=ranks))
        if self._record != head.rankers.get(self.name):
            self._record = head.rankers.get(self.name)
            self._weights = serving_weights(decode_ranker(self._record))
        if self._stamped != (head.compactions, self._near.changes):
            self._stamp, self._stamped = self._stamp + 1, (head.compactions, self._near.changes)
        self._followed = snapshot.follows
