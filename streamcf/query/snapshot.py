"""All that a reader holds of one generation, kept in step with its view."""

from typing import Any

import numpy as np

from streamcf.config.models import BASKET_LISTS, TEXT_LISTS, TEXT_MODEL, blends, default_model
from streamcf.errors import InputError
from streamcf.ledger.items import ItemNames
from streamcf.model import demand, order_rates
from streamcf.query.bestsellers import Bestsellers
from streamcf.query.catalogue import CatalogueIndex
from streamcf.query.choice import Chooser
from streamcf.query.lists import ListCache
from streamcf.query.stored_lists import StoredLists
from streamcf.query.trends import Trends
from streamcf.query.user_ids import UserIds
from streamcf.query.users import UserProfiles
from streamcf.ranking.inputs import NO_SALES, Sales
from streamcf.store import layout, sales
from streamcf.store.records import Table
from streamcf.store.view import View, status_of, stored_config


class Snapshot:
    """Each part catches up only when a query needs it."""

    def __init__(self, view: View) -> None:
        self.view, self.config = view, stored_config(view)
        self.basis = view.basis
        self.models = self.config.active_models
        self.placements = {name: each.resolved_arms() for name, each in self.config.placements.items()}
        self.items = ItemNames()
        self.catalogue = CatalogueIndex(view)
        self.profiles = UserProfiles(view, self.config.events, self.catalogue, self.items)
        self._item_position = 0
        self._caches = {name: ListCache(name, model) for name, model in self.config.active_models.items()}
        self._caches |= {
            name + TEXT_LISTS: ListCache(name + TEXT_LISTS, TEXT_MODEL) for name in blends(self.models)
        }
        self._baskets = {
            name + kind: StoredLists(name + kind, 2) for name in blends(self.models) for kind in BASKET_LISTS
        }
        self.bestsellers = Bestsellers(view)
        self.user_ids = UserIds(view.pointer.secret)
        self.follows = 0
        self._demand = Table(layout.DEMAND, demand.COLUMNS)
        self._order_rates = Table(sales.TOTALS, order_rates.COLUMNS)
        self._trends: Trends | None = None
        self._trends_of = -1  # a compaction
        self.chooser = Chooser()
        self.follow()

    def follow(self) -> None:
        self._item_position = self.view.follow_items(self.items, self._item_position)
        self.chooser.follow(self.items.ranks)
        self.profiles.follow()
        if self.catalogue.follow() and self._trends:
            self._trends.relist()
        self._current: dict[str, ListCache] = {}
        self._current_baskets: dict[str, StoredLists] = {}
        self._sales: Sales | None = None
        self.follows += 1

    def lists(self, model: str) -> ListCache:
        cache = self._current.get(model)
        if cache is None:
            cache = self._current[model] = self._caches[model]
            cache.follow(self.view, self.items.ranks)
        return cache

    def baskets(self, name: str) -> StoredLists:
        cache = self._current_baskets.get(name)
        if cache is None:
            cache = self._current_baskets[name] = self._baskets[name]
            cache.follow(self.view)
        return cache

    def release_old_files(self) -> bool:
        """Returns whether any was mapped, which scorers may still hold."""
        released = [name for name, each in self._baskets.items() if each.release_old_file(self.view)]
        for name, cache in list(self._caches.items()):
            if cache.stored.release_old_file(self.view):
                self._caches[name] = ListCache(name, self.models.get(name, TEXT_MODEL))
                released.append(name)
        return bool(released)

    @property
    def trends(self) -> Trends:
        head = self.view.head
        if (
            self._trends is None
            or self._trends_of != head.compactions
            or len(self._trends.table) < head.items
        ):
            self._demand.follow(self.view)
            self._trends = Trends(self.view, self._demand.values, self.items.ranks, self.catalogue)
            self._trends_of = head.compactions
        return self._trends

    @property
    def sales(self) -> Sales:
        if self._sales is None:
            self._order_rates.follow(self.view)
            total = self.view.get(sales.ALL_ITEMS)
            self._sales = Sales(
                self._order_rates.values, np.frombuffer(total, "<f8").copy() if total else NO_SALES.total
            )
        return self._sales

    def model_name(self, name: str | None, predicting: bool = False) -> str:
        """The model asked for, or the one that suits the question."""
        if self.config.cluster.role == "builder":
            raise InputError("this store is a builder's and has only its share of the lists; ask a replica")
        models = self.config.active_models
        if name is None:
            return default_model(models, predicting)
        if not isinstance(name, str) or name not in models:
            raise InputError(f"there is no model {name!r}; the store has {', '.join(models)}")
        return name

    def status(self) -> dict[str, Any]:
        return status_of(self.view)
