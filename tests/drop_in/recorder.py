"""Calls any library with libtensorflow's API, and records all that it answers.

The prototypes come from Tenon's headers, so comparing two records also checks those.
"""

import ctypes
import functools
import re
import subprocess
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory, text_format

ROOT = Path(__file__).parents[2]
FLOAT, DOUBLE, INT32, STRING, INT64, BOOL, RESOURCE = 1, 2, 3, 7, 9, 10, 20
FORMATS = {FLOAT: "f", DOUBLE: "d", INT32: "i", INT64: "q", BOOL: "?"}
STRING_BYTES = 24
Pointer = ctypes.c_void_p


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Port = structure(oper=Pointer, index=ctypes.c_int)
Buffer = structure(data=Pointer, length=ctypes.c_size_t, deallocator=Pointer)
TYPES = {
    "void": None, "bool": ctypes.c_bool, "char": ctypes.c_char, "unsigned char": ctypes.c_ubyte,
    "int64_t": ctypes.c_int64, "uint64_t": ctypes.c_uint64, "size_t": ctypes.c_size_t,
    "float": ctypes.c_float, "TF_Output": Port, "TF_Input": Port, "TF_Buffer": Buffer,
    "TF_PayloadVisitor": Pointer,
    "TF_AttrMetadata": structure(
        is_list=ctypes.c_ubyte, list_size=ctypes.c_int64, type=ctypes.c_int,
        total_size=ctypes.c_int64,
    ),
    "TF_WhileParams": structure(
        ninputs=ctypes.c_int, cond_graph=Pointer, cond_inputs=ctypes.POINTER(Port),
        cond_output=Port, body_graph=Pointer, body_inputs=ctypes.POINTER(Port),
        body_outputs=ctypes.POINTER(Port), name=ctypes.c_char_p,
    ),
}  # fmt: skip


@functools.cache
def prototypes():
    """By name, the C types of the result and of the parameters."""
    text = "".join(path.read_text() for path in (ROOT / "c_api/include/tensorflow").rglob("*.h"))
    text = re.sub(r"/\*.*?\*/|#.*?\n", " ", text, flags=re.DOTALL)
    text = re.sub(r"void \(\*(\w+)\)\([^)]*\)", r"void* \1", " ".join(text.split()))
    found = {}
    for result, name, listed in re.findall(r"TF_CAPI_EXPORT ([^(;]+) (\w+)\(([^)]*)\);", text):
        parameters = [] if listed == "void" else listed.split(",")
        found[name] = [result] + [re.sub(r" \w+$", "", each.strip()) for each in parameters]
    return found


def ctype(name):
    name = name.replace("const", "").strip()
    return Pointer if name.endswith("*") else TYPES.get(name, ctypes.c_int)


@functools.cache
def message_classes():
    sources = [f"proto/{name}.proto" for name in ("tensor", "graph", "api_def", "config")]
    command = ["protoc", "--include_imports", "-o/dev/stdout", *sources]
    files = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command, cwd=ROOT))
    return message_factory.GetMessages(files.file)


def encode(kind, text):
    return text_format.Parse(text, message_classes()[f"tenon.proto.{kind}"]()).SerializeToString()


def decode(kind, data):
    return plain(message_classes()[f"tenon.proto.{kind}"].FromString(data))


def plain(value):
    """A message as dictionaries and lists, without the order of its maps."""
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, int | float | str):
        return value
    if hasattr(value, "ListFields"):
        return {field.name: plain(each) for field, each in value.ListFields()}
    if hasattr(value[0], "key"):
        return {str(plain(entry.key)): plain(entry.value) for entry in value}
    return [plain(each) for each in value]


class Recorder:
    """`c.NewGraph()` calls TF_NewGraph, and `c.E_NewOp(...)` calls TFE_NewOp.

    The status argument is left out. A list becomes an array, and receives what the call writes to
    it. The record gains the status code, and any result but a pointer.
    """

    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.record, self.called, self.is_quiet = [], set(), False
        self.library.TF_NewStatus.restype = Pointer
        self.status = self.library.TF_NewStatus()
        self.code, self.kept = 0, []

    def __getattr__(self, short):
        return functools.partial(self.call, "TF" + ("" if short[:2] == "E_" else "_") + short)

    def call(self, name, *arguments, record=True):
        """Without `record`, the result is one that may differ; the status code is still kept."""
        result_type, *types = prototypes()[name]
        function = getattr(self.library, name)
        function.argtypes = [ctype(each) for each in types]
        is_text = result_type == "const char*" and record
        function.restype = ctypes.c_char_p if is_text else ctype(result_type)
        arguments, has_status = list(arguments), len(arguments) < len(types)
        if has_status:
            self.raw("TF_SetStatus", Pointer(self.status), 0, b"")
            arguments.insert(types.index("TF_Status*"), self.status)
        converted = [self.convert(*pair) for pair in zip(arguments, types, strict=True)]
        # TF_NewWhile, for one, keeps a pointer to the array that it is given.
        self.kept.append(converted)
        result = function(*converted)
        for argument, array in zip(arguments, converted):
            if isinstance(argument, list):
                argument[:] = array
        self.called.add(name)
        self.code = self.raw("TF_GetCode", Pointer(self.status)) if has_status else 0
        if has_status and (self.code != 0 or not self.is_quiet):
            self.record.append([name, "status", self.code])
        if record and self.code == 0 and not self.is_quiet:
            self.record_result(name, result, is_text, result_type)
        return result

    def raw(self, name, *arguments):
        return self.library[name](*arguments)

    def record_result(self, name, result, is_text, result_type):
        if is_text:
            self.record.append([name, None if result is None else plain(result)])
        elif result_type.endswith("*"):
            self.record.append([name, "NULL" if result is None else "not NULL"])
        elif isinstance(result, int | float):
            self.record.append([name, result])

    @staticmethod
    def convert(argument, c_type):
        if isinstance(argument, str):
            return argument.encode()
        if isinstance(argument, ctypes.Structure) and c_type.endswith("*"):
            return ctypes.byref(argument)
        if not isinstance(argument, list):
            return argument
        items = [each.encode() if isinstance(each, str) else each for each in argument]
        element = ctype(c_type.replace("const", "").strip()[:-1])
        if items and isinstance(items[0], bytes):
            element = ctypes.c_char_p
        return (element * len(items))(*items)

    def note(self, *values):
        self.record.append(["note", *values])

    def quietly(self, action):
        """Keeps the calls of a helper out of the record, unless they fail."""
        was_quiet, self.is_quiet = self.is_quiet, True
        try:
            return action()
        finally:
            self.is_quiet = was_quiet
