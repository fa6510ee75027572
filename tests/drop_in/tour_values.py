"""Statuses, buffers, strings and tensors."""

import ctypes
import errno

from recorder import DOUBLE, FLOAT, INT32, STRING, STRING_BYTES, Pointer, encode, plain
from toolkit import buffer_of, contents, tensor, text_at


def statuses(c):
    c.note(plain(c.quietly(c.Version))[:6])
    status = c.NewStatus()
    c.GetCode(status), c.Message(status)
    c.SetStatus(status, 5, "gone")
    c.GetCode(status), c.Message(status)
    c.SetPayload(status, "key", "value")
    visitor = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, Pointer)
    c.ForEachPayload(status, visitor(lambda key, value, _: c.note(plain(key), plain(value))), None)
    for number in (errno.ENOENT, errno.EACCES, errno.EEXIST, errno.ENOSPC, errno.EINVAL):
        c.SetStatusFromIOError(status, number, "file")
        c.GetCode(status)
    c.DeleteStatus(status)


def buffers(c):
    buffer = c.NewBufferFromString(b"a\0b", 3)
    view = c.GetBuffer(buffer)
    c.note(plain(ctypes.string_at(view.data, view.length)))
    c.DeleteBuffer(buffer)
    empty = c.NewBuffer()
    c.note(c.GetBuffer(empty).length)
    c.DeleteBuffer(empty)


def strings(c):
    storage = ctypes.create_string_buffer(STRING_BYTES)
    cell = ctypes.addressof(storage)
    for text in (b"", b"short", b"x" * 22, b"y" * 23, b"z" * 100):
        c.StringInit(cell)
        c.StringCopy(cell, text, len(text))
        c.StringGetType(cell), c.StringGetCapacity(cell), c.note(text_at(c, cell))
        c.StringAssignView(cell, text, len(text))
        c.StringGetType(cell), c.StringGetSize(cell), c.note(text_at(c, cell))
        c.StringDealloc(cell)


def tensors(c):
    for dtype in range(1, 24):
        c.DataTypeSize(dtype)
    matrix = tensor(c, [1, 2, 3, 4, 5, 6], shape=[2, 3])
    c.TensorByteSize(matrix), c.TensorElementCount(matrix), c.TensorIsAligned(matrix)
    c.TensorDefaultAlignment(), c.TensorMaybeMove(matrix)
    c.SetShape(matrix, [3, 2], 2)
    c.note(contents(c, matrix))
    view = tensor(c, [], INT32)
    c.TensorBitcastFrom(matrix, INT32, view, [6], 1)
    c.note(contents(c, view))
    c.TensorBitcastFrom(matrix, DOUBLE, view, [6], 1)
    c.DeleteTensor(view), c.DeleteTensor(matrix)

    freed = []
    deallocator = ctypes.CFUNCTYPE(None, Pointer, ctypes.c_size_t, Pointer)
    free = deallocator(lambda data, length, context: freed.append([length, context]))
    data = (ctypes.c_float * 2)(1.5, 2.5)
    adopted = c.NewTensor(FLOAT, [2], 1, data, 8, free, 7)
    c.note(contents(c, adopted))
    c.DeleteTensor(adopted)
    c.NewTensor(FLOAT, [3], 1, data, 8, free, 8)
    c.note(freed)

    for text in (
        "dtype: DT_FLOAT tensor_shape { dim { size: 3 } } float_val: [1, 2]",
        "dtype: DT_STRING tensor_shape { } string_val: 'text'",
    ):
        target = tensor(c, [], STRING)
        c.TensorFromProto(buffer_of(c, encode("TensorProto", text)), target)
        c.note(contents(c, target))
    c.TensorFromProto(buffer_of(c, b"\xff"), target)


def deleting_null(c):
    for kind in """Status Buffer Tensor Graph SessionOptions ImportGraphDefOptions Function
        ImportGraphDefResults DeviceList ApiDefMap LibraryHandle PRunHandle Server""".split():
        getattr(c, f"Delete{kind}")(None)
    c.DeleteSession(None), c.DeleteDeprecatedSession(None)
    c.E_DeleteContext(None), c.E_DeleteContextOptions(None), c.E_DeleteOp(None)
    c.E_DeleteTensorHandle(None)


SCENARIOS = [statuses, buffers, strings, tensors, deleting_null]
