//! Special registers (chapter 10).

use super::body::Body;
use super::error::{Result, invalid};
use super::reserved::{GROUP_SCRATCH, SHARED_BYTES};
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Op, Special, Type, WARP_LANES};
use crate::ptx::Hidden;
use crate::ptx::ast::Operand;

const THREAD: [Special; 3] = [Special::ThreadX, Special::ThreadY, Special::ThreadZ];
const BLOCK_SIZE: [Special; 3] = [Special::BlockSizeX, Special::BlockSizeY, Special::BlockSizeZ];
const BLOCK: [Special; 3] = [Special::BlockX, Special::BlockY, Special::BlockZ];
const GRID_SIZE: [Special; 3] = [Special::GridSizeX, Special::GridSizeY, Special::GridSizeZ];

/// The first three elements of a vector register.
#[derive(Clone, Copy)]
enum Axes {
    Each([Special; 3]),
    All(u32),
}

/// A block is a cluster of one.
const VECTORS: [(&str, Axes); 8] = [
    ("%tid", Axes::Each(THREAD)),
    ("%ntid", Axes::Each(BLOCK_SIZE)),
    ("%ctaid", Axes::Each(BLOCK)),
    ("%nctaid", Axes::Each(GRID_SIZE)),
    ("%clusterid", Axes::Each(BLOCK)),
    ("%nclusterid", Axes::Each(GRID_SIZE)),
    ("%cluster_ctaid", Axes::All(0)),
    ("%cluster_nctaid", Axes::All(1)),
];

/// The most warps that a processor of compute capability 8.6 holds.
const WARPS_PER_PROCESSOR: u32 = 48;
const ENVIRONMENT_REGISTERS: u32 = 32;
/// Shared memory is handed out in multiples of this.
const SHARED_UNIT: u64 = 128;

impl Emitter {
    /// The thread's number in its block.
    pub fn thread_rank(&self) -> Bits<'_> {
        let [[x, y, z], [width, height, _]] = [THREAD, BLOCK_SIZE].map(|axes| axes.map(|axis| self.special(axis)));
        (z * height + y) * width + x
    }

    /// The number of the thread's warp in its block.
    pub fn warp_rank(&self) -> Bits<'_> {
        self.thread_rank() >> u64::from(WARP_LANES.ilog2())
    }

    pub fn block_threads(&self) -> Bits<'_> {
        let [width, height, depth] = BLOCK_SIZE.map(|axis| self.special(axis));
        width * height * depth
    }
}

impl<'a> Body<'a> {
    /// The value of an operand, if it is a special register.
    pub fn special_register(&mut self, operand: &Operand<'a>) -> Result<Option<Bits<'a>>> {
        let (Operand::Name(name) | Operand::Select(name, _)) = *operand else { return Ok(None) };
        if self.scopes.find(self.emit, name)?.is_some() || self.unit.symbols.contains_key(name) {
            return Ok(None);
        }
        match (VECTORS.iter().find(|vector| vector.0 == name), operand) {
            (Some((_, axes)), Operand::Select(_, axis)) => match ["x", "y", "z"].iter().position(|known| known == axis)
            {
                Some(axis) => Ok(Some(match *axes {
                    Axes::Each(specials) => self.emit.special(specials[axis]),
                    Axes::All(value) => self.emit.word(value),
                })),
                None if *axis == "w" => Ok(Some(self.emit.word(0))),
                None => Err(invalid!("`{name}` has no element `.{axis}`")),
            },
            (Some(_), _) => Err(invalid!("`{name}` needs one of .x .y .z")),
            (None, Operand::Name(_)) => Ok(self.scalar_special(name)),
            (None, _) => Ok(None),
        }
    }

    /// Whether an operand is a whole vector, such as `%tid`.
    pub fn is_special_vector(operand: &Operand<'_>) -> bool {
        matches!(operand, Operand::Name(name) if VECTORS.iter().any(|vector| vector.0 == *name))
    }

    /// The block's static and dynamic shared memory.
    fn shared_size(&mut self) -> Bits<'a> {
        let end = self.links.dynamic_shared(self.emit, 1) + self.emit.special(Special::DynamicSharedBytes);
        (end - u64::from(self.links.granted.shared_bytes()) + (SHARED_UNIT - 1)) & SHARED_UNIT.wrapping_neg()
    }

    fn reserved_offset(&mut self, offset: u32) -> Bits<'a> {
        self.links.needs.cleared_shared = true;
        self.emit.word(offset)
    }

    fn scalar_special(&mut self, name: &str) -> Option<Bits<'a>> {
        let emit = self.emit;
        let own_bit = || emit.word(1) << emit.special(Special::Lane);
        let clock = || emit.push(Op::Clock, Type::B64);
        Some(match name {
            "%laneid" => emit.special(Special::Lane),
            "%warpid" => emit.warp_rank(),
            "%nwarpid" => emit.word(WARPS_PER_PROCESSOR),
            "%smid" => emit.word(0),
            "%nsmid" => emit.word(1),
            "%lanemask_eq" => own_bit(),
            "%lanemask_lt" => own_bit() - 1,
            "%lanemask_le" => (own_bit() << 1) - 1,
            "%lanemask_ge" => -own_bit(),
            "%lanemask_gt" => -(own_bit() << 1),
            "%clock64" | "%globaltimer" => clock(),
            "%clock" | "%globaltimer_lo" => clock().element(Type::B32, 0),
            "%clock_hi" | "%globaltimer_hi" => clock().element(Type::B32, 1),
            "%dynamic_smem_size" => emit.special(Special::DynamicSharedBytes),
            // Cooperative groups look for their workspace here.
            "%envreg1" => self.links.hidden(emit, Hidden::GridBarrier).element(Type::B32, 1),
            "%envreg2" => self.links.hidden(emit, Hidden::GridBarrier).element(Type::B32, 0),
            "%total_smem_size" => self.shared_size(),
            "%aggr_smem_size" => self.shared_size() + u64::from(SHARED_BYTES),
            "%reserved_smem_offset_begin" | "%reserved_smem_offset_0" => self.reserved_offset(0),
            "%reserved_smem_offset_1" => self.reserved_offset(GROUP_SCRATCH),
            "%reserved_smem_offset_end" | "%reserved_smem_offset_cap" => self.reserved_offset(SHARED_BYTES),
            "%gridid" => self.links.hidden(emit, Hidden::LaunchNumber),
            "%is_explicit_cluster" => emit.constant(Type::B1, 0),
            "%cluster_nctarank" => emit.word(1),
            "%cluster_ctarank" | "%current_graph_exec" => emit.word(0),
            // The manual leaves the performance counters undefined.
            _ if matches!(name.strip_suffix("_64").unwrap_or(name).as_bytes(), [b'%', b'p', b'm', b'0'..=b'7']) => {
                emit.word(0)
            }
            _ if name.strip_prefix("%envreg")?.parse::<u32>().ok()? < ENVIRONMENT_REGISTERS => emit.word(0),
            _ => return None,
        })
    }
}
