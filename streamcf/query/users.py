"""Users' histories for a reader: worked out as the writer would, and kept until they change."""

from typing import NamedTuple

import numpy as np

from streamcf.config import EventsConfig
from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array
from streamcf.ledger.cells import Cells, fold
from streamcf.ledger.links import Histories, histories
from streamcf.ledger.rows import joined, pick
from streamcf.model.values import plain_values
from streamcf.store import layout
from streamcf.store.records import Records

_MOST_CELLS = 4_000_000


class Profile(NamedTuple):
    """The items that a score starts from, in ascending number, with the user's values and times."""

    item: Array
    value: Array
    time: Array
    by_time: Array  # the places, oldest first


def profile_of(item: Array, value: Array, time: Array) -> Profile:
    return Profile(item, value, time, time.argsort(kind="stable"))


class UserProfile:
    def __init__(self, cells: Cells, most_items: int) -> None:
        self.cells, self._most_items = cells, most_items
        self.owned = cells.item[cells.owned]
        self._profiles: dict[str, Profile] = {}

    def profile(self, model: ModelConfig) -> Profile:
        profile = self._profiles.get(model.values)
        if profile is None:
            profile = profile_of(*plain_values(self.cells, model)[1:])
            if len(profile.item) > self._most_items:  # a bot's answer must not stall the others'
                latest = np.sort(profile.by_time[-self._most_items :])
                profile = profile_of(*(column[latest] for column in profile[:3]))
            self._profiles[model.values] = profile
        return profile


class UserProfiles:
    def __init__(self, records: Records, config: EventsConfig) -> None:
        self._records, self._config = records, config
        self._commit, self._dislike_below = records.head.commit, records.head.overview.dislike_below
        self._known: dict[int, UserProfile] = {}
        self._held = 0

    def follow(self) -> None:
        """Drop the users that the commits since the last call have changed."""
        head = self._records.head
        commits = range(self._commit + 1, head.commit + 1)
        changes = [None]
        if len(commits) < layout.CHANGES_KEPT and head.overview.dislike_below == self._dislike_below:
            changes = self._records.rocks.get([layout.numbered(layout.CHANGES, commit) for commit in commits])
        if None in changes:
            self._known, self._held = {}, 0
        elif self._known:
            for user in np.frombuffer(b"".join(changes), np.uint64).tolist():  # type: ignore[arg-type]
                self._known.pop(user, None)
        self._commit, self._dislike_below = head.commit, head.overview.dislike_below

    def get(self, user: int) -> UserProfile:
        user_profile = self._known.get(user)
        if user_profile is None:
            cells = self.cells_of(np.array([user], np.uint64))
            if self._held > _MOST_CELLS:
                self._known, self._held = {}, 0
            user_profile = self._known[user] = UserProfile(cells, self._config.max_user_items)
            self._held += len(cells.item) + 30
        return user_profile

    def cells_of(self, users: Array) -> Cells:
        return fold(self.histories(users), self._config.weights, self._dislike_below)[0]

    def histories(self, users: Array) -> Histories:
        return histories(users, self._rows_of)

    def _rows_of(self, users: Array) -> tuple[Array, Array]:
        parts, loaded, bounds = [], -1, [0]
        for user in users.tolist():
            page = user >> (64 - layout.PAGE_BITS)
            if page != loaded:
                loaded, rows = page, self._records.page(page)
            parts.append(_latest_versions(pick(rows, rows["user"] == user)))
            bounds.append(bounds[-1] + len(parts[-1]))
        return np.array(bounds), parts[0] if len(parts) == 1 else joined(parts)


def _latest_versions(rows: Array) -> Array:
    """The writer appends a version only if it supersedes the last, so the last stands."""
    keys = rows["key"] + rows["kind"]
    keys.sort()
    if not np.count_nonzero(keys[1:] == keys[:-1]):
        return rows
    identities = zip(rows["key"].tolist(), rows["kind"].tolist(), strict=True)
    return pick(rows, np.array(list({identity: row for row, identity in enumerate(identities)}.values())))
