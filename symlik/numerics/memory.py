"""Addresses in compiled code, so that one compiled routine serves every family and every layout of data."""

import ctypes
import struct
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_DATA = object.__basicsize__  # in NumPy's C structure, the pointer to the data follows the object's header
_word_at = ctypes.c_size_t.from_address


def address_of(array: np.ndarray) -> int:
    """Where an array's first element is. The caller keeps the array alive."""
    # `array.ctypes.data` takes ten times as long, and a small fit asks dozens of times.
    return _word_at(id(array) + _DATA).value


def _pointer_to(element: types.Type) -> Any:
    def define(typing: Any, address: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), lower

    return intrinsic(define)


doubles = _pointer_to(types.float64)  # doubles(address)[i] reads and writes; nothing checks bounds
int64s = _pointer_to(types.int64)
int32s = _pointer_to(types.int32)


@intrinsic
def record(typing: Any, address: Any, dtype: Any, index: Any) -> Any:
    """Element `index` of the structured array at `address`; its fields are attributes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offset = builder.mul(args[2], args[2].type(dtype.dtype.size))
        return builder.inttoptr(builder.add(args[0], offset), context.get_value_type(signature.return_type))

    return dtype.dtype(types.int64, dtype, types.int64), lower


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the `Routine` at `address` with a tuple of integers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], i) for i in range(len(arguments))]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(types.int64, types.UniTuple(types.int64, len(arguments))), lower


def layout(integers: str, floats: str = "") -> Any:
    """A dtype for `record`, from the names of its fields. Every field takes eight bytes."""
    return np.dtype([(name, np.int64) for name in integers.split()] + [(name, np.float64) for name in floats.split()])


def aligned(count: int) -> tuple[np.ndarray, int]:
    """Zeroed room for `count` doubles that starts on a cache line, and its address."""
    room = np.zeros(count + 7)
    address = address_of(room)
    skip = -address % 64
    return room[skip // 8 : skip // 8 + count], address + skip


class Packer:
    """Fills records of one `layout` from Python, several times faster than NumPy does field by field."""

    def __init__(self, dtype: np.dtype) -> None:
        self._blank = dict.fromkeys(dtype.names or (), 0)
        self._format = struct.Struct("".join("d" if dtype[name].kind == "f" else "q" for name in self._blank))

    def write(self, room: np.ndarray, offset: int, fields: dict[str, Any]) -> None:
        """Write a record at a byte offset; the fields left out are 0."""
        self._format.pack_into(room.data, offset, *(self._blank | fields).values())

    def read(self, room: np.ndarray, offset: int = 0) -> dict[str, Any]:
        return dict(zip(self._blank, self._format.unpack_from(room.data, offset), strict=True))
