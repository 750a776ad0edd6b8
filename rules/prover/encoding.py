"""Values as formulas of z3: bit-vectors, IEEE floats, and mathematical integers for `index`."""

import math
import struct

import z3

from eqsat.ir.operation import Sort
from eqsat.ir.ops import DECLARED, OPS
from eqsat.ir.types import BF16, BOOL, F16, F32, F64, I64, INDEX, Type
from eqsat.ir.values import Value, postorder
from eqsat.rules.prover.claims import Claim
from eqsat.rules.prover.solver import Expr

PRECISION = {F16: 11, BF16: 8, F32: 24, F64: 53}


class Unsupported(Exception):
    """The encoding has no way to say this."""


class Encoding:
    """Bit for bit. All NaNs are one value in z3 as they are in the language, and its `==` tells zeros apart."""

    floats: Sort = "float"

    def __init__(self, context: Expr) -> None:
        self.context = context
        self.axioms: list[Expr] = []  # what is known of the unknowns that stand for results
        self._known: dict[Value, Expr] = {}

    def __call__(self, root: Value) -> Expr:
        for value in postorder([root], self._known):
            self._known[value] = self.encode(value, [self._known[arg] for arg in value.args])
        return self._known[root]

    def failure(self, claim: Claim) -> Expr:
        """A formula that holds where the claim does not."""
        given, goal = self(claim.given), z3.And(self(claim.needs), self.same(claim.left, claim.right))
        return z3.And(given, z3.Not(goal), *self.axioms)

    def same(self, left: Value, right: Value) -> Expr:
        return self(left) == self(right)

    def number(self, model: Expr, value: Value) -> float:
        found = model.eval(self(value), True)
        if value.type is BOOL:
            return int(z3.is_true(found))
        if value.type.is_float:
            return self.float_in(model, found)
        return int(found.as_signed_long() if value.type.kind == "signed" else found.as_long())

    def float_in(self, model: Expr, found: Expr) -> float:
        if found.isNaN():
            return math.nan
        magnitude = math.inf if found.isInf() else abs(model.eval(z3.fpToReal(found, self.context)).as_fraction())
        return -float(magnitude) if found.isNegative() else float(magnitude)

    def sort(self, type_: Type) -> Expr:
        if type_.is_float:
            return z3.FPSort(type_.bits - PRECISION[type_], PRECISION[type_], self.context)
        if type_.kind == "opaque":
            return z3.DeclareSort(type_.name, self.context)
        if type_.wraps:
            return z3.BitVecSort(type_.bits, self.context)
        return z3.BoolSort(self.context) if type_ is BOOL else z3.IntSort(self.context)

    def encode(self, value: Value, args: list[Expr]) -> Expr:
        op, type_ = value.op, value.type
        match op:
            case "var":
                return z3.Const(value.data, self.sort(type_))
            case "const":
                return self.constant(value.data, type_)
            case "select":
                return z3.If(*args)
            case "cast":
                return self.cast(args[0], value.args[0].type, type_)
            case "bitcast":
                return self.bitcast(args[0], value.args[0].type, type_)
        if op in DECLARED:
            return self.opaque(op, type_, args)
        kind = value.args[0].type.kind
        if formula := OPS[op].formulas.get(self.floats if kind == "float" else kind):
            return formula(z3, *args)
        return self.index_bits(value, *args) if kind == "index" and len(args) == 2 else self.opaque(op, type_, args)

    def opaque(self, name: str, type_: Type, args: list[Expr]) -> Expr:
        """A function of which nothing is known but that it is one."""
        return z3.Function(f"{name}:{type_}", *(arg.sort() for arg in args), self.sort(type_))(*args)

    def constant(self, number: float, type_: Type) -> Expr:
        if type_.kind == "opaque":
            return z3.Const(f"{type_}()", self.sort(type_))
        if not type_.is_float:
            return self.sort(type_).cast(bool(number) if type_ is BOOL else number)
        bits = z3.BitVecVal(int.from_bytes(struct.pack(">d", number)), 64, self.context)
        return z3.simplify(self.cast(z3.fpBVToFP(bits, self.sort(F64), self.context), F64, type_))

    def index_bits(self, value: Value, a: Expr, b: Expr) -> Expr:
        """Shifts and masks by constants are arithmetic. The rest are left to `integers`."""
        if value.op in ("shl", "shr") and z3.is_int_value(b) and 0 <= b.as_long() < INDEX.bits:
            return a * (1 << b.as_long()) if value.op == "shl" else a / (1 << b.as_long())
        for operand, mask in ((a, b), (b, a)):
            if value.op in ("and", "or", "xor") and z3.is_int_value(mask):
                both = _masked(operand, mask.as_long())
                return both if value.op == "and" else a + b - both * (1 if value.op == "or" else 2)
        return self.opaque(value.op, INDEX, [a, b])

    def cast(self, x: Expr, source: Type, target: Type) -> Expr:
        context, sort = self.context, self.sort(target)
        if source is BOOL:
            return z3.If(x, self.constant(1, target), self.constant(0, target))
        if target is BOOL:
            return z3.Not(z3.fpIsZero(x, context)) if source.is_float else x != 0
        if target is INDEX:
            exact = source.wraps and source.max <= INDEX.max
            return z3.BV2Int(x, source.min < 0) if exact else z3.BV2Int(self.cast(x, source, I64), True)
        if source is INDEX:
            if target.is_float:
                return z3.fpRealToFP(z3.RNE(context), z3.ToReal(x), sort, context)
            return z3.Int2BV(x, target.bits)
        if target.is_float:
            convert = z3.fpFPToFP if source.is_float else z3.fpSignedToFP if source.min else z3.fpUnsignedToFP
            return convert(z3.RNE(context), x, sort, context)
        if source.is_float:
            wide = self.cast(x, source, F64)  # which holds both limits exactly
            inside = (z3.fpToSBV if target.min else z3.fpToUBV)(z3.RTZ(context), x, sort, context)
            inside = z3.If(wide <= self.constant(target.min, F64), target.min, inside)
            inside = z3.If(wide >= self.constant(target.max + 1, F64), target.max, inside)
            return z3.If(z3.fpIsNaN(x, context), 0, inside)
        if target.bits <= source.bits:
            return z3.Extract(target.bits - 1, 0, x)
        return (z3.SignExt if source.min else z3.ZeroExt)(target.bits - source.bits, x)

    def bitcast(self, x: Expr, source: Type, target: Type) -> Expr:
        if source.is_float:
            # A NaN has many patterns, and each bitcast may see another.
            bits = z3.FreshConst(z3.BitVecSort(source.bits, self.context))
            self.axioms.append(z3.fpBVToFP(bits, self.sort(source), self.context) == x)
        else:
            bits = z3.Int2BV(x, source.bits) if source is INDEX else x
        if target.is_float:
            return z3.fpBVToFP(bits, self.sort(target), self.context)
        return z3.BV2Int(bits, True) if target is INDEX else bits


def _masked(x: Expr, mask: int) -> Expr:
    """`x & mask`: the bits below each place where the mask changes count for or against it."""
    changes = mask ^ mask >> 1
    places = [place for place in range(changes.bit_length()) if changes >> place & 1]
    return sum((x % (2 << place) * (1 if mask >> place & 1 else -1) for place in places), x * int(mask < 0))
