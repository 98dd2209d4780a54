import random
from datetime import datetime, timedelta

import pytest
from reading import fields, read, written

from streamcf import InputError
from streamcf.files import EventFile


def with_times(*times):
    return "user;item;date\n" + "".join(f"u;i;{time}\n" for time in times)


def with_quantities(*quantities, separator=";"):
    return "user;item;qty\n".replace(";", separator) + "".join(
        f'u{separator}i{separator}"{each}"\n' for each in quantities
    )


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-14T21:05:00Z",
        "2025-03-14 21:05",
        "2025-03-14 16:05:00 -0500",
        "2025-03-15T02:35:00.000000000+05:30",
        "2025-03-14 21:05:00 UTC",
        "2025/3/14 21:05",
        "14/03/2025 21:05",
        "3/14/25 9:05 PM",
        "14-Mar-2025 21:05:00",
        "March 14, 2025 at 9:05 pm",
        "Fri, 14 Mar 2025 21:05:00 GMT",
        "20250314210500",
        "20250314T210500Z",
        "1741986300",
        "1741986300000",
        "1741986300000000",
        "45730,878472",
    ],
)
def test_spellings_of_a_time_agree(tmp_path, spelling):
    assert fields(tmp_path, with_times(spelling), "time") == ["2025-03-14T21:05:00Z"]


@pytest.mark.parametrize(
    "pattern", ["%d.%m.%Y %H:%M:%S.%f", "%m/%d/%Y %I:%M:%S.%f %p", "%d %B %Y, %H:%M:%S,%f"]
)
def test_random_times_survive_being_spelled(tmp_path, pattern):
    rng = random.Random(1)
    times = [datetime(2020, 1, 1) + timedelta(seconds=rng.random() * 1e8) for _ in range(300)]
    found = fields(tmp_path, with_times(*(time.strftime(pattern) for time in times)), "time")
    assert found == [time.isoformat() + "Z" for time in times]


def test_a_date_and_a_time_in_two_columns_are_joined(tmp_path):
    assert fields(tmp_path, "user,item,Date,Time\nu,i,14/03/2025,9:05\n", "time") == ["2025-03-14T09:05:00Z"]


def test_a_date_order_that_nothing_settles_stops_the_file_on_opening(tmp_path):
    text = with_times("03/04/2026", "05/05/2026")
    with pytest.raises(InputError, match=r"'03/04/2026'.*--date-order"):
        EventFile(written(tmp_path, text))
    assert fields(tmp_path, text, "time", date_order="dmy")[0] == "2026-04-03T00:00:00Z"
    assert fields(tmp_path, text, "time", date_order="mdy")[0] == "2026-03-04T00:00:00Z"


@pytest.mark.parametrize(("last", "day"), [("13/04/2026", "2026-04-03"), ("04/13/2026", "2026-03-04")])
def test_the_last_line_settles_the_date_order_of_the_first(tmp_path, last, day):
    assert fields(tmp_path, with_times(*["03/04/2026"] * 3000, last), "time")[0].startswith(day)


def test_dates_in_both_orders_stop_the_file(tmp_path):
    with pytest.raises(InputError, match="'13/04/2026' has the day first but '04/13/2026'"):
        read(written(tmp_path, with_times("13/04/2026", "04/13/2026")))


@pytest.mark.parametrize(
    "time", ["", "soon", "March 2025", "31/02/2025", "2025-03-14 9:05 EST", "2999-01-01", "9e99"]
)
def test_a_line_with_an_unusable_time_is_skipped(tmp_path, time):
    events, [(line, cause)] = read(written(tmp_path, with_times("2025-03-14", time)))
    assert (len(events), line) == (1, 3)
    assert cause.startswith("time")


@pytest.mark.parametrize(
    ("quantities", "first"),
    [(["1.234", "2,5"], 1234), (["1.234", "2.5"], 1.234), (["1,234", "2.5"], 1234), (["1 234,5"], 1234.5)],
)
@pytest.mark.parametrize("separator", [";", ","])
def test_other_numbers_settle_the_decimal_mark(tmp_path, quantities, first, separator):
    assert fields(tmp_path, with_quantities(*quantities, separator=separator), "value")[0] == first


def test_a_mark_that_nothing_settles_stops_the_file(tmp_path):
    with pytest.raises(InputError, match=r"'1\.234'.*--decimal"):
        read(written(tmp_path, with_quantities("1.234", "2")))
    assert fields(tmp_path, with_quantities("1.234"), "value", decimal=",") == [1234]
    assert fields(tmp_path, with_quantities("1.234", separator=","), "value") == [1.234]


def test_every_spelling_of_a_negative_quantity_is_a_return(tmp_path):
    text = with_quantities("-2", "\u22122", "(2)", "2-")
    assert fields(tmp_path, text, "type", "value") == [("return", 2)] * 4


def test_ids_lose_the_point_that_pandas_adds_unless_points_matter_in_the_column(tmp_path):
    text = "user,item\n17850.0,1.0\n 007 ,1.5\n"
    assert fields(tmp_path, text, "user", "item") == [("17850", "1.0"), ("007", "1.5")]


def test_an_id_that_a_spreadsheet_rounded_is_skipped(tmp_path):
    events, [(line, cause)] = read(written(tmp_path, "user,ean\nu,4.00638E+12\nu,4006381333931\n"))
    assert (len(events), line) == (1, 2)
    assert "lost digits" in cause


def test_dates_that_seem_to_start_with_a_short_year_are_not_taken_for_day_first(tmp_path):
    text = "user,item,date\n" + "".join(f"u,a,25-03-{day:02}\n" for day in (2, 9, 16))
    with pytest.raises(InputError, match=r"'25-03-02' may have the year first.*--date-order ymd"):
        fields(tmp_path, text, "time")
    assert fields(tmp_path, text, "time", date_order="ymd")[0] == "2025-03-02T00:00:00Z"
