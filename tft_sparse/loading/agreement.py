"""Whether one model can read several outputs."""

import dataclasses
from collections.abc import Iterable, Sequence

from tft_sparse.errors import Error
from tft_sparse.loading.records import Output
from tft_sparse.output.manifest import Manifest
from tft_sparse.output.verify import read_listed
from tft_sparse.schema.features import Feature


def common_features(outputs: Sequence[Output], names: Iterable[str]) -> dict[str, Feature]:
    """These features, wide enough for every output. Refuses outputs whose ids disagree."""
    *others, largest = sorted(outputs, key=_tokens)
    features = {}
    for name in names:
        for output in outputs:
            if name not in output.manifest.features:
                raise Error(f"{output.path} has no feature {name!r}. Leave it out of `features`.")
        features[name] = largest.manifest.features[name]
    for other in others:
        if fault := _disagreement(other, largest, features):
            raise Error(
                f"{other.path} and {largest.path} cannot be read together: {fault}. Write one "
                "with --transform or --keep-ids naming the other."
            )
    return features


def _tokens(output: Output) -> int:
    return sum(vocabulary.tokens for vocabulary in output.manifest.vocabularies.values())


def _disagreement(earlier: Output, later: Output, features: dict[str, Feature]) -> str | None:
    """Why the two differ, other than by ids added at the end of a vocabulary."""
    old, new = earlier.manifest, later.manifest
    pairs = {(name, name) for name in old.vocabularies.keys() & new.vocabularies.keys()}
    has_grown = _tokens(later) > _tokens(earlier)
    for name, after in features.items():
        before = old.features[name]
        if before.vocabulary and after.vocabulary:
            pairs.add((before.vocabulary, after.vocabulary))
            before = dataclasses.replace(before, vocabulary=after.vocabulary)
            if not _has_extra_id(old.features[name], old):
                before = dataclasses.replace(before, id_range=after.id_range)
        if has_grown and before.kind == after.kind == "coo" and _is_narrower(before, after):
            before = dataclasses.replace(before, shape=after.shape)
        if before != after:
            return f"the feature {name!r} differs in type, shape or range of ids"
    for names in sorted(pairs):
        first, second = old.vocabularies[names[0]], new.vocabularies[names[1]]
        known = read_listed(earlier.path, old, first.path)
        grown = read_listed(later.path, new, second.path)
        # Stock TFT's unknown ids follow its known ones, so they move when a vocabulary grows.
        is_kept = grown == known if first.num_oov_buckets is None else grown.startswith(known)
        if not is_kept or first.num_oov_buckets != second.num_oov_buckets:
            return f"the vocabulary {names[0]!r} gives other ids"
    return None


def _has_extra_id(feature: Feature, manifest: Manifest) -> bool:
    """Whether it is padded with an id past its vocabulary's, which a new token would take."""
    vocabulary = manifest.vocabularies[feature.vocabulary or ""]
    last = vocabulary.tokens + (vocabulary.num_oov_buckets or 0)
    return bool(feature.id_range and feature.id_range[1] > last)


def _is_narrower(before: Feature, after: Feature) -> bool:
    (*outer, width), (*later_outer, later_width) = before.shape, after.shape
    return outer == later_outer and (width or 0) < (later_width or 0)
