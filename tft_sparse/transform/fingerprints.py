"""Hashes of what tensors compute and of what Python objects hold, the same in every process.

Names and the order of calls are left out, since they can differ from one trace to the next.
Whatever cannot be read gets a random hash: it then matches nothing, rather than the wrong thing.
"""

import contextlib
import copyreg
import hashlib
import inspect
import itertools
import os
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tft_sparse.rows import lineage
from tft_sparse.upstream import tf_functions

_INCIDENTAL_ATTRIBUTES = ("shared_name", "config_proto", "metadata")
_TABLE_FILLERS = ("InitializeTable", "LookupTableImport")
_TABLE_KEYS = (tf.string, tf.int64, tf.int32)
_TABLE_VALUES = (*_TABLE_KEYS, tf.float32, tf.float64, tf.bool)

Node = tuple[Any, Sequence[Any]]
"""What an op or tensor does, and the nodes that it does it to."""


def _hash(*parts: Any) -> bytes:
    """Of text, numbers and bytes, perhaps in lists."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def _hash_upstream(
    root: Any, node_of: Callable[[Any], Node], key: Callable[[Any], Hashable], known: dict
) -> bytes:
    """The hash of a node of a graph, which may be too deep for recursion."""
    stack: list[tuple[Any, Node | None]] = [(root, None)]
    while stack:
        item, node = stack.pop()
        if node is not None:
            known[key(item)] = _hash(node[0], [known[key(parent)] for parent in node[1]])
        elif key(item) not in known:
            node = node_of(item)
            stack += [(item, node), *((parent, None) for parent in node[1])]
    return known[key(root)]


class Fingerprints:
    """Hashes values while one graph is being traced. Its inputs must declare their lineage."""

    def __init__(self, scratch: str) -> None:
        """`scratch` is a folder of this trace's own, whose name is left out of any path."""
        self._scratch = os.fsencode(scratch)
        self._tensors: dict[Hashable, bytes] = {}
        self._captures: dict[int, tf.Tensor] = {}
        self._open: list[int] = []

    def of(self, value: Any) -> bytes:
        if value is None or isinstance(value, str | bytes | int | float | complex):
            return _hash(value)
        if tf.is_symbolic_tensor(value):
            return _hash_upstream(_origin(value), self._tensor_node, id, self._tensors)
        if id(value) in self._open:
            return _hash("cycle", self._open.index(id(value)))
        self._open.append(id(value))
        try:
            return _hash(type(value).__name__, self._content(value))
        finally:
            self._open.pop()

    def _content(self, value: Any) -> Any:
        match value:
            case list() | tuple():
                return [self.of(item) for item in value]
            case set() | frozenset():
                return sorted(map(self.of, value))
            case dict():
                return sorted(map(self.of, value.items()))
            case tf.Tensor():
                with tf.init_scope():
                    if value.dtype == tf.variant:
                        return self._dataset(value)
                    is_resource = value.dtype == tf.resource
                    return self.of(_resource_content(value) if is_resource else value.numpy())
            case np.ndarray():
                content = (
                    repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
                )
                return value.dtype.name, value.shape, hashlib.sha256(content).digest()
            case types.ModuleType():
                return value.__name__
            case types.CodeType():
                return self.of([value.co_code, value.co_consts, value.co_names])
            case types.FunctionType():
                cells = [_cell_content(cell) for cell in value.__closure__ or ()]
                defaults = [value.__defaults__, value.__kwdefaults__]
                return self.of([value.__module__, value.__code__, defaults, cells])
            case staticmethod() | classmethod():
                return self.of(value.__func__)
            case type():
                # A class made in a loop differs from its namesakes by its members. Libraries cache
                # things in private ones.
                members = vars(value) if "<locals>" in value.__qualname__ else {}
                own = {n: m for n, m in members.items() if n[0] != "_" or inspect.isroutine(m)}
                return self.of([value.__name__, own])
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except TypeError:  # A lock or a descriptor, which no result depends on.
            return None
        if isinstance(reduced, str):
            return reduced
        return self.of([*reduced[:3], *(list(items or ()) for items in reduced[3:5])])

    def _tensor_node(self, tensor: tf.Tensor) -> Node:
        op = tensor.op
        if declared := lineage.declared(tensor):
            return declared[0], list(map(_origin, declared[1]))
        users = tensor.consumers() if tensor.dtype == tf.resource else ()
        if fillers := [each for each in users if each.type.startswith(_TABLE_FILLERS)]:
            contents = [_origin(content) for filler in fillers for content in filler.inputs[1:]]
            return [self._operation(filler.node_def) for filler in fillers], contents
        if op.type == "Placeholder":
            return self._captured(tensor), []
        return (self._operation(op.node_def), tensor.value_index), list(map(_origin, op.inputs))

    def _captured(self, placeholder: tf.Tensor) -> bytes:
        if id(placeholder) not in self._captures:
            self._captures = {id(inner): outer for outer, inner in placeholder.graph.captures}
        outer = self._captures.get(id(placeholder))
        return os.urandom(16) if outer is None else self.of(outer)

    def _dataset(self, variant: tf.Tensor) -> Any:
        """A table may be filled from a tf.data pipeline that was built outside the graph."""
        try:
            graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)
        except tf.errors.OpError:
            return os.urandom(16)
        nodes = tf.compat.v1.GraphDef.FromString(graph.numpy()).node
        return [(self._operation(node), list(node.input)) for node in nodes]

    def _operation(self, node_def: Any) -> list[Any]:
        attributes = sorted(node_def.attr.items())
        return [node_def.op] + [
            (name, self._attribute(value))
            for name, value in attributes
            if not name.startswith("_") and name not in _INCIDENTAL_ATTRIBUTES
        ]

    def _attribute(self, value: Any) -> Any:
        if functions := [value.func] if value.HasField("func") else value.list.func:
            return [self._function(each.name) for each in functions]
        if texts := value.tensor.string_val:
            shape = [axis.size for axis in value.tensor.tensor_shape.dim]
            return shape, [text.replace(self._scratch, b"") for text in texts]
        return hashlib.sha256(value.SerializeToString(deterministic=True)).digest()

    def _function(self, name: str) -> list[bytes]:
        """Of the body of a tf.cond, a loop or an inner tf.function."""
        definition = tf_functions.function_definition(name)
        nodes = {node.name: node for node in definition.node_def}
        arguments = enumerate(definition.signature.input_arg)
        known: dict[Hashable, bytes] = {each.name: _hash(place) for place, each in arguments}

        def node_of(tensor: str) -> Node:
            owner, _, output = tensor.partition(":")
            parents = [each for each in nodes[owner].input if not each.startswith("^")]
            return (self._operation(nodes[owner]), output), parents

        outputs = (definition.ret[each.name] for each in definition.signature.output_arg)
        return [_hash_upstream(output, node_of, str, known) for output in outputs]


