from .batches import FeatureRows as FeatureRows
from .display import explain as explain
from .memory import (
    RowReader as RowReader,
    is_frame as is_frame,
    to_arrow as to_arrow,
)
from .opening import open_table as open_table
from .options import ReadOptions as ReadOptions
from .table import Table as Table
