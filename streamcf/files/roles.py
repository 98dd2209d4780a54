"""Finding a table's columns: by the name or position that a flag gives, or by their usual names."""

from collections.abc import Iterator, Mapping

from streamcf.errors import InputError
from streamcf.files.cells import TextColumn
from streamcf.files.profile import Words
from streamcf.files.source import Source
from streamcf.files.vocabulary import simplified


class Header:
    """A table's column names, and the cells below them. Columns go by their position from 0."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.names = source.names
        self.simple = list(map(simplified, source.names))

    def cells(self, at: int) -> list[str]:
        """Those of the first rows, "" where one is empty."""
        cells: list[str] = TextColumn.of(self._source.head.columns[at]).array().to_pylist()
        return cells

    def values(self, at: int) -> list[str]:
        return list(filter(None, self.cells(at)))

    def all_values(self, at: int) -> Iterator[str]:
        """The whole file's, with few repeats."""
        for chunk in self._source.chunks([at]):
            yield from filter(None, TextColumn.of(chunk.columns[at]).values.to_pylist())

    def distinct_share(self, at: int) -> float:
        values = self.values(at)
        return len(set(values)) / len(values) if values else 1.0

    def locate(self, wanted: str, role: str) -> int:
        if wanted in self.names:
            return self.names.index(wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        if simplified(wanted) and simplified(wanted) in self.simple:
            return self.simple.index(simplified(wanted))
        nor = " and no event type" if role == "type" else ""
        raise InputError(f"--{role} {wanted!r} is no column{nor}; {self._listing()}")

    def match(self, vocabulary: Words, chosen: Mapping[str, int]) -> dict[str, int]:
        """`chosen`, and for each other role the likeliest column that is still free."""
        columns = dict(chosen)
        for role, spellings in vocabulary.items():
            found = [self.simple.index(name) for name in spellings.split() if name in self.simple]
            # A column that stands in for empty cells may have a role of its own as well.
            if not role.startswith("else "):
                taken = [at for other, at in columns.items() if not other.startswith("else ")]
                found = [at for at in found if at not in taken]
            if found and role not in columns:
                # Guests may fill the first rows, so an empty user column is still the right one.
                columns[role] = found[0] if role == "user" else next(filter(self.values, found), found[0])
        for role in [role for role in columns if role.startswith("else ")]:
            if columns.setdefault(role.removeprefix("else "), columns[role]) == columns[role]:
                del columns[role]
        return columns

    def unknown(self, roles: list[str]) -> InputError:
        if not any(self.names):
            return InputError(
                "found no header with known names; give the columns' names or positions, "
                "such as --type rating --user 1 --item 2 --value 3 --time 4"
            )
        flags = " and ".join(f"--{role}" for role in roles)
        return InputError(
            f"cannot tell which column holds the {' and which the '.join(roles)}; give {flags} "
            f"(and --value and --time if it has them), or --type item for a catalogue; {self._listing()}"
        )

    def _listing(self) -> str:
        if not any(self.names):
            return f"the file has no header, and its columns are numbered 1 to {len(self.names)}"
        return "its columns are " + ", ".join(repr(name[:40]) for name in self.names[:40])


def without(columns: Mapping[str, int], *roles: str) -> dict[str, int]:
    return {role: at for role, at in columns.items() if role not in roles}
