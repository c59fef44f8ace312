//! What atomics compute.

use super::number::{F16, Float, IntegerType, extreme};

/// The new value, from the old one and the instruction's two data.
type Operation = fn(i128, i128, i128) -> i128;

#[derive(Clone, Copy)]
pub(super) struct Atomic {
    ty: IntegerType,
    operation: Operation,
}

impl Atomic {
    /// `name` is what follows the address space in the mnemonic.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim_start_matches("atomic_").replace("_rtn", "");
        if let Some((ty, operation)) = float_operation(&name) {
            return Some(Self { ty: IntegerType::named(ty)?, operation });
        }
        // gfx942 writes `smin_x2` for gfx1100's `min_i64`.
        let (stem, ty) = name.split_once('_').unwrap_or((&name, ""));
        let signed = matches!(stem, "smin" | "smax");
        let ty = match ty {
            "" if signed => "i32",
            "" => "u32",
            "x2" if signed => "i64",
            "x2" => "u64",
            ty => ty,
        };
        Some(Self { ty: IntegerType::named(ty)?, operation: integer_operation(stem)? })
    }

    pub fn bytes(self) -> usize {
        self.ty.bits as usize / 8
    }

    pub fn apply(self, old: u64, [first, second]: [u64; 2]) -> u64 {
        let [old, first, second] = [old, first, second].map(|value| self.ty.wrap(value.into()));
        (self.operation)(old, first, second) as u64
    }
}

fn integer_operation(stem: &str) -> Option<Operation> {
    Some(match stem {
        "swap" | "storexchg" | "wrxchg" => |_, new, _| new,
        "cmpswap" | "cmpstore" => |old, new, expected| if old == expected { new } else { old },
        "cmpst" => |old, expected, new| if old == expected { new } else { old },
        "add" => |old, data, _| old + data,
        "sub" => |old, data, _| old - data,
        "rsub" => |old, data, _| data - old,
        "csub" => |old, data, _| (old - data).max(0),
        "min" | "smin" | "umin" => |old, data, _| old.min(data),
        "max" | "smax" | "umax" => |old, data, _| old.max(data),
        "and" => |old, data, _| old & data,
        "or" => |old, data, _| old | data,
        "xor" => |old, data, _| old ^ data,
        "mskor" => |old, cleared, set| old & !cleared | set,
        "inc" => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        _ => return None,
    })
}

/// The integer type that holds the bits, and the operation.
fn float_operation(name: &str) -> Option<(&'static str, Operation)> {
    fn on<F: Float>(old: i128, data: i128, operation: fn(F, F) -> F) -> i128 {
        operation(F::of_bits(old as u64), F::of_bits(data as u64)).bits().into()
    }
    fn add<F: Float>(old: i128, data: i128, _: i128) -> i128 {
        on(old, data, |a: F, b| F::round(a.get() + b.get()))
    }
    fn bound<F: Float, const GREATER: bool>(old: i128, data: i128, _: i128) -> i128 {
        on(old, data, |a: F, b| extreme(a, b, GREATER))
    }
    Some(match name {
        "add_f32" => ("b32", add::<f32>),
        "add_f64" => ("b64", add::<f64>),
        "min_f32" => ("b32", bound::<f32, false>),
        "min_f64" => ("b64", bound::<f64, false>),
        "max_f32" => ("b32", bound::<f32, true>),
        "max_f64" => ("b64", bound::<f64, true>),
        "pk_add_f16" => ("b32", |old, data, _| add::<F16>(old, data, 0) | add::<F16>(old >> 16, data >> 16, 0) << 16),
        _ => return None,
    })
}
