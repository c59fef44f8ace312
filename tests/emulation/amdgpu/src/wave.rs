//! The state of a wave.

use std::{iter, mem};

use crate::Fault;

/// What registers, LDS and scratch hold before they are written. It is no valid address and no small number.
pub(crate) const JUNK: u32 = 0xdead_beef;

pub(crate) const VCC: usize = 106;
pub(crate) const TTMP0: usize = 108;
pub(crate) const M0: usize = 124;
pub(crate) const EXEC: usize = 126;
/// A pair of scalar registers that read as zero and ignore writes.
pub(crate) const NULL: usize = 128;
/// The number by which an instruction names the accumulation register `a0`.
pub(crate) const A0: usize = 1 << 40;

/// A vector register. A wave of 32 lanes uses the first half.
pub(crate) type Row = [u32; 64];

/// The `bits` bits of `word` from bit `first` up.
pub(crate) fn field(word: u32, first: u32, bits: u32) -> u32 {
    (u64::from(word >> first) & ((1 << bits) - 1)) as u32
}

/// The lanes that are in `mask`, in order.
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        (mask != 0).then(|| {
            let lane = mask.trailing_zeros() as usize;
            mask &= mask - 1;
            lane
        })
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Ready,
    /// Until its next turn.
    Asleep,
    AtBarrier,
    Ended,
}

/// The `MODE` register.
#[derive(Clone, Copy)]
pub(crate) struct Mode(u32);

impl Mode {
    /// What compilers ask for: denormals are kept, clamping makes a NaN zero, and NaNs follow IEEE 754.
    pub const USUAL: Self = Self(0x3f0);

    pub fn new(bits: u32) -> Result<Self, Fault> {
        match field(bits, 0, 4) {
            0 => Ok(Self(bits)),
            rounding => Err(Fault::Unknown(format!("rounding mode {rounding:#x}"))),
        }
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    /// Singles have a setting of their own; halves and doubles share the other.
    fn denormals(self, bits: u32) -> u32 {
        field(self.0, if bits == 32 { 4 } else { 6 }, 2)
    }

    pub fn flushes_operands(self, bits: u32) -> bool {
        self.denormals(bits) & 1 == 0
    }

    pub fn flushes_results(self, bits: u32) -> bool {
        self.denormals(bits) & 2 == 0
    }

    pub fn clamps_nan(self) -> bool {
        field(self.0, 8, 1) == 1
    }

    pub fn ieee(self) -> bool {
        field(self.0, 9, 1) == 1
    }
}

#[derive(Clone)]
pub(crate) struct Wave {
    /// The address of the instruction after the one that is running.
    pub pc: u64,
    pub state: State,
    pub lanes: usize,
    pub scc: bool,
    pub mode: Mode,
    /// Which of a vector instruction's three sources and its destination `M0` indexes, a bit each.
    pub indexed_operands: u32,
    pub scalars: [u32; NULL + 2],
    vectors: Vec<Row>,
    /// Takes what is written to a vector register that the wave does not have.
    discard: Row,
    pub first_accumulator: usize,
    pub scratch: Scratch,
}

impl Wave {
    pub fn new(lanes: usize, vector_registers: usize) -> Self {
        let mut scalars = [JUNK; NULL + 2];
        scalars[NULL..].fill(0);
        Self {
            pc: 0,
            state: State::Ready,
            lanes,
            scc: true,
            mode: Mode::USUAL,
            indexed_operands: 0,
            scalars,
            vectors: vec![[JUNK; 64]; vector_registers],
            discard: [0; 64],
            first_accumulator: vector_registers,
            scratch: Scratch::default(),
        }
    }

    /// Becomes like `first`, which has not run, without allocating.
    pub fn restart_as(&mut self, first: &Self) {
        let (mut vectors, mut rows) = (mem::take(&mut self.vectors), mem::take(&mut self.scratch.rows));
        vectors.clone_from(&first.vectors);
        rows.clear();
        *self = Self { vectors, scratch: Scratch { rows, ..first.scratch }, ..*first };
    }

    pub fn can_run(&self) -> bool {
        matches!(self.state, State::Ready | State::Asleep)
    }

