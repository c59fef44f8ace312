//! [`TileProduct`]s, whose sums take their terms in the order of core's expansion.
//!
//! The sums stay in the layout of `mma`, where four lanes share a row and each has an even and an odd column. The
//! factors are first laid out in memory as *terms* of a word each, once for all the products of a block that use them.
//! A step then takes a shuffle within each four lanes for A, and a repeating load for B.

use cutover_core::ir::tile_product::{Elements, TileProduct};
use cutover_core::ir::warp::Geometry;
use cutover_core::ir::{Native, Space, Value};
use cutover_llvm::text::{Element, Ty, Val, Writer};

use super::Target;
use super::frame::{Emitter, Kind};
use super::natives;
use super::region::Body;

const LANES: u32 = Geometry::WARP;
/// The lanes that share a line, and so the terms of A that a register holds side by side.
const QUAD: u32 = 4;
const WORD: i64 = 4;
/// The bits of a single that `.tf32` reads.
const TF32_MASK: u64 = 0xffff_e000;
/// How many registers a block keeps laid out at a time.
const MAX_LAID_OUT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factor {
    A,
    B,
}

/// What is in each of the [`Emitter::terms`].
pub type LaidOut = Vec<(Value, Factor, Elements)>;

impl Body<'_, '_, '_> {
    /// Writes a product in place of the call of its procedure, if its results have a fixed place.
    ///
    /// The mask does not matter: PTX needs the whole warp here, and the results' place serves nothing else.
    pub fn try_product(&mut self, product: TileProduct, arguments: &[Value]) -> bool {
        let end = |start: &u64| start + WORD as u64 * product.sum_registers() as u64;
        let fits = |start: &u64| start.is_multiple_of(WORD as u64) && end(start) <= self.e.kernel.local_bytes().into();
        let Some(results) = self.region.function.as_constant(arguments[0]).filter(fits) else { return false };
        let (factors, sums) = arguments[1..].split_at(2 * product.depth);
        if self.laid_out.len() + factors.len() > MAX_LAID_OUT {
            self.laid_out.clear();
        }
        let mut passed = vec![self.e.w.displace(self.gang.local, results as i64 * i64::from(LANES))];
        for (index, &register) in factors.iter().enumerate() {
            let factor = if index < product.depth { Factor::A } else { Factor::B };
            passed.push(self.terms_of(register, factor, product.elements));
        }
        passed.extend(sums.iter().map(|&sum| self.vector(sum)));
        self.e.call_helper(product, &passed, |e, parameters| {
            let (terms, sums) = parameters[1..].split_at(2 * product.depth);
            let tag = e.tag(Kind::Space(Space::Local));
            for (index, result) in (0..).zip(e.multiply(product.elements, terms.split_at(product.depth), sums)) {
                let place = e.w.displace(parameters[0], index * WORD * i64::from(LANES));
                e.w.store(result, place, &tag);
            }
        });
        true
    }

    fn terms_of(&mut self, register: Value, factor: Factor, elements: Elements) -> Val {
        if let Some(index) = self.laid_out.iter().position(|&known| known == (register, factor, elements)) {
            return self.e.terms(index);
        }
        let (place, vector) = (self.e.terms(self.laid_out.len()), self.vector(register));
        self.laid_out.push((register, factor, elements));
        self.e.call_helper((factor, elements), &[place, vector], |e, parameters| {
            let terms = lay_out(&mut e.w, e.target, (factor, elements), parameters[1]);
            e.w.store(terms, parameters[0], "");
        });
        place
    }
}

/// How many terms a line has in one register. Bytes go in pairs where the processor multiplies those.
fn terms_per_line(target: Target, elements: Elements) -> u32 {
    match elements {
        Elements::Tf32 => QUAD,
        Elements::S8 | Elements::U8 if !target.avx2 => QUAD,
        _ => 2 * QUAD,
    }
}

/// Where the four words of B lie that a term has in the even or the odd columns, counted in fours.
fn place_in_b(term: u32, odd: u32, per_line: u32) -> u32 {
    let per_lane = per_line / QUAD;
    (term / per_lane * 2 + odd) * per_lane + term % per_lane
}

