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
from .mappers import (
    add as add,
    boolean_mask as boolean_mask,
    concat as concat,
    contains as contains,
    cross as cross,
    cumsum as cumsum,
    diff as diff,
    divide as divide,
    fill_missing as fill_missing,
    flatten as flatten,
    from_dense as from_dense,
    get as get,
    hash as hash,
    is_first as is_first,
    isin as isin,
    left_align as left_align,
    lengths as lengths,
    map_values as map_values,
    mask as mask,
    multiply as multiply,
    ngrams as ngrams,
    pad as pad,
    positions as positions,
    reduce_max as reduce_max,
    reduce_mean as reduce_mean,
    reduce_min as reduce_min,
    reduce_sum as reduce_sum,
    reverse as reverse,
    shift as shift,
    slice as slice,
    sort as sort,
    split as split,
    subtract as subtract,
    time_part as time_part,
    to_dense as to_dense,
    to_ragged as to_ragged,
    to_sparse as to_sparse,
    truncate as truncate,
    unique as unique,
    value_for_key as value_for_key,
)
from .output.compare.comparison import compare as compare

__version__: str
