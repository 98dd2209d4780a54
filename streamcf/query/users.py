"""Users' histories for a reader: worked out as the writer would, and kept until they change."""

from functools import cached_property

import numpy as np

from streamcf.config import EventsConfig
from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array
from streamcf.ledger.cells import Cells, fold
from streamcf.ledger.items import ItemNames
from streamcf.ledger.links import Histories, histories, with_guests
from streamcf.ledger.merge_graph import MergeGraph
from streamcf.ledger.orders import orders_of
from streamcf.model.baskets import marked_items
from streamcf.model.values import plain_values
from streamcf.query.catalogue import CatalogueIndex
from streamcf.ranking.inputs import Profile, Purchases, profile_of
from streamcf.store import layout
from streamcf.store.event_pages import read_users
from streamcf.store.records import Records

_MOST_ROWS = 2_000_000  # of all cached users' events
_OVERHEAD = 30  # of one cached user, in rows' worth
_MOST_LINES = 20_000  # of one user's orders


class UserProfile:
    def __init__(
        self, history: Histories, cells: Cells, products: Array, items: ItemNames, most_items: int
    ) -> None:
        self.cells, self._most_items = cells, most_items
        self.rows = history.rows
        self._products = products
        self._items = items
        self.owned = cells.item[cells.owned]
        self._profiles: dict[str, Profile] = {}

    @cached_property
    def purchases(self) -> Purchases:
        rows = self.rows
        orders = orders_of(Histories(np.array([0, len(rows)]), rows, np.zeros(1, np.int64)), self._products)
        return Purchases(marked_items(orders)[-_MOST_LINES:], orders.time[-_MOST_LINES:])

    def profile(self, model: ModelConfig) -> Profile:
        profile = self._profiles.get(model.values)
        if profile is None:
            ranks, (_, item, value, time) = self._items.ranks, plain_values(self.cells, model)
            profile = profile_of(item, value, time, ranks)
            if len(profile.item) > self._most_items:  # a bot's answer must not stall the others'
                latest = np.sort(profile.by_time[-self._most_items :])
                profile = profile_of(item[latest], value[latest], time[latest], ranks)
            self._profiles[model.values] = profile
        return profile


class UserProfiles:
    """Users are given by their hashes, and several in ascending order."""

    def __init__(
        self, records: Records, config: EventsConfig, catalogue: CatalogueIndex, items: ItemNames
    ) -> None:
        self._items = items
        self._records, self._config, self._catalogue = records, config, catalogue
        self._commit, self._basis = records.head.commit, _basis_of(records.head)
        self._known: dict[int, UserProfile] = {}
        self._held = 0
        self._merges, self._merges_position = MergeGraph(), 0

    def follow(self) -> None:
        """Drop the users that the commits since the last call have changed."""
        head = self._records.head
        commits = range(self._commit + 1, head.commit + 1)
        changes: list[bytes | None] = [None]
        if len(commits) < layout.CHANGES_KEPT and _basis_of(head) == self._basis:
            changes = self._records.get_many([layout.numbered(layout.CHANGES, commit) for commit in commits])
        if None in changes:
            self._known, self._held = {}, 0
        elif self._known:
            for user in np.frombuffer(b"".join(changes), np.uint64).tolist():  # type: ignore[arg-type]
                if dropped := self._known.pop(user, None):
                    self._held -= len(dropped.rows) + _OVERHEAD
        self._commit, self._basis = head.commit, _basis_of(head)

    def get(self, user: int) -> UserProfile:
        user_profile = self._known.get(user)
        if user_profile is None:
            history = self.histories(np.array([user], np.uint64))
            if self._held > _MOST_ROWS:
                self._known, self._held = {}, 0
            user_profile = self._known[user] = UserProfile(
                history,
                self._fold(history),
                self._catalogue.products,
                self._items,
                self._config.max_user_items,
            )
            self._held += len(history.rows) + _OVERHEAD
        return user_profile

    def cells_of(self, users: Array) -> Cells:
        return self._fold(self.histories(users))

    def _fold(self, found: Histories) -> Cells:
        scale = self._records.head.overview.scale
        return fold(found, self._config.weights, scale, self._catalogue.products)[0]

    def histories(self, users: Array) -> Histories:
        return histories(users, self.rows_of(users), self.rows_of, self._upstream)

    def rows_of(self, users: Array) -> tuple[Array, Array]:
        return read_users(self._records, users)

    def rows_with_guests(self, users: Array) -> Array:
        return with_guests(users, self.rows_of(users)[1], self.rows_of, self._upstream)

    def _upstream(self, users: Array) -> Array:
        """Only a long chain of merges calls for the graph, so most readers never load it."""
        entries, restarted, self._merges_position = self._records.journal(
            layout.MERGES, self._merges_position
        )
        if restarted:
            self._merges = MergeGraph()
        self._merges.add(np.frombuffer(b"".join(entries), np.uint64))
        return self._merges.upstream(users)


def _basis_of(head: layout.Head) -> tuple[object, ...]:
    """What every user's cells depend on."""
    return head.overview.scale, head.regroupings