    pub fn pair(&self, register: usize) -> u64 {
        u64::from(self.scalars[register]) | u64::from(self.scalars[register + 1]) << 32
    }

    pub fn set_scalar(&mut self, register: usize, wide: bool, value: u64) {
        if register != NULL {
            self.scalars[register] = value as u32;
            if wide {
                self.scalars[register + 1] = (value >> 32) as u32;
            }
        }
    }

    /// The bit for each lane that starts at `register`. The disassembler does not know how wide it is.
    pub fn mask(&self, register: usize) -> u64 {
        if self.lanes == 64 { self.pair(register) } else { self.scalars[register].into() }
    }

    pub fn set_mask(&mut self, register: usize, mask: u64) {
        self.set_scalar(register, self.lanes == 64, mask);
    }

    pub fn exec(&self) -> u64 {
        self.mask(EXEC)
    }

    fn position(&self, register: usize) -> usize {
        register.checked_sub(A0).map_or(register, |index| self.first_accumulator + index)
    }

    /// A register that the wave does not have reads as `v0`.
    pub fn vector(&self, register: usize) -> &Row {
        self.vectors.get(self.position(register)).unwrap_or(&self.vectors[0])
    }

    pub fn vector_mut(&mut self, register: usize) -> &mut Row {
        let position = self.position(register);
        self.vectors.get_mut(position).unwrap_or(&mut self.discard)
    }

    /// One lane's value of a vector register, or of a pair.
    pub fn lane(&self, register: usize, wide: bool, lane: usize) -> u64 {
        let high = if wide { self.vector(register + 1)[lane] } else { 0 };
        u64::from(self.vector(register)[lane]) | u64::from(high) << 32
    }
}

/// The private memory of a wave's lanes. It grows as it is touched, since stacks are large and mostly unused.
#[derive(Clone, Default)]
pub(crate) struct Scratch {
    /// The bytes that each lane has.
    pub limit: u64,
    /// Every lane's first word, then every lane's second word.
    rows: Vec<Row>,
}

impl Scratch {
    /// The rows from the one that holds `offset`.
    fn rows(&mut self, offset: u32, bytes: usize) -> Result<&mut [Row], Fault> {
        let end = u64::from(offset) + bytes as u64;
        if end > self.limit.next_multiple_of(4) {
            return Err(Fault::Violation { what: "outside the lane's scratch", address: offset.into() });
        }
        let needed = end.div_ceil(4) as usize;
        if self.rows.len() < needed {
            self.rows.resize(needed, [JUNK; 64]);
        }
        Ok(&mut self.rows[offset as usize / 4..needed])
    }

    /// Copies the words that the access touches.
    fn gather(rows: &[Row], lane: usize) -> [u32; 5] {
        let mut words = [0; 5];
        words.iter_mut().zip(rows).for_each(|(word, row)| *word = row[lane]);
        words
    }

    pub fn load(&mut self, lane: usize, offset: u32, bytes: usize, data: &mut [u32; 4]) -> Result<(), Fault> {
        let words = Self::gather(self.rows(offset, bytes)?, lane);
        copy_bytes(&words, offset as usize % 4, data, 0, bytes);
        Ok(())
    }

    pub fn store(&mut self, lane: usize, offset: u32, bytes: usize, data: &[u32; 4]) -> Result<(), Fault> {
        let rows = self.rows(offset, bytes)?;
        let mut words = Self::gather(rows, lane);
        copy_bytes(data, 0, &mut words, offset as usize % 4, bytes);
        rows.iter_mut().zip(words).for_each(|(row, word)| row[lane] = word);
        Ok(())
    }
}

/// Copies `bytes` bytes from one offset to another.
#[inline]
pub(crate) fn copy_bytes(from: &[u32], from_offset: usize, to: &mut [u32], to_offset: usize, bytes: usize) {
    use zerocopy::IntoBytes;
    let (from, to) = (&from.as_bytes()[from_offset..], &mut to.as_mut_bytes()[to_offset..]);
    // The commonest size is spared a call.
    if bytes == 4 { to[..4].copy_from_slice(&from[..4]) } else { to[..bytes].copy_from_slice(&from[..bytes]) }
}
