"""Acting on what other processes hand to the writer."""

import logging
import threading
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from streamcf.events.batch import Batch, Rejection
from streamcf.events.parse import from_objects
from streamcf.store import inbox
from streamcf.writer.switch import Switch
from streamcf.writer.writer import Writer

_log = logging.getLogger(__name__)

# The subjects of the messages that get an answer.
IMPORT, COMPACT, PURGE, SWITCH, HOLD = "import", "compact", "purge", "switch", "hold"

_PERIOD = 0.02
_LONGEST_HOLD = 5.0


class InboxHandler:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._reading = threading.Lock()

    def attend(self, stopping: threading.Event) -> None:
        pause = _PERIOD
        while not stopping.wait(pause):
            # A sender that waits for one message often has the next.
            pause = _PERIOD / 20 if self.read(_LONGEST_HOLD) else min(pause * 1.25, _PERIOD)

    def read(self, longest_hold: float = 0.0) -> bool:
        """Returns whether there was anything."""
        with self._reading:
            self._writer.check_in_place()
            messages = inbox.waiting(self._writer.folder)
            for message in messages:
                try:
                    content = _decode(message)
                except FileNotFoundError:  # withdrawn
                    continue
                except (OSError, ValueError, msgspec.DecodeError) as error:
                    self._set_aside(message, error)
                else:
                    self._act(message, content, longest_hold)
        return bool(messages)

    def _act(self, message: Path, content: Batch | Switch | None, longest_hold: float) -> None:
        writer, subject = self._writer, message.suffix[1:]
        if isinstance(content, Switch):
            inbox.answer(message, writer.switch(content))
        elif content is not None and subject == inbox.EVENTS:
            writer.ingest(content)
            message.unlink()
        elif content is not None:
            receipt = writer.ingest(content)
            _log.info("Imported %s new events of %s", receipt.applied, len(content))
            inbox.answer(message, (receipt.applied, receipt.expired))
        elif subject == HOLD:  # the lists are exact, and stay so until the sender has looked
            with writer.gate:
                writer.compact(slow=True)
                inbox.answer(message, None)
                deadline = time.monotonic() + longest_hold
                while inbox.answer_to(message).exists() and time.monotonic() < deadline:
                    time.sleep(0.005)
        else:
            writer.purge() if subject == PURGE else writer.compact(slow=True)
            inbox.answer(message, None)

    def _set_aside(self, message: Path, error: Exception) -> None:
        """It shows among the rejected events, since whoever sent it may have been told that it was safe."""
        cause = (
            f"the inbox message {message.name} is damaged, and whatever it held is not stored; "
            f"it was set aside as {inbox.set_aside(message).name}"
        )
        _log.error("%s (%s)", cause[0].upper() + cause[1:], type(error).__name__)
        self._writer.ingest(replace(from_objects([]), rejected=[Rejection(cause, source="inbox")]))


def _decode(message: Path) -> Batch | Switch | None:
    subject, body = message.suffix[1:], message.read_bytes()
    if subject in (inbox.EVENTS, IMPORT):
        return Batch.from_bytes(body)
    if subject not in (SWITCH, COMPACT, PURGE, HOLD):
        raise ValueError("its subject is unknown")
    return msgspec.json.decode(body, type=Switch) if subject == SWITCH else None
