import gzip
import json
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import fields, read, written

from streamcf import InputError
from streamcf.files import EventFile, ReadOptions, delimited, read_events, source

HEADER = ["InvoiceNo", "StockCode", "Description", "Quantity", "InvoiceDate", "UnitPrice", "CustomerID"]
ROWS = [
    ["51", "0071", "Café tin, large", 1200, datetime(2025, 3, 4, 8, 26), 2.55, 17850],
    ["C52", "0071", "dented", -2, datetime(2025, 3, 14, 9, 41), 2.55, 17850],
    ["53", "B7", "Hanger", 1.5, datetime(2025, 11, 25, 19, 45), 1350.5, None],
]
EVENTS = [
    {"type": "purchase", "user": "17850", "item": "0071", "value": 1200, "time": "2025-03-04T08:26:00Z"},
    {"type": "return", "user": "17850", "item": "0071", "value": 2, "time": "2025-03-14T09:41:00Z"},
    {"type": "purchase", "user": "guest:53", "item": "B7", "value": 1.5, "time": "2025-11-25T19:45:00Z"},
    {
        "type": "item",
        "item": "0071",
        "time": "2025-03-04T08:26:00Z",
        "title": "Café tin, large",
        "price": 2.55,
    },
    {"type": "item", "item": "B7", "time": "2025-11-25T19:45:00Z", "title": "Hanger", "price": 1350.5},
]
for row, event in zip(ROWS, EVENTS[:3], strict=True):
    event.update(order=row[0], price=row[5])
for event in EVENTS[3:]:
    event.update(provisional=True)
FRAME = pd.DataFrame(ROWS, columns=HEADER)
CSV = FRAME.to_csv(index=False)
GERMAN = """Bestellungen 2025

INVOICE NO;Stock Code;description ;QUANTITY;Invoice Date;Unit Price (€);customer_id;
51;0071;Café tin, large;1.200;04.03.2025 08:26;2,55 €;17850;
;;;;;;;
   
C52;0071;dented;(2);14.03.2025 09:41;2,55 €;17850;
53;B7;Hanger;1,5;25.11.2025 19:45;1.350,50 €;;
"""  # noqa: W293

SAVED = {
    "pandas.csv": CSV,
    "marked.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "decomposed.csv": CSV.replace("é", "e\u0301"),
    "quoted.csv": FRAME.to_csv(index=False, quoting=1),
    "padded.csv": FRAME.to_csv(index=False, quoting=1).replace('","', '", "'),
    "titled.csv": '"Sales,\nall shops"\n\n' + CSV,
    "trailing.csv": CSV.replace("\n", ",\n").replace("ID,\n", "ID\n"),
    "german.csv": GERMAN,
    "american.csv": FRAME.to_csv(index=False, date_format="%m/%d/%y %I:%M %p"),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "colons.dat": FRAME.to_csv(index=False, sep="\t").replace("\t", "::"),
    "lines.jsonl": FRAME.assign(InvoiceDate=FRAME.InvoiceDate.dt.as_unit("ms").astype("int64")).to_json(
        orient="records", lines=True
    ),
    "array.json": "\ufeff" + FRAME.to_json(orient="records", indent=2, date_format="iso"),
    "wrapped.json": FRAME.to_json(orient="table", index=False),
    "columns.parquet": FRAME.to_parquet(),
}


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_events_and_ids(tmp_path, name, packed):
    path = written(tmp_path, SAVED[name], name)
    if packed:
        path = written(tmp_path, gzip.compress(path.read_bytes()), name + ".gz")
    assert read(path) == (EVENTS, [])
    assert read(path, ids=True, batch_rows=1) == read(written(tmp_path, CSV), ids=True)


def test_a_workbook_is_read_past_its_notes_and_across_sheets_with_the_same_header(tmp_path):
    first = [["Sales"], [], HEADER, *ROWS[:2]]
    path = workbook(tmp_path / "a.xlsx", notes=[["Exported today"]], one=first, two=[HEADER, ROWS[2]])
    assert read(path) == (EVENTS, [])
    assert read(path, sheet="two", catalogue=False) == ([EVENTS[2]], [])


def test_a_workbook_keeps_the_leading_zeros_that_its_format_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["user", "sku", "qty"])
    book.active.append([1, 71, 1.234])
    book.active["B2"].number_format = "0000"
    book.save(tmp_path / "a.xlsx")
    (event,), _ = read(tmp_path / "a.xlsx")
    assert (event["item"], event["value"]) == ("0071", 1.234)


