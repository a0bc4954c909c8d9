"""A SIMD vector type for Numba: one register of numbers, with the usual operators.

Every operation has a form in generic LLVM vector instructions, so one source runs on AVX-512, AVX2 and Arm. A scalar
operand is broadcast to every lane. Comparisons return masks, which combine with ``&`` and ``|``. Loads and stores index
an array's flat data without bounds checks. An operation that NumPy also has keeps NumPy's name.

Each operation is a Numba intrinsic. Its Python body runs at compile time, receives the *types* of the arguments, and
returns a signature and a code generator. Callers omit the first parameter, ``typing_context``.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

type Vector = Any
"""The annotation for a value of ``VectorType``, which exists only inside compiled code."""

_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
BYTE_LANES = 64 if "+avx512bw" in _CPU_FEATURES else 32
"""The number of lanes in an int8 vector."""
LANES = BYTE_LANES // 4
"""The number of lanes in a vector of any other type. It affects results only through the rounding of sums."""
_CACHE_LINE_BYTES = 64

intrinsic: Callable[[Any], Any] = extending.intrinsic
_literal_intrinsic: Callable[[Any], Any] = extending.intrinsic(prefer_literal=True)


class VectorType(types.Type):
    """The Numba type of a vector with ``lanes`` elements of ``dtype``."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    """Represents a ``VectorType`` as a native LLVM vector."""

    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lanes))


def _make_vector_type(dtype: Any) -> VectorType:
    return VectorType(dtype, BYTE_LANES if dtype == types.int8 else LANES)


def _is_float(vector_type: VectorType) -> bool:
    return isinstance(vector_type.dtype, types.Float)


def _make_int32_constant(values: Any) -> ir.Constant:
    values = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: VectorType) -> Any:
    """Cast a scalar and copy it to every lane. A vector is returned unchanged."""
    if isinstance(value_type, VectorType):
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    element = context.cast(builder, value, value_type, vector_type.dtype)
    in_lane_zero = builder.insert_element(undefined, element, cgutils.int32_t(0))
    return builder.shuffle_vector(in_lane_zero, undefined, _make_int32_constant([0] * vector_type.lanes))


def _format_type_suffix(vector_type: VectorType) -> str:
    """Return the type suffix of an overloaded LLVM intrinsic, such as ``v16f32``."""
    return f"v{vector_type.lanes}{'f' if _is_float(vector_type) else 'i'}{vector_type.dtype.bitwidth}"


def _emit_llvm_call(builder: Any, name: str, vector_type: VectorType, *values: Any) -> Any:
    """Call the LLVM intrinsic ``llvm.<name>``, whose operands and result all have ``vector_type``."""
    llvm_type = values[0].type
    signature = ir.FunctionType(llvm_type, [llvm_type] * len(values))
    full_name = f"llvm.{name}.{_format_type_suffix(vector_type)}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)


def _define_operation(operand_types: tuple[Any, ...], emit: Callable[..., Any], result_dtype: Any = None) -> Any:
    """Return the signature and code generator of an operation whose scalar operands are broadcast.

    Args:
        operand_types: The Numba types of the operands, of which at least one is a vector.
        emit: Called as ``emit(builder, vector_type, *vectors)`` to emit the instructions.
        result_dtype: The element type of the result; by default that of the first vector operand.
    """
    vector_type = next(operand_type for operand_type in operand_types if isinstance(operand_type, VectorType))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = (
            _emit_broadcast(context, builder, value, value_type, vector_type)
            for value, value_type in zip(values, signature.args, strict=True)
        )
        return emit(builder, vector_type, *vectors)

    return VectorType(result_dtype or vector_type.dtype, vector_type.lanes)(*operand_types), generate_code


def _register_operator(function: Any, emit: Callable[..., Any], result_dtype: Any = None, in_place: Any = None) -> None:
    """Overload a binary function of the ``operator`` module, and optionally its in-place form, for vectors."""

    def infer_result_type(a: Any, b: Any) -> Any:
        if isinstance(a, VectorType) or isinstance(b, VectorType):
            return _define_operation((a, b), emit, result_dtype)[0].return_type
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _define_operation(signature.args, emit, result_dtype)[1](context, builder, signature, values)

    # Unlike ``overload``, this API emits the instruction in the caller, and compiles no function for the operator.
    for overloaded_function in filter(None, (function, in_place)):
        type_callable(overloaded_function)(lambda typing_context: infer_result_type)
        for scalar_type in (types.Number, types.Boolean):
            lower_builtin(overloaded_function, VectorType, scalar_type)(generate_code)
            lower_builtin(overloaded_function, scalar_type, VectorType)(generate_code)
        lower_builtin(overloaded_function, VectorType, VectorType)(generate_code)


def _make_arithmetic_emitter(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, vector_type: VectorType, a: Any, b: Any) -> Any:
        if _is_float(vector_type):  # The flag "contract" allows fused multiply-add.
            return getattr(builder, f"f{instruction}")(a, b, flags=("contract",))
        return getattr(builder, instruction)(a, b)

    return emit


def _make_comparison_emitter(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, vector_type: VectorType, a: Any, b: Any) -> Any:
        return (builder.fcmp_ordered if _is_float(vector_type) else builder.icmp_signed)(symbol, a, b)

    return emit


def _make_extremum_emitter(symbol: str) -> Callable[..., Any]:
    """Return an emitter for the maximum if ``symbol`` is ">", or for the minimum if it is "<"."""
    emit_comparison = _make_comparison_emitter(symbol)
    return lambda builder, vector_type, a, b: builder.select(emit_comparison(builder, vector_type, a, b), a, b)


def _make_call_emitter(name: str) -> Callable[..., Any]:
    return lambda builder, vector_type, *values: _emit_llvm_call(builder, name, vector_type, *values)


_register_operator(operator.add, _make_arithmetic_emitter("add"), in_place=operator.iadd)
_register_operator(operator.sub, _make_arithmetic_emitter("sub"), in_place=operator.isub)
_register_operator(operator.mul, _make_arithmetic_emitter("mul"), in_place=operator.imul)
_register_operator(operator.truediv, _make_arithmetic_emitter("div"))
_register_operator(operator.and_, _make_arithmetic_emitter("and_"))
_register_operator(operator.or_, _make_arithmetic_emitter("or_"))
_register_operator(operator.rshift, _make_arithmetic_emitter("lshr"))
_register_operator(operator.lt, _make_comparison_emitter("<"), types.boolean)
_register_operator(operator.le, _make_comparison_emitter("<="), types.boolean)
_register_operator(operator.gt, _make_comparison_emitter(">"), types.boolean)
_register_operator(operator.ge, _make_comparison_emitter(">="), types.boolean)
_register_operator(operator.eq, _make_comparison_emitter("=="), types.boolean)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the larger operand in each lane."""
    return _define_operation((a, b), _make_extremum_emitter(">"))


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the smaller operand in each lane."""
    return _define_operation((a, b), _make_extremum_emitter("<"))


@intrinsic
def add_saturating(typing_context: Any, a: Any, b: Any) -> Any:
    """Add signed integers, clamping each sum to the range of the type."""
    return _define_operation((a, b), _make_call_emitter("sadd.sat"))


@intrinsic
def add_products(typing_context: Any, sums: Any, a: Any, b: Any) -> Any:
    """Return ``sums + a * b``. An int32 lane of ``a`` or ``b`` is a pair of int16 values, and adds both products."""

    def emit(builder: Any, vector_type: VectorType, sums: Any, a: Any, b: Any) -> Any:
        add, multiply = _make_arithmetic_emitter("add"), _make_arithmetic_emitter("mul")
        if _is_float(vector_type):
            return add(builder, vector_type, sums, multiply(builder, vector_type, a, b))
        narrow_type, wide_type = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(pairs, narrow_type), wide_type) for pairs in (a, b)))
        halves = (_make_int32_constant(range(first, 2 * LANES, 2)) for first in (0, 1))
        return builder.add(sums, builder.add(*(builder.shuffle_vector(products, products, half) for half in halves)))

    return _define_operation((sums, a, b), emit)


@intrinsic
def sqrt(typing_context: Any, a: Any) -> Any:
    """Return the square root of each lane."""
    return _define_operation((a,), _make_call_emitter("sqrt"))


@intrinsic
def ceil(typing_context: Any, a: Any) -> Any:
    """Round each lane of a float vector up to an integer value."""
    return _define_operation((a,), _make_call_emitter("ceil"))


@intrinsic
def absolute(typing_context: Any, a: Any) -> Any:
    """Return the absolute value of each lane of a float vector."""
    return _define_operation((a,), _make_call_emitter("fabs"))


@intrinsic
def compute_power_of_two(typing_context: Any, a: Any) -> Any:
    """Return 2 ** a by setting the exponent bits. The float32 lanes must hold integers from -126 to 127."""

    def emit(builder: Any, vector_type: VectorType, a: Any) -> Any:
        exponent_bias = _make_int32_constant([127] * vector_type.lanes)
        mantissa_bits = _make_int32_constant([23] * vector_type.lanes)
        exponent = builder.add(builder.fptosi(a, exponent_bias.type), exponent_bias)
        return builder.bitcast(builder.shl(exponent, mantissa_bits), a.type)

    return _define_operation((a,), emit)


@intrinsic
def shift_in(typing_context: Any, a: Any, previous: Any) -> Any:
    """Move lane k of ``a`` to lane k + 1, and fill lane 0 with the last lane of ``previous``."""

    def emit(builder: Any, vector_type: VectorType, a: Any, previous: Any) -> Any:
        source_lanes = range(vector_type.lanes - 1, 2 * vector_type.lanes - 1)
        return builder.shuffle_vector(previous, a, _make_int32_constant(source_lanes))

    return _define_operation((a, previous), emit)


@_literal_intrinsic
def shift_lanes(typing_context: Any, a: Any, distance: Any) -> Any:
    """Move lane k to lane ``k + distance``, filling with zeros. ``distance`` is a constant, and may be negative."""
    source_lanes = [k if 0 <= k < a.lanes else a.lanes for k in np.arange(a.lanes) - distance.literal_value]

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = ir.Constant(values[0].type, None)
        return builder.shuffle_vector(values[0], zeros, _make_int32_constant(map(int, source_lanes)))

    return a(a, distance), generate_code


@intrinsic
def sum_lanes(typing_context: Any, a: Any) -> Any:
    """Return the sum of all lanes as a scalar, by a butterfly reduction."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        for distance in (a.lanes >> power for power in range(1, a.lanes.bit_length())):
            swapped = builder.shuffle_vector(value, value, _make_int32_constant(k ^ distance for k in range(a.lanes)))
            value = _make_arithmetic_emitter("add")(builder, a, value, swapped)
        return builder.extract_element(value, cgutils.int32_t(0))

    return a.dtype(a), generate_code


