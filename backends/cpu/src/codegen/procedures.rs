//! Procedures, and calls of them.
//!
//! One takes the frame, the gang's place, the mask of the lanes that call, and the parts of its
//! arguments.

use cutover_core::ir::tile_product::TileProduct;
use cutover_core::ir::warp::{Plan, Procedure};
use cutover_core::ir::{Callee, Function, Value};
use cutover_llvm::text::{Module, Ty};

use super::frame::Emitter;
use super::mask::Mask;
use super::region::{Body, Gang, Region, Resume};
use super::state::State;

/// Adds every procedure to the kernel's module.
pub fn write_all(kernel: &mut Emitter<'_>, plan: &Plan, state: &State, mut lines: Option<&mut Module>) {
    // Callers come before their callees.
    for (callee, _) in kernel.kernel.procedures() {
        let Some(Procedure { function, shapes }) = plan.procedures.get(&callee) else { continue };
        let Some(&is_masked) = kernel.callees.procedures.get(&callee) else { continue };
        let scope = lines.as_mut().map(|lines| lines.scope(&symbol(callee), 0));
        let mut e = kernel.start_function(scope);
        let [x, y, z, index, local, lanes] =
            [Ty::I32, Ty::I32, Ty::I32, Ty::I32, Ty::PTR, Ty::I32].map(|ty| e.w.param(ty));
        let mut region = Region::new(&mut e, plan, state, function, shapes);
        for &cell in parameters(function).iter().flat_map(|&param| &region.cells[param]) {
            let part = e.w.param(cell.ty());
            e.w.set(cell, part);
        }
        let gang = Gang {
            block: [x, y, z],
            index,
            local,
            state: e.state,
            resume: Resume::Never,
            lane: None,
            stores_if: None,
            all_done: None,
        };
        let mask = if is_masked { Mask::from_bits(&mut e.w, lanes) } else { Mask::full(e.geometry.lanes) };
        let done = e.w.label();
        region.run(&mut e, gang, mask, done);
        e.w.start(done);
        kernel.end_function(e, &symbol(callee));
    }
}

fn symbol(callee: Callee) -> String {
    format!("procedure.{}", callee.as_u32())
}

fn parameters(function: &Function) -> &[Value] {
    &function.blocks[function.entry()].params
}

impl Body<'_, '_, '_> {
    /// Writes [`Op::Call`](cutover_core::ir::Op::Call).
    pub fn call(&mut self, callee: Callee, arguments: &[Value]) {
        let Procedure { function, shapes } = &self.region.plan.procedures[&callee];
        if TileProduct::of(function).is_some_and(|product| self.try_product(product, arguments)) {
            return;
        }
        *self.e.callees.procedures.entry(callee).or_default() |= !self.mask.is_full();
        let Gang { block: [x, y, z], index, local, .. } = self.gang;
        let mut passed = vec![x, y, z, index, local, self.mask.bits(&mut self.e.w)];
        for (&param, &argument) in parameters(function).iter().zip(arguments) {
            passed
                .extend(self.value(argument).weakened(&mut self.e.w, self.e.geometry.lanes, shapes.shape(param)).parts);
        }
        self.e.call_function(&symbol(callee), &passed);
    }
}
