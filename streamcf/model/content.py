"""The catalogue's text as unit vectors. With terms in the place of users, their cosine is a pair sum."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.ragged import Ragged, copy_runs
from streamcf.ledger.cells import products_of
from streamcf.model.statistics import Statistics
from streamcf.model.values import Vectors

_SATURATION, _LENGTH_SHARE = 1.2, 0.75  # BM25's k1 and b
_WORD = re.compile(r"\w\w+")
_MOST_WORDS, _MOST_CHARACTERS = 24, 1_000
_COMMON_BITS = 11  # a word of 2,048 items or more weighs nothing


class Content:
    """An edit is weighed under the standing IDF, and changes only that item's vector."""

    def __init__(self, weighting: str) -> None:
        self.statistics = Statistics(1)
        self._bm25 = weighting == "bm25"
        self._numbers: dict[str, int] = {}
        self._counts = Ragged(np.uint32, np.float64)  # by item: its terms, and how often it has each
        self._edited: dict[int, Array] = {}  # the items not yet weighed, with the terms that they had
        self._idf = np.ones(1)  # the last is that of a term which no text had
        self._mean_length = 1.0
        self._fitted_texts = self._edits = 0

    @property
    def texts(self) -> int:
        return int(np.count_nonzero(self._counts.length))

    def describe(self, texts: Mapping[int, str]) -> None:
        """Take in items' texts. An item whose words are the same stays clean."""
        counts, numbers = self._counts, self._numbers
        counts.cover(max(texts, default=-1) + 1)
        items, pairs, lengths = [], [], []
        for item, text in texts.items():
            words = Counter(self._words(text))
            new = sorted((numbers.setdefault(word, len(numbers)), count) for word, count in words.items())
            terms, times = (pool[counts.start[item] :][: counts.length[item]] for pool in counts.pools)
            if new != list(zip(terms.tolist(), times.tolist(), strict=True)):
                self._edited.setdefault(item, terms.copy())
                items.append(item)
                pairs += new
                lengths.append(len(new))
        if items:
            counts.assign(np.array(items), offsets(np.array(lengths)), *np.array(pairs).reshape(-1, 2).T)
            self._edits += len(items)

    def settle(self, items: int, slow: bool) -> Array:
        """Weigh what was edited, or if `slow` everything under a new IDF; gives the items that changed."""
        self._counts.cover(items)
        self.statistics.cover(len(self._numbers), items)
        if self._edits > (0 if slow else self._fitted_texts):
            self._fit(items)
            self.statistics.begin_bulk()
            self._weigh(np.arange(items), np.arange(len(self._numbers)))
        elif self._edited:
            self._weigh_edited()
        self._edited = {}
        return self.statistics.settle()

    def _words(self, text: str) -> list[str]:
        return _analyzer()(text)

    def _weigh_edited(self) -> None:
        edited = np.array(list(self._edited))
        terms = np.concatenate([self._counts.gather(edited)[1][0], *self._edited.values()])
        self._weigh(edited, np.unique(terms).astype(np.int64))

    def _fit(self, items: int) -> None:
        from scipy.sparse import csr_array
        from sklearn.feature_extraction.text import TfidfTransformer

        bounds, (term, count) = self._counts.gather(np.flatnonzero(self._counts.length[:items]))
        texts, terms = len(bounds) - 1, len(self._numbers) + 1
        self._fitted_texts, self._edits = texts, 0
        if texts and self._bm25:
            having = np.bincount(term, minlength=terms)
            self._idf = np.log1p((texts - having + 0.5) / (having + 0.5))
            self._mean_length = count.sum() / texts
        elif texts:
            self._idf = TfidfTransformer().fit(csr_array((count, term, bounds), (texts, terms))).idf_

    def _weigh(self, items: Array, terms: Array) -> None:
        """Give `items` new vectors. `terms`, ascending, holds all that they have or had."""
        bounds, (term, count) = self._counts.gather(items)
        text = np.repeat(np.arange(len(items)), np.diff(bounds))
        if self._bm25:
            length = np.bincount(text, count)[text] / self._mean_length
            count = count / (count + _SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * length))
        value = count * self._idf.take(term, mode="clip")
        term, text, value = term[value > 0], text[value > 0], value[value > 0]
        value /= np.sqrt(np.bincount(text, value**2))[text]
        new: tuple[Array, ...] = term, items[text].astype(np.uint32), value
        term, item, value = (np.append(*parts) for parts in zip(self._others(items, terms), new, strict=True))
        order = np.argsort(term << 32 | item, kind="stable")  # quick, as the others are in order
        bounds = np.append(np.searchsorted(term[order], terms), len(term))
        vectors = Vectors(bounds, item[order], value[order], np.zeros(len(term), np.int64))
        self.statistics.replace(terms, vectors, np.ones(len(terms)))

    def _others(self, items: Array, terms: Array) -> tuple[Array, Array, Array]:
        """The term, item and value of each entry that these terms have for other items."""
        matrix = self.statistics.matrix
        length = matrix.length[terms]
        item, value = np.empty(length.sum(), np.uint32), np.empty(length.sum())
        copy_runs([matrix.item, matrix.value], matrix.start[terms], [item, value], offsets(length), length)
        other = ~np.isin(item, items)
        return np.repeat(terms, length)[other], item[other], value[other]


