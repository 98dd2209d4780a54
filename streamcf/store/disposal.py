"""Letting go of files beside the queries.

Whoever is the last to hold a deleted file waits while the system frees it: 45 ms was seen for one table.
"""

import threading

_DELAY = 0.1  # seconds, by which the query that replaced a file has ended


def drop_later(held: object) -> None:
    """Keep a reference for a moment, and drop it in another thread."""
    timer = threading.Timer(_DELAY, [held].clear)
    timer.daemon = True
    timer.start()
