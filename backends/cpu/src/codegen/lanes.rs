//! A value in all the lanes of a gang, held as cheaply as its shape allows.

use cutover_core::ir::warp::{Pattern, Shape};
use cutover_llvm::text::{Ty, Val, Writer};

/// One value of the IR.
#[derive(Clone)]
pub struct Lanes {
    pub shape: Shape,
    /// One scalar if it is uniform, and one vector if it is varying. If it is affine, a base for
    /// each group, and then, if it may jump, an integer mask of the lanes that have.
    pub parts: Vec<Val>,
}

impl Lanes {
    pub fn uniform(scalar: Val) -> Self {
        Self { shape: Shape::Block, parts: vec![scalar] }
    }

    pub fn varying(vector: Val) -> Self {
        Self { shape: Shape::Varying, parts: vec![vector] }
    }

    /// `first` in lane 0, and `stride` more in each next lane.
    pub fn line(first: Val, lanes: u32, stride: u32) -> Self {
        Self { shape: Shape::Affine(Pattern::line(lanes, stride as i32)), parts: vec![first] }
    }

    /// The types of the parts of a value.
    pub fn part_types(lanes: u32, shape: Shape, element: Ty) -> Vec<Ty> {
        let Some(pattern) = shape.pattern() else { return vec![element.times(lanes)] };
        pattern.first_lanes().map(|_| element).chain((pattern.jump != 0).then_some(Ty::int(lanes))).collect()
    }

    /// The type of one lane.
    pub fn element(&self) -> Ty {
        self.parts[0].ty.scalar()
    }

    /// For a value that is not varying.
    pub fn pattern(&self) -> Pattern {
        self.shape.pattern().expect("the analysis found a pattern")
    }

    /// For a value that is uniform.
    pub fn scalar(&self) -> Val {
        self.parts[0]
    }

    /// The scalar of a uniform value, or the bases of an affine one.
    pub fn bases(&self) -> &[Val] {
        &self.parts[..self.parts.len() - usize::from(self.jumped().is_some())]
    }

    /// What a lane holds unless it has jumped, for a value that is not varying.
    pub fn at(&self, w: &mut Writer, lane: u32) -> Val {
        let pattern = self.pattern();
        match (self.parts[pattern.group(lane)], pattern.offset(lane)) {
            (base, 0) => base,
            (base, offset) => w.op_constant("add", base, offset as u64),
        }
    }

    /// The lanes that have jumped, if any can.
    pub fn jumped(&self) -> Option<Val> {
        self.parts.last().copied().filter(|_| self.shape.pattern().is_some_and(|pattern| pattern.jump != 0))
    }

    /// Whether no lane has jumped, as an `i1`. It is a constant if none can have.
    pub fn has_not_jumped(&self, w: &mut Writer) -> Val {
        let jumped = self.jumped().filter(|jumped| jumped.as_constant() != Some(0));
        jumped.map_or(Ty::I1.constant(1), |jumped| w.test_constant("icmp eq", jumped, 0))
    }

    /// Every lane.
    pub fn vector(&self, w: &mut Writer, lanes: u32) -> Val {
        let Some(pattern) = self.shape.pattern() else { return self.parts[0] };
        let mut vector = self.spread_bases(w, lanes);
        if pattern.moving() != 0 {
            let offsets = w.vector(self.element(), (0..lanes).map(|lane| pattern.offset(lane) as u64));
            vector = w.op("add", vector, offsets);
        }
        if let Some(jumped) = self.jumped() {
            let jumped = w.cast("bitcast", jumped, Ty::I1.times(lanes));
            let beyond = w.op_constant("add", vector, pattern.jump as u64);
            vector = w.select(jumped, beyond, vector);
        }
        vector
    }

    /// Its group's base, in every lane.
    pub fn spread_bases(&self, w: &mut Writer, lanes: u32) -> Val {
        let (pattern, bases) = (self.pattern(), self.bases());
        let run = 1 << (pattern.split | lanes).trailing_zeros();
        if run < 8 {
            let packed = w.pack(bases);
            return w.permute(packed, (0..lanes).map(|lane| pattern.group(lane) as u32));
        }
        let splat = |&base: &Val| match base.ty {
            // LLVM would set the bits of a mask one at a time.
            Ty::I1 => {
                let word = w.cast("sext", base, Ty::I32);
                let word = w.opaque(word);
                let words = w.splat(word, run);
                w.test_constant("icmp slt", words, 0)
            }
            _ => w.splat(base, run),
        };
        let splats: Vec<Val> = bases.iter().map(splat).collect();
        let runs: Vec<Val> = (0..lanes).step_by(run as usize).map(|lane| splats[pattern.group(lane)]).collect();
        w.concatenate(&runs)
    }

    /// The value of one lane, given as an `i32`.
    pub fn lane(&self, w: &mut Writer, lane: Val) -> Val {
        let Some(pattern) = self.shape.pattern() else { return w.extract(self.parts[0], lane) };
        let mut bases = self.bases().to_vec();
        for bit in (0..u32::BITS).filter(|bit| pattern.split >> bit & 1 == 1) {
            let field = w.op_constant("and", lane, 1 << bit);
            let is_set = w.test_constant("icmp ne", field, 0);
            bases = bases.chunks(2).map(|pair| w.select(is_set, pair[1], pair[0])).collect();
        }
        let (mut value, mut bit) = (bases[0], 0);
        // One product serves a run of bits whose steps double.
        while let Some(&step) = pattern.steps.get(bit) {
            let doubling = (0..).zip(&pattern.steps[bit..]);
            let run = doubling.take_while(|&(power, &next)| i64::from(next) == i64::from(step) << power).count();
            if step != 0 {
                let field = w.op_constant("lshr", lane, bit as u64);
                let field = w.op_constant("and", field, (1 << run) - 1);
                let field = w.resize(field, value.ty);
                let offset = w.op_constant("mul", field, step as u64);
                value = w.op("add", value, offset);
            }
            bit += run;
        }
        let Some(jumped) = self.jumped() else { return value };
        let amount = w.resize(lane, jumped.ty);
        let has_jumped = w.op("lshr", jumped, amount);
        let (has_jumped, beyond) = (w.resize(has_jumped, Ty::I1), w.op_constant("add", value, pattern.jump as u64));
        w.select(has_jumped, beyond, value)
    }

    /// The same value in a shape that is no stronger.
    pub fn weakened(&self, w: &mut Writer, lanes: u32, shape: Shape) -> Self {
        let parts = match shape.pattern() {
            Some(pattern) => {
                let jumped = (pattern.jump != 0).then(|| self.jumped().unwrap_or(Ty::int(lanes).constant(0)));
                pattern.first_lanes().map(|lane| self.at(w, lane)).chain(jumped).collect()
            }
            None => vec![self.vector(w, lanes)],
        };
        Self { shape, parts }
    }
}
