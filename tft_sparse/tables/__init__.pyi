from .batches import FeatureRows as FeatureRows, RejectedRow as RejectedRow
from .display import explain as explain, preview as preview
from .memory import (
    RowReader as RowReader,
    is_frame as is_frame,
    is_in_memory as is_in_memory,
    to_arrow as to_arrow,
)
from .opening import open_table as open_table
from .options import ReadOptions as ReadOptions
from .table import Table as Table
