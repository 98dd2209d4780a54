"""Rating predictions against other libraries, and lists without useful times. See also `benchmarks.ranking`.

    python -m benchmarks.quality ratings [SET...]    RMSE on a random 80/20 split
    python -m benchmarks.quality timeless [SET...]   blend against sum where the times say nothing

`--earlier` leaves the reported test events out altogether: choose settings with it.
"""

import argparse
import re
import warnings
from collections.abc import Iterator

import msgspec
import numpy as np
import pandas as pd

from benchmarks import datasets, rivals
from streamcf.config import Config
from streamcf.evaluation import EventLog, Method, evaluate
from streamcf.evaluation.evaluate import Exam, rating_quality
from streamcf.evaluation.metrics import Estimate
from streamcf.events import kinds
from streamcf.events.tables import from_frame

Figures = Iterator[tuple[str, Estimate]]

SETS = datasets.PUBLIC | {"click-sessions": datasets.click_sessions}
DEFAULT, SUM = "streamcf default", "streamcf sum"
MODELS = {"sum": {"values": "binary", "similarity": "cosine", "score": "sum"}}  # beside the default


def log_of(events: pd.DataFrame, method: Method, earlier: bool) -> EventLog:
    log = EventLog.in_time_order([from_frame(events)])
    if not earlier:
        return log
    exam = Exam(log, method, Config())
    return exam.log.head(exam.start)


def ours(log: EventLog, method: Method) -> dict[str, Estimate]:
    models = {"default": Config().active_models["activity"]} | MODELS
    ranking = evaluate(log, {"models": msgspec.to_builtins(models)}, method).ranking
    return {f"streamcf {name}" if name in models else name: each.ndcg for name, each in ranking.items()}


def ratings(events: pd.DataFrame, earlier: bool, wanted: str) -> Figures:
    method = Method(split="random", train=0.8, cases=0)
    log = log_of(events, method, earlier)
    found = evaluate(log, None, method, ["ratings"]).ratings
    yield from ((DEFAULT if name == "ratings" else name, each.rmse) for name, each in found.items())
    exam = Exam(log, method, Config())
    frame = pd.DataFrame(
        {"user_id": exam.log.user, "item_id": exam.log.item, "rating": exam.log.events.value}
    )
    train = frame[: exam.start][exam.log.events.kind[: exam.start] == kinds.RATING]
    test = frame.iloc[exam.ratings.rows]
    for name, predict in rivals.PREDICTORS.items():
        if re.search(wanted, name):
            yield name, rating_quality(exam.errors(predict(train, test)), test.user_id.to_numpy()).rmse


def timeless(events: pd.DataFrame, earlier: bool, _: str) -> Figures:
    """The test events are drawn at random, after the times have been made useless in each of three ways."""
    random, method = np.random.default_rng(0), Method(split="random", cases=3_000)
    users = pd.factorize(events.user)[0]
    by_user = events.iloc[np.argsort(random.permutation(users.max() + 1)[users], kind="stable")]
    spoiled = {
        "equal": events.assign(time=events.time.iloc[0]),
        "shuffled": events.assign(time=random.permutation(events.time.to_numpy())),
        "by user": by_user.assign(time=1e9 + np.arange(len(events))),
    }
    for way, each in spoiled.items():
        found = ours(log_of(each, method, earlier), method)
        yield from ((f"{way}: {name}", found[name]) for name in (DEFAULT, SUM))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    tasks = {"ratings": ratings, "timeless": timeless}
    parser.add_argument("task", choices=tasks)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--earlier", action="store_true")
    parser.add_argument("--rivals", default="", metavar="PATTERN", help="only those whose names match")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the libraries' advice on threads and matrix formats
    usual = (
        ["ml-latest-small", "movietweetings"] if arguments.task == "ratings" else list(datasets.PUBLIC)[:4]
    )
    for name in arguments.sets or usual:
        print(name)
        for label, each in tasks[arguments.task](SETS[name](), arguments.earlier, arguments.rivals):
            print(f"  {label:<40}{each.value:.4f}  ({each.low:.4f} to {each.high:.4f})", flush=True)


if __name__ == "__main__":
    main()
