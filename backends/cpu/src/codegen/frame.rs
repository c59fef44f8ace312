//! What all of a kernel's generated code shares: the writer, and the launch as the runtime passes it.

use std::collections::HashMap;
use std::mem::offset_of;

use cutover_core::ir::warp::Geometry;
use cutover_core::ir::{Kernel, Space, Variable};
use cutover_llvm::text::{Cell, Label, Odds, Ty, Val, Writer};

use super::clusters::MAX_CLUSTER_BYTES;
use super::functions::Callees;
use super::{ATTRIBUTES, Target};
use crate::abi::{Frame, Status};

/// The metadata nodes below this number are the line table's.
const FIRST_TAG: u32 = 1_000_000;

/// How many windows a function may have in accesses that need one or more for each lane.
const WINDOW_BUDGET: usize = 1024;

/// Kernels that are built for debugging have thousands.
const MANY_BLOCKS: usize = 300;

/// Memory that aliases no other kind.
#[derive(Clone, Copy)]
pub enum Kind {
    Space(Space),
    /// Variables that outlive a region.
    State,
    /// Vectors that a loop goes through a lane at a time.
    Scratch,
}

/// Writes one function.
pub struct Emitter<'k> {
    pub w: Writer,
    pub kernel: &'k Kernel,
    pub geometry: Geometry,
    pub target: Target,
    pub frame: Val,
    pub params: Val,
    pub shared: Val,
    pub local: Val,
    pub state: Val,
    pub clock: Val,
    pub grid: [Val; 3],
    pub dynamic_shared_bytes: Val,
    pub window_budget: usize,
    /// Masks that are kept as integers compile much faster. With AVX2 they also run as fast.
    pub masks_are_bits: bool,
    /// Where the code of each resume point starts.
    pub points: Vec<Label>,
    pub callees: Callees,
    pub is_helper: bool,
    block_cells: HashMap<Variable, Cell>,
    scratch: Vec<Cell>,
    exchange: Option<Val>,
    terms: Vec<Val>,
    arguments: HashMap<(i64, u32), Val>,
    /// The PTX line of what is being written, or 0.
    line: u32,
    /// The function's node in the line table, if there is one.
    scope: Option<u32>,
}

impl<'k> Emitter<'k> {
    /// Starts a function whose first parameter is the [`Frame`].
    pub fn new(kernel: &'k Kernel, geometry: Geometry, target: Target, scope: Option<u32>) -> Self {
        let mut w = Writer::default();
        let frame = w.param(Ty::PTR);
        let mut field = |ty, offset: usize| {
            w.in_prologue(|w| {
                let pointer = w.displace(frame, offset as i64);
                w.load(ty, pointer, "")
            })
        };
        Self {
            kernel,
            geometry,
            target,
            frame,
            params: field(Ty::PTR, offset_of!(Frame, params)),
            shared: field(Ty::PTR, offset_of!(Frame, shared)),
            local: field(Ty::PTR, offset_of!(Frame, local)),
            state: field(Ty::PTR, offset_of!(Frame, state)),
            clock: field(Ty::PTR, offset_of!(Frame, clock)),
            grid: [0, 1, 2].map(|axis| field(Ty::I32, offset_of!(Frame, grid) + axis * size_of::<u32>())),
            dynamic_shared_bytes: field(Ty::I32, offset_of!(Frame, dynamic_shared_bytes)),
            window_budget: WINDOW_BUDGET,
            masks_are_bits: target.avx && !target.avx512 || kernel.function().blocks.len() > MANY_BLOCKS,
            points: Vec::new(),
            callees: Callees::default(),
            block_cells: HashMap::new(),
            is_helper: false,
            scratch: Vec::new(),
            exchange: None,
            terms: Vec::new(),
            arguments: HashMap::new(),
            line: 0,
            scope,
            w,
        }
    }

    /// Says which line of PTX the instructions from here on are for.
    pub fn at_line(&mut self, line: u32) {
        self.line = line;
        if let Some(scope) = self.scope {
            self.w.at_line(line, scope);
        }
    }

    pub fn line(&self) -> u32 {
        self.line
    }

