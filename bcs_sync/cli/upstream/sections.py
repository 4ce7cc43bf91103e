"""The JSON objects in the files of today's daemons, whose keys are nested."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from bcs_sync.api.table import cause_of
from bcs_sync.errors import SettingsError
from bcs_sync.model.words import suggestion

_MOST_NAMED = 20


def plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def is_blank(value: Any) -> bool:
    """Upstream's templates leave "" where a value was not filled in."""
    return value is None or (isinstance(value, str) and not value.strip())


class Section(BaseModel):
    """Each field's alias is upstream's spelling. Any letter case is taken, and dashes for underscores."""

    model_config = ConfigDict(
        extra="allow", str_strip_whitespace=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    without_effect: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def spellings(cls) -> dict[str, str]:
        keys = [*(field.alias or name for name, field in cls.model_fields.items()), *cls.without_effect]
        return {plain(key): key for key in keys}

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = cls.spellings()
        return {known.get(plain(key), key): value for key, value in given.items() if not is_blank(value)}

    @classmethod
    def read(cls, values: dict[str, Any], origin: Path | str, origins: dict[str, str] | None = None) -> Self:
        """`origins` names the flag or variable behind a key, by its dotted place in plain spelling."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            lines = []
            for details in error.errors()[:_MOST_NAMED]:
                steps = (f"[{step}]" if isinstance(step, int) else f".{shown(step)}" for step in details["loc"])
                place = "".join(steps).lstrip(".")
                is_object = details["type"] in ("model_type", "dict_type")
                cause = "expected a JSON object" if is_object else cause_of(details)
                own = [name for key, name in (origins or {}).items() if plain(place).startswith(key)]
                lines.append(": ".join(filter(None, [*(own[:1] or [str(origin), place]), cause])))
            raise SettingsError("\n".join(lines)) from None

    def idle_keys(self) -> list[str]:
        """Those that are given, known and of no effect."""
        return [place + key for place, section, key in self._other_keys() if key in section.without_effect]

    def unknown_key_notes(self, origin: Path | str) -> list[str]:
        notes = []
        for place, section, key in self._other_keys():
            if key not in section.without_effect:
                hint = suggestion(key[:100], list(section.spellings().values()))
                note = f"{origin}: unknown key '{place}{shown(key)}' is ignored, as upstream ignores it"
                notes.append(f"{note}; {hint}" if hint.code == "did-you-mean" else note)
        return notes

    def _other_keys(self, place: str = "") -> Iterator[tuple[str, "Section", str]]:
        yield from ((place, self, key) for key in self.model_extra or ())
        for name, field in type(self).model_fields.items():
            value, key = getattr(self, name), place + (field.alias or name)
            if isinstance(value, Section):
                yield from value._other_keys(f"{key}.")
            elif isinstance(value, list):
                for index, each in enumerate(value):
                    if isinstance(each, Section):
                        yield from each._other_keys(f"{key}[{index}].")


def shown(text: str) -> str:
    return repr(text[:100])[1:-1]
