"""Once the kernels are compiled, nothing that a shop does compiles another."""

import os
import subprocess
import sys

from streamcf.kernels import precompile

from streams import run

A_SHOP = """
import random, sys
from numba.core import event
from streamcf import Engine, Recommender
from streamcf.http.queries import warm_up
from streams import random_events

models = {"activity": {}, "ratings": {"signal": "ratings"}, "learned": {"similarity": "learned"}}
events = random_events(random.Random(0), 3_000, users=200)
with event.install_recorder("numba:compile") as recorded:
    with Engine(sys.argv[1], {"models": models}) as engine, Recommender(sys.argv[1]) as shop:
        for batch in (events[:2_900], *([each] for each in events[2_900:2_930]), events):
            engine.ingest(batch)
            engine.compact()
        warm_up(shop)
        for user in shop.users()[:40]:
            for model in models:
                shop.recommend(user, model=model, explain=True, diversity=0.3)
        shop.audience(shop.items()[0])
print(*sorted({each.data["dispatcher"].py_func.__name__ for _, each in recorded.buffer}))
"""


def test_no_kernel_compiles_after_the_compile_command(tmp_path):
    run("compile")
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    shop = subprocess.run(
        [sys.executable, "-c", A_SHOP, tmp_path], env=os.environ | paths, capture_output=True, text=True
    )
    assert (shop.returncode, shop.stdout.split()) == (0, []), shop.stderr


def test_help_does_not_wait_for_the_kernels(monkeypatch):
    monkeypatch.setattr("streamcf.kernels.precompile.compile_kernels", lambda: sys.exit("compiling"))
    run("import", "--help")
    assert "compiling" in run("compact", "--store", "unused", code=1)


def test_commands_go_on_if_compiling_ahead_fails(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(precompile, "_fingerprint", lambda: "of other code")
    monkeypatch.setattr(precompile, "STAGES", (("no_such_part",),))
    monkeypatch.setattr(precompile, "compile_kernels", precompile.compile_kernels.__wrapped__)
    (tmp_path / "orders.csv").write_text("user,item\nann,tea\n")
    assert "1 new event" in run("import", tmp_path / "orders.csv", "--store", tmp_path / "store")
    assert "were not compiled" in run("compile", code=1)
    assert "no_such_part" in caplog.text