def _origin(tensor: tf.Tensor) -> tf.Tensor:
    """The first tensor with this one's value."""
    while True:
        declared = lineage.declared(tensor)
        if declared and declared[0] == "identity":
            tensor = declared[1][0]
        elif not declared and tensor.op.type == "Identity":
            tensor = tensor.op.inputs[0]
        else:
            return tensor


def _cell_content(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):  # The variable has no value yet.
        return cell.cell_contents


def _resource_content(handle: tf.Tensor) -> Any:
    """What a table or a variable holds. A handle does not say which it is, nor of what types."""
    for key_type, value_type in itertools.product(_TABLE_KEYS, _TABLE_VALUES):
        with contextlib.suppress(tf.errors.OpError):
            # A lookup refuses the wrong types, whereas an export would end the process.
            nothing, default = tf.zeros([0], key_type), tf.zeros([], value_type)
            tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=nothing, default_value=default)
            keys, values = tf.raw_ops.LookupTableExportV2(
                table_handle=handle, Tkeys=key_type, Tvalues=value_type
            )
            if key_type == tf.string:
                keys = tf.strings.to_hash_bucket_fast(keys, np.iinfo(np.int64).max)
            order = np.argsort(keys.numpy())
            return keys.numpy()[order], values.numpy()[order]
    for dtype in (*_TABLE_VALUES, tf.float16, tf.bfloat16):
        with contextlib.suppress(tf.errors.OpError):
            return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype).numpy()
    return os.urandom(16)
