//! The part of comgr's C API that turns LLVM text into a code object, in its versions 2 and 3.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::{mem, ptr};

use crate::protocol::CODE_OBJECT_VERSION;

/// Data, a set of data, or the settings of an action.
type Handle = u64;
type Status = u32;

const RTLD_NOW: c_int = 2;
const BITCODE: u32 = 6;
const EXECUTABLE: u32 = 8;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}

/// Why there is no code object.
pub enum Failure {
    UnknownIsa,
    Status { step: &'static str, status: Status },
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            /// # Safety
            /// `library` is an open comgr.
            unsafe fn find(library: *mut c_void) -> Result<Self, String> {
                // SAFETY: the names end in a NUL, and the types are those of `amd_comgr.h`.
                unsafe {
                    Ok(Self { $($name: {
                        let symbol = dlsym(library, concat!("amd_comgr_", stringify!($name), "\0").as_ptr().cast());
                        mem::transmute::<*mut c_void, unsafe extern "C" fn($($parameter),*) $(-> $result)?>(loaded(symbol)?)
                    },)* })
                }
            }
        }
    };
}

functions! {
    get_version(*mut usize, *mut usize);
    create_data(u32, *mut Handle) -> Status;
    set_data(Handle, usize, *const u8) -> Status;
    set_data_name(Handle, *const c_char) -> Status;
    get_data(Handle, *mut usize, *mut u8) -> Status;
    release_data(Handle) -> Status;
    create_data_set(*mut Handle) -> Status;
    data_set_add(Handle, Handle) -> Status;
    action_data_get_data(Handle, u32, usize, *mut Handle) -> Status;
    destroy_data_set(Handle) -> Status;
    create_action_info(*mut Handle) -> Status;
    action_info_set_isa_name(Handle, *const c_char) -> Status;
    action_info_set_option_list(Handle, *const *const c_char, usize) -> Status;
    destroy_action_info(Handle) -> Status;
    do_action(u32, Handle, Handle, Handle) -> Status;
}

/// What `dlopen` or `dlsym` has just returned, or why that is null.
fn loaded(pointer: *mut c_void) -> Result<*mut c_void, String> {
    // SAFETY: after a failure, `dlerror` gives a string.
    if pointer.is_null() { Err(unsafe { CStr::from_ptr(dlerror()) }.to_string_lossy().into()) } else { Ok(pointer) }
}

fn check(step: &'static str, status: Status) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err(Failure::Status { step, status }) }
}

/// A handle, and the function that frees it.
struct Owned(Handle, unsafe extern "C" fn(Handle) -> Status);

impl Owned {
    fn new(
        create: impl FnOnce(*mut Handle) -> Status,
        free: unsafe extern "C" fn(Handle) -> Status,
    ) -> Result<Self, Failure> {
        let mut handle = 0;
        check("getting a handle", create(&raw mut handle))?;
        Ok(Self(handle, free))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and of the kind that the function takes.
        unsafe { self.1(self.0) };
    }
}

/// The numbers of the actions, which version 3 changed.
struct Actions {
    link_bitcode: u32,
    generate_code: u32,
    link_executable: u32,
}

pub struct Comgr {
    api: Functions,
    actions: Actions,
}

impl Comgr {
    pub fn open(path: &OsStr) -> Result<Self, String> {
        let name = CString::new(path.as_bytes()).map_err(|error| error.to_string())?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the library that started us found comgr at this path. It is never closed.
        let api = unsafe {
            let api = Functions::find(loaded(dlopen(name.as_ptr(), RTLD_NOW))?)?;
            (api.get_version)(&raw mut major, &raw mut minor);
            api
        };
        let actions = match major {
            2 => Actions { link_bitcode: 4, generate_code: 6, link_executable: 9 },
            3 => Actions { link_bitcode: 3, generate_code: 4, link_executable: 7 },
            _ => return Err(format!("{} is comgr {major}.{minor}, and only 2 and 3 are supported", path.display())),
        };
        Ok(Self { api, actions })
    }

    /// Text passes as bitcode, since comgr's actions for source cost five times as much and crash on a syntax error.
    pub fn compile(&self, isa: &CStr, text: &[u8]) -> Result<Vec<u8>, Failure> {
        let Self { api, actions } = self;
        let version = CString::new(format!("-mcode-object-version={CODE_OBJECT_VERSION}")).expect("it has no NUL");
        // A kernel owns all of its block's shared memory from address 0, so LLVM must keep nothing there.
        let keep_out_of_lds = c"-disable-promote-alloca-to-lds";
        // LLVM 19 swaps the operands of an SDWA instruction but not their selectors, and so merges unlike ones.
        let no_sdwa = c"-amdgpu-sdwa-peephole=0";
        let options = [c"-O3", &version, c"-mllvm", keep_out_of_lds, c"-mllvm", no_sdwa];

        // SAFETY: every handle is alive and of the right kind, and each pointer comes with its length or a NUL.
        unsafe {
            let info = Owned::new(|info| (api.create_action_info)(info), api.destroy_action_info)?;
            check("", (api.action_info_set_isa_name)(info.0, isa.as_ptr())).map_err(|_| Failure::UnknownIsa)?;
            let new_set = || Owned::new(|set| (api.create_data_set)(set), api.destroy_data_set);
            let act = |step, action, options: &[&CStr], input: Owned| {
                let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
                check("setting options", (api.action_info_set_option_list)(info.0, options.as_ptr(), options.len()))?;
                let output = new_set()?;
                check(step, (api.do_action)(action, info.0, input.0, output.0)).map(|()| output)
            };

            let (source, sources) =
                (Owned::new(|data| (api.create_data)(BITCODE, data), api.release_data)?, new_set()?);
            check("passing the text", (api.set_data)(source.0, text.len(), text.as_ptr()))?;
            check("naming the text", (api.set_data_name)(source.0, c"kernels.ll".as_ptr()))?;
            check("adding the text", (api.data_set_add)(sources.0, source.0))?;

            let bitcode = act("parsing", actions.link_bitcode, &[], sources)?;
            let objects = act("code generation", actions.generate_code, &options, bitcode)?;
            let linked = act("linking", actions.link_executable, &[], objects)?;

            let result =
                Owned::new(|data| (api.action_data_get_data)(linked.0, EXECUTABLE, 0, data), api.release_data)?;
            let mut length = 0;
            check("measuring the result", (api.get_data)(result.0, &raw mut length, ptr::null_mut()))?;
            let mut bytes = vec![0; length];
            check("reading the result", (api.get_data)(result.0, &raw mut length, bytes.as_mut_ptr()))?;
            Ok(bytes)
        }
    }
}
