"""The query object behind Python, the command line and HTTP."""

import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from streamcf.errors import InputError
from streamcf.events.batch import Rejection
from streamcf.events.requests import request_of
from streamcf.query import answers, audience, browse, placing, presenting, simple_lists, user_data
from streamcf.query.answers import Page
from streamcf.query.arguments import (
    Id,
    Ids,
    Options,
    id_list,
    item_numbers,
    number,
    numbers_of,
    one_id,
    page_end,
    rules_of,
)
from streamcf.query.blend import Blend, Question
from streamcf.query.choice import NO_ITEMS
from streamcf.query.reader import Reader
from streamcf.query.results import Customer, Placed, Result, Rule
from streamcf.query.snapshot import Snapshot
from streamcf.ranking.candidates import BOUGHT, ORDERED_WITH, VOTED
from streamcf.ranking.inputs import NO_PROFILE
from streamcf.ranking.record import CART, NEW_ITEMS, NEXT_ORDER, TOGETHER
from streamcf.ranking.weights import NEW_TO_CART, OWN_ITEMS
from streamcf.store.view import View

if TYPE_CHECKING:
    from streamcf.query.experiments import ArmResult

MAX_RANKED = 10_000  # items in one call of `rank`


class Recommender(Reader):
    """Answers from a store, beside a live writer or not. Every query sees the latest commit. Thread-safe."""

    def recommend(
        self,
        user: Id | None = None,
        items: Ids = None,
        n: int = 10,
        *,
        model: str | None = None,
        offset: int = 0,
        explain: bool = False,
        buy_again: bool = False,
        diversity: float | None = None,
        **options: Unpack[Options],
    ) -> list[Result]:
        """The best items for a user, a cart of `items`, or both; what is trending fills the rest.

        The cart is left out, and unless `buy_again`, so is what the user has bought or rated.
        """
        page = Page(offset, page_end(n, offset), explain, diversity)
        with self._lock:
            snapshot = self._fresh()
            scorer, user_profile = self._scorer(snapshot, model), self._user_profile(snapshot, user)
            cart = NO_ITEMS if items is None else item_numbers(snapshot, items, "an item")
            profile = user_profile.profile(scorer.model)
            kind = NEXT_ORDER
            if len(cart):
                kind = (CART if buy_again else NEW_TO_CART) if len(profile.item) else TOGETHER
            excluded = NO_ITEMS if buy_again else user_profile.owned
            if len(cart):
                profile = answers.cart_profile(snapshot, scorer.model, profile, cart)
                excluded = np.append(excluded, cart)
            if not isinstance(scorer, Blend):
                rank = partial(answers.recommend, snapshot, scorer, profile)
            elif len(cart) or buy_again:
                rank = partial(
                    answers.blended, scorer, Question(kind, profile, user_profile.purchases, cart, VOTED)
                )
            else:
                rank = partial(answers.blended, scorer, Question(NEW_ITEMS, profile))
            return presenting.answer(snapshot, options, excluded, page, rank)

    def bought_together(
        self,
        items: Ids,
        n: int = 10,
        *,
        model: str | None = None,
        offset: int = 0,
        explain: bool = False,
        diversity: float | None = None,
        **options: Unpack[Options],
    ) -> list[Result]:
        """What is in the same orders as these items; what is trending fills the rest."""
        page = Page(offset, page_end(n, offset), explain, diversity)
        with self._lock:
            snapshot = self._fresh()
            blend, cart = self._blend(snapshot, model), item_numbers(snapshot, items, "an item")
            profile = answers.cart_profile(snapshot, blend.model, NO_PROFILE, cart)
            question = Question(TOGETHER, profile, cart=cart, among=ORDERED_WITH)
            return presenting.answer(snapshot, options, cart, page, partial(answers.blended, blend, question))

    def buy_again(
        self,
        user: Id,
        n: int = 10,
        *,
        model: str | None = None,
        offset: int = 0,
        explain: bool = False,
        diversity: float | None = None,
        **options: Unpack[Options],
    ) -> list[Result]:
        """Only items that the user has bought and kept, those most likely in their next order first."""
        page = Page(offset, page_end(n, offset), explain, diversity)
        with self._lock:
            snapshot = self._fresh()
            blend, known = self._blend(snapshot, model), self._user_profile(snapshot, one_id(user, "user"))
            question = Question(OWN_ITEMS, known.profile(blend.model), known.purchases, among=BOUGHT)
            return presenting.answer(
                snapshot, options, NO_ITEMS, page, partial(answers.blended, blend, question)
            )

    def similar(
        self,
        item: Id,
        n: int = 10,
        *,
        model: str | None = None,
        offset: int = 0,
        explain: bool = False,
        diversity: float | None = None,
        **options: Unpack[Options],
    ) -> list[Result]:
        """An item's neighbours, scored by their weights; what is trending fills the rest."""
        page = Page(offset, page_end(n, offset), explain, diversity)
        with self._lock:
            snapshot = self._fresh()
            given = self._item(snapshot, item)
            rank = partial(answers.similar, snapshot, snapshot.model_name(model), given)
            return presenting.answer(snapshot, options, given, page, rank)

    def rank(
        self,
        items: Ids,
        user: Id | None = None,
        *,
        model: str | None = None,
        explain: bool = False,
        **options: Unpack[Options],
    ) -> list[Result]:
        """All of these items, best first. Unknown ones come last, and unavailable ones are left out."""
        given = id_list(items, "an item")
        if len(given) > MAX_RANKED:
            raise InputError(f"at most {MAX_RANKED:,} items can be ranked at once, not {len(given):,}")
        with self._lock:
            snapshot = self._fresh()
            scorer, known = self._scorer(snapshot, model), self._user_profile(snapshot, user)
            kind = NEXT_ORDER if len(known.purchases.item) else NEW_ITEMS
            question = Question(kind, known.profile(scorer.model), known.purchases)
            pins = options.get("pins")
            pinned = id_list(pins.values(), "a pinned item") if isinstance(pins, Mapping) else []
            numbers = numbers_of(snapshot, given)
            strangers = (
                np.setdiff1d(item_numbers(snapshot, pinned, "a pinned item"), numbers) if pinned else NO_ITEMS
            )
            rank = partial(answers.reordered, scorer, question, given, numbers)
            return presenting.answer(snapshot, options, strangers, Page(0, MAX_RANKED, explain, 0), rank)

    def recently_viewed(
        self, user: Id, n: int = 10, *, offset: int = 0, **options: Unpack[Options]
    ) -> list[Result]:
        """What the user has viewed or clicked, newest first, each once."""
        page = Page(offset, page_end(n, offset), False, None)
        with self._lock:
            snapshot = self._fresh()
            rank = partial(simple_lists.recently_viewed, snapshot, self._hash(one_id(user, "user")))
            return presenting.answer(snapshot, options, NO_ITEMS, page, rank)

    def bestsellers(
        self, days: float | None = None, n: int = 10, *, offset: int = 0, **options: Unpack[Options]
    ) -> list[Result]:
        """The items in the most orders of the last `days` before the newest event, or ever."""
        page = Page(offset, page_end(n, offset), False, None)
        period = None if days is None else number(days, "days", 1 / 24, 3_660)
        with self._lock:
            snapshot = self._fresh()
            snapshot.model_name(None)  # it refuses a builder's store
            rank = partial(simple_lists.bestsellers, snapshot, period)
            return presenting.answer(snapshot, options, NO_ITEMS, page, rank)

    def audience(
        self, item: Id, n: int = 10, *, model: str | None = None, offset: int = 0, guests: bool = False
    ) -> list[Customer]:
        """The users who lack the item and are likely to want it. Other queries go on meanwhile."""
        end, found = page_end(n, offset), list[Customer]()
        with self._lock:
            snapshot = self._fresh()
            blend, given = self._blend(snapshot, model), self._item(snapshot, item)
            if len(given) == 0:
                return []
            stored = audience.related_lists(blend, given)
            snapshot.user_ids.read(snapshot.view)
        related = audience.related_users(*stored)
        for first in range(0, len(related), audience.BLOCK):
            if len(found) >= end:
                break
            users = snapshot.user_ids.find(related[first : first + audience.BLOCK])
            wanted = [
                user for user in users if user and (guests or not user.startswith(audience.GUEST_PREFIXES))
            ]
            found += audience.after(found, [self._as_customer(user, item, model) for user in wanted])
        return found[offset:end]

    def place(self, name: str, user: Id | None = None, items: Ids = None) -> Placed:
        """The answer of a configured placement, from the user's arm. Nothing is written."""
        with self._lock:
            placements = self._fresh().placements
        if not isinstance(name, str) or name not in placements:
            raise InputError(
                f"there is no placement {name!r}; the store has {', '.join(placements) or 'none'}"
            )
        visitor = one_id(user, "user")
        chosen = placing.arm_for(name, placements[name], visitor)
        arm = placements[name][chosen]
        arguments = placing.arguments_for(name, arm, visitor, id_list(items, "an item"))
        found = [] if arguments is None else getattr(self, arm.query)(**arguments)
        return Placed(found, chosen, request_of(name, chosen))

    def results(self) -> dict[str, dict[str, ArmResult]]:
        """By placement and arm, what was shown and earned. It reads every event; other queries go on."""
        from streamcf.query.experiments import results  # loads SciPy, which other queries do without

        with closing(View(self._view.folder.path)) as view:
            return results(Snapshot(view))

    def predict(self, user: Id, item: Id, *, model: str | None = None, explain: bool = False) -> Result:
        """The user's rating of the item; a mean if the neighbours say nothing."""
        with self._lock:
            snapshot = self._fresh()
            scorer = self._scorer(snapshot, model, predicting=True)
            profile = self._user_profile(snapshot, user).profile(scorer.model)
            return answers.predict(snapshot, scorer, profile, one_id(item, "item"), explain)

    def rules(
        self, items: Ids, n: int = 10, model: str | None = None, **options: Unpack[Options]
    ) -> list[Rule]:
        """Association rules from a cart's items, from a `conditional` or `lift` model, strongest first."""
        with self._lock:
            snapshot = self._fresh()
            cart = item_numbers(snapshot, items, "an item")
            return browse.association_rules(
                snapshot, model, cart, rules_of(snapshot, options, cart), page_end(n, 0)
            )

    def neighbors(self, item: Id, model: str | None = None) -> list[tuple[str, float]]:
        """An item's list as the model has it, without rules or fallback."""
        with self._lock:
            snapshot = self._fresh()
            return browse.neighbors(snapshot, snapshot.model_name(model), self._item(snapshot, item))

    def history(self, user: Id, n: int | None = None, offset: int = 0) -> list[dict[str, Any]]:
        """The events that count for a user, merged guests' included, newest first; by default, all."""
        end = page_end(n or 0, offset)
        with self._lock:
            snapshot, hashed = self._fresh(), np.array([self._hash(user)], np.uint64)
            return user_data.history(snapshot, hashed, offset, None if n is None else end)

    def user_data(self, user: Id) -> dict[str, Any]:
        """Everything that the store holds about a user: `events`, `waiting` posts and `rejected` events."""
        with self._lock:
            snapshot, hashed = self._fresh(), np.array([self._hash(user)], np.uint64)
            return user_data.user_data(snapshot, one_id(user, "user"), hashed)

    def knows(self, item: Id) -> bool:
        """Whether any event has named the item."""
        with self._lock:
            return len(self._item(self._fresh(), item)) > 0

    def describe(self, item: Id) -> dict[str, Any]:
        """An item's catalogue fields. Those of a variant or an alias name its product as `group`."""
        with self._lock:
            return presenting.describe(self._fresh(), one_id(item, "item"))

    def search(self, text: str, n: int = 10) -> list[str]:
        """The items whose id or title holds every word of `text`, those in demand first."""
        with self._lock:
            return browse.search(self._fresh(), text, page_end(n, 0))

    def users(self) -> list[str]:
        """The users who have rated or done anything that still counts."""
        with self._lock:
            return browse.users(self._fresh())

    def items(self) -> list[str]:
        """The products: all known items but variants and aliases."""
        with self._lock:
            return presenting.product_ids(self._fresh())

    def rejected(self, n: int = 100) -> list[Rejection]:
        """The latest rejected events, newest first."""
        with self._lock:
            self._fresh()
            return list(islice(reversed(self._view.rejections().values()), page_end(n, 0)))

    def status(self) -> dict[str, Any]:
        with self._lock:
            return self._fresh().status()

    def _as_customer(self, user: str, item: Id, model: str | None) -> Customer | None:
        time.sleep(0)  # lets a waiting query take the lock
        with self._lock:
            snapshot = self._fresh()
            return audience.as_customer(
                self._blend(snapshot, model), user, self._hash(user), self._item(snapshot, item)
            )
