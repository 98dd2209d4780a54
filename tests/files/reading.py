"""Reading a made-up file, for the tests of this folder."""

from streamcf.events.parse import to_objects
from streamcf.files import ReadOptions, read_events


def read(path, ids=False, **options):
    """The file's events as dicts, and its skipped lines as (line, cause)."""
    events, skipped = [], []
    for batch in read_events(path, ReadOptions(**options)):
        events += to_objects(batch)
        skipped += [(rejection.offset, rejection.cause) for rejection in batch.rejected]
    if not ids:
        for event in events:
            del event["id"]
    return events, skipped


def written(folder, text, name="file.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def fields(folder, text, *names, **options):
    """Some fields of each event of a file that has no line to skip."""
    events, skipped = read(written(folder, text), **options)
    assert skipped == []
    return [event.get(names[0]) if len(names) == 1 else tuple(map(event.get, names)) for event in events]
