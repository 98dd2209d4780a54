"""Makes stores.tar.gz, from made-up events. Run it with streamcf 0.1.0, which writes format 1.

The archive holds a `store` whose writer was killed, its `backup`, and in answers.json what that release
answered once it had taken the waiting posts and finished the erasure.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from streamcf import Engine, Recommender
from streamcf.events.identity import LineIds
from streamcf.events.parse import Records, from_objects, from_records
from streamcf.store import inbox

START = 1_700_000_000
UNTIMED = [{"type": "purchase", "user": "erased-Zq7xK9", "item": "i1"}]


def event(kind, user, second, **fields):
    return {"type": kind, "user": user, "time": START + second, **fields}


def activity(rng, count):
    kinds = rng.choices(["purchase", "rating", "view", "cart"], k=count)
    return [
        event(kind, f"u{rng.randrange(20)}", at, item=f"i{rng.randrange(15)}", value=rng.randint(1, 5))
        for at, kind in enumerate(kinds)
    ]


def fill(store):
    rng = random.Random(0)
    # Rejected payloads are kept no longer than `erase_within`, and the sample's are to last.
    with Engine(store, {"events": {"weights": {"view": 0.3}, "erase_within": "30000d"}}) as engine:
        engine.ingest(activity(rng, 120))
        engine.ingest_batch(LineIds().assign(from_objects(UNTIMED)))
        engine.ingest([{"type": "forget", "user": "erased-Zq7xK9"}])
    engine = Engine(store)
    payloads = [json.dumps(each).encode() for each in activity(rng, 60)] + [b"not JSON"]
    records = Records("events", 0, "events/0", range(61), [(START + 999) * 1000] * 61, payloads)
    engine.ingest_batch(from_records([records]), {"kafka:events/0": {"next": 61}})
    engine.ingest([event("purchase", "u1", 200, item="i2", id="order", value=1)])
    engine.ingest(
        [
            event("purchase", "u1", 201, item="i3", id="order", value=2),
            event("return", "u1", 300, item="i3"),
            event("rating", "u2", 300, item="i14", value=5),
            event("unrate", "u2", 301, item="i14"),
            event("purchase", "guest", 300, item="i4"),
            event("merge", "guest", 301, into="u3"),
            event("trust", "u4", 0, value=2),
            event("endorse", "u4", 0, target="u5", value=3),
            event("purchase", "hidden-Gt5yH2", 300, item="i5"),
            event("forget", "hidden-Gt5yH2", 301),
            event("rating", "u6", 300, item="i6", value="superb"),
            event("item", None, 0, item="i1", title="Mug", categories=["tea"], tags=["new"], price=4.5),
            event("item", None, 1, item="i1", text="Blue"),
            event("item", None, 0, item="i2", available=False),
        ]
    )
    os._exit(0)


def answers(store):
    Engine(store).close()
    with Recommender(store) as shop:
        return {
            "status": {name: shop.status()[name] for name in ("events", "users", "rejected", "positions")},
            "histories": {user: shop.history(user) for user in shop.users()},
            "items": {item: shop.describe(item) for item in shop.items()},
            "lists": {
                model: {item: shop.neighbors(item, model) for item in shop.items()}
                for model in ("activity", "ratings")
            },
            "rejected": [[each.cause, each.payload] for each in shop.rejected()],
        }


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, __file__, folder / "store"], check=True)
        inbox.post(folder / "store", from_objects([event("purchase", "waiting", 400, item="i7")]))
        backup = ["-m", "streamcf", "backup", folder / "backup", "--store", folder / "store"]
        subprocess.run([sys.executable, *backup], check=True)
        copy = shutil.copytree(folder / "store", folder / "copy")
        (folder / "answers.json").write_text(json.dumps(answers(copy)))
        with tarfile.open(Path(__file__).with_name("stores.tar.gz"), "w:gz") as archive:
            for part in ("store", "backup", "answers.json"):
                archive.add(folder / part, part, filter=without_notes)


def without_notes(entry):
    return None if Path(entry.name).name.startswith(("LOG", "writer.txt")) else entry


if __name__ == "__main__":
    fill(sys.argv[1]) if sys.argv[1:] else main()
