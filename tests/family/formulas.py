"""Every member's formulas, straight from their definitions, sharing no code with the package."""

import math
import re
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np

import brute


def catalogue(events):
    fields = defaultdict(dict)
    for event in sorted((each for each in events if each["type"] == "item"), key=lambda each: each["time"]):
        fields[event["item"]] |= event
    return fields


def words(events):
    texts = {
        item: " ".join(
            [of.get("title", ""), of.get("text", ""), *of.get("categories", []), *of.get("tags", [])]
        )
        for item, of in catalogue(events).items()
    }
    counts = {item: Counter(re.findall(r"\w{2,}", text.lower())) for item, text in texts.items()}
    return {item: count for item, count in counts.items() if count}


def text_vectors(events, weighting, fitted_on):
    corpus, vectors = list(words(fitted_on).values()), {}
    size, having = len(corpus), Counter(word for text in corpus for word in text)
    for item, text in words(events).items():
        if weighting == "bm25":
            saturation = 1.2 * (0.25 + 0.75 * text.total() / fmean(each.total() for each in corpus))
            idf = {word: math.log(1 + (size - having[word] + 0.5) / (having[word] + 0.5)) for word in text}
            vector = {word: idf[word] * count * 2.2 / (count + saturation) for word, count in text.items()}
        else:
            vector = {word: n * (math.log((1 + size) / (1 + having[word])) + 1) for word, n in text.items()}
        vectors[item] = {word: value / math.hypot(*vector.values()) for word, value in vector.items()}
    return vectors


def edges(events):
    """An endorsement stands if it would as an event of either end."""
    links = [each for each in events if each["type"] in ("merge", "forget")]
    stated = [each for each in brute.distinct(events) if each["type"] == "endorse"]

    def ends(field):
        moved = [each | {"user": each[field], "id": place} for place, each in enumerate(stated)]
        return {each["id"]: user for user, own in brute.histories(links + moved).items() for each in own}

    sources, targets, latest = ends("user"), ends("target"), {}
    for place in sorted(sources.keys() & targets.keys(), key=lambda place: stated[place]["time"]):
        latest[sources[place], targets[place]] = stated[place].get("value", 1)
    return {pair: weight for pair, weight in latest.items() if weight and pair[0] != pair[1]}


def pagerank(graph, users):
    """The stationary distribution of the random surfer, scaled to a mean of 1 over `users`."""
    nodes = sorted({*users, *(end for pair in graph for end in pair)})
    links = np.array([[graph.get((a, b), 0.0) for b in nodes] for a in nodes])
    links[~links.any(axis=1)] = 1.0
    surfer = 0.85 * links / links.sum(axis=1, keepdims=True) + 0.15 / len(nodes)
    rank = dict(zip(nodes, np.linalg.matrix_power(surfer, 512)[0], strict=True))
    return {user: rank[user] / fmean(rank[each] for each in users) for user in users}


