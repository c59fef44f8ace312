//! The types of operands, and the arithmetic that several kinds of instruction share.

/// How an instruction reads or writes an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    B16,
    B32,
    B64,
    F16,
    F32,
    F64,
    /// Two halves in one word.
    Halves,
    /// The lane's bit of a mask.
    Flag,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Flag => 1,
            Self::B16 | Self::F16 => 16,
            Self::B32 | Self::F32 | Self::Halves => 32,
            Self::B64 | Self::F64 => 64,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }
}

/// What one lane of an operand holds.
pub(super) trait Lane: Copy + 'static {
    const TYPE: Type;
    /// Ignores the bits above the type's.
    fn of_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
}

/// An integer of at most 32 bits.
pub(super) trait Integer: Lane + Ord + Into<i64> {
    const MIN: i64;
    const MAX: i64;
}

macro_rules! integer_lanes {
    ($($Int:ty: $Unsigned:ty, $ty:ident;)*) => {$(
        impl Lane for $Int {
            const TYPE: Type = Type::$ty;
            #[inline]
            fn of_bits(bits: u64) -> Self {
                bits as Self
            }
            #[inline]
            fn bits(self) -> u64 {
                (self as $Unsigned).into()
            }
        }
    )*};
    (bounded $($Int:ty),*) => {$(
        impl Integer for $Int {
            const MIN: i64 = <$Int>::MIN as i64;
            const MAX: i64 = <$Int>::MAX as i64;
        }
    )*};
}

integer_lanes!(u16: u16, B16; i16: u16, B16; u32: u32, B32; i32: u32, B32; u64: u64, B64; i64: u64, B64;);
integer_lanes!(bounded u16, i16, u32, i32);

/// The bits of a half-precision float.
#[derive(Clone, Copy)]
pub(super) struct F16(pub u16);

/// Two half-precision floats, the low one first.
#[derive(Clone, Copy)]
pub(super) struct Halves(pub [F16; 2]);

