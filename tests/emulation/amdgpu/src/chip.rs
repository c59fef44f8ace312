//! The chips, and the facts in which they differ.

/// A chip whose instructions can be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chip {
    /// CDNA 3, with waves of 64 lanes.
    Gfx942,
    /// RDNA 3, with waves of 32 or 64 lanes.
    Gfx1100,
}

impl Chip {
    /// Every chip.
    pub const ALL: [Self; 2] = [Self::Gfx1100, Self::Gfx942];

    /// LLVM's name for the chip.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx942 => "gfx942",
            Self::Gfx1100 => "gfx1100",
        }
    }

    /// The chip that LLVM calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|chip| chip.name() == name)
    }
}
