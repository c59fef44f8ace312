//! The lanes that run.

use cutover_llvm::text::{Cell, Label, Odds, Ty, Val, Writer};

use super::frame::Emitter;

/// A vector of `i1`. Code never runs with no lane.
#[derive(Clone, Copy, PartialEq)]
pub struct Mask(pub Val);

impl Mask {
    pub fn full(lanes: u32) -> Self {
        Self(Ty::I1.times(lanes).constant(1))
    }

    /// From an integer with a bit for each lane.
    pub fn from_bits(w: &mut Writer, bits: Val) -> Self {
        Self(w.cast("bitcast", bits, Ty::I1.times(bits.ty.bits())))
    }

    /// Whether it is known to have every lane.
    pub fn is_full(self) -> bool {
        self.0.as_constant().is_some()
    }

    /// As an integer with a bit for each lane.
    pub fn bits(self, w: &mut Writer) -> Val {
        w.mask_bits(self.0)
    }

    /// Those of its lanes where a vector of `i1` holds.
    pub fn and(self, w: &mut Writer, condition: Val) -> Val {
        if self.is_full() { condition } else { w.op("and", self.0, condition) }
    }

    /// `new` in its lanes, and `old` in the others.
    pub fn blend(self, w: &mut Writer, new: Val, old: impl FnOnce(&mut Writer) -> Val) -> Val {
        if self.is_full() {
            return new;
        }
        let old = old(w);
        w.select(self.0, new, old)
    }

    /// The number of its lowest lane, as an `i32`.
    pub fn first(self, w: &mut Writer) -> Val {
        let bits = self.bits(w);
        count_zeros(w, "cttz", bits)
    }

    /// The number of its highest lane, as an `i32`.
    pub fn last(self, w: &mut Writer) -> Val {
        let bits = self.bits(w);
        let above = count_zeros(w, "ctlz", bits);
        w.op_constant("xor", above, (bits.ty.bits() - 1).into())
    }
}

/// A variable that holds a mask.
pub enum MaskCell {
    /// A piece for each register of words. LLVM would join them for the way from one of its blocks to the next, and that
    /// takes longer than most loops' work.
    Pieces(Vec<Cell>),
    /// An integer, which takes far less time to compile.
    Bits(Cell),
}

impl MaskCell {
    pub fn new(e: &mut Emitter<'_>) -> Self {
        let (lanes, piece) = (e.geometry.lanes, e.piece_lanes());
        if e.masks_are_bits {
            return Self::Bits(e.w.cell(Ty::int(lanes)));
        }
        Self::Pieces((0..lanes / piece).map(|_| e.w.cell(Ty::I1.times(piece))).collect())
    }

    /// The mask, and whether it has a lane.
    pub fn get(&self, e: &mut Emitter<'_>) -> (Val, Val) {
        match self {
            Self::Pieces(cells) => {
                let pieces: Vec<Val> = cells.iter().map(|&cell| e.w.get(cell)).collect();
                let mask = e.w.concatenate(&pieces);
                (mask, e.any(mask))
            }
            &Self::Bits(cell) => {
                let bits = e.w.get(cell);
                (Mask::from_bits(&mut e.w, bits).0, e.w.test_constant("icmp ne", bits, 0))
            }
        }
    }

    pub fn clear(&self, w: &mut Writer) {
        match self {
            Self::Pieces(cells) => cells.iter().for_each(|&cell| w.clear(cell)),
            &Self::Bits(cell) => w.clear(cell),
        }
    }

    /// Adds the lanes of a mask.
    pub fn add(&self, w: &mut Writer, mask: Val) {
        let add = |w: &mut Writer, cell: Cell, more: Val| {
            let earlier = w.get(cell);
            let all = w.op("or", earlier, more);
            w.set(cell, all);
        };
        match self {
            Self::Pieces(cells) => {
                for (index, &cell) in (0..).zip(cells) {
                    let piece = w.slice(mask, index, cell.ty().lanes());
                    add(w, cell, piece);
                }
            }
            &Self::Bits(cell) => {
                let bits = w.mask_bits(mask);
                add(w, cell, bits);
            }
        }
    }
}

impl Emitter<'_> {
    /// How many lanes of a mask are handled at a time.
    pub fn piece_lanes(&self) -> u32 {
        if self.masks_are_bits { self.geometry.lanes } else { self.target.words().min(self.geometry.lanes) }
    }

    /// `and`, `or` or `xor` of two masks, a piece at a time.
    pub fn combine(&mut self, opcode: &str, a: Val, b: Val) -> Val {
        if self.masks_are_bits {
            let [a, b] = [a, b].map(|mask| self.w.mask_bits(mask));
            let bits = self.w.op(opcode, a, b);
            return Mask::from_bits(&mut self.w, bits).0;
        }
        self.w.by_register(self.piece_lanes(), &[a, b], |w, pieces| w.op(opcode, pieces[0], pieces[1]))
    }

    /// Whether a mask has a lane.
    pub fn any(&mut self, mask: Val) -> Val {
        let folded = self.fold_pieces("or", mask);
        self.w.any(folded)
    }

    /// Whether a mask has every lane.
    pub fn all(&mut self, mask: Val) -> Val {
        let folded = self.fold_pieces("and", mask);
        self.w.all(folded)
    }

    fn fold_pieces(&mut self, opcode: &str, mask: Val) -> Val {
        let lanes = self.piece_lanes().min(mask.ty.lanes());
        let mut pieces: Vec<Val> = (0..mask.ty.lanes() / lanes).map(|index| self.w.slice(mask, index, lanes)).collect();
        while pieces.len() > 1 {
            pieces = pieces.chunks(2).map(|pair| self.w.op(opcode, pair[0], pair[1])).collect();
        }
        pieces[0]
    }
}

fn count_zeros(w: &mut Writer, intrinsic: &str, bits: Val) -> Val {
    let count = w.intrinsic(intrinsic, &[bits, Ty::I1.constant(1)]);
    w.resize(count, Ty::I32)
}

/// A loop over the lanes of a mask, lowest first.
pub struct LaneLoop {
    /// The number of the lane, as an `i32`.
    pub lane: Val,
    /// How many lanes from that one each round is to do.
    pub stride: u32,
    /// The bits of the lanes that are left, or for a full mask the next lane.
    progress: Cell,
    mask: Mask,
    head: Label,
}

impl LaneLoop {
    /// Starts the loop's body, which does `stride` lanes if the mask is full.
    pub fn open(w: &mut Writer, mask: Mask, stride: u32) -> Self {
        let start = if mask.is_full() { Ty::I32.constant(0) } else { mask.bits(w) };
        let (progress, head) = (w.cell_with(start), w.label());
        w.fall_into(head);
        let now = w.get(progress);
        let (lane, stride) = if mask.is_full() { (now, stride) } else { (count_zeros(w, "cttz", now), 1) };
        Self { lane, stride, progress, mask, head }
    }

    /// Ends the body, and starts what follows the loop.
    pub fn close(self, w: &mut Writer) {
        let (now, done) = (w.get(self.progress), w.label());
        let (next, end) = if self.mask.is_full() {
            (w.op_constant("add nuw nsw", now, self.stride.into()), self.mask.0.ty.lanes())
        } else {
            let below = w.op_constant("sub", now, 1);
            (w.op("and", now, below), 0)
        };
        w.set(self.progress, next);
        let more = w.test_constant("icmp ne", next, end.into());
        w.branch(more, Odds::Unknown, self.head, done);
        w.start(done);
    }
}
