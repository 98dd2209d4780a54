"""Looking into a store: lists as they are, association rules, users and items."""

import numpy as np

from streamcf.errors import InputError
from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array
from streamcf.query.choice import Rules
from streamcf.query.results import Rule
from streamcf.query.snapshot import Snapshot
from streamcf.store.layout import COLUMN_FACTOR, ROW_FACTOR


def neighbors(snapshot: Snapshot, model: str, given: Array) -> list[tuple[str, float]]:
    _, items, weights = snapshot.lists(model).entries(given)
    chosen, scores = snapshot.chooser.best(items, weights, snapshot.chooser.no_rules, len(items))
    return list(zip(map(snapshot.items.names.__getitem__, chosen), scores, strict=True))


def association_rules(
    snapshot: Snapshot, model: str | None, cart: Array, rules: Rules, count: int
) -> list[Rule]:
    """Each consequent once, under its strongest antecedent, ranked by the model's weight."""
    counting = [
        name
        for name, each in snapshot.models.items()
        if each.similarity in ("conditional", "lift") and not each.shrinkage and not each.content_weight
    ]
    if not counting or (model is not None and snapshot.model_name(model) not in counting):
        raise InputError(
            'association rules need a model with `similarity = "conditional"` or "lift", '
            "without `shrinkage` or `content_weight`"
        )
    lists, names = snapshot.lists(model or counting[0]), snapshot.items.names
    source_item, item, weight = lists.entries(cart)
    order = np.lexsort((snapshot.items.ranks[cart[source_item]], -np.round(weight, 6), item))
    consequents, first = np.unique(item[order], return_index=True)
    strongest = dict(zip(consequents.tolist(), order[first].tolist(), strict=True))
    found, table, population = [], lists.table, lists.state.extras.get("population", 0.0)
    for consequent in snapshot.chooser.best(consequents, weight[order[first]], rules, count)[0]:
        entry = strongest[consequent]
        antecedent = cart[source_item[entry]]
        confidence = weight[entry] / (table[consequent, COLUMN_FACTOR] * lists.state.scale)
        support = confidence / table[antecedent, ROW_FACTOR] / population  # a row factor is 1 / n_i
        lift = confidence * table[consequent, ROW_FACTOR] * population
        found.append(
            Rule(names[antecedent], names[consequent], float(support), float(confidence), float(lift))
        )
    return found


def users(snapshot: Snapshot) -> list[str]:
    names = snapshot.view.user_names()
    hashes = hash_names(names, snapshot.view.pointer.secret)
    by_page, found = np.argsort(hashes), []
    for first in range(0, len(names), 4096):
        some = by_page[first : first + 4096]
        found += some[np.diff(snapshot.profiles.cells_of(hashes[some]).bounds) > 0].tolist()
    return sorted(names[index] for index in found)


def search(snapshot: Snapshot, text: str, count: int) -> list[str]:
    words, labels, names = text.casefold().split()[:16], snapshot.catalogue.labels(), snapshot.items.names
    items, scores = snapshot.trends.everything
    matches = np.ones(len(items), bool)
    for word in words:  # each looks only at what the words before it left
        texts = (f"{names[item]} {labels.get(item, ('',))[0]}" for item in items[matches].tolist())
        matches[matches.copy()] = [word in each.casefold() for each in texts]
    scores = scores + (items == snapshot.items.numbers.get(text.strip(), -1)) * 2.0
    chosen = snapshot.chooser.best(items[matches], scores[matches], snapshot.chooser.no_rules, count)[0]
    return [names[item] for item in chosen]
