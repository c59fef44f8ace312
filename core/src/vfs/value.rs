//! What a file holds. A value carries its own type, so none can be shown as another.

use alloc::string::String;
use core::fmt;

use super::{Memunits, Ulunits};
use crate::symbols::Printable;

/// A number of 8, 16, 32 or 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer {
    /// Extended with zeros.
    bits: u64,
    width: u32,
    is_unsigned: bool,
    is_hex: bool,
}

impl Integer {
    /// The same bits, to be shown in hexadecimal at the type's own width: `-1i8` is `0xff`.
    pub fn hex(number: impl Into<Self>) -> Self {
        Self { is_hex: true, ..number.into() }
    }
}

impl fmt::Display for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unused = u64::BITS - self.width;
        match *self {
            Self { is_hex: true, bits, .. } => write!(f, "{bits:#x}"),
            Self { is_unsigned: true, bits, .. } => write!(f, "{bits}"),
            Self { bits, .. } => write!(f, "{}", (bits << unused).cast_signed() >> unused),
        }
    }
}

/// One line of text, once it is displayed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// Any text. Its control characters are shown as escapes.
    Text(String),
    /// A pointer or a handle, as C's `%p` shows it.
    Address(u64),
    Integer(Integer),
    Ulunits(Ulunits),
    Memunits(Memunits),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => Printable(text).fmt(f),
            Self::Address(0) => f.write_str("(nil)"),
            Self::Address(address) => write!(f, "{address:#x}"),
            Self::Integer(integer) => integer.fmt(f),
            Self::Ulunits(amount) => amount.fmt(f),
            Self::Memunits(amount) => amount.fmt(f),
        }
    }
}

macro_rules! integers {
    ($($type:ty: $unsigned:ty),*) => {$(
        impl From<$type> for Integer {
            fn from(number: $type) -> Self {
                let is_unsigned = <$type>::MIN == 0;
                Self { bits: (number as $unsigned).into(), width: <$type>::BITS, is_unsigned, is_hex: false }
            }
        }

        impl From<$type> for Value {
            fn from(number: $type) -> Self {
                Self::Integer(number.into())
            }
        }
    )*};
}

integers!(i8: u8, i16: u16, i32: u32, i64: u64, u8: u8, u16: u16, u32: u32, u64: u64);

macro_rules! variants {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

variants!(&str => Text, String => Text, Integer => Integer, Ulunits => Ulunits, Memunits => Memunits);

/// 0 or 1.
impl From<bool> for Value {
    fn from(is_on: bool) -> Self {
        u8::from(is_on).into()
    }
}
