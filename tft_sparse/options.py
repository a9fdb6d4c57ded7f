"""Options, each declared once as a dataclass field: a keyword in Python and a flag in a shell."""

import argparse
import contextlib
import dataclasses
import difflib
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from tft_sparse.errors import Error

Form = Literal["value", "names", "pairs"]


@dataclasses.dataclass(frozen=True)
class Flag:
    """How an option is spelt on the command line."""

    name: str
    metavar: str | None
    help: str
    form: Form = "value"
    """`names` have commas between them. `pairs` are KEY=VALUE, may be repeated, and make a dict."""
    choices: tuple[str, ...] | None = None
    parse: Any = None


_flags: dict[str, Flag] = {}
"""By keyword, for every option declared so far."""


def flag(metavar: str | None, help: str, *, name: str = "", **details: Any) -> dict[str, Flag]:
    """The `metadata` of a field that is also a flag. Without a metavar, it is a switch."""
    return {"flag": Flag(name, metavar, help, **details)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Checks what every option of its form must keep to. Subclasses add checks of their own."""

    def __init_subclass__(cls) -> None:
        for keyword, field in vars(cls).items():
            if isinstance(field, dataclasses.Field) and (given := field.metadata.get("flag")):
                negation = "no-" if field.default is True else ""
                name = given.name or f"--{negation}{keyword.replace('_', '-')}"
                _flags[keyword] = dataclasses.replace(given, name=name)

    def __post_init__(self) -> None:
        for keyword, spelling in self.flags().items():
            if (value := getattr(self, keyword)) is not None:
                if not spelling.metavar and value not in (True, False):
                    raise Error(f"`{keyword}` is True or False, not {value!r}.")
                self.settle(keyword, _checked(value, spelling))

    def settle(self, keyword: str, value: Any) -> None:
        """Replaces a value, during `__post_init__`, by its one normal form."""
        object.__setattr__(self, keyword, value)

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {f.name: _flags[f.name] for f in dataclasses.fields(cls) if "flag" in f.metadata}

    @classmethod
    def of(cls, source: object) -> Self:
        """These options, from parsed arguments or from a wider set of options."""
        names = (field.name for field in dataclasses.fields(cls))
        return cls(**{name: getattr(source, name) for name in names if hasattr(source, name)})

    @classmethod
    def from_keywords(cls, *arguments: Any, **keywords: Any) -> Self:
        """As the constructor, but a misspelt keyword is an `Error` like any other mistake."""
        known = [field.name for field in dataclasses.fields(cls)]
        for unknown in sorted(keywords.keys() - set(known)):
            close = difflib.get_close_matches(unknown, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
            raise Error(f"There is no option {unknown!r}. {hint}")
        try:
            inspect.signature(cls).bind(*arguments, **keywords)
        except TypeError as error:
            raise Error(f"Wrong arguments: {error}.") from None
        return cls(*arguments, **keywords)

    def given(self) -> list[str]:
        """The keywords of the flags that differ from their defaults."""
        fields = (field for field in dataclasses.fields(self) if "flag" in field.metadata)
        return [field.name for field in fields if getattr(self, field.name) != field.default]

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser, title: str) -> None:
        """Adds the flags that this class itself declares, as one group."""
        group = parser.add_argument_group(title)
        for keyword, each in cls.flags().items():
            if keyword not in inspect.get_annotations(cls):
                continue
            default = getattr(cls, keyword)
            how: dict[str, Any] = {"action": "store_const", "const": not default}
            if each.metavar:
                action = _AddPair if each.form == "pairs" else "store"
                how = {"action": action, "metavar": each.metavar, "type": each.parse}
            group.add_argument(each.name, dest=keyword, default=default, help=each.help, **how)


class _AddPair(argparse.Action):
    def __call__(self, parser: Any, arguments: Any, pair: Any, flag: str | None = None) -> None:
        key, equals, value = pair.partition("=")
        if not equals:
            raise Error(f"{flag} takes {self.metavar}, but {pair!r} has no '='.")
        setattr(arguments, self.dest, {**(getattr(arguments, self.dest) or {}), key: value})


def _checked(value: Any, flag: Flag) -> Any:
    if flag.choices:
        if str(value).lower() not in flag.choices:
            raise Error(f"{flag.name} must be one of {', '.join(flag.choices)}: {value!r}.")
        return value.lower()
    if flag.form == "pairs" and not isinstance(value, Mapping):
        raise Error(f"{flag.name} takes a dict: {value!r}.")
    if flag.form == "names":
        names = [each.strip() for each in value.split(",")] if isinstance(value, str) else value
        names = tuple(names) if hasattr(names, "__iter__") else ()
        if not names or not all(isinstance(name, str) and name for name in names):
            raise Error(f"{flag.name} takes names with commas between, such as a,b: {value!r}.")
        return names
    if flag.parse is int:
        if not hasattr(value, "__index__"):
            raise Error(f"{flag.name} takes a whole number: {value!r}.")
        return int(value)  # A NumPy integer could not be stored.
    return value


@contextlib.contextmanager
def keywords_in_errors() -> Iterator[None]:
    """Decorates a Python entry point. Messages are written with flags, and leave with keywords."""
    try:
        yield
    except Error as error:
        error.args = (as_keywords(str(error)), *error.args[1:])
        raise


# A value ends before a sentence's punctuation. Text in quotes is the user's own, and stays.
_FLAG_AND_VALUE = (
    r"""(?<![\w'"/-])(--[a-z-]+)(?: ('[^']*'|"[^"]*"|(?!--|\()\S+?)(?=[.,;:)]?(?:\s|$)))?"""
)
_WORDS_THAT_ARE_VALUES = ("all", "none", "tab")


def as_keywords(message: str) -> str:
    message = re.sub(_FLAG_AND_VALUE, _as_keyword, message)
    # A repeated flag is one dict.
    return re.sub(r"(\w+)=\{[^{}]*\}(?: \1=\{[^{}]*\})+", _one_dict, message)


def _one_dict(match: re.Match[str]) -> str:
    return match[0].replace(f"}} {match[1]}={{", ", ")


def _as_keyword(match: re.Match[str]) -> str:
    found = next((item for item in _flags.items() if item[1].name == match[1]), None)
    if found is None:
        return match[0]
    (keyword, flag), value, rest = found, match[2] or "", match[0][len(match[1]) :]
    if not flag.metavar:
        return f"{keyword}={not flag.name.startswith('--no-')}{rest}"
    is_value = value in (*(flag.choices or ()), *_WORDS_THAT_ARE_VALUES) or value[:1] in "'\""
    if not value or not (is_value or not re.fullmatch(r"[a-z]+", value)):
        return f"`{keyword}`{rest}"
    value = value.strip("'\"")
    if flag.form == "pairs":
        key, _, item = value.partition("=")
        return f"{keyword}={{{json.dumps(key)}: {_literal(item)}}}"
    return f"{keyword}={_literal(value)}"


def _literal(value: str) -> str:
    is_bare = re.fullmatch(r"-?\d+(\.\d+)?|[A-Z_]+", value)
    return value if is_bare else json.dumps(value, ensure_ascii=False)
