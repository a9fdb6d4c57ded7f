from . import beam as beam, coo as coo, testing as testing
from .analyzers.encodings import multi_hot as multi_hot, tfidf as tfidf
from .analyzers.key_encodings import count_encode as count_encode, target_encode as target_encode
from .analyzers.lengths import length_quantile as length_quantile, max_length as max_length
from .analyzers.quantiles import bucketize as bucketize, quantile as quantile
from .analyzers.scaling import scale_to_0_1 as scale_to_0_1, scale_to_z_score as scale_to_z_score
from .analyzers.side_tables import lookup as lookup
from .analyzers.statistics import statistics as statistics
from .analyzers.vocabularies.vocabulary import (
    apply_vocabulary as apply_vocabulary,
    compute_and_apply_vocabulary as compute_and_apply_vocabulary,
    vocabulary as vocabulary,
    vocabulary_size as vocabulary_size,
)
from .errors import Error as Error
from .job.launcher import run as run
from .loading.dataset import load_dataset as load_dataset
from .loading.transform import load_transform as load_transform
from .loading.vocabulary import load_vocabulary as load_vocabulary
from .mappers.arithmetic import (
    add as add,
    divide as divide,
    multiply as multiply,
    subtract as subtract,
)
from .mappers.hashing import cross as cross, hash as hash
from .mappers.layout import (
    flatten as flatten,
    left_align as left_align,
    lengths as lengths,
    to_ragged as to_ragged,
    to_sparse as to_sparse,
)
from .mappers.lists import boolean_mask as boolean_mask, concat as concat
from .mappers.mapping import map_values as map_values
from .mappers.matching import (
    contains as contains,
    is_first as is_first,
    isin as isin,
    unique as unique,
    value_for_key as value_for_key,
)
from .mappers.padding import (
    from_dense as from_dense,
    mask as mask,
    pad as pad,
    to_dense as to_dense,
)
from .mappers.picking import fill_missing as fill_missing, get as get
from .mappers.reductions import (
    reduce_max as reduce_max,
    reduce_mean as reduce_mean,
    reduce_min as reduce_min,
    reduce_sum as reduce_sum,
)
from .mappers.sequences import (
    cumsum as cumsum,
    diff as diff,
    positions as positions,
    reverse as reverse,
    shift as shift,
)
from .mappers.slicing import slice as slice, truncate as truncate
from .mappers.sorting import sort as sort
from .mappers.text import ngrams as ngrams, split as split
from .mappers.times import time_part as time_part
from .output.compare.comparison import compare as compare

__version__: str
