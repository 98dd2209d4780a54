"""Acting on what other processes hand to the writer."""

import threading
import time
from pathlib import Path

import msgspec

from streamcf.events.batch import Batch
from streamcf.store import inbox
from streamcf.writer.switch import Switch
from streamcf.writer.writer import Writer

# The subjects of the messages that get an answer.
IMPORT, COMPACT, PURGE, SWITCH, HOLD = "import", "compact", "purge", "switch", "hold"

_PERIOD = 0.02
_LONGEST_HOLD = 5.0


class InboxHandler:
    def __init__(self, seat: Writer) -> None:
        self._seat = seat
        self._reading = threading.Lock()

    def attend(self, stopping: threading.Event) -> None:
        """Until stopped, read the inbox, and keep the erasure deadline even if nobody compacts."""
        pause, checked = _PERIOD, time.monotonic()
        while not stopping.wait(pause):
            # A sender that waits for one message often has the next.
            pause = _PERIOD / 20 if self.read(_LONGEST_HOLD) else min(pause * 1.25, _PERIOD)
            if time.monotonic() - checked > 0.5:
                checked, live = time.monotonic(), self._seat.live
                if live.upkeep.purge_due() and live.compacting.acquire(blocking=False):
                    live.compacting.release()  # a busy compactor purges by itself
                    self._seat.compact(slow=False)

    def read(self, longest_hold: float = 0.0) -> bool:
        """Gives whether there was anything."""
        with self._reading:
            self._seat.check_in_place()
            messages = inbox.waiting(self._seat.folder)
            for message in messages:
                try:
                    body = message.read_bytes()
                except FileNotFoundError:  # withdrawn
                    continue
                self._act(message, body, longest_hold)
        return bool(messages)

    def _act(self, message: Path, body: bytes, longest_hold: float) -> None:
        seat, subject = self._seat, message.suffix[1:]
        if subject == inbox.EVENTS:
            seat.ingest(Batch.from_bytes(body))
            message.unlink()
        elif subject == IMPORT:
            inbox.answer(message, seat.ingest(Batch.from_bytes(body)).applied)
        elif subject == SWITCH:
            inbox.answer(message, seat.switch(msgspec.json.decode(body, type=Switch)))
        elif subject == HOLD:  # settled, and staying so until the sender has looked
            with seat.gate:
                seat.compact(slow=True)
                inbox.answer(message, None)
                deadline = time.monotonic() + longest_hold
                while inbox.answer_to(message).exists() and time.monotonic() < deadline:
                    time.sleep(0.005)
        elif subject in (COMPACT, PURGE):
            seat.compact(slow=True, purge=subject == PURGE)
            inbox.answer(message, None)
