//! Types and values, and how LLVM spells them.

use std::fmt;

use cutover_core::ir;

/// A scalar type, with its width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int(u32),
    Float(u32),
    Pointer,
    /// A pointer into a numbered address space.
    PointerInto(u32),
}

/// A scalar or vector type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    element: Element,
    lanes: Option<u32>,
}

impl Ty {
    pub const I1: Self = Self::int(1);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const PTR: Self = Self { element: Element::Pointer, lanes: None };

    /// A scalar integer.
    pub const fn int(bits: u32) -> Self {
        Self { element: Element::Int(bits), lanes: None }
    }

    /// A pointer into an address space.
    pub const fn pointer_into(space: u32) -> Self {
        Self { element: Element::PointerInto(space), lanes: None }
    }

    /// A vector of this type's element.
    pub const fn times(self, lanes: u32) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    /// This type's element.
    pub const fn scalar(self) -> Self {
        Self { lanes: None, ..self }
    }

    /// As many lanes, of another element.
    pub const fn of(self, element: Element) -> Self {
        Self { element, ..self }
    }

    /// Whether it is a vector.
    pub const fn is_vector(self) -> bool {
        self.lanes.is_some()
    }

    /// How many elements it has.
    pub fn lanes(self) -> u32 {
        self.lanes.unwrap_or(1)
    }

    /// An element's width.
    pub const fn bits(self) -> u32 {
        match self.element {
            Element::Int(bits) | Element::Float(bits) => bits,
            Element::Pointer | Element::PointerInto(_) => 64,
        }
    }

    /// An element's size in memory.
    pub const fn element_bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The size in memory.
    pub fn bytes(self) -> u32 {
        (self.bits() * self.lanes()).div_ceil(8)
    }

    /// The integer with the low bits of `bits`, in every lane.
    pub const fn constant(self, bits: u64) -> Val {
        Val { ty: self, name: Name::Constant(bits & (u64::MAX >> (64 - self.bits()))) }
    }

    /// A value that nothing may depend on.
    pub const fn poison(self) -> Val {
        Val { ty: self, name: Name::Poison }
    }

    /// Its spelling in the name of an intrinsic.
    pub fn suffix(self) -> String {
        let lanes = self.lanes.map(|lanes| format!("v{lanes}")).unwrap_or_default();
        match self.element {
            Element::Int(bits) => format!("{lanes}i{bits}"),
            Element::Float(bits) => format!("{lanes}f{bits}"),
            Element::Pointer => format!("{lanes}p0"),
            Element::PointerInto(space) => format!("{lanes}p{space}"),
        }
    }
}

impl From<ir::Type> for Ty {
    fn from(ty: ir::Type) -> Self {
        Self::int(ty.bits())
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.element) {
            (Some(lanes), _) => write!(f, "<{lanes} x {}>", self.scalar()),
            (None, Element::Int(bits)) => write!(f, "i{bits}"),
            (None, Element::Float(16)) => f.write_str("half"),
            (None, Element::Float(32)) => f.write_str("float"),
            (None, Element::Float(_)) => f.write_str("double"),
            (None, Element::Pointer) => f.write_str("ptr"),
            (None, Element::PointerInto(space)) => write!(f, "ptr addrspace({space})"),
        }
    }
}

/// How a value is referred to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    Register(u32),
    /// An integer, the same in every lane.
    Constant(u64),
    Poison,
}

/// A value. It displays with its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Val {
    pub ty: Ty,
    pub name: Name,
}

impl Val {
    /// Its bits, if it is a constant.
    pub fn as_constant(self) -> Option<u64> {
        match self.name {
            Name::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// Displays it without its type.
    pub fn bare(self) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.name {
            Name::Register(number) => write!(f, "%v{number}"),
            Name::Constant(0) => f.write_str("zeroinitializer"),
            Name::Constant(bits) if self.ty.is_vector() => write!(f, "splat ({} {bits})", self.ty.scalar()),
            Name::Constant(bits) => write!(f, "{bits}"),
            Name::Poison => f.write_str("poison"),
        })
    }
}

impl fmt::Display for Val {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.bare())
    }
}