class Member:
    """One model over some events. `idf_from` holds the events that the IDF was fitted on."""

    def __init__(self, events, config, idf_from=None):
        self.config = defaultdict(int, {"asymmetry": 0.5, "min_neighbors": 1} | config)
        shop = brute.Shop(events, config["values"], any_trust=config.get("user_weights") == "none")
        activity = brute.Shop(events, "binary")
        self.shop, self.fields = shop, catalogue(events)
        self.profiles = brute.Shop(events, config["values"], any_trust=True).x
        self.rated = config["values"] in ("raw", "item-centered", "user-centered")
        self.p = dict.fromkeys(shop.p, 1.0) if config.get("user_weights") == "none" else shop.p
        if config.get("user_weights") == "pagerank":
            heard = {pair: weight for pair, weight in edges(events).items() if self.p.get(pair[0], 1)}
            rank = pagerank(heard, {user for user in {*activity.x, *activity.owned} if self.p[user]})
            self.p = {user: self.p[user] * rank[user] for user in rank}
        if self.config["half_life"]:
            timed = (activity, brute.Shop(events, "raw"))
            self.now = max(time for each in timed for row in each.when.values() for time in row.values())
        self.x = defaultdict(dict)
        for user, row in shop.x.items():
            for item, value in self._vector(user, row).items():
                self.x[item][user] = value
        firsts = {user: self.x[next(iter(row))][user] for user, row in shop.x.items()}
        self.population = sum(self.p[user] * value**2 for user, value in firsts.items())
        self.text = text_vectors(events, self.config["content_weighting"], idf_from or events)
        self.lists = brute.lists({*self.x, *self.text}, self.weight, config["neighbors"])

    def _vector(self, user, row):
        if self.config["values"] == "user-centered":
            row = {item: round(value - fmean(row.values()), 13) for item, value in row.items()}
        if self.config["values"] == "item-centered":
            row = {item: round(value - self.shop.mean(item), 13) for item, value in row.items()}
        if self.config["similarity"] in ("conditional", "lift"):
            row = dict.fromkeys(row, 1.0)
        length = (math.hypot(*row.values()) or 1.0) ** self.config["normalize_users"]
        return {item: value / length * self._decay(user, item) for item, value in row.items()}

    def _decay(self, user, item):
        half_life = self.config["half_life"]
        return 0.5 ** ((self.now - self.shop.when[user][item]) / half_life) if half_life else 1.0

    def weight(self, a, b):
        text = sum(value * self.text.get(b, {}).get(word, 0) for word, value in self.text.get(a, {}).items())
        if self.config["similarity"] == "content":
            return text
        share = self.config["content_weight"]
        return (1 - share) * self._collaborative(a, b) + share * text

    def _both(self, a, b):
        return [user for user in self.x[a] if user in self.x[b] and self.p[user] > 0]

    def _collaborative(self, a, b):
        config, p, x, both = self.config, self.p, self.x, self._both(a, b)
        support = sum(p[user] for user in both)
        if not both or support < config["min_support"] - 1e-9:
            return 0.0
        dot = sum(p[user] * x[a][user] * x[b][user] for user in both)
        square_a, square_b = (sum(p[user] * value**2 for user, value in x[each].items()) for each in (a, b))
        if config["similarity"] == "cosine":
            norms = square_a ** config["asymmetry"] * square_b ** (1 - config["asymmetry"])
            weight = dot / norms if square_a and square_b else 0.0
        elif config["similarity"] == "conditional":
            weight = dot / square_a
        elif config["similarity"] == "lift":
            weight = dot / square_a / (square_b / self.population)
        elif config["similarity"] == "pearson":
            _, _, covariance, variance_a, variance_b = self._moments(a, b)
            weight = covariance / math.sqrt(variance_a * variance_b) if variance_a * variance_b else 0.0
        else:  # the example's Jaccard index
            weight = support / sum(p[user] for user in {*x[a], *x[b]})
        shrunk = weight * support / (support + config["shrinkage"])
        return shrunk / sum(p[user] for user in x[b]) ** config["damping"]

    def _moments(self, a, b):
        """Over the co-raters: both means, the covariance and both variances."""
        both, rating = self._both(a, b), self.shop.x

        def mean(of):
            return sum(self.p[user] * of(rating[user]) for user in both) / sum(self.p[user] for user in both)

        mean_a, mean_b = mean(lambda row: row[a]), mean(lambda row: row[b])
        return (
            mean_a,
            mean_b,
            mean(lambda row: (row[a] - mean_a) * (row[b] - mean_b)),
            round(mean(lambda row: (row[a] - mean_a) ** 2), 20),
            round(mean(lambda row: (row[b] - mean_b) ** 2), 20),
        )

    def _from_neighbor(self, profile, item, other):
        """The estimate of the user's value for `item` that their value for `other` gives."""
        if self.config["score"] == "regression":
            mean_a, mean_b, covariance, _, variance = self._moments(item, other)
            return mean_a + (covariance / variance if variance else 1.0) * (profile[other] - mean_b)
        if self.config["values"] == "item-centered" and self.shop.columns.get(item):
            return self.shop.mean(item) + profile[other] - self.shop.mean(other)
        return profile[other]  # the user's mean cancels

    def estimate(self, profile, item):
        """Before any clamping; None with too few neighbours."""
        near = [(other, weight) for other, weight in self.lists.get(item, []) if other in profile]
        near = near[: self.config["k"] or None]
        if len(near) < self.config["min_neighbors"]:
            return None
        total = sum(weight * self._from_neighbor(profile, item, other) for other, weight in near)
        return total / sum(weight for _, weight in near)

    def clamped(self, estimate):
        if not self.rated or self.config.get("clamp") is False:
            return estimate
        ratings = [value for row in self.shop.x.values() for value in row.values()]
        return min(max(estimate, min(ratings)), max(ratings))

    def scores(self, profile):
        """Of every candidate, before any fading."""
        votes = defaultdict(list)
        for item in profile:
            for other, weight in self.lists[item]:
                votes[other].append(weight)
        if self.config["score"] == "sum":
            enough = {item: each for item, each in votes.items() if len(each) >= self.config["min_neighbors"]}
            return {item: sum(sorted(each)[-self.config["k"] :]) for item, each in enough.items()}
        if ":" in self.config["score"]:  # the example's
            return {
                item: sum(votes[item]) * math.log(1 + self.fields[item].get("price", 1)) for item in votes
            }
        estimates = {item: self.estimate(profile, item) for item in votes}
        return {item: self.clamped(value) for item, value in estimates.items() if value is not None}

    def faded(self, scores):
        def share(item):
            total = sum(self.p[user] for user in self.x[item])
            return (
                sum(self.p[user] * self._decay(user, item) for user in self.x[item]) / total if total else 1
            )

        return {item: score * share(item) for item, score in scores.items()}
