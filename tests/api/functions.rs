//! What can be asked of a module's functions and a library's kernels, and the options that shape them.

use std::ffi::{CStr, CString};

use cutover_tests::{Backend, Context, Function, Module, Status, Test, cu, ok};

use crate::support::*;

// `CUfunction_attribute`.
const MAX_THREADS: u32 = 0;
const LOCAL_BYTES: u32 = 3;
const REGISTERS: u32 = 4;
const CARVEOUT: u32 = 9;
const CLUSTER_MUST_BE_SET: u32 = 10;
const CLUSTER_WIDTH: u32 = 11;
const NON_PORTABLE_CLUSTER: u32 = 14;
const CLUSTER_POLICY: u32 = 15;

const NAMES: [&str; 7] = ["empty", "multiply_add", "count", "fixed_shape", "hold", "through_shared", "give_up"];

pub fn tests() -> Vec<Test> {
    vec![
        our_test(a_module_lists_its_functions),
        our_test(a_library_lists_its_kernels),
        our_test(a_function_is_loaded_when_it_is_compiled),
        our_test(settings_are_checked_and_kept),
        our_test(directives_become_attributes),
        our_test(hints_about_caches_are_checked),
        our_test(the_shared_memory_on_offer_fits),
        our_test(options_limit_threads),
        test(options_are_checked_and_timed).only_on(ONCE),
    ]
}

fn attribute(function: Function, code: u32) -> i32 {
    get!(i32, cuFuncGetAttribute(code, function.0))
}

fn text(address: u64) -> String {
    // SAFETY: the driver gave it as a name, whose library is still loaded.
    unsafe { CStr::from_ptr(address as _) }.to_str().unwrap().into()
}

fn load_library() -> u64 {
    get!(u64, cuLibraryLoadData(CString::new(KERNELS).unwrap().as_ptr(), 0, 0, 0, 0, 0, 0))
}

fn load_with(options: &[u32], values: &mut [u64]) -> Result<Module, Status> {
    let (mut module, image) = (0u64, CString::new(KERNELS).unwrap());
    match cu!(cuModuleLoadDataEx(&mut module, image.as_ptr(), options.len(), options, values)) {
        Status::SUCCESS => Ok(Module(module)),
        status => Err(status),
    }
}

fn a_module_lists_its_functions() {
    let _context = Context::new();
    let (module, mut functions) = (Module::new(KERNELS), [1u64; 8]);
    assert_eq!(get!(u32, cuModuleGetFunctionCount(module.0)), 7);
    ok!(cuModuleEnumerateFunctions(&mut functions, 2, module.0));
    assert_eq!(functions[1..3], [module.function("multiply_add").0, 1]);
    ok!(cuModuleEnumerateFunctions(&mut functions, 8, module.0));
    let [functions @ .., 1] = functions else { panic!("it wrote too many") };
    assert_eq!(functions.map(|function| text(get!(u64, cuFuncGetName(function)))), NAMES);

    let mut count = 0u64;
    ok!(cuFuncGetParamCount(functions[1], &mut count));
    assert_eq!(count, 3);
    fails!(INVALID_VALUE, cuModuleEnumerateFunctions(0, 1, module.0));
    fails!(INVALID_HANDLE, cuModuleGetFunctionCount(&mut 0u32, MADE_UP[0]));
}

fn a_library_lists_its_kernels() {
    start();
    let (library, mut kernels) = (load_library(), [0u64; 7]);
    assert_eq!(get!(u32, cuLibraryGetKernelCount(library)), 7);
    ok!(cuLibraryEnumerateKernels(&mut kernels, 7, library));
    assert_eq!(kernels.map(|kernel| text(get!(u64, cuKernelGetName(kernel)))), NAMES);
    assert_eq!(kernels[2], get!(u64, cuLibraryGetKernel(library, c"count")));
    assert_eq!(get!(u64, cuKernelGetLibrary(kernels[0])), library);

    let [mut count, mut offset, mut bytes] = [0u64; 3];
    ok!(cuKernelGetParamCount(kernels[1], &mut count));
    ok!(cuKernelGetParamInfo(kernels[1], 1, &mut offset, &mut bytes));
    assert_eq!([count, offset, bytes], [3, 8, 8]);
    ok!(cuLibraryUnload(library));
    fails!(INVALID_HANDLE, cuLibraryEnumerateKernels(&mut kernels, 7, library));
    fails!(INVALID_HANDLE, cuKernelGetParamCount(kernels[1], &mut count));
}

fn a_function_is_loaded_when_it_is_compiled() {
    const LAZY_LOADING: u32 = 2;
    let _context = Context::new();
    assert_eq!(get!(u32, cuModuleGetLoadingMode()), LAZY_LOADING);
    let module = Module::new(KERNELS);
    let functions = ["empty", "count", "hold"].map(|name| module.function(name));
    ok!(cuFuncLoad(functions[0].0));
    functions[1].run(ONE, ONE, 0, &[]);
    assert_eq!(functions.map(|function| get!(u32, cuFuncIsLoaded(function.0))), [1, 1, 0]);

    let lacking = format!("{HEADER}.entry lacking() {{ wgmma.fence.sync.aligned; }}").replace("sm_75", "sm_90a");
    let lacking = Module::new(lacking).function("lacking");
    fails!(INVALID_PTX, cuFuncLoad(lacking.0));
    assert_eq!(get!(u32, cuFuncIsLoaded(lacking.0)), 0);
    fails!(INVALID_HANDLE, cuFuncLoad(MADE_UP[0]));
}

