"""Errors whose text is written for an operator: it names the cause and holds no secret."""


class SyncError(Exception):
    """Something an operator can understand and put right without a traceback."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"  # Flower shows this, so it has a finding's sentence


class SettingsError(SyncError):
    """The settings cannot be used."""

    def __init__(self, *problems: object) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
