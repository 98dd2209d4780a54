import json

import pytest
from click.testing import CliRunner
from reading import written

import streamcf
from streamcf.cli import main

ORDERS = "customer_id,sku,qty,date\nann,a,1,2025-01-01\nann,a,1,2025-01-01\nann,b,1,2025-01-01\n"


@pytest.fixture
def command(tmp_path):
    def command(*arguments):
        flags = [*map(str, arguments), "--store", str(tmp_path / "store")]
        return CliRunner().invoke(main, flags, catch_exceptions=False)

    return command


def stored(tmp_path):
    with streamcf.Recommender(tmp_path / "store") as shop:
        return shop.status()["events"]


def test_import_prints_its_mapping_and_the_skipped_lines_by_cause(command, tmp_path):
    bad = "bob,a,lots,2025-01-01\nbob,a,\x1b[31m,2025-01-01\nbob,,1,2025-01-01\n"
    printed = " ".join(command("import", written(tmp_path, ORDERS + bad)).stdout.split())
    assert "user <- customer_id" in printed
    assert (
        "2 value must be a number, not 'lots' (first at line 5) 1 item is missing (first at line 7)"
        in printed
    )
    with streamcf.Recommender(tmp_path / "store") as shop:
        assert [result.item for result in shop.similar("a")] == ["b"]
        assert sorted(rejection.offset for rejection in shop.rejected(10)) == [5, 6, 7]


def test_an_ambiguous_second_file_stops_the_command_before_a_store_exists(command, tmp_path):
    ambiguous = written(tmp_path, ORDERS.replace("2025-01-01", "03/04/2025"), "second.csv")
    result = command("import", written(tmp_path, ORDERS), ambiguous)
    assert result.exit_code == 1
    assert "second.csv" in result.stderr and "--date-order" in result.stderr
    assert not (tmp_path / "store").exists()


def test_a_dry_run_shows_events_and_skipped_lines_and_makes_no_store(command, tmp_path):
    path = written(tmp_path, ORDERS + "bob,c,2,2025-01-02\nbob,,1,2025-01-02\n")
    printed = command("import", path, "--dry-run").stdout
    assert '"user": "ann", "item": "b"' in printed and "item is missing" in printed
    report = json.loads(command("import", path, "--dry-run", "--json").stdout)
    assert (report["events"], report["skipped"], len(report["examples"])) == (4, 1, 3)
    assert not (tmp_path / "store").exists()


def test_ratings_off_the_declared_scale_are_reported_as_skipped(command, tmp_path):
    config = written(tmp_path, "[events]\nrating_scale = [1, 5]\n", "shop.toml")
    path = written(tmp_path, "user,item,rating\nann,a,4\nann,b,4006381\n")
    report = json.loads(command("import", path, "--config", config, "--json").stdout)
    assert (report["events"], report["skipped"]) == (1, 1)


def test_a_file_of_which_nothing_can_be_used_fails(command, tmp_path):
    result = command("import", written(tmp_path, "user,item,rating\nann,a,good\n"))
    assert result.exit_code == 1
    assert "line 2: value must be a number" in result.stderr


def test_import_and_then_produce_add_only_what_is_new(command, tmp_path, broker):
    kafka = ["--brokers", broker.address, "--topic", broker.create_topic(partitions=2)]
    command("import", written(tmp_path, ORDERS))
    result = command("produce", written(tmp_path, ORDERS + "bob,a,1,2025-01-02\n"), *kafka, "--json")
    assert json.loads(result.stdout)["events"] == 4
    assert command("run", *kafka, "--until-caught-up").exit_code == 0
    assert stored(tmp_path) == 4


@pytest.mark.parametrize(
    ("names", "events"),
    [
        (["online-retail/online_retail.csv.gz"], [{"purchase": 531_285, "return": 10_624, "item": 3_922}]),
        (
            ["ml-latest-small/ratings.csv", "ml-latest-small/movies.csv"],
            [{"rating": 100_004}, {"item": 9_125}],
        ),
        (
            ["movietweetings/ratings.dat", "movietweetings/movies.dat"],
            [{"rating": 100_000}, {"item": 10_506}],
        ),
        (["shop-formats/shopify-orders-synthetic.csv"], [{"purchase": 249, "merge": 127, "item": 6}]),
    ],
    ids=["online-retail", "movielens", "movietweetings", "shopify"],
)
def test_public_files_need_no_flags_and_add_nothing_the_second_time(
    command, tmp_path, shared_data, names, events
):
    paths = [shared_data / name for name in names]
    first, second = (json.loads(command("import", *paths, "--json").stdout) for _ in range(2))
    total = sum(sum(counts.values()) for counts in events)
    assert [file["events"] for file in first["files"]] == events
    assert (first["skipped"], first["applied"], second["applied"], stored(tmp_path)) == (0, total, 0, total)
