"""Finding a table's header below any title."""

from collections.abc import Sequence

from streamcf.files.options import ReadOptions
from streamcf.files.platforms import ANY_PRODUCTS, EVENT_PROFILES, PRODUCT_PROFILES
from streamcf.files.vocabulary import COLUMNS, simplified

HEADER_WITHIN = 50  # rows

_KNOWN_COLUMNS = {
    name
    for columns in (COLUMNS, ANY_PRODUCTS.columns)
    for names in columns.values()
    for name in names.split()
} - {"active", "enabled", "visible", "published", "warehouse", "parent"}  # these are usual cells too


def header_score(row: Sequence[str], options: ReadOptions) -> int:
    """How many cells are column names that we know or were given."""
    given = {simplified(name) for name in options.columns.values() if not name.isdecimal()}
    names = set(map(simplified, row))
    recognised = any(profile.recognises(names) for profile in (*EVENT_PROFILES, *PRODUCT_PROFILES))
    return len(names & _KNOWN_COLUMNS) + 2 * len(names & given) + 2 * recognised


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[int, bool]:
    """The row at which the table starts, below any title, and whether that row is a header."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows[:HEADER_WITHIN]]
    usual = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2] if any(filled) else 0
    start = next((at for at, count in enumerate(filled) if count >= max(2, 0.6 * usual)), 0)
    scores = [header_score(row, options) for row in rows[:HEADER_WITHIN]]
    if max(scores, default=0) >= 2:
        return scores.index(max(scores)), True
    if start + 1 >= len(rows) or scores[start]:
        return start, bool(rows) and not any(cell.strip()[:1].isdigit() for cell in rows[start])
    # Unknown names: a header has words where the next row has numbers, and no number itself.
    first, second = rows[start], rows[start + 1]
    worded = any(
        _has_digit(below) and not _has_digit(above) for above, below in zip(first, second, strict=False)
    )
    return start, worded and not any(cell.strip()[:1].isdigit() for cell in first)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
