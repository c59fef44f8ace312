//! The arithmetic for which these GPUs have something better than the portable text.

use cutover_core::ir::{Binary, Convert, Native, Op, Type};
use cutover_llvm::text::{Element, Ty, Val};

use super::function::Body;

const HALF: Ty = Ty::int(16).of(Element::Float(16));

impl Body<'_> {
    pub fn arithmetic(&mut self, op: &Op, ty: Type, operands: &[Val]) -> Val {
        let extreme = match op {
            Op::Binary(Binary::FMin, ..) => "minnum",
            Op::Binary(Binary::FMax, ..) => "maxnum",
            // LLVM would make one instruction of a product and its narrowing, which adds +0 and so loses a -0.
            Op::Convert(Convert::FloatNarrow, _) if ty == Type::B16 => {
                let wide = self.opaque(operands[0]);
                return self.portable(op, ty, &[wide]);
            }
            _ => return self.portable(op, ty, operands),
        };
        // The instruction orders the zeros, and lets a number win against a NaN once that is quiet.
        let quiet: Vec<Val> =
            operands.iter().map(|&operand| self.w.float_intrinsic("canonicalize", &[operand])).collect();
        self.w.float_intrinsic(extreme, &quiet)
    }

    fn portable(&mut self, op: &Op, ty: Type, operands: &[Val]) -> Val {
        self.w.arithmetic(op, ty, operands).expect("a kernel has no other kind of instruction")
    }

    /// The same value, of which LLVM knows nothing. It takes no instruction.
    pub fn opaque(&mut self, value: Val) -> Val {
        self.w.define(value.ty, format_args!(r#"call {} asm "", "=v,0"({value})"#, value.ty))
    }

    /// The approximate instructions flush subnormals whatever the wave's mode.
    pub fn native(&mut self, kind: Native, operands: &[Val]) -> Val {
        match kind {
            Native::Exp2 => self.w.float_intrinsic("amdgcn.exp2", operands),
            Native::Log2 => self.w.float_intrinsic("amdgcn.log", operands),
            Native::Reciprocal => self.w.float_intrinsic("amdgcn.rcp", operands),
            Native::ReciprocalSqrt => self.w.float_intrinsic("amdgcn.rsq", operands),
            Native::Sqrt => self.w.float_intrinsic("amdgcn.sqrt", operands),
            Native::HalfAdd | Native::HalfMul | Native::HalfFma => self.on_halves(kind, operands),
            Native::Dot4Unsigned | Native::Dot4Signed => self.dot4(kind == Native::Dot4Signed, operands),
        }
    }

    fn on_halves(&mut self, kind: Native, operands: &[Val]) -> Val {
        let bits = operands[0].ty;
        let ty = if bits == Ty::I32 { HALF.times(2) } else { HALF };
        let halves: Vec<Val> = operands.iter().map(|&operand| self.w.cast("bitcast", operand, ty)).collect();
        let result = match kind {
            Native::HalfAdd => self.w.op("fadd", halves[0], halves[1]),
            Native::HalfMul => self.w.op("fmul", halves[0], halves[1]),
            _ => self.w.intrinsic("fma", &halves),
        };
        self.w.cast("bitcast", result, bits)
    }

    fn dot4(&mut self, signed: bool, operands: &[Val]) -> Val {
        let ([a, b, addend], saturate) = ([0, 1, 2].map(|index| operands[index]), Ty::I1.constant(0));
        if signed && self.chip.has_mixed_sign_dot_product() {
            let is_signed = Ty::I1.constant(1);
            return self.w.call(Ty::I32, "llvm.amdgcn.sudot4", &[is_signed, a, is_signed, b, addend, saturate], "");
        }
        let name = if signed { "llvm.amdgcn.sdot4" } else { "llvm.amdgcn.udot4" };
        self.w.call(Ty::I32, name, &[a, b, addend, saturate], "")
    }
}