    /// What follows the function's parameters.
    pub fn attributes(&self) -> String {
        // Lines bring unwind tables, which change how Arm's instructions are scheduled. So all code has those there.
        let unwind = if cfg!(target_arch = "aarch64") { " uwtable" } else { "" };
        let scope = self.scope.map(|scope| format!(" !dbg !{scope}")).unwrap_or_default();
        // LLVM's models of particular processors add a tenth to its time, and nothing to the speed of this code.
        let tuning = match self.target {
            Target { avx512: true, .. } => r#" "tune-cpu"="x86-64-v4""#,
            Target { avx2: true, .. } => r#" "tune-cpu"="x86-64-v3""#,
            _ => "",
        };
        format!("{ATTRIBUTES}{unwind}{tuning}{scope}")
    }

    /// A kernel argument at a fixed offset, read once.
    pub fn argument(&mut self, ty: Ty, offset: i64) -> Val {
        *self.arguments.entry((offset, ty.bits())).or_insert_with(|| {
            self.w.in_prologue(|w| {
                let pointer = w.displace(self.params, offset);
                w.load(ty, pointer, "")
            })
        })
    }

    /// The metadata for an access to a kind of memory.
    pub fn tag(&mut self, kind: Kind) -> String {
        let number = FIRST_TAG
            + match kind {
                Kind::State => 1,
                Kind::Scratch => 2,
                Kind::Space(space) => 3 + space as u32,
            };
        let node = format!(r#"!{{!"memory {number}", !{{!"cutover"}}}}"#);
        self.w.declare(format!("!{number} = !{{{node}, {node}, i64 0}}"));
        format!(", !tbaa !{number}")
    }

    /// This function's cell for a variable of the whole block.
    pub fn cell_of(&mut self, variable: Variable, ty: Ty) -> Cell {
        *self.block_cells.entry(variable).or_insert_with(|| self.w.cell(ty))
    }

    /// One of any number of places that can hold a vector.
    pub fn scratch(&mut self, index: usize) -> Val {
        while self.scratch.len() <= index {
            self.scratch.push(self.w.cell(Ty::I64.times(self.geometry.lanes)));
        }
        self.scratch[index].pointer
    }

    /// Where a cluster's vectors go to and from a helper.
    pub fn exchange(&mut self) -> Val {
        let bytes = MAX_CLUSTER_BYTES * i64::from(self.geometry.lanes);
        *self.exchange.get_or_insert_with(|| self.w.reserve(format_args!("[{bytes} x i8], align 64")))
    }

    /// One of any number of places for the terms in a register of a matrix.
    pub fn terms(&mut self, index: usize) -> Val {
        while self.terms.len() <= index {
            self.terms.push(self.w.reserve(format_args!("{}, align 64", Ty::I32.times(2 * Geometry::WARP))));
        }
        self.terms[index]
    }

    /// Stops LLVM from dropping what computes some values, such as a load that must be able to fault.
    pub fn keep(&mut self, values: &[Val]) {
        for value in values {
            let place = self.scratch(0);
            self.w.line(format_args!("store volatile {value}, {place}, align 1"));
        }
    }

    /// Ends the block and the launch.
    pub fn stop(&mut self, status: Status) {
        self.w.leave(Ty::I32.constant(status.code_at(self.line).into()));
    }

    /// Ends the launch with an illegal address if a condition holds.
    pub fn fault_if(&mut self, condition: Val) {
        let fine = self.w.start_if(condition, Odds::Unlikely);
        self.stop(Status::IllegalAddress);
        self.w.start(fine);
    }

    /// Writes the two sides of a branch, and gives the results of the one that ran.
    pub fn either(
        &mut self,
        (condition, odds): (Val, Odds),
        if_true: impl FnOnce(&mut Self) -> Vec<Val>,
        if_false: impl FnOnce(&mut Self) -> Vec<Val>,
    ) -> Vec<Val> {
        let (otherwise, done) = (self.w.start_if(condition, odds), self.w.label());
        let results: Vec<Cell> = if_true(self).into_iter().map(|value| self.w.cell_with(value)).collect();
        self.w.jump(done);
        self.w.start(otherwise);
        for (&cell, value) in results.iter().zip(if_false(self)) {
            self.w.set(cell, value);
        }
        self.w.fall_into(done);
        results.into_iter().map(|cell| self.w.get(cell)).collect()
    }
}
