//! Addresses in the `.const` space.
//!
//! Each constant lies somewhere in global memory, and its address there is normally its `.const` address too. A kernel
//! that keeps such addresses in 32 bits gets *short* ones instead: offsets, as if the constants lay one after another.

use alloc::vec::Vec;

use super::body::Body;
use crate::ir::Type;
use crate::ir::emit::Bits;
use crate::ptx::Hidden;

/// About how many one translation takes. One `call` can make a translation for each of its arguments.
const OPERATIONS_PER_CONSTANT: usize = 12;

/// Where a constant lies, in both ways.
struct Constant<'a> {
    global: Bits<'a>,
    short: Bits<'a>,
    bytes: u64,
}

impl<'a> Body<'a> {
    fn constants(&mut self) -> Vec<Constant<'a>> {
        let program = self.program;
        if !self.links.admits(self.emit, OPERATIONS_PER_CONSTANT * program.short_addresses.len()) {
            return Vec::new();
        }
        let locate = program.short_addresses.iter().map(|(&id, &short)| {
            let global = self.links.hidden(self.emit, Hidden::Global(id));
            Constant { global, short: global.like(short), bytes: program.globals()[id].bytes }
        });
        locate.collect()
    }

    /// Whether a generic address points into a constant.
    pub fn is_constant(&mut self, address: Bits<'a>) -> Bits<'a> {
        let nowhere = self.emit.constant(Type::B1, 0);
        self.constants().iter().fold(nowhere, |found, constant| found | (address - constant.global).ult(constant.bytes))
    }

    /// The `.const` address for a global one, to be kept in a register of type `holder`.
    pub fn constant_address(&mut self, global: Bits<'a>, holder: Type) -> Bits<'a> {
        self.translate(global, holder, |constant| [constant.global, constant.short])
    }

    /// The global address for a `.const` one, which was kept in a register of type `holder`.
    pub fn global_address(&mut self, constant: Bits<'a>, holder: Type) -> Bits<'a> {
        self.translate(constant, holder, |constant| [constant.short, constant.global])
    }

    fn translate(&mut self, address: Bits<'a>, holder: Type, starts: fn(&Constant<'a>) -> [Bits<'a>; 2]) -> Bits<'a> {
        self.links.needs.short_constants |= holder < Type::B64;
        if !self.links.granted.short_constants {
            return address;
        }
        // An end counts as inside, unless another constant starts there.
        let constants = self.constants();
        let ranges = [1, 0].into_iter().flat_map(|end| constants.iter().map(move |constant| (constant, end)));
        ranges.fold(address, |translated, (constant, end)| {
            let [from, to] = starts(constant);
            translated.unless((address - from).ult(constant.bytes.saturating_add(end)), address - from + to)
        })
    }
}
