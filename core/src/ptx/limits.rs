//! How much loading a program may take, beyond its text.

/// What a declaration counts for, in list elements. Linking keeps much more of one.
pub(super) const DECLARATION_ELEMENTS: u64 = 16;
/// What an instruction or a label counts for, beside its operands.
pub(super) const STATEMENT_ELEMENTS: u64 = 4;

/// The room to spare that even a short list has.
pub(super) const LIST_ELEMENTS: u64 = 3;

/// The limits of the parser and the linker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How deep scopes, initialiser lists and constant expressions may each nest. The parser recurses so deep.
    pub nesting: usize,
    /// The most in one syntax tree, counted in the elements of lists. Each takes some dozens of bytes.
    pub elements: u64,
    /// The most that initialisers may span together. Nested lists can leave gaps, so the text does not bound it.
    pub initial_bytes: usize,
    /// Whether a name is at most [`Limits::STRICT_NAME_BYTES`] long, and a text's numbered names no longer than itself.
    pub is_strict: bool,
}

impl Limits {
    /// Those for a program that is trusted with its own process.
    pub const DEFAULT: Self = Self { nesting: 64, elements: u64::MAX, initial_bytes: 1 << 29, is_strict: false };

    /// Names are copied and hashed in many places, none of which counts their length.
    pub const STRICT_NAME_BYTES: usize = 64 << 10;

    /// Why a text with too many elements is refused.
    pub(super) fn too_many_elements(&self) -> alloc::string::String {
        alloc::format!("the PTX takes more than the limit of {} units of compile work", self.elements)
    }
}
