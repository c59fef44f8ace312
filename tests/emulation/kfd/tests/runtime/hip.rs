//! Just enough of HIP 6, called with no part of Cutover in between.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::sync::LazyLock;
use std::{env, ptr};

use libloading::Library;

const KERNELS: &str = concat!(include_str!("kernels.hip"), "\0");

pub static RUNTIME: LazyLock<Library> = LazyLock::new(|| open("libamdhip64.so.6"));
static COMPILER: LazyLock<Library> = LazyLock::new(|| open("libhiprtc.so.6"));

fn open(name: &str) -> Library {
    let rocm = env::var_os("ROCM_PATH").expect("tests/emulate sets ROCM_PATH");
    // SAFETY: the library is AMD's.
    unsafe { Library::new(Path::new(&rocm).join("lib").join(name)) }.unwrap()
}

/// Calls a function whose arguments are all integers or pointers, and asserts that it succeeds.
macro_rules! hip {
    ($name:ident($($argument:expr),*)) => {
        hip!($crate::hip::RUNTIME, $name($($argument),*))
    };
    ($library:expr, $name:ident($($argument:expr),*)) => {
        $crate::hip::call(&$library, stringify!($name), &[$($argument as usize),*])
    };
}
pub(crate) use hip;

/// # Safety
/// The arguments are what the function takes.
pub unsafe fn call(library: &Library, name: &str, arguments: &[usize]) {
    type Words =
        unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> c_int;
    let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    // SAFETY: on x86-64, each argument takes a word and a function ignores any further ones.
    let status = unsafe { library.get::<Words>(name.as_bytes()).unwrap()(a, b, c, d, e, f, g, h, i, j, k) };
    assert_eq!(status, 0, "{name}");
}

/// What `call` writes to the place that it is given.
pub fn result(call: impl FnOnce(*mut usize)) -> usize {
    let mut result = 0;
    call(&raw mut result);
    result
}

/// Starts one thread of a kernel of `kernels.hip`.
pub fn launch(kernel: &CStr, stream: usize, numbers: usize) {
    static MODULE: LazyLock<usize> = LazyLock::new(load_kernels);
    let arguments = [&raw const numbers];
    // SAFETY: the arguments are those of HIP's header, and every kernel takes one pointer.
    unsafe {
        let function = result(|function| hip!(hipModuleGetFunction(function, *MODULE, kernel.as_ptr())));
        hip!(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments.as_ptr(), 0));
    }
}

fn load_kernels() -> usize {
    let no_name = ptr::null::<c_char>();
    // SAFETY: the arguments are those of HIP's headers.
    unsafe {
        let program =
            result(|program| hip!(COMPILER, hiprtcCreateProgram(program, KERNELS.as_ptr(), no_name, 0, 0, 0)));
        hip!(COMPILER, hiprtcCompileProgram(program, 0, 0));
        let mut code = vec![0_u8; result(|size| hip!(COMPILER, hiprtcGetCodeSize(program, size)))];
        hip!(COMPILER, hiprtcGetCode(program, code.as_mut_ptr()));
        result(|module| hip!(hipModuleLoadData(module, code.leak().as_ptr())))
    }
}
