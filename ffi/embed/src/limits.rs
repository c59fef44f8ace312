//! Limits as a list, so that more can come without changing a structure.

use cutover_embed::Limits;

use crate::status::Failure;

/// What a guest may take. docs/security.md says what each means, and has the defaults.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "they are the fields of `Limits`")]
pub enum LimitKind {
    MemoryBytes = 0,
    WorkingBytes = 1,
    Handles = 2,
    ImageBytes = 3,
    UnpackedBytes = 4,
    Nesting = 5,
    Registers = 6,
    CompileWork = 7,
    StackBytes = 8,
    LocalBytes = 9,
    /// `UINT64_MAX` is no limit, which the backend `CPU` needs.
    Steps = 10,
}

/// One limit that differs from its default.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// A `CutoverLimitKind`.
    pub kind: u32,
    /// Its value.
    pub value: u64,
}

pub(crate) fn changed(changes: &[Limit]) -> Result<Limits, Failure> {
    use LimitKind::*;
    let mut limits = Limits::default();
    for &Limit { kind, value } in changes {
        let narrow = u32::try_from(value).unwrap_or(u32::MAX);
        match kind {
            _ if kind == MemoryBytes as u32 => limits.memory_bytes = value,
            _ if kind == WorkingBytes as u32 => limits.working_bytes = value,
            _ if kind == Handles as u32 => limits.handles = narrow,
            _ if kind == ImageBytes as u32 => limits.image_bytes = value,
            _ if kind == UnpackedBytes as u32 => limits.unpacked_bytes = value,
            _ if kind == Nesting as u32 => limits.nesting = narrow,
            _ if kind == Registers as u32 => limits.registers = narrow,
            _ if kind == CompileWork as u32 => limits.compile_work = value,
            _ if kind == StackBytes as u32 => limits.stack_bytes = narrow,
            _ if kind == LocalBytes as u32 => limits.local_bytes = narrow,
            _ if kind == Steps as u32 => limits.steps = (value != u64::MAX).then_some(value),
            _ => return Err(Failure::invalid("there is no such limit")),
        }
    }
    Ok(limits)
}