fn settings_are_checked_and_kept() {
    let _context = Context::new();
    let function = Module::new(KERNELS).function("empty");
    let cases = [
        (CARVEOUT, -1, 50, 101),
        (CLUSTER_WIDTH, 0, 1, -1),
        (NON_PORTABLE_CLUSTER, 0, 1, 2),
        (CLUSTER_POLICY, 0, 2, 3),
    ];
    for (code, default, good, bad) in cases {
        assert_eq!(attribute(function, code), default);
        ok!(cuFuncSetAttribute(function.0, code, good));
        fails!(INVALID_VALUE, cuFuncSetAttribute(function.0, code, bad));
        assert_eq!(attribute(function, code), good);
    }
    fails!(NOT_SUPPORTED, cuFuncSetAttribute(function.0, CLUSTER_WIDTH, 2));
    fails!(INVALID_VALUE, cuFuncSetAttribute(function.0, CLUSTER_MUST_BE_SET, 0));
}

fn directives_become_attributes() {
    let _context = Context::new();
    let text = ".entry kernel(.param .u32 index) .maxnreg 24 .explicitcluster .reqnctapercluster 1
        {
            .local .align 4 .b8 table[400];
            .reg .u32 place, index_value;
            ld.param.u32 index_value, [index];
            mov.u32 place, table;
            add.u32 place, place, index_value;
            st.volatile.local.u32 [place], 1;
            ret;
        }";
    let kernel = Module::new(HEADER.replace("sm_75", "sm_90") + text).function("kernel");
    let codes = [LOCAL_BYTES, REGISTERS, CLUSTER_MUST_BE_SET, CLUSTER_WIDTH];
    assert_eq!(codes.map(|code| attribute(kernel, code)), [400, 24, 1, 1]);
    fails!(NOT_PERMITTED, cuFuncSetAttribute(kernel.0, CLUSTER_WIDTH, 1));
}

fn hints_about_caches_are_checked() {
    let _context = Context::new();
    let (function, kernel) =
        (Module::new(KERNELS).function("empty").0, get!(u64, cuLibraryGetKernel(load_library(), c"empty")));
    ok!(cuFuncSetCacheConfig(function, 3));
    ok!(cuKernelSetCacheConfig(kernel, 3, 0));
    ok!(cuFuncSetSharedMemConfig(function, 2));
    fails!(INVALID_VALUE, cuFuncSetCacheConfig(function, 4));
    fails!(INVALID_VALUE, cuFuncSetSharedMemConfig(function, 3));
    fails!(INVALID_DEVICE, cuKernelSetCacheConfig(kernel, 0, 99));
    fails!(INVALID_HANDLE, cuKernelSetCacheConfig(function, 0, 0));
}

fn the_shared_memory_on_offer_fits() {
    let _context = Context::new();
    let function = Module::new(KERNELS).function("through_shared").0;
    let resident = |bytes: u64| get!(u32, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(function, 64, bytes, 1));
    // A GPU's own driver may keep fewer alive.
    let most = resident(0);
    assert!(most == 16 || Backend::current().is_some_and(Backend::is_gpu) && (1..16).contains(&most), "{most}");
    for blocks in 1..=most {
        let bytes = get!(u64, cuOccupancyAvailableDynamicSMemPerBlock(function, blocks, 64));
        assert!(resident(bytes) >= blocks && resident(bytes + 1) < blocks, "{blocks} blocks of {bytes} bytes");
    }
    for (blocks, threads) in [(0, 64), (most + 1, 64), (2, 1024), (1, 0)] {
        fails!(INVALID_VALUE, cuOccupancyAvailableDynamicSMemPerBlock(&mut 0u64, function, blocks, threads));
    }

    let mut threads = 0;
    ok!(cuOccupancyMaxPotentialBlockSizeWithFlags(&mut 0, &mut threads, function, 0, 0, 300, 1));
    assert!(threads == 256 || most < 16 && (1..=300).contains(&threads), "{threads}");
    fails!(INVALID_VALUE, cuOccupancyMaxPotentialBlockSizeWithFlags(&mut 0, &mut threads, function, 0, 0, 0, 2));
}

fn options_limit_threads() {
    const MAX_THREADS_AND_OVERRIDE: [u32; 2] = [32, 33];
    let _context = Context::new();
    for (overrides, with_directive) in [(0, 128), (1, 64)] {
        let module = load_with(&MAX_THREADS_AND_OVERRIDE, &mut [64, overrides]).unwrap();
        let functions = ["empty", "count"].map(|name| module.function(name));
        assert_eq!(functions.map(|function| attribute(function, MAX_THREADS)), [64, with_directive]);
        assert_eq!(functions[0].launch(ONE, [65, 1, 1], 0, 0, &[]), Status::INVALID_VALUE);
    }
}

fn options_are_checked_and_timed() {
    let [max_registers, threads, wall_time, optimization, target, fallback, cache_mode] = [0, 1, 2, 7, 9, 10, 14];
    let _context = Context::new();
    let mut values = [24, 0, 4, 86, 1, 2];
    let module =
        load_with(&[max_registers, wall_time, optimization, target, fallback, cache_mode], &mut values).unwrap();
    assert_eq!(attribute(module.function("empty"), REGISTERS), 24);
    assert!(f32::from_bits(values[1] as u32) > 0.0);
    for (option, value) in [(optimization, 5), (fallback, 2), (cache_mode, 3), (threads, 32)] {
        assert_eq!(
            load_with(&[option, target], &mut [value, 86]).err(),
            Some(Status::INVALID_VALUE),
            "option {option}"
        );
    }
}
