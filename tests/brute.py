"""The model as a plain function of the set of events, sharing no code with the package."""

import math
from collections import defaultdict

WEIGHTS = {"purchase": 1.0, "cart": 0.5, "view": 0.25}


def distinct(events):
    """One version of each event. Streams give each an id, and versions of one id different times."""
    latest = {}
    for event in sorted(events, key=lambda event: event["time"]):
        latest[event.get("user"), event["type"], event["id"]] = event
    return list(latest.values())


def histories(events):
    """Each user's events after merges and erasures."""
    events = distinct(events)
    merges = sorted((event for event in events if event["type"] == "merge"), key=lambda event: event["time"])
    forgotten = defaultdict(lambda: -math.inf)
    for event in events:
        if event["type"] == "forget":
            forgotten[event["user"]] = max(forgotten[event["user"]], event["time"])
    by_user = defaultdict(list)
    for event in events:
        if event["type"] in ("merge", "forget", "item"):
            continue
        path, clock = [event["user"]], event["time"]
        for merge in merges:
            if merge["user"] == path[-1] and merge["time"] >= clock:
                path, clock = [*path, merge["into"]], merge["time"]
        if all(forgotten[user] < event["time"] for user in path):
            by_user[path[-1]].append(event)
    return by_user


def event_count(events):
    others = sum(event["type"] in ("merge", "forget", "item") for event in distinct(events))
    return others + sum(map(len, histories(events).values()))


def trust(history):
    stated = [(event["time"], event["value"]) for event in history if event["type"] == "trust"]
    return max(stated)[1] if stated else 1.0


def net_purchases(events):
    """Of one user's events on one item, unit by unit: a return takes any purchase up to a day after it."""
    returns = [
        each["time"] for each in events if each["type"] == "return" for _ in range(each.get("value", 1))
    ]
    left = {each["time"]: 0 for each in events if each["type"] == "purchase"}
    for each in events:
        if each["type"] == "purchase":
            left[each["time"]] += each.get("value", 1)
    for returned in sorted(returns):
        if eligible := [
            time for time, quantity in left.items() if quantity > 0 and time <= returned + 86_400
        ]:
            left[min(eligible)] -= 1
    return sum(left.values())


def cell(events, dislike_below=3):
    """From one user's events on one item: the rating and its time, and each kind's (weight, amount, time)."""
    of = defaultdict(list)
    for event in events:
        of[event["type"]].append((event["time"], event.get("value", 1)))
    rated = max(of["rating"], default=None)
    if rated and any(time >= rated[0] for time, _ in of["unrate"]):
        rated = None
    activity = [(1.0, 1, rated[0])] if rated and rated[1] >= dislike_below else []
    owned = rated is not None
    for kind, weight in WEIGHTS.items():
        amount = sum(value for _, value in of[kind])
        amount = net_purchases(events) if kind == "purchase" else amount
        if amount > 0:
            activity.append((weight, amount, max(time for time, value in of[kind] if value > 0)))
            owned = owned or kind == "purchase"
    return rated, activity, owned


def first_activity(events):
    """Of one user's events on one item, the time of the first that counts as activity."""
    rated, kinds = cell(events)[0], ["cart", "view"] + ["purchase"] * (net_purchases(events) > 0)
    times = [event["time"] for event in events if event["type"] in kinds and event.get("value", 1) > 0]
    return min(times + ([rated[0]] if rated and rated[1] >= 3 else []), default=None)


def by_item(history):
    items = {event["item"] for event in history if "item" in event}
    return {item: [event for event in history if event.get("item") == item] for item in items}


def kept_purchases(events):
    """Of one user's events on one item. A return takes from its order, or else from the latest before it."""
    purchases = [dict(each) for each in events if each["type"] == "purchase"]
    purchases.sort(key=lambda each: -each["time"])
    orders = {each.get("order") for each in purchases} - {None}
    returns = [each for each in events if each["type"] == "return"]
    for each in sorted(returns, key=lambda each: (each.get("order") not in orders, each["time"])):
        owed = each["value"]
        for purchase in purchases:
            named = each.get("order") in orders
            if purchase.get("order") == each["order"] if named else purchase["time"] <= each["time"] + 86_400:
                taken = min(owed, purchase["value"])
                purchase["value"] -= taken
                owed -= taken
    return [each for each in purchases if each["value"] > 0]


def order_lines(history):
    """Each (order, time, item) that the user kept. The lines of a named order must have one time."""
    kept = (each for about in by_item(history).values() for each in kept_purchases(about))
    return {(each.get("order", each["time"]), each["time"], each["item"]) for each in kept}


class Shop:
    """`x[user][item]`, `when[user][item]`, `p[user]` and `owned[user]` for one model's `values`."""

    def __init__(self, events, values, any_trust=False):
        self.x, self.when, self.p, self.owned = defaultdict(dict), defaultdict(dict), {}, defaultdict(set)
        for user, history in histories(events).items():
            self.p[user] = trust(history)
            for item in {event["item"] for event in history if "item" in event}:
                rated, activity, owned = cell([event for event in history if event.get("item") == item])
                if owned:
                    self.owned[user].add(item)
                if self.p[user] == 0 and not any_trust:
                    continue
                if values in ("raw", "item-centered", "user-centered"):
                    if rated:
                        self.when[user][item], self.x[user][item] = rated
                elif activity:
                    count = sum(weight * amount for weight, amount, _ in activity)
                    strongest = max(weight for weight, _, _ in activity)
                    self.x[user][item] = {
                        "binary": strongest,
                        "count": count,
                        "log-count": math.log1p(count),
                    }[values]
                    self.when[user][item] = max(time for _, _, time in activity)
        self.columns = defaultdict(dict)
        for user, row in self.x.items():
            for item, value in row.items():
                self.columns[item][user] = value

    def cosine(self, a, b, centered=False):
        first, second = (self._column(item, centered) for item in (a, b))
        norms = math.prod(sum(self.p[user] * x * x for user, x in each.items()) for each in (first, second))
        dot = sum(self.p[user] * first[user] * second[user] for user in first.keys() & second.keys())
        return dot / math.sqrt(norms) if norms > 1e-20 else 0.0

    def mean(self, item):
        return sum(self.columns[item].values()) / len(self.columns[item])

    def _column(self, item, centered):
        shift = self.mean(item) if centered else 0
        return {user: value - shift for user, value in self.columns[item].items()}


def ranked(scores, count=None):
    """(item, score) pairs by rounded score, then id."""
    return sorted(scores.items(), key=lambda pair: (-math.floor(pair[1] * 1e6 + 0.500001), pair[0]))[
        : count or None
    ]


def lists(items, weight, neighbors):
    return {
        a: ranked({b: w for b in items if b != a and (w := weight(a, b)) > 1e-6}, neighbors) for a in items
    }