@intrinsic
def accumulate_maximum(typing_context: Any, a: Any) -> Any:
    """Return the prefix maximum, by a Hillis-Steele scan: lane k gets the maximum of lanes 0 to k."""

    def emit(builder: Any, vector_type: VectorType, a: Any) -> Any:
        for distance in (1 << power for power in range(vector_type.lanes.bit_length() - 1)):
            source_lanes = _make_int32_constant(max(0, k - distance) for k in range(vector_type.lanes))
            a = _make_extremum_emitter(">")(builder, vector_type, a, builder.shuffle_vector(a, a, source_lanes))
        return a

    return _define_operation((a,), emit)


@intrinsic
def where(typing_context: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return ``a`` in the lanes where ``mask`` is set, and ``b`` in the others. One of the two may be a scalar."""
    vector_type = a if isinstance(a, VectorType) else b

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_emit_broadcast(context, builder, values[k], signature.args[k], vector_type) for k in (1, 2))
        return builder.select(values[0], *choices)

    return vector_type(mask, a, b), generate_code


def _emit_byte_shuffles(builder: Any, table: Any, indices: Any) -> Any:
    """Emit ``look_up`` as one x86 byte shuffle for each half of the table. A negative index selects 0."""
    name = "llvm.x86.avx512.pshuf.b.512" if BYTE_LANES == 64 else "llvm.x86.avx2.pshuf.b"
    shuffle = cgutils.get_or_insert_function(builder.module, ir.FunctionType(table.type, [table.type] * 2), name)
    halves = []
    for first_entry, index_offset in ((0, 0x70), (16, -16)):
        entries = builder.shuffle_vector(
            table, table, _make_int32_constant(first_entry + k % 16 for k in range(BYTE_LANES))
        )
        offsets = ir.Constant(table.type, [index_offset] * BYTE_LANES)
        halves.append(builder.call(shuffle, [entries, builder.add(indices, offsets)]))
    return builder.or_(*halves)


@intrinsic
def look_up(typing_context: Any, table: Any, indices: Any) -> Any:
    """Return ``table[indices]`` for two int8 vectors. Each index must be from 0 to 31."""

    def emit(builder: Any, vector_type: VectorType, table: Any, indices: Any) -> Any:
        # LLVM turns the generic form into one instruction with VBMI, but into scalar code with other AVX-512.
        if "+avx2" in _CPU_FEATURES and "+avx512vbmi" not in _CPU_FEATURES:
            return _emit_byte_shuffles(builder, table, indices)
        result = ir.Constant(table.type, ir.Undefined)
        for lane in map(cgutils.int32_t, range(BYTE_LANES)):
            entry = builder.extract_element(table, builder.extract_element(indices, lane))
            result = builder.insert_element(result, entry, lane)
        return result

    return _define_operation((table, indices), emit)


@intrinsic
def get_lane(typing_context: Any, a: Any, index: Any) -> Any:
    """Return lane ``index`` as a scalar."""
    return a.dtype(a, index), lambda context, builder, signature, values: builder.extract_element(*values)


@intrinsic
def pack_mask(typing_context: Any, mask: Any) -> Any:
    """Return a mask as an int64, with lane 0 in the lowest bit."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate_code


@intrinsic
def count_ones(typing_context: Any, word: Any) -> Any:
    """Return the number of set bits in a scalar integer."""
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def count_trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Return the index of the lowest set bit in a scalar integer, or its bit width if it is 0."""
    return word(word), lambda context, builder, signature, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def full(typing_context: Any, value: Any, dtype: Any) -> Any:
    """Return a vector of ``dtype`` with ``value`` in every lane."""
    vector_type = _make_vector_type(dtype.instance_type)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_broadcast(context, builder, values[0], signature.args[0], vector_type)

    return vector_type(value, dtype), generate_code


@intrinsic
def get_lane_indices(typing_context: Any) -> Any:
    """Return the int32 vector (0, 1, ..., LANES - 1)."""
    return _make_vector_type(types.int32)(), lambda *unused: _make_int32_constant(range(LANES))


@intrinsic
def convert(typing_context: Any, a: Any, dtype: Any) -> Any:
    """Convert a float vector between float32 and float64, or to integers by truncation."""
    result_type = VectorType(dtype.instance_type, a.lanes)
    is_widening = result_type.dtype.bitwidth > a.dtype.bitwidth
    instruction = ("fpext" if is_widening else "fptrunc") if _is_float(result_type) else "fptosi"

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result_type))

    return result_type(a, dtype), generate_code


def _emit_vector_pointer(context: Any, builder: Any, value_types: Any, values: Any) -> Any:
    """Return a pointer to the vector at flat index ``values[1]`` of the array ``values[0]``."""
    array_type = value_types[0]
    data = context.make_array(array_type)(context, builder, values[0]).data
    element_pointer = builder.gep(data, [context.cast(builder, values[1], value_types[1], types.intp)])
    return builder.bitcast(element_pointer, context.get_value_type(_make_vector_type(array_type.dtype)).as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """Load consecutive elements from flat index ``start``, which need not be aligned."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, signature.args, values), align=1)

    return _make_vector_type(array.dtype)(array, start), generate_code


@intrinsic
def store(typing_context: Any, array: Any, start: Any, a: Any) -> Any:
    """Store ``a`` at flat index ``start``. It fails to compile unless ``a`` has the array's dtype."""
    if a != _make_vector_type(array.dtype):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _emit_vector_pointer(context, builder, signature.args, values), align=1)

    return types.none(array, start, a), generate_code


