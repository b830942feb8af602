"""Addresses in compiled code, so that one compiled routine serves every family and every layout of data."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def address_of(array: np.ndarray) -> int:
    """Where an array's first element is. The caller keeps the array alive."""
    return int(array.ctypes.data)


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
