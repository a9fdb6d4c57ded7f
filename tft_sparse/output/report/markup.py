"""HTML in which a plain string is always text."""

import html
from collections.abc import Iterable


class Markup(str):
    """A string that is already HTML."""


def tag(name: str, *children: str | Iterable[str], **attributes: str) -> Markup:
    """An element. Write `class_` for `class`."""
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(text)}"' for key, text in attributes.items())
    parts = [part for child in children for part in ([child] if isinstance(child, str) else child)]
    inside = "".join(part if isinstance(part, Markup) else html.escape(part) for part in parts)
    return Markup(f"<{name}{pairs}>{inside}</{name}>")


def visible(text: str | bytes, limit: int) -> str:
    """A user's text, shortened, with invalid bytes and invisible characters spelt out."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:limit])
    return shown + ("…" if len(text) > limit else "")
