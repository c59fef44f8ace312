//! What the processor can do.

use cutover_core::ir::warp::Registers;
use cutover_llvm::Machine;

#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(super) avx: bool,
    pub(super) avx2: bool,
    pub(super) avx512: bool,
    pub(super) vnni: bool,
    /// Arm's products of bytes.
    pub(super) dot_product: bool,
    pub(super) half_arithmetic: bool,
    /// Zen 1 takes seven times as long over one as over a plain load.
    pub(super) slow_masked_loads: bool,
    pub(super) registers: Registers,
}

impl Target {
    pub(crate) fn new(machine: &Machine) -> Self {
        let has = |wanted| machine.features.split(',').any(|feature| feature == wanted);
        let (avx, avx512) = (has("+avx"), has("+avx512bw") && has("+avx512vl"));
        let (count, bytes) = match (avx512, avx, has("+sse2")) {
            (true, ..) => (32, 64),
            (_, true, _) => (16, 32),
            (_, _, true) => (16, 16),
            _ => (32, 16),
        };
        let registers = Registers { count, bytes };
        Self {
            avx,
            avx2: has("+avx2"),
            avx512,
            vnni: avx512 && has("+avx512vnni"),
            dot_product: has("+dotprod"),
            half_arithmetic: has("+fullfp16"),
            slow_masked_loads: machine.cpu == "znver1",
            registers,
        }
    }

    /// How many lanes of words a register holds.
    pub(super) fn words(self) -> u32 {
        self.registers.bytes / 4
    }

    /// Whether it has gathers and scatters, with masks, for elements of a size.
    pub(super) fn can_gather(self, element_bytes: u32) -> bool {
        self.avx512 && element_bytes >= 4
    }

    /// Whether it has masked loads and stores for elements of a size.
    pub(super) fn can_mask(self, element_bytes: u32) -> bool {
        self.avx512 || (self.avx && element_bytes >= 4)
    }
}
