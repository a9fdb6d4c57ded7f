"""Numbers and users' text, as a page or a message shows them."""


def percent(share: float) -> str:
    """Never rounds to all or nothing."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def size(stored: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if stored < 999.5:
            return f"{stored:.3g} {unit}"
        stored /= 1000
    return f"{stored:,.1f} TB"


def visible(text: str | bytes, limit: int) -> str:
    """A user's text, shortened, with invalid bytes and invisible characters spelt out."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:limit])
    return shown + ("…" if len(text) > limit else "")
