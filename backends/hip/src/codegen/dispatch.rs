//! What a kernel's one argument holds: the parameter space, and after it the facts of the dispatch.
//!
//! Our kernels read none of HIP's hidden arguments. Those describe one dispatch, which has fewer than 2^32 threads
//! in each dimension, whereas a CUDA grid may be so wide that it takes several.

/// One dispatch of a launch. Only the grid's X can be too wide for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// The shape of a block.
    pub block: [u32; 3],
    /// The shape of the launch's whole grid, in blocks.
    pub grid: [u32; 3],
    /// The `%ctaid.x` of the dispatch's first block.
    pub first_block_x: u32,
    /// Whether the program has any memory that this device can reach and that is not the device's own: pinned,
    /// registered or managed memory, or a peer's. PCIe carries only some atomics, so the others then become loops.
    /// `true` is always right, and only slower.
    pub reaches_remote_memory: bool,
}

/// A 32-bit word after the parameter space.
#[derive(Clone, Copy)]
pub(super) enum Word {
    FirstBlockX,
    BlockSizeX,
    BlockSizeY,
    BlockSizeZ,
    GridSizeX,
    GridSizeY,
    GridSizeZ,
    ReachesRemoteMemory,
}

impl Word {
    pub(super) fn offset(self, param_bytes: u32) -> u32 {
        param_bytes.next_multiple_of(4) + 4 * self as u32
    }
}

impl Dispatch {
    /// The size of the argument of a kernel with a parameter space of some size.
    pub fn argument_bytes(param_bytes: u32) -> u32 {
        Word::ReachesRemoteMemory.offset(param_bytes) + 4
    }

    /// The kernel's argument, from its whole parameter space.
    pub fn argument(&self, params: &[u8]) -> Vec<u8> {
        let words = [&[self.first_block_x][..], &self.block, &self.grid, &[self.reaches_remote_memory.into()]].concat();
        let mut argument = params.to_vec();
        argument.resize(params.len().next_multiple_of(4), 0);
        argument.extend(words.into_iter().flat_map(u32::to_le_bytes));
        argument
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_is_where_kernels_read_it() {
        use Word::*;
        let dispatch = Dispatch { block: [3, 4, 5], grid: [6, 7, 8], first_block_x: 2, reaches_remote_memory: true };
        let argument = dispatch.argument(&[9; 5]);
        assert_eq!(argument[..5], [9; 5]);
        assert_eq!(argument.len(), Dispatch::argument_bytes(5) as usize);
        let words =
            [ReachesRemoteMemory, FirstBlockX, BlockSizeX, BlockSizeY, BlockSizeZ, GridSizeX, GridSizeY, GridSizeZ];
        for (word, expected) in words.into_iter().zip(1u32..) {
            assert_eq!(argument[word.offset(5) as usize..][..4], expected.to_le_bytes());
        }
    }
}
