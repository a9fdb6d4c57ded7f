from .batches import FeatureRows as FeatureRows, RejectedRow as RejectedRow
from .display import explain as explain, preview as preview
from .opening import open_table as open_table
from .options import ReadOptions as ReadOptions
from .python_rows import batch_from_rows as batch_from_rows, table_from_rows as table_from_rows
from .table import Table as Table
