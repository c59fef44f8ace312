//! Gives the procedures' frames fixed places, and leaves a module with just them and its kernel.

use core::mem;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::{Error, Options, inline, slots};
use crate::ir::procedure::Procedures;
use crate::ir::{Callee, Function, Module, Op};

/// A frame lies past those of the procedures that can call its function, and may overlap any other
/// procedure's. This comes before the stack is laid out, since that may take all the room there is.
pub fn place_frames(module: &mut Module, procedures: &Procedures, options: &Options) -> Result<(), Error> {
    let (order, _) = inline::call_order(module);
    let mut starts = SecondaryMap::<Callee, u64>::with_default(module.local_bytes.into());
    for callee in order.into_iter().rev().filter(|&callee| procedures.contains(callee)) {
        let function = &mut module.functions[callee];
        let frame = slots::lay_out(function, starts[callee]);
        module.local_bytes = module.local_bytes.max(options.local_bytes(frame.end)?);
        slots::place(function, &frame);
        inline::callees(function).for_each(|inner| starts[inner] = starts[inner].max(frame.end));
    }
    Ok(())
}

/// Keeps and numbers the functions that the flattened kernel reaches, callers first.
pub fn gather(module: &mut Module) {
    let (order, _) = inline::call_order(module);
    let (mut kept, mut numbers) = (PrimaryMap::new(), SecondaryMap::with_default(module.root()));
    for callee in order.into_iter().rev() {
        numbers[callee] = kept.push(mem::replace(&mut module.functions[callee], Function::new("")));
    }
    for data in kept.values_mut().flat_map(|function| function.values.values_mut()) {
        if let Op::Call(callee, _) = &mut data.op {
            *callee = numbers[*callee];
        }
    }
    module.functions = kept;
}