class RareWords(Content):
    """The blend's view of the catalogue, which is exact after every edit and bounded in its work.

    An item counts its first few distinct words. A word weighs 1 less for each doubling of the items that
    have it, down to 0. So an edit seldom changes a weight, and the most common words make no pairs.
    """

    def __init__(self) -> None:
        super().__init__("tfidf")
        self._having = np.zeros(0, np.int64)  # by term

    def settle(self, items: int, slow: bool) -> Array:
        counts, terms = self._counts, len(self._numbers)
        counts.cover(items)
        self.statistics.cover(terms, items)
        if self._edited:
            gained = counts.gather(np.array(list(self._edited)))[1][0]
            lost = np.concatenate(list(self._edited.values()))
            before = np.append(self._having, np.zeros(terms - len(self._having), np.int64))
            self._having = before + np.bincount(gained, minlength=terms) - np.bincount(lost, minlength=terms)
            self._idf = _rarity(self._having)
            moved = (self._idf != _rarity(before)) & (before > 0)
            if moved.any():
                bounds, (term, _) = counts.gather(np.arange(items))
                for item in (bounds.searchsorted(np.flatnonzero(moved[term]), "right") - 1).tolist():
                    self._edited.setdefault(item, lost[:0])
            if len(self._edited) > items // 8:
                self.statistics.begin_bulk()
            self._weigh_edited()
            self._edited = {}
        return self.statistics.settle()

    def _words(self, text: str) -> list[str]:
        return list(dict.fromkeys(_WORD.findall(text[:_MOST_CHARACTERS].casefold())))[:_MOST_WORDS]


class ProductTexts:
    """A product's text is its own, or else the first in the alphabet of its variants'. A variant has none."""

    def __init__(self) -> None:
        self._own: dict[int, str] = {}
        self._of_variants: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self._product: dict[int, int] = {}  # by variant

    def update(self, described: Mapping[int, Mapping[str, Any]], products: Array) -> dict[int, str]:
        """Take in items' catalogue fields; gives the texts that may have changed."""
        changed = set(described)
        counted_for = products_of(np.fromiter(described, np.int64, len(described)), products).tolist()
        for (item, fields), product in zip(described.items(), counted_for, strict=True):
            self._own.pop(item, None)
            if item in self._product:
                changed.add(self._product[item])
                del self._of_variants[self._product.pop(item)][item]
            if not (text := _text_of(fields)):
                continue
            if product == item:
                self._own[item] = text
            else:
                changed.add(product)
                self._product[item] = product
                self._of_variants[product][item] = text
        return {
            item: self._own.get(item) or min(self._of_variants.get(item, {}).values(), default="")
            for item in changed
        }


def _rarity(having: Array) -> Array:
    rarity: Array = np.maximum(_COMMON_BITS + 1 - np.frexp(having)[1], 0).astype(np.float64)
    return rarity


def _text_of(fields: Mapping[str, Any]) -> str:
    labels = [*fields.get("categories", ()), *fields.get("tags", ())]
    return " ".join([fields.get("title", ""), *labels, fields.get("text", "")]).strip()


@cache
def _analyzer() -> Callable[[str], list[str]]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    analyzer: Callable[[str], list[str]] = TfidfVectorizer().build_analyzer()
    return analyzer
