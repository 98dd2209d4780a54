"""Imports can be corrected: a store that took one back equals a store that never had it."""

import json
import random
import subprocess
import sys

import pytest

from streamcf import Engine, Recommender
from streamcf.admin.rebuild import Rebuild
from streamcf.admin.verify import verify
from streamcf.events import kinds
from streamcf.store import imports

from streams import START, all_lists, bought, files_with, run

HEADER = "order_id,customer_id,sku,quantity,date,status\n"
COSINE = {"models": {"m": {"values": "count", "score": "sum"}}}


def orders(path, *lines):
    """Each line is an order, a user, an item, a quantity and perhaps a status."""
    rows = [
        f"{order},{user},{item},{count},2026-03-01,{''.join(status)}\n"
        for order, user, item, count, *status in lines
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(HEADER + "".join(rows))
    return path


def state(store):
    with Recommender(store) as shop:
        return (
            {name: shop.status()[name] for name in ("events", "users", "items", "rejected")},
            {user: sorted(map(str, shop.history(user))) for user in shop.users()},
            {item: shop.describe(item) for item in shop.items()},
            all_lists(shop),
            [each.cause for each in shop.rejected()],
        )


def quantities(store, user="u"):
    with Recommender(store) as shop:
        return sorted((event["item"], event["value"]) for event in shop.history(user))


def test_a_later_import_replaces_an_orders_lines_and_takes_back_a_cancelled_order(tmp_path):
    store, lines = (
        tmp_path / "store",
        [(1, "u", "a", 1), (1, "u", "a", 2), (1, "u", "b", 1), (2, "u", "c", 1)],
    )
    first = orders(tmp_path / "first.csv", *lines)
    run("import", first, "--store", store)
    assert "0 new events" in run("import", first, "--store", store)
    run(
        "import",
        orders(tmp_path / "second.csv", lines[0], (1, "u", "a", 5), (2, "u", "c", 1, "cancelled")),
        "--store",
        store,
    )
    assert quantities(store) == [("a", 1), ("a", 5), ("b", 1)]
    assert state(store)[0]["events"] == 3
    run("import", first, "--store", store)
    assert quantities(store) == [("a", 1), ("a", 2), ("b", 1), ("c", 1)]
    assert verify(store).differences == []


def random_file(rng, path):
    kind = rng.choice(["orders", "orders", "ratings", "products"])
    if kind == "orders":
        numbers = rng.sample(range(8), 5)
        status = {order: rng.choice(["paid", "paid", "paid", "cancelled"]) for order in numbers}
        lines = [
            (order, f"u{order % 3}", f"i{rng.randrange(4)}", rng.choice([1, 1, 2, -1, "many"]), status[order])
            for order in numbers * 2
        ]
        return orders(path, *lines, (f"x{path.stem}", path.stem, f"only in {path.stem}", 1, "paid"))
    if kind == "ratings":
        lines = [
            f"u{rng.randrange(3)},i{rng.randrange(4)},{rng.randint(4, 5)},{START + rng.randrange(2)}\n"
            for _ in range(9)
        ]
        path.write_text("user,item,rating,time\n" + "".join(lines))
    else:
        lines = [f"i{item},Mug {rng.randrange(2)},{rng.randint(1, 2)}\n" for item in rng.sample(range(6), 4)]
        path.write_text("sku,name,price\n" + "".join(lines))
    return path


@pytest.mark.parametrize("seed", range(3))
def test_undoing_any_imports_gives_the_store_that_never_had_them(tmp_path, seed):
    rng = random.Random(seed)
    files = [random_file(rng, tmp_path / f"f{number}.csv") for number in range(6)]
    live = [{"type": "item", "item": "i1", "title": "Pot", "time": START}, *bought("u1", "i1", time=START)]

    def filled(name, chosen):
        with Engine(tmp_path / name, COSINE) as engine:
            engine.ingest(live)
            for file in chosen:
                run("import", file, "--store", tmp_path / name)
        return tmp_path / name

    store, left = filled("store", files), list(files)
    with Rebuild(store) as replay:  # what was superseded survives a replay
        replay.switch({})
    for file in rng.sample(files, 3):
        run("undo", files.index(file) + 1, "--store", store)
        left.remove(file)
        assert state(store) == state(filled(f"without {file.stem}", left))
    listed = json.loads(run("imports", "--json", "--store", store))
    assert [
        each["file"].endswith(file.name) and each["undone"] for each, file in zip(listed, files, strict=True)
    ] == [file not in left for file in files]


KILLED = """
import os, signal, sys
from streamcf.cli import main
from streamcf.store.folder import Folder

Folder.point_to = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


def test_a_replacement_is_one_step_even_if_it_is_killed(tmp_path):
    store, clean = tmp_path / "store", tmp_path / "clean"
    other = orders(tmp_path / "other.csv", (9, "u", "z", 1))
    wrong = orders(tmp_path / "monday" / "orders.csv", (1, "u", "wrong", 1), (2, "v", "a", 1))
    right = orders(tmp_path / "tuesday" / "orders.csv", (1, "u", "right", 1), (2, "v", "a", 1))
    for target, file in ((store, wrong), (clean, right)):
        run("import", other, file, "--store", target)
    before, command = state(store), ["import", right, "--replace", "--store", store]
    assert subprocess.run([sys.executable, "-c", KILLED, *command], capture_output=True).returncode == -9
    Engine(store).close()
    assert state(store) == before
    with Engine(store):
        assert "2 new events" in run(*command)
    assert state(store) == state(clean)
    assert not files_with(store, "wrong")


def test_what_an_import_superseded_is_erased_with_its_user(tmp_path):
    store, user = tmp_path / "store", "Zq7xK9mWv3Lp"
    for quantity in (1, 2):
        run("import", orders(tmp_path / "orders.csv", (1, user, "a", quantity)), "--store", store)
    with Recommender(store) as shop:
        assert [event["value"] for event in shop.user_data(user)["superseded"]] == [1]
        run("forget", user, "--store", store)
        assert shop.user_data(user)["superseded"] == []
        run("undo", 2, "--store", store)
        assert shop.users() == [] and not files_with(store, user)


def test_an_import_is_permanent_after_thirty_days(tmp_path, monkeypatch):
    store = tmp_path / "store"
    for quantity in (1, 2):
        run("import", orders(tmp_path / "orders.csv", (1, "u", "a", quantity)), "--store", store)
    assert "no import 3" in run("undo", 3, "--store", store, code=1)
    later = imports.now() + 32 * kinds.DAY
    monkeypatch.setattr(imports, "now", lambda: later)
    assert "over 30 days old" in run("undo", 2, "--store", store, code=1)
    run("compact", "--store", store)
    with Recommender(store) as shop:
        assert (shop.user_data("u")["superseded"], quantities(store)) == ([], [("a", 2)])
