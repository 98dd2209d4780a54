"""Going on from what can still be read of a damaged store."""

import os
from contextlib import closing
from typing import NamedTuple

from streamcf.errors import StoreDamaged, StoreError
from streamcf.store.folder import Folder
from streamcf.store.locks import WriterLock
from streamcf.store.recovery import Loss, find_loss, recovered
from streamcf.writer.upgrade import renew


class Repair(NamedTuple):
    loss: Loss
    done: bool


def repair(store: str | os.PathLike[str], accept_loss: bool) -> Repair:
    """Rebuild the store from its readable events, unless that loses any and the loss is not accepted."""
    folder = Folder(store)
    path = folder.generations / folder.pointer().generation
    try:
        with closing(WriterLock(folder)):
            with recovered(path) as records:
                loss = find_loss(folder, path, records)
            if loss.commits and not accept_loss:
                return Repair(loss, False)
            renew(folder, {}, loss.last_commit)
    except StoreDamaged as error:
        raise StoreError(
            f"the store at {folder.path} cannot be repaired, as the tables that hold its events are damaged "
            f"({error.__cause__ or error}). Nothing was changed. "
            "Restore a backup, or replay the topics into a new store"
        ) from error
    return Repair(loss, True)