macro_rules! other_lanes {
    ($($Self:ty: $ty:ident, |$bits:ident| $from:expr, |$value:pat_param| $to:expr;)*) => {$(
        impl Lane for $Self {
            const TYPE: Type = Type::$ty;
            #[inline]
            fn of_bits($bits: u64) -> Self {
                $from
            }
            #[inline]
            fn bits(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

other_lanes! {
    bool: Flag, |bits| bits & 1 == 1, |flag| flag.into();
    F16: F16, |bits| F16(bits as u16), |F16(bits)| bits.into();
    f32: F32, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
    Halves: Halves,
        |bits| Halves([F16::of_bits(bits), F16::of_bits(bits >> 16)]),
        |Halves([low, high])| low.bits() | high.bits() << 16;
}

/// A float. The sum, product, quotient or root of narrow ones is right if it is found as a double and rounded again.
pub(super) trait Float: Lane {
    const FRACTION_BITS: u32;
    const EXPONENT_BITS: u32;
    const SIGN: u64 = 1 << (Self::FRACTION_BITS + Self::EXPONENT_BITS);
    const INFINITY: u64 = Self::SIGN - (1 << Self::FRACTION_BITS);
    const QUIET: u64 = 1 << (Self::FRACTION_BITS - 1);
    const BIAS: i32 = (1 << (Self::EXPONENT_BITS - 1)) - 1;

    fn get(self) -> f64;
    /// Rounds to the nearest, and a tie to even.
    fn round(value: f64) -> Self;
    fn fma(self, factor: Self, addend: Self) -> Self;

    fn magnitude(self) -> u64 {
        self.bits() & !Self::SIGN
    }

    fn biased_exponent(self) -> i32 {
        (self.magnitude() >> Self::FRACTION_BITS) as i32
    }

    fn negative(self) -> bool {
        self.bits() & Self::SIGN != 0
    }

    fn nan(self) -> bool {
        self.magnitude() > Self::INFINITY
    }

    fn signalling(self) -> bool {
        self.nan() && self.bits() & Self::QUIET == 0
    }

    fn quieted(self) -> Self {
        Self::of_bits(self.bits() | Self::QUIET)
    }

    /// Turns a denormal into a zero of its sign.
    fn flushed(self) -> Self {
        if self.biased_exponent() == 0 { Self::of_bits(self.bits() & Self::SIGN) } else { self }
    }
}

macro_rules! host_floats {
    ($($Float:ty: $fraction:literal, $exponent:literal;)*) => {$(
        impl Float for $Float {
            const FRACTION_BITS: u32 = $fraction;
            const EXPONENT_BITS: u32 = $exponent;
            #[inline]
            fn get(self) -> f64 {
                self.into()
            }
            #[inline]
            fn round(value: f64) -> Self {
                value as Self
            }
            #[inline]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
        }
    )*};
}

host_floats!(f32: 23, 8; f64: 52, 11;);

/// For an `exponent` that a normal double has.
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl F16 {
    /// `whole` rounds a count of units in the last place, and `largest` is what overflow gives.
    fn narrow(value: f64, whole: fn(f64) -> f64, largest: u64) -> Self {
        let magnitude = if value.is_finite() {
            let exponent = (value.biased_exponent() - f64::BIAS).clamp(-14, 16);
            let units = whole(value.abs() * power_of_two(10 - exponent)) as u32;
            ((((exponent + 14) as u64) << 10) + u64::from(units)).min(largest)
        } else if value.is_nan() {
            Self::INFINITY | Self::QUIET | (value.bits() >> 42 & 0x3ff)
        } else {
            Self::INFINITY
        };
        Self::of_bits(u64::from(value.negative()) << 15 | magnitude)
    }

    pub fn toward_zero(value: f64) -> Self {
        Self::narrow(value, f64::trunc, Self::INFINITY - 1)
    }
}

impl Float for F16 {
    const FRACTION_BITS: u32 = 10;
    const EXPONENT_BITS: u32 = 5;

    #[inline(never)]
    fn get(self) -> f64 {
        let fraction = self.0 & 0x3ff;
        let magnitude = match self.biased_exponent() {
            0 => f64::from(fraction) * power_of_two(-24),
            31 if fraction == 0 => f64::INFINITY,
            31 => f64::from_bits(f64::INFINITY.bits() | u64::from(fraction) << 42).quieted(),
            exponent => f64::from(fraction | 0x400) * power_of_two(exponent - 25),
        };
        if self.negative() { -magnitude } else { magnitude }
    }

    #[inline(never)]
    fn round(value: f64) -> Self {
        Self::narrow(value, f64::round_ties_even, Self::INFINITY)
    }

    /// A double holds the exact sum whenever that is near a tie between two finite halves.
    fn fma(self, factor: Self, addend: Self) -> Self {
        Self::round(self.get() * factor.get() + addend.get())
    }
}

/// The lesser operand, or the greater. A quiet NaN loses to a number, and a negative zero is less than a positive one.
pub(super) fn extreme<F: Float>(a: F, b: F, greater: bool) -> F {
    if a.signalling() {
        a.quieted()
    } else if b.signalling() {
        b.quieted()
    } else if b.nan() {
        a
    } else if a.nan() || a.get().total_cmp(&b.get()).is_lt() == greater {
        b
    } else {
        a
    }
}

/// An integer type that is known only by its name, such as `u32`. Values are held wide enough that none overflows.
#[derive(Clone, Copy)]
pub(super) struct IntegerType {
    pub bits: u32,
    signed: bool,
}

impl IntegerType {
    pub fn named(name: &str) -> Option<Self> {
        let (kind, bits) = name.split_at_checked(1)?;
        let bits = bits.parse().ok().filter(|bits| (8..=64).contains(bits))?;
        matches!(kind, "b" | "u" | "i").then_some(Self { bits, signed: kind == "i" })
    }

    /// The number that the low `bits` bits of `value` stand for.
    pub fn extend_from(self, bits: u32, value: i128) -> i128 {
        let (value, unused) = (value as u64, 64 - bits);
        if self.signed { ((value << unused) as i64 >> unused).into() } else { (value << unused >> unused).into() }
    }

    pub fn wrap(self, value: i128) -> i128 {
        self.extend_from(self.bits, value)
    }
}

/// The outcomes for which a comparison is true: a bit each for less, equal, greater and unordered.
#[derive(Clone, Copy)]
pub(super) struct Predicate(u8);

impl Predicate {
    pub fn named(name: &str) -> Option<Self> {
        const BY_OUTCOMES: [&str; 16] =
            ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "t"];
        let name = match name {
            "ne" => "lg",
            "tru" => "t",
            other => other,
        };
        BY_OUTCOMES.iter().position(|known| *known == name).map(|outcomes| Self(outcomes as u8))
    }

    #[inline]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        let wants = |bit: u8| self.0 & bit != 0;
        (less & wants(1)) | (equal & wants(2)) | (greater & wants(4)) | (!(less | equal | greater) & wants(8))
    }
}
