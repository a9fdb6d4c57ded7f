"""The one way to print values: for `head`, rejected rows and the report."""

import base64
import datetime
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def as_json(value: Any) -> Any:
    """`value` in strict JSON's terms.

    Bytes are text where they are UTF-8, and base64 otherwise. NaN and the infinities are quoted,
    as in BigQuery's exports. A NumPy float32 has the shortest digits that give it back.
    """
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [as_json(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    if isinstance(value, float | np.floating):
        number = float(str(value))
        return number if math.isfinite(number) else json.dumps(number)
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if isinstance(value, str | int | None) else str(value)
