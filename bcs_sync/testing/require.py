"""How a contract fails."""


def require(condition: object, otherwise: str) -> None:
    """Unlike `assert`, this also works under `python -O`."""
    if not condition:
        raise AssertionError(otherwise)
