"""Making a generation anew from another's events: how a store is upgraded, repaired and verified."""

import logging
import shutil
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from streamcf.ledger.catalogue import event_count
from streamcf.store.copying import copy_events
from streamcf.store.folder import Folder, Pointer
from streamcf.store.layout import FORMAT
from streamcf.store.locks import Claim, sweep
from streamcf.store.mark import WriterMark, read_mark
from streamcf.store.records import Records
from streamcf.store.recovery import recovered
from streamcf.writer.generation import Generation

_log = logging.getLogger(__name__)


def rebuild_from_events(
    source: Records, pointer: Pointer, target: Path, sections: Mapping[str, Any], after_commit: int = 0
) -> None:
    """Fill a new generation of the present format, lists included. `sections` replace the remembered ones."""
    copy_events(source, pointer.format, target, after_commit)
    with closing(Generation(target, pointer.secret, sections)) as rebuilt, rebuilt.transaction():
        rebuilt.log.recount(sum(map(event_count, rebuilt.catalogue.entries.values())))


def renew(folder: Folder, sections: Mapping[str, Any], after_commit: int = 0) -> None:
    """Replace the live generation by one made from its events. The caller holds the writer's lock.

    The old one is only read, and the pointer moves in one step, so a kill leaves one or the other whole.
    """
    pointer = folder.pointer()
    if pointer.format < FORMAT:
        _log.warning("Upgrading the store at %s from format %s to %s", folder.path, pointer.format, FORMAT)
    sweep(folder, pointer.generation)
    claim = Claim(folder)
    try:
        with recovered(folder.generations / pointer.generation) as source:
            rebuild_from_events(
                source, pointer, claim.path, sections, max(after_commit, read_mark(folder).commit)
            )
    except BaseException:
        shutil.rmtree(claim.path, ignore_errors=True)
        raise
    else:
        folder.point_to(claim.name, pointer.secret)
        WriterMark(folder).retire_files()
    finally:
        claim.release()
    sweep(folder, claim.name)