@pytest.mark.parametrize("name", ["tabs.tsv", "german.csv", "lines.jsonl", "wrapped.json"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_usual_encodings_need_no_flag_and_are_named(tmp_path, encoding, name):
    path = written(tmp_path, SAVED[name].replace("\\u00e9", "é").encode(encoding), name)
    assert read(path) == (EVENTS, [])
    assert EventFile(path).mapping.encoding == encoding


@pytest.mark.parametrize("title", ["\u2212", "CafÃ© â€™", "™®½ ★★☆ 😀", "<meta charset=cp1252>é", "急須"])
def test_text_that_is_valid_utf8_is_never_taken_for_anything_else(tmp_path, title):
    assert fields(tmp_path, f"sku,name\na,{title}\n", "title") == [title]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_encoding_is_found_wherever_the_sample_ends(tmp_path, monkeypatch, encoding):
    text = ("\ufeffsku,name\n" + "".join(f"{n},急須😀\n" for n in range(9))).encode(encoding)
    for size in range(50, 64):
        monkeypatch.setattr(source, "_ENCODING_BYTES", size)
        assert fields(tmp_path, text, "title") == ["急須😀"] * 9


@pytest.mark.parametrize(("encoding", "title"), [("cp1251", "Чайник большой"), ("cp932", "急須と湯呑み")])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding, title):
    text = f"sku,name\na,{title}\n".encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        fields(tmp_path, text, "title")
    assert fields(tmp_path, text, "title", encoding=encoding) == [title]


def test_native_json_lines_keep_every_field_and_skip_bad_lines(tmp_path):
    events = [
        {"type": "merge", "user": "g", "into": "u", "time": "2025-01-01T00:00:00Z"},
        {"type": "item", "item": " a", "tags": ["x"], "available": False, "time": "2025-01-01T00:00:00Z"},
    ]
    path = written(tmp_path, f"{json.dumps(events[0])}\n\n{{oops\n{json.dumps(events[1:])}\n", "a.jsonl")
    found, [(line, cause)] = read(path)
    assert (found, line) == (events, 3)
    assert "not JSON" in cause


def test_a_key_that_first_appears_late_in_json_records_is_read(tmp_path):
    records = [{"user_id": n, "sku": "a"} for n in range(1500)] + [{"user_id": 1, "sku": "b", "qty": 7}]
    events, _ = read(written(tmp_path, json.dumps(records), "a.json"))
    assert events[-1]["value"] == 7


@pytest.mark.parametrize("separator", [",", "::"])
def test_skipped_lines_keep_their_numbers_across_blocks(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1024)
    lines = ["Title", "user,item,rating"] + [f"u{n},i{n},3" for n in range(3, 1001)]
    bad = {3: "u,i", 400: "u,i,3,4", 401: "u,i,good", 402: "u", 777: "u,,3", 1000: "u,i"}
    for line, text in (bad | {500: ""}).items():
        lines[line - 1] = text
    path = written(tmp_path, "\n".join(lines).replace(",", separator))
    batches = list(read_events(path, ReadOptions(batch_rows=100)))
    assert len(batches) > 3
    assert [rejection.offset for batch in batches for rejection in batch.rejected] == list(bad)
    for batch in batches:
        assert batch.user.tolist() == [f"u{line}" for line in batch.offset]
    assert sum(map(len, batches)) == 998 - 7


def test_an_unclosed_quote_is_reported_with_the_lines_it_takes_in(tmp_path):
    _, [(line, cause)] = read(written(tmp_path, 'user,item,qty\na,x,1\nb,"y,1\nc,z,1\nd,z,1\n'))
    assert line == 3
    assert "quote" in cause


@pytest.mark.parametrize("text", ["user,item,qty", "user,item,qty\n", "user::item::qty\n"])
def test_a_header_alone_gives_no_events(tmp_path, text):
    assert read(written(tmp_path, text)) == ([], [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "empty"),
        ("feed.txt", b'<?xml version="1.0"?><rss/>', "XML is not read"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-20], "cannot be read"),
        ("a.json", b'[{"user": 1, "item": 2},', "not JSON"),
        ("a.json", b"[" * 100_000, "nested deeper"),
        ("a.xlsx", b"PK\x03\x04 cut off", "workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0", r"\.xlsx"),
        ("a.parquet", FRAME.to_parquet()[:-9], "cannot be read"),
        ("a.csv", b"user,item\n1,2\n3," + b"x" * 13_000_000, "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(written(tmp_path, content, name))


@pytest.mark.parametrize(
    "record",
    [
        {"type": "purchase", "user": "u", "item": "a", "quantity": 3, "timestamp": 1_700_000_000},
        {"type": "buy", "user": "u", "item": "a", "value": 3, "time": 1_700_000_000},
        {"customer": {"id": "u"}, "product": {"id": "a"}, "qty": 3, "time": 1_700_000_000},
    ],
)
def test_json_records_that_are_nearly_native_lose_no_field(tmp_path, record):
    event = {"type": "purchase", "user": "u", "item": "a", "value": 3, "time": "2023-11-14T22:13:20Z"}
    assert read(written(tmp_path, json.dumps(record), "a.jsonl")) == ([event], [])


def test_orders_with_lists_of_lines_ask_for_a_mapping(tmp_path):
    with pytest.raises(InputError, match="--mapping"):
        read(written(tmp_path, '[{"customer_id": 1, "lines": [{"sku": "a"}]}]', "a.json"))


def test_the_second_header_of_joined_files_is_skipped(tmp_path):
    events, skipped = read(written(tmp_path, "user,item\nu,a\n" * 2))
    assert (len(events), skipped) == (2, [(3, "the line repeats the header")])


@pytest.mark.parametrize(
    "text",
    [pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int32(), pa.string())],
    ids=str,
)
def test_parquet_text_of_any_type_reads_as_the_same_csv(tmp_path, text):
    plain = written(tmp_path, "order_id,customer_id,sku,title,date\n1,c,a,Mug,2025-01-01\n1,,b,,\n")
    names, *rows = (line.split(",") for line in plain.read_text().splitlines())
    columns = [pa.array(cells).cast(text) for cells in zip(*rows, strict=True)]
    pq.write_table(pa.table(columns, names), tmp_path / "orders.parquet")
    events, skipped = read(tmp_path / "orders.parquet", ids=True)
    assert ([event.get("user") for event in events], skipped) == (["c", "c", None], [])
    assert events == read(plain, ids=True)[0]


def test_a_struct_in_parquet_gives_a_column_for_each_field(tmp_path):
    record = {"customer": {"id": 7, "name": "Ann"}, "product": {"id": "a"}, "quantity": 2}
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "orders.parquet")
    (event,), _ = read(tmp_path / "orders.parquet")
    assert (event["user"], event["item"], event["value"]) == ("7", "a", 2)


