"""Answers requests as TF Serving does: by TensorFlow's C++ loader, with no TensorFlow in Python.

Reads `[[folder, REST request], ...]` as JSON, and prints each one's outputs or its error.
"""

import base64
import ctypes
import functools
import importlib.util
import json
import pathlib
import subprocess
import sys

import numpy as np

POINTER = ctypes.c_void_p
DTYPES = {1: "float32", 2: "float64", 3: "int32", 7: "object", 9: "int64"}
STRING_BYTES = 24


def predict(requests):
    """The replies of a fresh process to `(folder, request)` pairs."""
    text = json.dumps([[str(folder), request] for folder, request in requests])
    process = subprocess.run(
        [sys.executable, "-I", __file__], input=text, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def of_examples(*examples):
    return {"instances": [{"b64": base64.b64encode(each).decode()} for each in examples]}


class Port(ctypes.Structure):
    _fields_ = [("operation", POINTER), ("index", ctypes.c_int)]


class Buffer(ctypes.Structure):
    _fields_ = [("data", POINTER), ("length", ctypes.c_size_t), ("free", POINTER)]


@functools.cache
def library():
    folder = pathlib.Path(importlib.util.find_spec("tensorflow").origin).parent
    ctypes.CDLL(str(next(folder.glob("libtensorflow_framework.*"))), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(next(folder.glob("libtensorflow_cc.*"))), ctypes.RTLD_GLOBAL)


def call(name, *arguments, gives=ctypes.c_size_t):
    function = getattr(library(), f"TF_{name}")
    function.restype = gives
    return function(*(POINTER(each) if isinstance(each, int) else each for each in arguments))


def checked(name, *arguments):
    status = call("NewStatus")
    result = call(name, *arguments, status)
    if call("GetCode", status, gives=ctypes.c_int):
        raise RuntimeError(call("Message", status, gives=ctypes.c_char_p).decode())
    return result


def fields(message, number):
    """One field of a protocol buffer, whose Python classes would import TensorFlow."""
    from google.protobuf import empty_pb2, unknown_fields

    found = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in found if field.field_number == number]


def entries(message, number):
    return {fields(each, 1)[0].decode(): fields(each, 2)[0] for each in fields(message, number)}


class Model:
    def __init__(self, folder):
        self.graph, meta = call("NewGraph"), call("NewBuffer")
        tags = (ctypes.c_char_p * 1)(b"serve")
        arguments = call("NewSessionOptions"), None, folder.encode(), tags, 1, self.graph, meta
        self.session = checked("LoadSessionFromSavedModel", *arguments)
        buffer = Buffer.from_address(meta)
        self.signatures = entries(ctypes.string_at(buffer.data, buffer.length), 5)

    def predict(self, request):
        signature = self.signatures[request.get("signature_name", "serving_default")]
        inputs, outputs = entries(signature, 1), entries(signature, 2)
        given = request.get("inputs") or request["instances"]
        if len(inputs) == 1 and not isinstance(given, dict):
            given = dict.fromkeys(inputs, given)
        elif "instances" in request:
            given = {name: [row[name] for row in given] for name in given[0]}
        assert given.keys() == inputs.keys(), list(inputs)
        feeds = (POINTER * len(inputs))(
            *(tensor(given[n], fields(i, 2)[0]) for n, i in inputs.items())
        )
        results = (POINTER * len(outputs))()
        fed = self.ports(inputs), feeds, len(inputs)
        fetched = self.ports(outputs), results, len(outputs)
        checked("SessionRun", self.session, None, *fed, *fetched, None, 0, None)
        return dict(zip(outputs, map(numbers, results), strict=True))

    def ports(self, infos):
        names = (fields(info, 1)[0].split(b":") for info in infos.values())
        ports = [Port(call("GraphOperationByName", self.graph, op), int(at)) for op, at in names]
        return (Port * len(ports))(*ports)


def tensor(values, dtype):
    array = np.array(values, DTYPES[dtype])
    size = array.size * STRING_BYTES if array.dtype == object else array.nbytes
    made = call(
        "AllocateTensor", dtype, (ctypes.c_int64 * array.ndim)(*array.shape), array.ndim, size
    )
    data = call("TensorData", made)
    if array.dtype != object:
        ctypes.memmove(data, array.tobytes(), size)
        return made
    for index, value in enumerate(array.flat):
        text = base64.b64decode(value["b64"]) if isinstance(value, dict) else value.encode()
        call("StringInit", data + index * STRING_BYTES)
        call("StringCopy", data + index * STRING_BYTES, text, len(text))
    return made


def numbers(result):
    shape = [
        call("Dim", result, axis) for axis in range(call("NumDims", result, gives=ctypes.c_int))
    ]
    content = ctypes.string_at(call("TensorData", result), call("TensorByteSize", result))
    dtype = DTYPES[call("TensorType", result, gives=ctypes.c_int)]
    return np.frombuffer(content, dtype).reshape(shape).tolist()


def main():
    sys.modules.update(dict.fromkeys(["tft_sparse", "keras", "tensorflow_transform"]))
    load, replies = functools.cache(Model), []
    for folder, request in json.load(sys.stdin):
        try:
            replies.append(load(folder).predict(request))
        except RuntimeError as error:
            replies.append({"error": str(error)})
    assert "tensorflow" not in sys.modules
    print(json.dumps(replies))


if __name__ == "__main__":
    main()
