//! Keeps long arithmetic in the order in which it is written, where registers are few.
//!
//! A vector takes several registers, whose chains of instructions hide each other's latency. When it runs short of
//! registers, LLVM's scheduler finishes one chain before it starts the next. The option that turns it off would hold
//! for the whole process, but it moves nothing across a label.

use cutover_core::ir::Value;
use cutover_core::ir::warp::Shape;

use super::frame::Emitter;
use super::region::Region;

/// How many vector operations lie between labels.
const STRETCH: u32 = 3;
/// It leaves a label, and no instruction.
const LABEL: &str = "void @llvm.codeview.annotation";

/// The vector operations since the last label or access. An access starts the count again, so that it can still become
/// part of the operation that uses it.
#[derive(Default)]
pub struct Pacing(u32);

impl Pacing {
    /// To be called before each instruction is written.
    pub fn note(&mut self, e: &mut Emitter<'_>, region: &Region<'_>, value: Value) {
        let is_vector = region.shapes.shape(value) == Shape::Varying;
        self.0 = if region.function.op(value).is_pure() { self.0 + u32::from(is_vector) } else { 0 };
        if self.0 == STRETCH && e.target.avx && !e.target.avx512 {
            self.0 = 0;
            e.w.declare(format!("declare {LABEL}(metadata)"));
            e.w.line(format_args!("call {LABEL}(metadata !{{}})"));
        }
    }
}
