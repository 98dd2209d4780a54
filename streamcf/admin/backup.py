"""Copying a store. A backup is itself a store, as of one commit."""

import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

from streamcf.errors import ConfigError, StoreError
from streamcf.store import inbox
from streamcf.store.copying import copy_all
from streamcf.store.folder import Folder, new_generation_name, write_atomically, write_error
from streamcf.store.layout import FORMAT
from streamcf.store.view import View
from streamcf.writer.upgrade import rebuild_from_events


def backup(store: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
    """Copy a store, live or not, into a new or empty folder; restoring is the same the other way.

    The copy has the present format. It has no pointer, and so is no store, until it is whole.
    """
    source, copy, generation = Folder(store), Folder(target), new_generation_name()
    source.pointer()
    if copy.path.exists() and (not copy.path.is_dir() or any(copy.path.iterdir())):
        raise StoreError(f"{target} is not empty; name a new folder")
    try:
        copy.create()
        # These first: what leaves the inbox after this is in the view, or counts once anyway.
        for name, body in inbox.read_posts(source).items():
            write_atomically(copy.inbox / name, body)
        with closing(View(store)) as view:
            if view.pointer.format == FORMAT:
                copy_all(view, copy.generations / generation)
            else:
                with suppress(ConfigError):  # without a model's plug-in, the next writer builds the lists
                    rebuild_from_events(view, view.pointer, copy.generations / generation, {})
        copy.point_to(generation, view.pointer.secret)
    except BaseException as error:
        for path in (copy.generations, copy.inbox):
            shutil.rmtree(path, ignore_errors=True)
        if isinstance(error, OSError):
            raise write_error(Path(target), error) from error
        raise
