"""Seeded random event streams, and ways to deliver and compare them."""

import subprocess
from contextlib import contextmanager, suppress

import pytest
from click.testing import CliRunner

from streamcf import Engine, Recommender
from streamcf.cli import main

import brute

START = 1_700_000_000
MIX = {
    "rating": 30, "unrate": 3, "purchase": 30, "cart": 5, "view": 10, "return": 6,
    "trust": 1, "forget": 0.5, "merge": 0.8, "version": 4,
}  # fmt: skip


def random_events(rng, count=600, users=50, items=60, mix=MIX):
    """Events of every kind over skewed items, each with an id; some are later versions of others."""
    names = [f"i{number}" for number in range(items)]
    rng.shuffle(names)
    popularity = [1 / (rank + 3) for rank in range(items)]
    events = []
    for number, kind in enumerate(rng.choices(list(mix), list(mix.values()), k=count)):
        user = f"u{rng.randrange(users)}"
        event = {"type": kind, "user": user, "id": f"e{number}", "time": START + rng.randrange(200) * 3600}
        past = rng.choice([each for each in events if "item" in each][-50:] or [None])
        if kind == "version":
            if not past or past["type"] == "unrate":
                continue
            event = past | {
                "time": past["time"] + number + 1,
                "value": rng.randrange(4) or int(past["type"] == "rating"),  # no rating is below 1
                "item": rng.choice(names),
            }
        elif kind == "merge":
            event |= {
                "into": f"u{(int(user[1:]) + rng.randrange(1, users)) % users}",
                "time": event["time"] + number,
            }
        elif kind == "trust":
            event["value"] = rng.choice([0, 0.3, 2, 7.1])
        elif kind != "forget":
            event["item"] = rng.choices(names, popularity)[0]
            if past and (kind in ("return", "unrate") or rng.random() < 0.15):
                event |= {"user": past["user"], "item": past["item"]}
            if kind != "unrate":
                event["value"] = (
                    rng.choice([1, 2, 3, 3.5, 4, 4.3, 5]) if kind == "rating" else rng.randint(1, 3)
                )
        events.append(event)
    return events


def deliveries(rng, events):
    """The events shuffled, some twice: one large batch, then small ones, which mend the lists."""
    pending = events + rng.sample(events, len(events) // 10)
    rng.shuffle(pending)
    size = len(pending) * 2 // 3
    while pending:
        yield pending[:size]
        pending, size = pending[size:], rng.choice([1, 1, 2, 5, 12])


def check_along_the_way(store, config, rng, events, check):
    """Deliver the events, compacting at random points, and `check(shop, events so far)` now and then."""
    seen = []
    with Engine(store, config) as engine, Recommender(store) as shop:
        for batch in deliveries(rng, events):
            engine.ingest(batch)
            seen += batch
            step = rng.choices([None, engine.refresh, engine.compact], [1, 2, 3])[0]
            if step:
                step()
            if step == engine.compact and rng.random() < 0.15:
                check(shop, seen)
        engine.compact()
        check(shop, events)


def assert_same(found, expected, about=""):
    assert [item for item, _ in found] == [item for item, _ in expected], about
    assert [weight for _, weight in found] == pytest.approx([weight for _, weight in expected], abs=1e-6), (
        about
    )


def assert_cosine_lists(shop, events, model, values, neighbors):
    truth = brute.Shop(events, values)
    expected = brute.lists(
        list(truth.columns), lambda a, b: truth.cosine(a, b, values == "item-centered"), neighbors
    )
    for item in shop.items():
        assert_same(shop.neighbors(item, model), expected.get(item, []), f"{model}: {item}")


def all_lists(shop):
    """Every model's lists, rounded, to compare stores."""
    return {
        (model, item): [(other, round(weight, 5)) for other, weight in shop.neighbors(item, model)]
        for model in shop.config.active_models
        for item in shop.items()
    }


def bought(user, *items, **fields):
    return [{"type": "purchase", "user": user, "item": item, **fields} for item in items]


def files_with(folder, trace):
    """The files under a folder that hold some text or bytes."""
    trace, found = trace.encode() if isinstance(trace, str) else trace, []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            if trace in path.read_bytes():
                found.append(path)
    return found


def run(*arguments, code=0):
    """What a command prints."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@contextmanager
def small_disk(folder, size="8m"):
    """Mount a file system on a folder. Gives a function that mounts it again with other options."""
    folder.mkdir(exist_ok=True)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