NOTED = "user,item,note,qty\nann,a,,1\n{}\neve,e,,1\n"


@pytest.mark.parametrize("separator", [",", ", ", "\t"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("lines", "column", "taken"),
    [
        ('bob,"b,,1\ncy,c,,1\ndi,d",,1', "item holds", "2 lines"),
        ('"bob\nby",b,,1', "user holds", "next line"),
        ('bob,b,,"1\n2"', "value holds", "next line"),
        ('bob,b,"big,1\ncy,c,,1\n\ndi,d,5" nail,1', "column 3", "3 lines"),
        ('bob,b,"big,1\ndi,d,"small",1', "column 3", "next line"),
    ],
)
def test_lines_between_stray_quotes_are_reported(tmp_path, separator, ending, lines, column, taken):
    text = NOTED.format(lines).replace(",", separator).replace("\n", ending)
    events, [(line, cause)] = read(written(tmp_path, text))
    assert [event["user"] for event in events] == ["ann", "eve"]
    assert line == 3 and cause.startswith(column) and cause.endswith(taken)


@pytest.mark.parametrize(
    "line",
    [
        'bob,b,"Sizes:\n10, 20, 30, 40\nin stock",1',
        'bob,b,"Colours:\nred,green,blue,black\n",1',
        'bob,b,"<p>Soft, warm</p>\n<p>Red, green, blue</p>",1',
        'bob,"b\n",,1',
    ],
)
def test_honest_fields_may_span_lines(tmp_path, line):
    events, skipped = read(written(tmp_path, NOTED.format(line)))
    assert [event["item"] for event in events] == ["a", "b", "e"] and skipped == []


def test_stray_quotes_are_found_in_any_block_and_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1024)
    rows = [f"u{line},a,,1" for line in range(2, 1000)]
    rows[500], rows[700] = "ragged", 'x,a,"big,1\ny,a,,1\nz,a,small",1'
    path = written(tmp_path, "\n".join(["user,item,note,qty", *rows]))
    events, skipped = read(path, batch_rows=400)
    assert [line for line, _ in skipped] == [502, 702]
    assert [event["user"] for event in events] == [row.split(",")[0] for row in rows if row[0] == "u"]