@intrinsic
def transpose_block(typing_context: Any, array: Any, starts: Any, out: Any, offset: Any) -> Any:
    """Store LANES consecutive vectors in ``out`` from flat index ``offset``, where vector k is ``array[starts + k]``.

    It loads a vector at each lane's start and transposes them in registers, which is much faster than LANES gathers.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = (builder.extract_element(values[1], cgutils.int32_t(k)) for k in range(LANES))
        pointers = (
            _emit_vector_pointer(context, builder, (array, types.int32), (values[0], start)) for start in starts
        )
        rows = [builder.load(pointer, align=1) for pointer in pointers]
        half = LANES // 2
        # Interleaving the low and the high halves of rows k and k + half, log2(LANES) times, transposes the block.
        shuffles = [_make_int32_constant(first + k // 2 + k % 2 * LANES for k in range(LANES)) for first in (0, half)]
        for _ in range(half.bit_length()):
            rows = [builder.shuffle_vector(rows[k], rows[k + half], mask) for k in range(half) for mask in shuffles]
        destination = _emit_vector_pointer(context, builder, (out, offset), values[2:])
        for k, row in enumerate(rows):
            builder.store(row, builder.gep(destination, [cgutils.int32_t(k)]), align=1)

    return types.none(array, starts, out, offset), generate_code


def _emit_masked_access(name: str, result_type: Any, builder: Any, vector_type: VectorType, values: list[Any]) -> Any:
    """Call ``llvm.masked.gather`` or ``llvm.masked.scatter``."""
    signature = ir.FunctionType(result_type, [value.type for value in values])
    full_name = f"llvm.masked.{name}.{_format_type_suffix(vector_type)}.v{LANES}p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)


def _emit_element_pointers(context: Any, builder: Any, array_type: Any, values: Any) -> Any:
    """Return a vector of pointers to the flat indices ``values[1]`` of the array ``values[0]``."""
    data = context.make_array(array_type)(context, builder, values[0]).data
    pointers = builder.gep(data, [values[1]], source_etype=context.get_value_type(array_type.dtype))
    pointers.type = ir.VectorType(data.type, LANES)  # llvmlite does not infer a vector result from vector indices.
    return pointers


@intrinsic
def gather(typing_context: Any, array: Any, indices: Any, mask: Any) -> Any:
    """Return ``array.flat[indices]`` in the lanes where ``mask`` is set, and zero in the others."""
    vector_type = _make_vector_type(array.dtype)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = ir.Constant(context.get_value_type(vector_type), None)
        operands = [_emit_element_pointers(context, builder, array, values), cgutils.int32_t(4), values[2], zeros]
        return _emit_masked_access("gather", zeros.type, builder, vector_type, operands)

    return vector_type(array, indices, mask), generate_code


@intrinsic
def scatter(typing_context: Any, array: Any, indices: Any, a: Any, mask: Any) -> Any:
    """Write ``a`` to ``array.flat[indices]`` in the lanes where ``mask`` is set."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [values[2], _emit_element_pointers(context, builder, array, values), cgutils.int32_t(4), values[3]]
        _emit_masked_access("scatter", ir.VoidType(), builder, a, operands)

    return types.none(array, indices, a, mask), generate_code


def allocate_aligned(size: int, dtype: Any) -> Any:
    """Allocate a flat array of zeros that starts on a cache line, so that no aligned vector spans two lines."""
    byte_count = size * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype)
