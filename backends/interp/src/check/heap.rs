//! `malloc` and `free` in kernels. Each allocation is one of its own, and is checked like any other.

use alloc::collections::BTreeMap;

use cranelift_entity::EntityRef;
use cutover_core::backend::MemoryKind;
use cutover_core::check::{Action, Kind};
use cutover_core::ir::Op;
use cutover_core::ir::scheduler::set_bits;

use super::findings::Deed;
use super::ledger::Ledger;
use super::watch::{Running, Watch};
use crate::memory::{ISOLATED_GAP, Memory};
use crate::program::Instruction;

/// What an allocation costs beyond its size, as in the ordinary heap.
const RECORD_BYTES: u64 = 16;

pub struct Heap {
    pub room: u64,
    /// Each allocation's cost, by its address.
    pub live: BTreeMap<u64, u64>,
}

impl Ledger {
    fn allocate(&mut self, heap: u64, bytes: u64, alignment: u64, memory: &Memory) -> Option<u64> {
        let heap = self.heaps.get_mut(&heap)?;
        let cost = bytes.checked_next_multiple_of(RECORD_BYTES)?.checked_add(alignment)?;
        let room = heap.room.checked_sub(cost).filter(|_| alignment <= ISOLATED_GAP)?;
        let address = memory.allocate(bytes, MemoryKind::Device)?;
        heap.room = room;
        heap.live.insert(address, cost);
        self.add(address, bytes);
        self.give_to_program(address, None);
        Some(address)
    }

    fn free(&mut self, heap: u64, address: u64, memory: &Memory) -> Option<()> {
        let heap = self.heaps.get_mut(&heap)?;
        heap.room += heap.live.remove(&address)?;
        self.release(address);
        self.expire(address);
        memory.free(address);
        Some(())
    }
}

impl Watch<'_> {
    /// Serves an atomic on a heap, as [`Checker::holds_heap`](cutover_core::check::Checker::holds_heap) describes it.
    pub(super) fn serve_heap(&mut self, heap: u64, at: &Instruction, running: Running, ledger: &mut Ledger) {
        let Running { step, warp, lanes, registers, spaces, .. } = running;
        let memory = spaces.global.memory;
        self.launch.is_moving = true;
        self.block.registers.define(at.result.index(), lanes);
        for lane in set_bits(lanes) {
            match at.op {
                Op::CompareSwap { expected, new, .. } => {
                    let address = ledger.allocate(heap, registers[expected][lane], registers[new][lane], memory);
                    registers[at.result][lane] = address.unwrap_or(0);
                }
                Op::Atomic(_, _, pointer) if ledger.free(heap, registers[pointer][lane], memory).is_none() => {
                    let deed = Deed { action: Action::Free, thread: self.thread(warp, lane), step };
                    self.launch
                        .findings
                        .add(Kind::BadFree, &[deed], |_| Some(ledger.describe(registers[pointer][lane])));
                }
                _ => {}
            }
        }
    }
}
