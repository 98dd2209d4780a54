"""Each query through Python, HTTP and the command line: `python -m benchmarks.speed.interfaces [SET]`."""

import http.client
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pandas as pd

from benchmarks.speed.building import ingest_all
from benchmarks.speed.measure import SETS, STREAMCF, duration, scratch, timed
from benchmarks.speed.serving import get, server
from streamcf import Engine, Recommender

ASKED, SLOW_ASKED, PAGE = 100, 3, 200


class Question(NamedTuple):
    """One query as each interface spells it. Some have no command."""

    python: Callable[[Recommender], object]
    path: str
    parameters: dict
    command: list | None


def questions(user: str, item: str, page: list[str]) -> dict[str, Question]:
    def named(name: str, *arguments: str, command: bool = True, **parameters) -> Question:
        return Question(
            lambda shop: getattr(shop, name.replace("-", "_"))(*arguments),
            name,
            parameters,
            [name, *arguments] if command else None,
        )

    of_user = ["recommend", "--user", user]
    return {
        "recommend": Question(lambda shop: shop.recommend(user), "recommend", {"user": user}, of_user),
        "recommend, cart": Question(
            lambda shop: shop.recommend(user, [item]),
            "recommend",
            {"user": user, "item": item},
            [*of_user, "--item", item],
        ),
        "similar": named("similar", item, item=item),
        "bought_together": named("bought-together", item, item=item),
        "buy_again": named("buy-again", user, user=user),
        f"rank, {PAGE} items": Question(
            lambda shop: shop.rank(page, user),
            "rank",
            {"user": user, "item": page},
            ["rank", *page, "--user", user],
        ),
        "recently_viewed": named("recently-viewed", user, user=user),
        "bestsellers": named("bestsellers"),
        "predict": named("predict", user, item, user=user, item=item),
        "history": named("history", user, command=False, user=user),
        "search": named("search", item[:4], command=False, q=item[:4]),
        "user_data": named("user-data", user, user=user),
        "audience": named("audience", item, item=item),
        "status": named("status"),
    }


def measure(store: Path, events: pd.DataFrame) -> None:
    """Users and items are drawn by their activity. The first pass over them is cold, and the second warm."""
    lines = events[["user", "item"]].sample(ASKED, random_state=0).astype(str)
    page = events["item"].drop_duplicates().sample(PAGE, random_state=0).astype(str).tolist()
    asked = [questions(user, item, page) for user, item in lines.itertuples(index=False)]
    print("| Query | Python, cold | Python, warm | HTTP, warm | Command |\n|---|---|---|---|---|")
    with server("serve", "--store", store) as (port, _):
        for name in asked[0]:
            some = [each[name] for each in asked[: SLOW_ASKED if name == "audience" else ASKED]]
            connection = http.client.HTTPConnection("127.0.0.1", port)
            with Recommender(store) as shop:
                cold, warm = (median(timed(partial(each.python, shop)) for each in some) for _ in range(2))
            _, served = (median(timed(partial(_get, connection, each)) for each in some) for _ in range(2))
            command = some[0].command and min(timed(partial(_run, store, each)) for each in some[:2])
            figures = [duration(each) if each else "" for each in (cold, warm, served, command)]
            print(f"| {' | '.join([name, *figures])} |", flush=True)


def _get(connection: http.client.HTTPConnection, question: Question) -> None:
    get(connection, f"/v1/{question.path}", question.parameters)


def _run(store: Path, question: Question) -> None:
    subprocess.run([*STREAMCF, *question.command, "--store", store], check=True, capture_output=True)


def main(name: str = "Complete Journey") -> None:
    events = SETS[name]()
    with scratch() as store:
        with Engine(store) as engine:
            ingest_all(engine, events)
        measure(store, events)


if __name__ == "__main__":
    main(*sys.argv[1:])
