from . import beam as beam, coo as coo, testing as testing
from .analyzers.encodings import multi_hot as multi_hot, tfidf as tfidf
from .analyzers.lengths import length_quantile as length_quantile, max_length as max_length
from .analyzers.quantiles import bucketize as bucketize, quantile as quantile
from .analyzers.scaling import scale_to_0_1 as scale_to_0_1, scale_to_z_score as scale_to_z_score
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
    map_values as map_values,
    multiply as multiply,
    subtract as subtract,
)
from .mappers.layout import (
    from_dense as from_dense,
    left_align as left_align,
    lengths as lengths,
    mask as mask,
    pad as pad,
    to_dense as to_dense,
    to_ragged as to_ragged,
    to_sparse as to_sparse,
    truncate as truncate,
)
from .mappers.lists import (
    boolean_mask as boolean_mask,
    concat as concat,
    flatten as flatten,
    sort as sort,
    unique as unique,
)
from .mappers.reductions import (
    contains as contains,
    fill_missing as fill_missing,
    get as get,
    reduce_max as reduce_max,
    reduce_mean as reduce_mean,
    reduce_min as reduce_min,
    reduce_sum as reduce_sum,
)
from .mappers.text import ngrams as ngrams, split as split

__version__: str
