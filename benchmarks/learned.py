"""`similarity = "learned"` against dense EASE, and the cost of its build.

python -m benchmarks.learned quality [SET...]   NDCG@10 on the last tenth; lambda comes from the ninth
python -m benchmarks.learned build [SET]        the time of a build and of refreshes, and the peak memory
"""

import resource
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

from benchmarks import datasets, rivals
from streamcf import Engine
from streamcf.config import parse_config
from streamcf.evaluation import metrics
from streamcf.evaluation.baselines import RANKERS, Baselines
from streamcf.evaluation.evaluate import Exam, Method, users_of
from streamcf.evaluation.log import EventLog
from streamcf.evaluation.replay import Replay
from streamcf.events import kinds
from streamcf.events.tables import from_frame

MODELS = {name: {"values": "binary", "similarity": name, "score": "sum"} for name in ("learned", "cosine")}
LAMBDAS = (30, 100, 300, 1_000, 3_000)


def ease_answers(exam, penalty):
    """Like the product, it nets out returns, and fills an answer from the trending list if it runs short."""
    log, known = exam.log, slice(exam.start)
    events, shape = log.events, (len(log.events.user.names), len(log.events.item.names))
    amount = np.where(events.kind == kinds.RATING, 1, events.value)
    amount = np.where(events.kind == kinds.RETURN, -amount, amount * exam.liked)
    taken = scipy.sparse.csr_matrix((amount[known], (log.user[known], log.item[known])), shape) > 0
    items = np.flatnonzero(taken.getnnz(axis=0))
    baselines = Baselines(log, exam.liked)
    baselines.learn(exam.start)
    taken = taken[:, items].astype(np.float32)
    scores, answers = rivals.ease(taken, penalty, len(items)), []
    for case in exam.cases:
        row, seen = scores(taken[case.user].indices), log.seen(case.user, case.moment)
        candidates = np.flatnonzero((row > 1e-9) & ~np.isin(items, seen))
        top = items[candidates[np.argsort(-row[candidates], kind="stable")[:10]]]
        answers.append(np.append(top, baselines.recommend(RANKERS[1], np.append(seen, top), 10 - len(top))))
    return answers


def quality(name):
    settings = parse_config({"models": MODELS})
    exam = Exam(EventLog.in_time_order([from_frame(datasets.PUBLIC[name]())]), Method(cases=0), settings)
    earlier = Exam(exam.log.head(exam.start), Method(train=8 / 9, cases=0), settings)
    penalty = max(
        LAMBDAS, key=lambda each: earlier.accuracies(earlier.cases, ease_answers(earlier, each))[0].mean()
    )
    ease = exam.accuracies(exam.cases, ease_answers(exam, penalty))[0]
    print(f"{name}: {len(exam.cases)} users; EASE {ease.mean():.4f} at lambda {penalty}")
    replay = Replay(exam.log, exam.liked)
    answers = replay.rank(exam.cases, list(MODELS), 10)
    replay.run({"models": MODELS})
    for model, answer in answers.items():
        ndcg = exam.accuracies(exam.cases, answer.items)[0]
        gain = metrics.mean(ndcg - ease, users_of(exam.cases), least=-1)
        print(
            f"  {model} {ndcg.mean():.4f}, {ndcg.mean() / ease.mean():.1%} of EASE;"
            f" the difference is {gain.low:+.4f} to {gain.high:+.4f} (95%)",
            flush=True,
        )


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def build(name):
    frame = (datasets.PUBLIC | datasets.GENERATED)[name]()
    print(f"peak memory of loading the data: {peak_gb():.2f} GB")
    with TemporaryDirectory() as store, Engine(store, {"models": {"m": MODELS["learned"]}}) as engine:
        for label, events, compact in (
            ("build", frame[:-2_000], engine.compact),
            ("1,000 events, periodic compaction", frame[-2_000:-1_000], engine.refresh),
            ("1,000 more, slow refresh", frame[-1_000:], engine.compact),
        ):
            engine.ingest(events)
            began, spent = time.perf_counter(), time.process_time()
            compact()
            print(f"{label}: {time.perf_counter() - began:.2f} s, {time.process_time() - spent:.2f} s of CPU")
    print(f"peak memory, the data included: {peak_gb():.2f} GB")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["quality", *names]:
            with threadpool_limits(1):
                for name in names or ("online-retail", "ml-latest-small", "movietweetings"):
                    quality(name)
        case ["build", *names]:
            build(*names or ["complete-journey"])
        case _:
            sys.exit(__doc__)
