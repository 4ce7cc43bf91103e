"""Errors whose text is written for an operator: it names the cause and holds no secret."""


class SyncError(Exception):
    """Something an operator can understand and put right without a traceback."""


class SettingsError(SyncError):
    """The settings cannot be used."""
