//! Leaves a module with just its kernel and the procedures, whose frames get fixed places.

use core::mem;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::{Error, Options, inline, slots};
use crate::ir::{Callee, Function, Module, Op};

/// Numbers the functions that the flattened kernel reaches, callers first. A frame lies past those
/// of all that can call its function, and may overlap any other.
pub fn gather(module: &mut Module, options: &Options) -> Result<(), Error> {
    let (order, _) = inline::call_order(module);
    let mut starts = SecondaryMap::<Callee, u64>::with_default(module.local_bytes.into());
    let (mut kept, mut numbers) = (PrimaryMap::new(), SecondaryMap::with_default(module.root()));
    for callee in order.into_iter().rev() {
        let mut function = mem::replace(&mut module.functions[callee], Function::new(""));
        if callee != module.root() {
            let frame = slots::lay_out(&function, starts[callee]);
            module.local_bytes = module.local_bytes.max(options.local_bytes(frame.end)?);
            slots::place(&mut function, &frame);
            inline::callees(&function).for_each(|inner| starts[inner] = starts[inner].max(frame.end));
        }
        numbers[callee] = kept.push(function);
    }
    for data in kept.values_mut().flat_map(|function| function.values.values_mut()) {
        if let Op::Call(callee, _) = &mut data.op {
            *callee = numbers[*callee];
        }
    }
    module.functions = kept;
    Ok(())
}
