"""Importing a CSV file, lists included: one whole command against one whole script."""

import subprocess
import sys

import pyarrow as pa
from pyarrow import csv

from benchmarks.speed.measure import SETS, STREAMCF, THREADS, M, Row, cosine_flags, faster, scratch, timed
from streamcf.config import EventsConfig

PEER = f"""
import sys, warnings
import numpy as np, pandas as pd
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

warnings.simplefilter("ignore")
lines = pd.read_csv(sys.argv[1])
pairs = pd.factorize(lines.user_id)[0], pd.factorize(lines.item_id)[0]
matrix = (sparse.csr_matrix((lines.quantity, pairs)) > 0).astype(np.float32)
matrix = matrix[np.diff(matrix.indptr) <= {EventsConfig().max_user_items}]
CosineRecommender(K={M + 1}, num_threads={THREADS}).fit(matrix, show_progress=False)
"""


def importing(name: str) -> list[Row]:
    events = SETS[name]()
    quantity = events.value.where(events.type != "return", -events.value).astype(int)
    table = pa.table(
        {"user_id": events.user, "item_id": events["item"], "quantity": quantity, "timestamp": events.time}
    )
    with scratch() as folder:
        for file, part in (("small.csv", table[:100_000]), ("events.csv", table)):
            csv.write_csv(part, folder / file, csv.WriteOptions(quoting_style="none"))
        del events, table, part

        def ours(file: str) -> None:
            command = [
                *STREAMCF,
                "import",
                folder / file,
                "--store",
                folder / f"{file}.store",
                *cosine_flags(folder),
            ]
            subprocess.run(command, check=True, capture_output=True)

        ours("small.csv")
        mine = timed(lambda: ours("events.csv"))
        theirs = timed(
            lambda: subprocess.run([sys.executable, "-c", PEER, folder / "events.csv"], check=True)
        )
    return [faster("`import` of a CSV file, binary cosine", name, mine, "pandas and implicit", theirs)]
