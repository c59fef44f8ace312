//! The launches of CUDA 3 and earlier.

use std::mem::transmute;

use cutover_tests::{Buffer, Context, Module, Status, Test, ok, symbol};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(a_function_keeps_what_is_set),
        test(shared_memory_is_set),
        test(a_launch_takes_its_stream_and_a_copy_of_its_arguments).only_on(HOSTED),
        our_test(bad_steps_change_nothing).only_on(ONCE),
    ]
}

/// `multiply_add`, set up for blocks of two threads.
fn multiplier(module: Module, values: Buffer, factor: u32, addend: u32) -> u64 {
    let function = module.function("multiply_add").0;
    ok!(cuFuncSetBlockShape(function, 2, 1, 1));
    ok!(cuParamSeti(function, 16, addend));
    ok!(cuParamSetv(function, 8, &values.address, 8));
    ok!(cuParamSeti(function, 0, factor));
    ok!(cuParamSetSize(function, 20));
    function
}

fn a_function_keeps_what_is_set() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::from_slice(&[1u32, 2, 3, 4, 5]));
    let function = multiplier(module, values, 10, 1);
    ok!(cuLaunchGrid(function, 2, 1));
    ok!(cuLaunch(function));
    assert_eq!(values.read::<u32>(), [111, 211, 31, 41, 5]);

    // SAFETY: this is the function's signature.
    let set_float: extern "C" fn(u64, i32, f32) -> Status = unsafe { transmute(symbol("cuParamSetf")) };
    assert_eq!(set_float(function, 16, 2.5), Status::SUCCESS);
    ok!(cuParamSeti(function, 0, 0));
    ok!(cuLaunch(function));
    assert_eq!(values.read::<f32>()[..2], [2.5; 2]);

    let count = module.function("count").0;
    ok!(cuFuncSetBlockShape(count, 2, 3, 4));
    ok!(cuLaunchGrid(count, 5, 7));
    assert_eq!(module.variable("counter").read::<u32>(), [5 + 24 * 35]);
}

fn shared_memory_is_set() {
    let _context = Context::new();
    let (function, out) = (Module::new(KERNELS).function("through_shared").0, Buffer::zeroed(4));
    ok!(cuFuncSetBlockShape(function, 1, 1, 1));
    ok!(cuParamSetv(function, 0, &[out.address, 4092], 12));
    ok!(cuParamSetSize(function, 12));
    ok!(cuFuncSetSharedSize(function, 48 << 10));
    fails!(INVALID_VALUE, cuLaunch(function));
    ok!(cuFuncSetSharedSize(function, 4096));
    ok!(cuLaunch(function));
    assert_eq!(out.read::<u32>(), [42]);
}

fn a_launch_takes_its_stream_and_a_copy_of_its_arguments() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::from_slice(&[1u32, 2]));
    let (function, stream) = (multiplier(module, values, 10, 1), get!(u64, cuStreamCreate(NON_BLOCKING)));
    let gate = Gate::close(module, stream);
    ok!(cuLaunchGridAsync(function, 1, 1, stream));
    ok!(cuParamSeti(function, 16, 7));
    assert_eq!(values.read::<u32>(), [1, 2]);
    gate.open();
    ok!(cuStreamSynchronize(stream));
    assert_eq!(values.read::<u32>(), [11, 21]);
}

fn bad_steps_change_nothing() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::from_slice(&[1u32, 2, 3]));
    fails!(INVALID_VALUE, cuLaunch(module.function("empty").0));
    let function = multiplier(module, values, 10, 1);
    for [x, y, z] in [[0, 1, 1], [-1, 1, 1], [1, 1, 65], [32, 32, 2]] {
        fails!(INVALID_VALUE, cuFuncSetBlockShape(function, x, y, z));
    }
    fails!(INVALID_VALUE, cuFuncSetSharedSize(function, 1 << 20));
    fails!(INVALID_VALUE, cuParamSetSize(function, 32765));
    fails!(INVALID_VALUE, cuParamSeti(function, -4, 0));
    fails!(INVALID_VALUE, cuParamSeti(function, 32761, 0));
    fails!(INVALID_VALUE, cuParamSetv(function, 0, 0, 4));
    fails!(INVALID_VALUE, cuLaunchGrid(function, -1, 1));
    fails!(INVALID_VALUE, cuLaunchGrid(function, 1, 0));
    for made_up in MADE_UP {
        fails!(INVALID_HANDLE, cuFuncSetBlockShape(made_up, 1, 1, 1));
        fails!(INVALID_HANDLE, cuFuncSetSharedSize(made_up, 0));
        fails!(INVALID_HANDLE, cuLaunchGridAsync(function, 1, 1, made_up));
        fails!(INVALID_VALUE, cuParamSeti(made_up, 0, 0));
        fails!(INVALID_VALUE, cuLaunch(made_up));
    }
    ok!(cuLaunch(function));
    ok!(cuParamSetSize(function, 16));
    fails!(INVALID_VALUE, cuLaunch(function));
    assert_eq!(values.read::<u32>(), [11, 21, 3]);
}
