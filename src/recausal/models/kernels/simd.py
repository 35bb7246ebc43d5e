"""A pack of 16 floats as a Numba type.

Numba's own vectoriser spends more on a loop's prologue and remainder than on the 64 numbers of a
factor vector. LLVM lowers these packs to whatever the processor has: AVX-512, AVX2 or NEON.
Arrays must be contiguous float32; offsets count elements from the array's start and are unchecked.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from recausal.models.factors import LANES
from recausal.models.kernels.caching import keep_compiled

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_PACK = ir.VectorType(_FLOAT, LANES)
_FAST = ("reassoc", "nsz")


class _Pack(types.Type):
    def __init__(self) -> None:
        super().__init__(name="recausal_pack")


pack = _Pack()


@register_model(_Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _PACK)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, free of the GIL, and keep the machine code wherever Numba can write."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", forceinline=True, _nrt=False)
    keep_compiled(compiled)
    return compiled


def _address(context: Any, builder: Any, signature: Any, args: Any, of: Any = _PACK) -> Any:
    if (signature.args[0].dtype, signature.args[0].layout) != (types.float32, "C"):
        raise TypeError(f"packs come from contiguous float32 arrays, not {signature.args[0]}")
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), of.as_pointer())


def _llvm(builder: Any, name: str, returns: Any, args: list[Any], flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, fastmath=flags)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_PACK)

    return pack(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.none(array, types.intp, pack), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the pack at `offset`, which is about to be read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, ir.IntType(8))
        _llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.none(array, types.intp), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_PACK(ir.Undefined), args[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return pack(types.float32), emit


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _llvm(builder, f"llvm.fmuladd.v{LANES}f32", _PACK, list(args))

    return pack(pack, pack, pack), emit


@intrinsic
def divide(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fdiv(*args)

    return pack(pack, pack), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _llvm(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", _FLOAT, [_FLOAT(0), args[0]], _FAST)

    return types.float32(pack), emit


@intrinsic
def reaches(_: Any, value: Any, threshold: Any) -> Any:
    """Whether any lane is at least its threshold."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(pack, pack), emit
