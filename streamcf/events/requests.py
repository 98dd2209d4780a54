"""The text by which an impression or a click names the placement and the arm that answered.

Its checksum rests on nothing but the two names. So every replica gives the same text, and whether an event
is taken does not depend on the configuration of the moment. It catches mistakes, and is no signature.
"""

from xxhash import xxh32_hexdigest


def request_of(placement: str, arm: str) -> str:
    names = f"{placement}:{arm}"
    return f"{names}:{xxh32_hexdigest(names.encode())}"


def is_request(text: str) -> bool:
    parts = text.split(":")
    return len(parts) == 3 and text == request_of(parts[0], parts[1])
