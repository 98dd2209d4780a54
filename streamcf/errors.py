"""The errors that users see. Each message names the cause and the mend."""


class StreamcfError(Exception):
    """Base of every error that streamcf raises on purpose."""


class ConfigError(StreamcfError, ValueError):
    """A configuration key is unknown, out of range or senseless beside another."""


class InputError(StreamcfError, ValueError):
    """A file, table or query argument cannot be used."""


class StoreError(StreamcfError):
    """The store cannot be opened, read or written."""


class StoreDamaged(StoreError):
    """The store's files are not what was written to them."""


class StoreBusy(StoreError):
    """Another writer holds the store."""


class Superseded(StoreError):
    """A replay replaced the generation that this batch was read for."""
