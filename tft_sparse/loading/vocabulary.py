"""An output's vocabularies, by id."""

import dataclasses
import os

from tft_sparse.analyzers.vocabularies.vocabulary_file import (
    counts_path,
    parse_counts,
    parse_tokens,
)
from tft_sparse.errors import Error
from tft_sparse.options import keywords_in_errors
from tft_sparse.output import layout
from tft_sparse.output.verify import check_whole, read_listed
from tft_sparse.storage import files


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    tokens: list[str | None] = dataclasses.field(repr=False)
    """The token of each id; None for padding and for the unknown ids. Integers are spelt out."""
    size: int
    """The number of ids, padding and unknown included: an embedding's `input_dim`."""
    num_oov_buckets: int
    counts: list[float] | None = dataclasses.field(repr=False)
    """How often the fit saw each id. None for an existing file, and in format 1."""


@keywords_in_errors()
def load_vocabulary(output: str | os.PathLike[str], name: str) -> Vocabulary:
    """A vocabulary that the job learned or applied.

    Args:
        output: The folder that the job wrote.
        name: A feature that holds the vocabulary's ids, or else the vocabulary's own name.

    Returns:
        Its `tokens` and `counts`, both indexed by id, and its `size` for an embedding.

    Raises:
        Error: If there is no such vocabulary, or the output is unfinished or altered.

    >>> import tempfile
    >>> import tft_sparse as tfs
    >>> def preprocessing_fn(inputs):
    ...     return {"ids": tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags")}
    >>> output = tempfile.mkdtemp()
    >>> _ = tfs.run([{"tags": ["a", "b", "a"]}], output, preprocessing_fn)
    >>> tfs.load_vocabulary(output, "ids").tokens
    [None, None, 'a', 'b']
    """
    output = files.absolute(output)
    manifest = check_whole(output)
    users = {key: each.vocabulary for key, each in manifest.features.items() if each.vocabulary}
    vocabulary = manifest.vocabularies.get(users.get(name, name))
    if vocabulary is None:
        known = layout.some({*manifest.vocabularies, *users}, limit=20)
        advice = f"Pass one of: {known}." if known else "It has no vocabulary."
        raise Error(f"{output} has no vocabulary, and no feature of ids, named {name!r}. {advice}")
    if vocabulary.num_oov_buckets is None:
        raise Error(
            f"The ids of {name!r} are not known, as tft_sparse did not apply it with a single "
            "num_oov_buckets. Read its tokens with TFTransformOutput.vocabulary_by_name."
        )
    tokens: list[str | None] = [None] * (1 + vocabulary.num_oov_buckets)
    stored = parse_tokens(read_listed(output, manifest, vocabulary.path)).to_pylist()
    tokens += [token.decode(errors="surrogateescape") for token in stored]
    if name in users and (id_range := manifest.features[name].id_range):
        # The feature may be padded with an id of its own.
        tokens += [None] * (id_range[1] + 1 - len(tokens))
    counts, path = None, counts_path(vocabulary.path)
    if any(file.path == path for file in manifest.files):
        counts = parse_counts(read_listed(output, manifest, path))
        counts += [0] * (len(tokens) - len(counts))
    return Vocabulary(tokens, len(tokens), vocabulary.num_oov_buckets, counts)
