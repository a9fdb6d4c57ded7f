"""`tfs.compare` and `tft-sparse compare`."""

import dataclasses
import numbers
import os
from collections.abc import Iterator

from tft_sparse.errors import Error
from tft_sparse.output.compare import changes
from tft_sparse.output.compare.outputs import Output
from tft_sparse.output.report import cards, charts, page
from tft_sparse.output.report.figures import count, visible
from tft_sparse.storage import files

_WORTH_NAMING = 0.05


@dataclasses.dataclass(frozen=True)
class Change:
    """What became of one feature, vocabulary or analyzer."""

    breaks: str | None = None
    """Why a model trained on A would misread it in B."""
    distance: float | None = None
    """From 0 to 1; None where there is nothing to measure."""
    notes: tuple[str, ...] = ()

    @property
    def lines(self) -> list[str]:
        return [*filter(None, [self.breaks]), *self.notes]


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """Printing it lists what changed."""

    features: dict[str, Change]
    """Every feature of either output."""
    fitted: dict[str, Change]
    """The analyzers, and the vocabularies that no feature accounts for, that changed."""
    max_drift: float | None = None

    @property
    def changed(self) -> dict[str, Change]:
        """Those that are worth a mention, the most serious first."""
        found = [item for item in (self.features | self.fitted).items() if item[1].lines]
        return dict(sorted(found, key=lambda item: (not item[1].breaks, -(item[1].distance or 0))))

    @property
    def misread(self) -> list[str]:
        """What a model trained on A would misread in B."""
        return [name for name, change in self.changed.items() if change.breaks]

    @property
    def drifted(self) -> list[str]:
        """The features whose distance exceeds `max_drift`."""
        limit = 1 if self.max_drift is None else self.max_drift
        return [name for name, change in self.features.items() if (change.distance or 0) > limit]

    @property
    def passed(self) -> bool:
        return not self.misread and not self.drifted

    @property
    def verdict(self) -> str:
        if self.misread:
            return "A model trained on A would misread B"
        if self.drifted:
            return f"{count(len(self.drifted), 'feature')} drifted by more than {self.max_drift:g}"
        return "A model trained on A can read B"

    def __repr__(self) -> str:
        lines = [
            f"{visible(name, 200)}: {'; '.join(change.lines)}"
            for name, change in self.changed.items()
        ]
        same = sum(not change.lines for change in self.features.values())
        lines.append(
            f"{self.verdict}. {same:,} of {count(len(self.features), 'feature')} unchanged."
        )
        return "\n".join(lines)


def compare(
    a: str | os.PathLike[str],
    b: str | os.PathLike[str],
    *,
    max_drift: float | None = None,
    html: str | os.PathLike[str] | None = None,
) -> Comparison:
    """Finds what changed between two outputs: presence, types, ids and distributions.

    Args:
        a: The earlier output, on which a model was trained.
        b: The later output.
        max_drift: The largest distance, from 0 to 1, with which a feature still passes.
        html: A file to write the comparison to, as a page with charts.

    Returns:
        The changes. `passed` is False if a model trained on `a` would misread `b`, or if a
        distance exceeds `max_drift`.

    >>> import tempfile, tft_sparse as tfs
    >>> with tempfile.TemporaryDirectory() as a, tempfile.TemporaryDirectory() as b:
    ...     _ = tfs.run([{"age": 30, "pet": "cat"}], a), tfs.run([{"age": 30}], b)
    ...     print(tfs.compare(a, b))
    pet: gone
    A model trained on A would misread B. 1 of 2 features unchanged.
    """
    if max_drift is not None and not (isinstance(max_drift, numbers.Real) and 0 <= max_drift <= 1):
        raise Error(f"The largest drift must be a number from 0 to 1: {max_drift!r}.")
    old, new = Output(a), Output(b)
    names = {**old.features, **new.features}
    features = {name: _of_feature(old, new, name, max_drift) for name in names}
    comparison = Comparison(features, dict(_of_fit(old, new)), max_drift)
    if html is not None:
        files.write(files.absolute(html), _page(comparison, old, new).encode(errors="replace"))
    return comparison


def _of_feature(a: Output, b: Output, name: str, max_drift: float | None) -> Change:
    if name not in b.features:
        return Change("gone")
    if name not in a.features:
        return Change(notes=("new",))
    old, new = a.manifest.features[name], b.manifest.features[name]
    if changes.is_retyped(old, new):
        return Change(f"was {cards.type_of(old)}, and is {cards.type_of(new)}")
    breaks, growth = changes.of_ids(a, b, name)
    notes = [growth] if growth else []
    if not (a.features[name].rows and b.features[name].rows):
        return Change(breaks, None, tuple(notes))
    distance, figure = changes.distance(a, b, name)
    if distance >= _WORTH_NAMING or (max_drift is not None and distance > max_drift):
        notes.append(f"distance {distance:g}, {figure}")
    return Change(breaks, distance, tuple(notes))


def _of_fit(a: Output, b: Output) -> Iterator[tuple[str, Change]]:
    named = {feature.vocabulary for feature in a.manifest.features.values()}
    for name in a.manifest.vocabularies:
        is_unnamed = name in b.manifest.vocabularies and name not in named
        if is_unnamed and (moved := changes.moved_ids(a, b, name, name)):
            yield f"vocabulary {name!r}", Change(moved)
    for name, learned in a.summaries.items():
        if figures := changes.rescaled(learned, b.summaries.get(name)):
            yield name, Change(notes=(f"fitted on another scale, {figures}",))


def _page(comparison: Comparison, a: Output, b: Output) -> str:
    def card(place: int, name: str) -> cards.Card:
        sides = {label: side for label, side in (("A", a), ("B", b)) if name in side.features}
        last = sides.get("B", a)
        description = cards.describe(last.manifest.features[name], last.manifest)
        tallies = {label: side.features[name] for label, side in sides.items()}
        distance = comparison.features[name].distance
        charted = place < cards.MOST_CHARTED and (distance is not None or len(sides) == 1)
        tops = [
            top._replace(title=f"{label}: {top.title}")
            for label, side in sides.items()
            if charted and (top := charts.top(tallies[label], side.tokens))
        ]
        description += "" if distance is None else f" · distance {distance:g}"
        return cards.card(name, description, tallies, tops, charted)

    names = [
        name for name in comparison.changed | comparison.features if name in comparison.features
    ]
    drawn = (card(place, name) for place, name in enumerate(names))
    return page.fill("compare.html", comparison=comparison, a=a, b=b, cards=drawn)
