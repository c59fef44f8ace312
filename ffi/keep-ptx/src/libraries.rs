//! NVRTC and nvJitLink. Each takes its options in one function, and we stand in front of that one.
//!
//! A program that is linked to the library gets our export of the same name. One that opens it gets
//! a wrapper from our `dlsym`, or nothing if the real function is not there. Both major versions
//! may be loaded at once, so each call goes on to the very function that its caller would have got.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::{mem, slice};

use crate::{PASS_LINE_INFO, asks_for_debug_info, loader};

/// The type of both `nvrtcCompileProgram` and `nvJitLinkCreate`: an object, and a list of options.
type TakesOptions = unsafe extern "C" fn(*mut c_void, c_int, *const *const c_char) -> c_int;

const NVRTC_ERROR_INTERNAL_ERROR: c_int = 11;
const NVJITLINK_ERROR_INTERNAL: c_int = 6;

/// Exports a function under each name, and lists the names.
macro_rules! exports {
    ($($if_missing:ident: $($name:ident)+;)+) => {
        const NAMES: &[&CStr] = &[$($(c_name(concat!(stringify!($name), "\0"))),+),+];

        $($(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                unsafe extern "C" fn linked(
                    object: *mut c_void, count: c_int, options: *const *const c_char, caller: *const c_void
                ) -> c_int {
                    let name = c_name(concat!(stringify!($name), "\0"));
                    // SAFETY: the function of this name has that type, and gets our caller's arguments.
                    unsafe {
                        let real = loader::find(libc::RTLD_DEFAULT, name, caller);
                        let real = real.or_else(|| loader::only_definition(name));
                        real.map_or($if_missing, |real| call(function_at(real), object, count, options))
                    }
                }
                // The return address becomes the fourth argument.
                naked_asm!("mov rcx, [rsp]", "jmp {}", sym linked)
            }
        )+)+
    };
}

exports! {
    NVRTC_ERROR_INTERNAL_ERROR: nvrtcCompileProgram;
    // Its header turns the plain name into that of its own version.
    NVJITLINK_ERROR_INTERNAL: nvJitLinkCreate
        __nvJitLinkCreate_12_0 __nvJitLinkCreate_12_1 __nvJitLinkCreate_12_2 __nvJitLinkCreate_12_3
        __nvJitLinkCreate_12_4 __nvJitLinkCreate_12_5 __nvJitLinkCreate_12_6 __nvJitLinkCreate_12_7
        __nvJitLinkCreate_12_8 __nvJitLinkCreate_12_9 __nvJitLinkCreate_13_0 __nvJitLinkCreate_13_1
        __nvJitLinkCreate_13_2 __nvJitLinkCreate_13_3 __nvJitLinkCreate_13_4 __nvJitLinkCreate_13_5
        __nvJitLinkCreate_13_6 __nvJitLinkCreate_13_7 __nvJitLinkCreate_13_8 __nvJitLinkCreate_13_9;
}

const fn c_name(name: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a name ends with its only NUL"),
    }
}

/// Calls `real`, with one more option if it would make a cubin without PTX.
///
/// # Safety
/// As for `real`, which is left to refuse a list with a null pointer or a negative length.
unsafe fn call(real: TakesOptions, object: *mut c_void, count: c_int, options: *const *const c_char) -> c_int {
    // SAFETY: the caller's list has `count` strings, and so has ours, which outlives the call.
    unsafe {
        let given = if count > 0 && !options.is_null() { slice::from_raw_parts(options, count as usize) } else { &[] };
        let texts = || given.iter().map(|&option| CStr::from_ptr(option).to_bytes());
        if given.contains(&ptr::null()) || !texts().any(names_real_architecture) || texts().any(asks_for_debug_info) {
            return real(object, count, options);
        }
        let longer = [given, &[PASS_LINE_INFO.as_ptr()]].concat();
        real(object, count.saturating_add(1), longer.as_ptr())
    }
}

/// Whether an option holds a name such as `sm_86`. With none, no cubin is made.
fn names_real_architecture(option: &[u8]) -> bool {
    option.split(|byte| b"= ".contains(byte)).any(|word| word.starts_with(b"sm_"))
}

/// # Safety
/// A function of that type lies at `address`.
unsafe fn function_at(address: NonNull<c_void>) -> TakesOptions {
    // SAFETY: the caller vouches for the type.
    unsafe { mem::transmute::<NonNull<c_void>, TakesOptions>(address) }
}

/// Jumps to where [`route`] says. The real `dlsym` tells its caller's scope by the return address,
/// so it cannot be called from here. That address also becomes the third argument.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    naked_asm!(
        "push rdi",
        "push rsi",
        "push qword ptr [rsp + 16]",
        "call {}",
        "pop rdx",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        sym route,
    )
}

/// The function that answers this call of `dlsym`. `RTLD_NEXT` is another interposer's own business.
unsafe extern "C" fn route(handle: *mut c_void, name: *const u8) -> *const c_void {
    // Not `strcmp`: a sanitizer replaces that, and may be looking for the real one just now.
    // SAFETY: `name` is a C string, and the comparison stops at its NUL or before.
    let is = |ours: &CStr| (0..).zip(ours.to_bytes_with_nul()).all(|(at, &byte)| unsafe { *name.add(at) } == byte);
    if handle != libc::RTLD_NEXT && NAMES.iter().any(|ours| is(ours)) {
        find_and_wrap as *const c_void
    } else {
        loader::next_dlsym() as *const c_void
    }
}

unsafe extern "C" fn find_and_wrap(
    handle: *mut c_void,
    name: *const c_char,
    caller: *const c_void,
) -> Option<TakesOptions> {
    // SAFETY: these are the arguments of `dlsym`, and the name is that of a function of this type.
    unsafe { loader::find(handle, CStr::from_ptr(name), caller).map(|real| wrap(function_at(real))) }
}

/// C has no closures, so each real function takes one of these places, and the wrapper that reads it.
static WRAPPED: [OnceLock<TakesOptions>; WRAPPERS.len()] = [const { OnceLock::new() }; _];
const WRAPPERS: [TakesOptions; 8] =
    [wrapper::<0>, wrapper::<1>, wrapper::<2>, wrapper::<3>, wrapper::<4>, wrapper::<5>, wrapper::<6>, wrapper::<7>];

/// With no place left the function stays as it is, and the driver names the option that its cubins lack.
fn wrap(real: TakesOptions) -> TakesOptions {
    let place = WRAPPED.iter().position(|place| ptr::fn_addr_eq(*place.get_or_init(|| real), real));
    place.map_or(real, |place| WRAPPERS[place])
}

unsafe extern "C" fn wrapper<const PLACE: usize>(
    object: *mut c_void,
    count: c_int,
    options: *const *const c_char,
) -> c_int {
    // SAFETY: these are the arguments of the real function.
    unsafe { call(*WRAPPED[PLACE].wait(), object, count, options) }
}
