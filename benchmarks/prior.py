"""Fits the weights that a new shop starts from, and writes them to streamcf/ranking/prior.json.

    python -m benchmarks.prior

Every public set counts equally. Each is used twice, with the first 90% of its events and as a young shop.
"""

import json
from importlib.resources import files
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import datasets
from streamcf.config.models import BUILT_IN_MODELS
from streamcf.events.tables import from_frame
from streamcf.ranking.examples import Example, examples_of
from streamcf.ranking.fit import STIFFNESS
from streamcf.ranking.record import QUESTIONS
from streamcf.ranking.signals import SIGNALS
from streamcf.ranking.softmax import Examples, minimise
from streamcf.store.folder import Folder
from streamcf.writer.fitting import sample_of
from streamcf.writer.writer import Writer

YOUNG = 6_000  # events
EXAMPLES_PER_SET = 300  # what a set counts for, against the pull towards 0


def examples(events: pd.DataFrame, name: str) -> list[Example]:
    with TemporaryDirectory() as store:
        writer = Writer(Folder(store), {"models": {"plain": {"neighbors": 1}}})
        for frame in datasets.with_catalogue(events, name):
            writer.ingest(from_frame(frame))
        writer.compact(slow=False)
        sample = sample_of(writer.live)
        writer.close()
    return list(examples_of(sample, BUILT_IN_MODELS["activity"], 0))


def shops(name: str) -> list[list[Example]]:
    events = datasets.PUBLIC[name]()
    events = events[: int(0.9 * len(events))]
    users = pd.Series(events.user.unique()).sample(frac=max(YOUNG / len(events), 0.1), random_state=0)
    return [examples(each, name) for each in (events, events[events.user.isin(users)][:YOUNG])]


def prior_of(found: list[list[Example]], question: str) -> np.ndarray:
    asked = [[each for each in shop if each.case.question == question] for shop in found]
    parts = [Examples(each[:: 1 + len(each) // 2_500]) for each in asked]
    shares = [(each, min(EXAMPLES_PER_SET / each.count, 1.0)) for each in parts if each.count]
    weights = minimise(shares, np.zeros(STIFFNESS.shape), STIFFNESS)
    return np.mean([each.centred(weights) for each, _ in shares], axis=0)


def write(found: list[list[Example]]) -> None:
    blocks = []
    for question in QUESTIONS:
        rows = zip(SIGNALS, (prior_of(found, question).T.round(3) + 0.0).tolist(), strict=True)
        lines = ",\n".join(f"    {json.dumps(signal)}: {row}" for signal, row in rows if any(row))
        blocks.append(f"  {json.dumps(question)}: {{\n{lines}\n  }}")
    (files("streamcf.ranking") / "prior.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n")


if __name__ == "__main__":
    write([shop for name in datasets.PUBLIC for shop in shops(name)])
