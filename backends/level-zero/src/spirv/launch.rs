//! What a module asks of whoever builds it and launches its kernels.

/// The most of a parameter space that travels as arguments. With the others, that is within the
/// 1,024 bytes that every device takes.
const DIRECT_BYTES: usize = 992;
pub(super) const WORD_BYTES: usize = size_of::<u64>();
/// The bits of each axis in the argument that holds the block's shape.
pub(super) const AXIS_BITS: usize = 16;
/// An argument cannot have no size.
const LEAST_SHARED_BYTES: u32 = 16;

/// The options for `zeModuleCreate` or `ocloc`, on a chip with or without its own doubles.
///
/// Without them, a division or a square root of singles may be some units off in the last place.
pub fn build_options(has_doubles: bool) -> String {
    let emulation = if has_doubles { "" } else { " -ze-fp64-gen-emu" };
    format!("-ze-fp32-correctly-rounded-divide-sqrt -ze-opt-greater-than-4GB-buffer-required{emulation}")
}

/// The ids and 32-bit values of the specialisation constants that fix the shape of a block, in which
/// 0 leaves an axis open. Every module has them all.
pub fn shape_constants(block: [u32; 3]) -> [(u32, u32); 3] {
    [0, 1, 2].map(|axis| (axis, block[axis as usize]))
}

/// Whether a parameter space of some size is read from device memory.
pub(super) fn is_in_memory(param_bytes: usize) -> bool {
    param_bytes > DIRECT_BYTES
}

/// One argument of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// So many bytes of the work-group's memory: a size with no value.
    Shared(u32),
    /// A 64-bit integer.
    Word(u64),
}

/// What one launch hands to a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The whole parameter space, from `simt::Layout::params`.
    pub params: &'a [u8],
    /// The block's whole shared memory, from `simt::Layout::shared_bytes`.
    pub shared_bytes: u32,
    /// Threads in a block, by axis.
    pub block: [u32; 3],
    /// The address of the device's clock: 8 bytes of device memory that start as zeros, and that
    /// only kernels change.
    pub clock: u64,
}

impl Call<'_> {
    /// Whether the parameter space is too large for arguments. The kernel then reads a copy, which
    /// must be aligned to 8 bytes and stay in reach of the device until the kernel has ended.
    pub fn needs_copy(&self) -> bool {
        is_in_memory(self.params.len())
    }

    /// The kernel's arguments in order. `copy` is the address of the copy, if it needs one.
    pub fn arguments(&self, copy: Option<u64>) -> Vec<Argument> {
        assert_eq!(copy.is_some(), self.needs_copy(), "a parameter space has a copy just if it needs one");
        let shape = self.block.iter().rfold(0, |shape, &size| shape << AXIS_BITS | u64::from(size));
        let mut words = vec![shape, self.clock];
        match copy {
            Some(address) => words.push(address),
            None => words.extend(self.params.chunks(WORD_BYTES).map(little_endian)),
        }
        let shared = Argument::Shared(self.shared_bytes.max(LEAST_SHARED_BYTES));
        [shared].into_iter().chain(words.into_iter().map(Argument::Word)).collect()
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << u8::BITS | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::Argument::{Shared, Word};
    use super::*;

    fn call(params: &[u8]) -> Call<'_> {
        Call { params, shared_bytes: 0, block: [1024, 2, 3], clock: 0x7000 }
    }

    #[test]
    fn parameters_travel_as_words_of_which_the_last_is_padded() {
        let arguments = call(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]).arguments(None);
        assert_eq!(arguments, [Shared(16), Word(0x3_0002_0400), Word(0x7000), Word(0x0807060504030201), Word(0x0a09)]);
    }

    #[test]
    fn no_launch_has_over_1024_bytes_of_arguments() {
        assert!(call(&[0; DIRECT_BYTES]).arguments(None).len() * WORD_BYTES <= 1024);
        assert_eq!(call(&[0; DIRECT_BYTES + 1]).arguments(Some(0x9000))[3..], [Word(0x9000)]);
    }
}