/// A register's terms. Those of A are a vector for each four terms of every row.
fn lay_out(w: &mut Writer, target: Target, (factor, elements): (Factor, Elements), register: Val) -> Val {
    let per_line = terms_per_line(target, elements);
    let (count, per_lane) = (LANES / QUAD * per_line, per_line / QUAD);
    let source = |at: u32| match (factor, at / QUAD, at % QUAD) {
        (Factor::A, four, own) => four % (LANES / QUAD) * per_line + at / LANES * QUAD + own,
        (Factor::B, four, own) => {
            (2 * own + four / per_lane % 2) * per_line + four / (2 * per_lane) * per_lane + four % per_lane
        }
    };
    let packed = w.cast("bitcast", register, Ty::int(32 / per_lane).times(count));
    let in_register = (target.registers.bytes / packed.ty.element_bytes()).min(count);
    let pieces: Vec<Val> = (0..count / in_register).map(|index| w.slice(packed, index, in_register)).collect();
    let picks = |piece: u32| {
        let sources = (piece * in_register..(piece + 1) * in_register).map(source);
        sources.map(|from| Some(((from / in_register) as usize, from % in_register))).collect()
    };
    let pieces = w.pick(&pieces, &(0..count / in_register).map(picks).collect::<Vec<_>>());
    let packed = w.concatenate(&pieces);
    match elements {
        Elements::F16 | Elements::F16ToF32 => {
            let halves = w.as_float(packed);
            w.cast("fpext", halves, halves.ty.of(Element::Float(32)))
        }
        Elements::Bf16 => {
            let words = w.resize(packed, Ty::I32.times(count));
            w.op_constant("shl", words, 16)
        }
        Elements::Tf32 => w.op_constant("and", packed, TF32_MASK),
        Elements::S8 | Elements::U8 if per_lane == 1 => packed,
        Elements::S8 | Elements::U8 => {
            let bytes = w.cast("bitcast", packed, Ty::int(8).times(2 * count));
            w.cast(if elements == Elements::S8 { "sext" } else { "zext" }, bytes, Ty::int(16).times(2 * count))
        }
    }
}

impl Emitter<'_> {
    /// The registers of D, from the terms of each register of A and B, and the registers of C.
    fn multiply(&mut self, elements: Elements, (a, b): (&[Val], &[Val]), c: &[Val]) -> Vec<Val> {
        let (target, w) = (self.target, &mut self.w);
        let (words, per_line) = (target.words(), terms_per_line(target, elements));
        let columns = if elements == Elements::F16 { natives::widen_pairs(w, c[0]) } else { [c[0], c[1]] };
        let pieces = |column| (0..LANES / words).map(|index| w.slice(column, index, words)).collect();
        let mut sums: [Vec<Val>; 2] = columns.map(pieces);
        let load = |w: &mut Writer, terms: Val, first: u32, count: u32| {
            let place = w.displace(terms, WORD * i64::from(first));
            w.load(Ty::I32.times(count), place, "")
        };
        for ((&a, &b), four) in a.iter().zip(b).flat_map(|terms| (0..per_line / QUAD).map(move |four| (terms, four))) {
            let rows: Vec<Val> = (0..LANES / words).map(|at| load(w, a, four * LANES + at * words, words)).collect();
            for own in 0..QUAD {
                let of_b = [0, 1].map(|odd| {
                    let terms = load(w, b, QUAD * place_in_b(four * QUAD + own, odd, per_line), QUAD);
                    w.permute(terms, (0..words).map(|lane| lane % QUAD))
                });
                for (piece, &rows) in rows.iter().enumerate() {
                    let of_a = w.permute(rows, (0..words).map(|lane| lane / QUAD * QUAD + own));
                    for (sums, of_b) in sums.iter_mut().zip(of_b) {
                        sums[piece] = step(w, target, elements, [of_a, of_b, sums[piece]]);
                    }
                }
            }
        }
        let columns = sums.map(|pieces| w.concatenate(&pieces));
        if elements == Elements::F16 { vec![natives::narrow_pairs(w, columns)] } else { columns.to_vec() }
    }
}

/// `a * b + sum`.
fn step(w: &mut Writer, target: Target, elements: Elements, operands @ [a, b, sum]: [Val; 3]) -> Val {
    match elements {
        Elements::S8 | Elements::U8 if target.avx2 => natives::add_products_of_pairs(w, [a, b], sum),
        Elements::S8 => natives::dot(w, target, Native::Dot4Signed, &operands),
        Elements::U8 => natives::dot(w, target, Native::Dot4Unsigned, &operands),
        _ => w.float_intrinsic("fma", &operands),
    }
}
