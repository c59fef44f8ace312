//! comgr's disassembler, whose interface is the same in versions 2 and 3.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use libloading::Library;

use crate::{Chip, Error};

type Read = unsafe extern "C" fn(from: u64, to: *mut c_char, size: u64, request: *mut c_void) -> u64;
type Print = unsafe extern "C" fn(text: *const c_char, request: *mut c_void);
type Annotate = extern "C" fn(address: u64, request: *mut c_void);
type Create = unsafe extern "C" fn(isa: *const c_char, Read, Print, Annotate, info: *mut u64) -> c_int;
type Disassemble = unsafe extern "C" fn(info: u64, address: u64, request: *mut c_void, size: *mut u64) -> c_int;
type Destroy = unsafe extern "C" fn(info: u64) -> c_int;

pub(crate) struct Disassembler {
    info: u64,
    disassemble: Disassemble,
    destroy: Destroy,
}

struct Request<'a> {
    code: &'a [u8],
    text: String,
}

impl Disassembler {
    /// # Safety
    ///
    /// `library` must name AMD's `libamd_comgr`.
    pub unsafe fn new(chip: Chip, library: &OsStr) -> Result<Self, Error> {
        let failed = |error: libloading::Error| Error::Comgr(error.to_string());
        let isa = CString::new(format!("amdgcn-amd-amdhsa--{}", chip.name())).expect("a chip's name has no NUL");
        let mut info = 0;
        // SAFETY: the types are those of `amd_comgr.h`, and the library is never unloaded.
        unsafe {
            let library = ManuallyDrop::new(Library::new(library).map_err(failed)?);
            let create: Create = *library.get(b"amd_comgr_create_disassembly_info").map_err(failed)?;
            let disassemble = *library.get(b"amd_comgr_disassemble_instruction").map_err(failed)?;
            let destroy = *library.get(b"amd_comgr_destroy_disassembly_info").map_err(failed)?;
            match create(isa.as_ptr(), read, print, annotate, &mut info) {
                0 => Ok(Self { info, disassemble, destroy }),
                status => Err(Error::Comgr(format!("no disassembler for {}: status {status}", chip.name()))),
            }
        }
    }

    /// The text and length of the instruction with which `code` begins.
    pub fn first_instruction(&mut self, code: &[u8]) -> Option<(String, usize)> {
        let (mut request, mut size) = (Request { code, text: String::new() }, 0);
        // SAFETY: `info` is alive and not in use, and its callbacks expect a `Request`.
        let status = unsafe { (self.disassemble)(self.info, 0, (&raw mut request).cast(), &mut size) };
        (status == 0).then_some((request.text, size as usize))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: `info` is alive, and is not used again.
        unsafe { (self.destroy)(self.info) };
    }
}

unsafe extern "C" fn read(from: u64, to: *mut c_char, size: u64, request: *mut c_void) -> u64 {
    // SAFETY: comgr passes on the request, with room for `size` bytes.
    unsafe {
        let request = &*request.cast::<Request>();
        let rest = request.code.get(from as usize..).unwrap_or_default();
        let size = size.min(rest.len() as u64);
        ptr::copy_nonoverlapping(rest.as_ptr(), to.cast(), size as usize);
        size
    }
}

unsafe extern "C" fn print(text: *const c_char, request: *mut c_void) {
    // SAFETY: comgr passes on the request, with a C string.
    unsafe { (*request.cast::<Request>()).text = CStr::from_ptr(text).to_string_lossy().trim().to_owned() }
}

extern "C" fn annotate(_address: u64, _request: *mut c_void) {}
