"""The default ranking against simple rules and other libraries, trained on the first 90% of each set.

    python -m benchmarks.ranking [SET...]

There are two tests a set. "period" asks once for all later new items of each returning user. "stream" asks
for the new items of a basket just before it is learned. The rules are always fresh, and the libraries are
refitted four times and asked both with the whole history and with the last basket alone.
`--earlier` leaves the reported test events out altogether: choose settings with it.
"""

import argparse
import warnings
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import datasets, rivals
from streamcf.config import Config
from streamcf.evaluation import EventLog, Method
from streamcf.evaluation.baselines import RANKERS, Baselines
from streamcf.evaluation.cases import Case
from streamcf.evaluation.evaluate import Exam, order_quality
from streamcf.evaluation.orders import OrderExam
from streamcf.evaluation.replay import Replay
from streamcf.events import kinds
from streamcf.events.tables import from_frame

OURS, TOP, LEAST_CASES, REFITS = "streamcf", 10, 100, 4
RULES = {"bestsellers": (RANKERS[0], 7), "trending 7d": (RANKERS[1], 7), "trending 1d": (RANKERS[1], 1)}

Figures = dict[tuple[str, str], float]  # NDCG by test and ranker


class Tests:
    def __init__(self, name: str, earlier: bool, baskets: int) -> None:
        frames = datasets.with_catalogue(datasets.PUBLIC[name](), name)
        log = EventLog.in_time_order(map(from_frame, frames))
        self.exam = Exam(log, Method(cases=0), Config())
        if earlier:
            self.exam = Exam(log.head(self.exam.start), Method(cases=0), Config())
        self.log, self.liked = self.exam.log, self.exam.liked
        tests = {
            "period": self.exam.cases,
            "stream": Exam(self.log, Method("stream", cases=baskets), Config()).cases,
        }
        self.cases = {test: cases for test, cases in tests.items() if len(cases) >= LEAST_CASES}

    def ours(self) -> Figures:
        """Through a real engine, which fits itself at its first compaction."""
        replay, orders = Replay(self.log, self.liked), OrderExam(self.log, self.exam.start, 0, 0)
        answers = {
            test: replay.rank(cases, ["activity"], TOP)["activity"] for test, cases in self.cases.items()
        }
        completions = replay.complete(orders.cases, self.exam.start, ["activity"], TOP)
        replay.run({"models": {"activity": {}}})
        found = {(test, OURS): self._ndcg(test, each.items) for test, each in answers.items()}
        for question, quality in order_quality(orders, completions, TOP).items():
            if quality.cases >= LEAST_CASES:
                found |= {
                    (question, name.replace("activity", OURS)): each.value
                    for name, each in quality.ndcg.items()
                }
        return found

    def rules(self) -> Figures:
        found = {}
        for test, cases in self.cases.items():
            for name, (ranker, days) in RULES.items():
                baselines, answers = Baselines(self.log, self.liked, days * kinds.DAY), []
                for case in cases:
                    baselines.learn(case.known)
                    answers.append(baselines.recommend(ranker, self.log.seen(case.user, case.moment), TOP))
                found[test, name] = self._ndcg(test, answers)
        return found

    def libraries(self, fits: Mapping[str, Callable[[sparse.csr_matrix], rivals.Scores]]) -> Figures:
        """As in streamcf, popular items fill a list that would be short."""
        log, answers = self.log, {}
        cuts = log.rows_before(
            log.events.time[np.linspace(self.exam.start, len(log), REFITS + 1)[:-1].astype(int)]
        )
        for begin, end in zip(cuts, [*cuts[1:], len(log)], strict=True):
            rows, shape = (
                np.flatnonzero(self.liked[:begin]),
                (len(log.events.user.names), len(log.events.item.names)),
            )
            taken = (
                sparse.csr_matrix((np.ones(len(rows)), (log.user[rows], log.item[rows])), shape) > 0
            ).astype(np.float32)
            fill = 1e-12 * taken.getnnz(axis=0)
            for name, fit in fits.items():
                scores_of = fit(taken)
                for test, cases in self.cases.items():
                    for case in (case for case in cases if begin <= case.known < end):
                        for way, items in self._histories(case).items():
                            scores = scores_of(items) + fill
                            scores[log.seen(case.user, case.moment)] = -np.inf
                            top = np.argpartition(-scores, TOP)[:TOP]
                            answers.setdefault((test, f"{name}, {way}"), []).append(
                                top[np.argsort(-scores[top])]
                            )
        return {(test, name): self._ndcg(test, lists) for (test, name), lists in answers.items()}

    def _histories(self, case: Case) -> dict[str, np.ndarray]:
        rows = self.log.rows_of(case.user, case.moment)
        rows = rows[self.liked[rows]]
        times = self.log.events.time[rows]
        last = rows[times == times.max(initial=kinds.NO_TIME)]
        return {"history": np.unique(self.log.item[rows]), "last basket": np.unique(self.log.item[last])}

    def _ndcg(self, test: str, answers: list[np.ndarray]) -> float:
        return float(self.exam.accuracies(self.cases[test], answers)[0].mean())


def report(figures: Mapping[str, Figures]) -> str:
    """For each test, ours against the best baseline, and the other libraries beside them."""
    rows = {}
    for name, found in figures.items():
        for test, each in pd.Series(found).groupby(level=0):
            each = each.droplevel(0)
            others = {other: each.filter(like=f"{other},") for other in rivals.OTHERS}
            baselines = each.drop([OURS, *(label for some in others.values() for label in some.index)])
            best = {
                "best baseline": baselines.idxmax(),
                "its NDCG": baselines.max(),
                "ratio": each[OURS] / baselines.max(),
            }
            rows[name, test] = (
                {OURS: each[OURS]} | best | {other: some.max() for other, some in others.items()}
            )
    table = pd.DataFrame.from_dict(rows, orient="index")
    new = table.index.get_level_values(1).isin(["period", "stream"])
    return "\n".join(
        f"{part.round(4).to_string()}\n"
        f"geometric mean {np.exp(np.log(part.ratio).mean()):.3f}, least {part.ratio.min():.3f}\n"
        for part in (table[new], table[~new].dropna(axis=1))
        if len(part)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(datasets.PUBLIC))
    parser.add_argument("--earlier", action="store_true")
    parser.add_argument("--baskets", type=int, default=2_000, help="how many the stream test draws")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the libraries' advice on threads and matrix formats
    figures = {}
    for name in arguments.sets or datasets.PUBLIC:
        tests = Tests(name, arguments.earlier, arguments.baskets)
        figures[name] = tests.ours() | tests.rules() | tests.libraries(rivals.BASELINES | rivals.OTHERS)
    print(report(figures))


if __name__ == "__main__":
    main()
