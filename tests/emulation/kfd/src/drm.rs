//! The functions of libdrm that the runtime calls: to name a GPU, and to map virtual memory.
//!
//! They return a negated `errno`.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_ulong};
use std::sync::LazyLock;

use cutover_amdgpu_emulator::CLOCK_HERTZ;
use parking_lot::Mutex;

use crate::Errno;
use crate::driver::DRIVER;
use crate::memory::Handle;
use crate::settings::SETTINGS;
use crate::topology::{self, Gpu};

/// The GPU of each file that was opened as a render node.
static RENDER_NODES: Mutex<BTreeMap<c_int, Gpu>> = Mutex::new(BTreeMap::new());
/// What the device handles point to.
static DEVICES: LazyLock<Vec<Gpu>> = LazyLock::new(|| Gpu::all().collect());

/// `struct amdgpu_gpu_info`.
#[repr(C)]
struct GpuInfo {
    _revisions: [u32; 3],
    family: u32,
    _shape: [u32; 14],
    clock_kilohertz: u32,
    _rest: [u32; 85],
}

/// A buffer as one GPU knows it.
struct Imported {
    gpu: Gpu,
    handle: Handle,
}

/// `struct amdgpu_bo_import_result`.
#[repr(C)]
struct ImportResult {
    buffer: Box<Imported>,
    bytes: u64,
}

pub fn open_render_node(minor: usize) -> Result<c_int, Errno> {
    let gpu = Gpu::with_render_minor(minor).ok_or(libc::ENOENT)?;
    SETTINGS.allow(&format!("/dev/dri/renderD{minor}"))?;
    DRIVER.open().inspect(|&file| _ = RENDER_NODES.lock().insert(file, gpu))
}

fn status(result: Result<(), Errno>) -> c_int {
    result.map_or_else(|errno| -errno, |()| 0)
}

#[unsafe(export_name = "drmOpenRender")]
extern "C" fn open_render(minor: c_int) -> c_int {
    open_render_node(minor as usize).unwrap_or_else(|errno| -errno)
}

#[unsafe(export_name = "drmClose")]
unsafe extern "C" fn close(file: c_int) -> c_int {
    RENDER_NODES.lock().remove(&file);
    // SAFETY: the file is the caller's.
    unsafe { libc::close(file) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    file: c_int,
    major: *mut u32,
    minor: *mut u32,
    device: *mut &'static Gpu,
) -> c_int {
    let Some(gpu) = RENDER_NODES.lock().get(&file).copied() else { return -libc::EBADF };
    // SAFETY: the caller gives a place for each result.
    unsafe { (*major, *minor, *device) = (3, 59, &DEVICES[gpu.index()]) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_device: &Gpu) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(_device: &Gpu) -> c_int {
    DRIVER.file()
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_device: &Gpu) -> *const c_char {
    static NAME: LazyLock<CString> =
        LazyLock::new(|| CString::new(format!("Emulated {}", SETTINGS.chip.name())).expect("no name holds a NUL"));
    NAME.as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(_device: &Gpu, info: *mut GpuInfo) -> c_int {
    let (family, clock_kilohertz) = (topology::model().family, (CLOCK_HERTZ / 1000) as u32);
    // SAFETY: the caller gives a place for the result.
    unsafe { info.write(GpuInfo { _revisions: [0; _], family, _shape: [0; _], clock_kilohertz, _rest: [0; _] }) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_import(device: &Gpu, kind: c_int, file: c_int, result: *mut ImportResult) -> c_int {
    const DMA_BUF: c_int = 2;
    if kind != DMA_BUF {
        fatal!("importing a buffer by a handle of kind {kind} is not emulated");
    }
    status(DRIVER.machine().memory.import(file).map(|(handle, bytes)| {
        // SAFETY: the caller gives a place for the result.
        unsafe { result.write(ImportResult { buffer: Box::new(Imported { gpu: *device, handle }), bytes }) }
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_export(buffer: &Imported, kind: c_int, handle: *mut u32) -> c_int {
    const KMS: c_int = 1;
    if kind != KMS {
        fatal!("exporting a buffer by a handle of kind {kind} is not emulated");
    }
    // SAFETY: the caller gives a place for the result.
    unsafe { handle.write(buffer.handle as u32) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(_buffer: Option<Box<Imported>>) -> c_int {
    0
}

/// Like libdrm's own, this ignores `_flags`: a mapping is always writable.
#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_va_op(
    buffer: &Imported,
    offset: u64,
    bytes: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    let (memory, addresses) = (&mut DRIVER.machine().memory, address..address + bytes);
    status(match operation {
        // SAFETY: the runtime has reserved these addresses.
        MAP => unsafe { memory.map_part(buffer.gpu, buffer.handle, offset, addresses) },
        UNMAP => {
            memory.revoke(buffer.gpu, addresses);
            Ok(())
        }
        _ => fatal!("operation {operation} on virtual addresses is not emulated"),
    })
}

#[unsafe(export_name = "drmCommandWriteRead")]
unsafe extern "C" fn command(_file: c_int, command: c_ulong, data: *mut u64, _bytes: c_ulong) -> c_int {
    const GEM_MMAP: c_ulong = 1;
    if command != GEM_MMAP {
        fatal!("DRM command {command:#x} is not emulated");
    }
    // SAFETY: the argument is a union of a 32-bit handle, which comes in, and an offset, which goes out.
    let data = unsafe { &mut *data };
    status(DRIVER.machine().memory.file_offset((*data as u32).into()).map(|offset| *data = offset))
}

/// These serve sharing between processes. libdrm's own would misread our handles.
macro_rules! not_emulated {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            fatal!("{} is not emulated", stringify!($name))
        }
    )*};
}

not_emulated!(amdgpu_bo_cpu_map, amdgpu_bo_query_info, amdgpu_bo_set_metadata);
