"""The bases of every typed request and result. They load at start-up, so they and their subclasses import no NumPy."""

import json
from types import UnionType
from typing import Annotated, Any, ClassVar, Self, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, field_validator, model_validator

from fastcore.errors import did_you_mean
from fastcore.times import date_ms, iso_date, timeframe_name
from mcp_app.workspace.warnings import ranked

Date = Annotated[str, AfterValidator(lambda day: iso_date(date_ms(day)))]
Timeframe = Annotated[str, AfterValidator(timeframe_name)]


class Data(BaseModel):
    """A part of an answer. An undefined number is NaN here, and null on the wire.

    A field with a default is left out of the answer, and of what is stored, unless it was given.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, arbitrary_types_allowed=True)

    @classmethod
    def of(cls, values: "Data | dict[str, Any]") -> Self:
        """Take this type's own fields from a wider set of values."""
        return cls.model_validate(values.given() if isinstance(values, Data) else values, extra="ignore")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}

    def answered(self) -> dict[str, Any]:
        """The fields as a client is shown them."""
        return self.given()

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.given() | changes)


class Result(Data):
    """What a tool answers."""

    # All that its schema names, if not every field. Python's MCP client pays a third of a ms a name on each call.
    main_fields: ClassVar[tuple[str, ...]] = ()

    warnings: list[str] = []
    execution_time_ms: float | None = None  # of tools that can become jobs

    @field_validator("warnings")
    @classmethod
    def _each_once(cls, warnings: list[str]) -> list[str]:
        return list(dict.fromkeys(warnings))

    def answered(self) -> dict[str, Any]:
        return self.given() | ({"warnings": ranked(self.warnings)} if self.warnings else {})


class Arguments(BaseModel):
    """Refuses unknown names, reads null as "not given", and accepts objects and lists as JSON text, or as "a, b"."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_clients_send_them(cls, given: Any) -> Any:
        given = decoded(given)
        if not isinstance(given, dict):
            return given
        for name in given:
            if name not in cls.model_fields:
                hint = did_you_mean(name, cls.model_fields) or f" Known: {', '.join(cls.model_fields) or 'none'}."
                raise ValueError(f"Unknown argument '{name[:60]}'.{hint}")
        values = {name: _as_meant(value, cls.model_fields[name].annotation) for name, value in given.items()}
        return {name: value for name, value in values.items() if value is not None}


def _as_meant(value: Any, annotation: Any) -> Any:
    forms = _forms(annotation)
    origins = [get_origin(form) or form for form in forms]
    if not any(isinstance(origin, type) and issubclass(origin, dict | list | tuple | BaseModel) for origin in origins):
        return value
    value = decoded(value)
    takes_words = any(get_origin(form) is list and _forms(get_args(form)[0]) == [str] for form in forms)
    if isinstance(value, str) and takes_words and str not in origins:
        return [word.strip() for word in value.split(",")] if value.strip() else None
    return value


def _forms(annotation: Any) -> list[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _forms(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [form for member in get_args(annotation) for form in _forms(member)]
    return [annotation]


def decoded(value: Any) -> Any:
    """Read JSON that a client sent as text."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "[", "null"))):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{value[:40]!r}… is not valid JSON: {error}") from None
