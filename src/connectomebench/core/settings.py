"""What users write in a study: its kinds of value, and one message for each mistake."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from connectomebench.core.errors import BadInputError, suggest


def _plain_name(name: object) -> object:
    if isinstance(name, str) and not re.fullmatch(r"\w[\w.+-]{0,79}", name):
        raise ValueError("it names a folder, so use up to 80 letters, digits and . _ + -")
    return name


def whole_id(value: object) -> str:
    """An id as text. A float has lost digits already."""
    if not isinstance(value, int | str) or not re.fullmatch(r"[0-9]{1,20}", str(value)):
        raise ValueError(f"expected a whole id in digits, found {value!r}")
    return str(value)


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[str, BeforeValidator(_plain_name)]
Word = Annotated[str, AnyCase]
Count = Annotated[int, Field(gt=0, strict=True)]
Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]


S = TypeVar("S", bound=BaseModel)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="wrap")
    @classmethod
    def _unknown_keys_first(cls, fields: Any, validate: Callable[[Any], Self]) -> Self:
        """A misspelt key also shows up as a missing one, and the misspelling is the cause."""
        try:
            return validate(fields)
        except ValidationError as error:
            if unknown := [problem["loc"][0] for problem in error.errors() if problem["type"] == "extra_forbidden"]:
                context = {"key": unknown[0], "known": [key for key in cls.model_fields if key != "path"]}
                raise PydanticCustomError("unknown_key", "{key} is not a known key", context) from None
            raise


def validated(model: type[S], fields: dict[str, Any], where: str, other_keys: Iterable[str] = ()) -> S:
    """Builds settings from what a user wrote, or says in one message what is wrong with it."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = min(error.errors(), key=lambda problem: problem["type"] != "unknown_key")
        raise BadInputError(f"{where}: {_explain(first, other_keys)}") from None


def _explain(problem: ErrorDetails, other_keys: Iterable[str]) -> str:
    location, context = problem["loc"], problem.get("ctx", {})
    if location[:1] == ("datasets",):
        location = (*location[:2], *location[3:])  # pydantic puts the source's name after the dataset's number.
    place = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")
    match problem["type"]:
        case "unknown_key":
            mend = suggest(context["key"], [*context["known"], *other_keys])
            return f"{place}.{problem['msg']}; {mend}".lstrip(".")
        case "missing":
            return f"{place} is missing; add it"
        case "union_tag_invalid":
            return f"{place}.source must be one of: {context['expected_tags']}".replace("'", "")
        case "value_error":
            return f"{place}: {context['error']}".removeprefix(": ")
        case "tuple_type":
            return f"{place} must be a list; put it in square brackets"
        case "model_type" | "union_tag_not_found":
            example = "x = 4, y = 4, z = 40" if place.endswith("voxel_nm") else "key = value, ..."
            return f"{place} is {problem['input']!r}; write a table, as in {{ {example} }}"
    return f"{place} is {problem['input']!r}: {problem['msg'].replace('Input', 'it', 1)}"
