//! The calls on a driver. Each converts its arguments and calls the method of the same name.

use alloc::vec::Vec;
use core::ffi::{c_char, c_void};

use cutover_embed::{Function, Module, Progress};

use crate::driver::call;
use crate::host::{Bound, Reader, Writer};
use crate::pointer::{self, array, output, required};
use crate::status::Failure;
use crate::{Driver, Status};

/// The size of a launch.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Blocks in the grid, by axis.
    pub grid: [u32; 3],
    /// Threads in a block, by axis.
    pub block: [u32; 3],
    /// Shared memory beyond the kernel's own: with that, 48 KiB at most.
    pub shared_bytes: u32,
}

/// One argument of a kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    /// Its bytes, which are copied.
    pub value: *const c_void,
    /// Exactly the size of its parameter.
    pub bytes: usize,
}

/// Loads PTX, a fatbin, or a cubin that carries PTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_load(
    driver: Option<&mut Driver>,
    image: *const c_void,
    bytes: usize,
    module: *mut u64,
) -> Status {
    call(driver, |driver| {
        // SAFETY: the caller's pointers are null or valid.
        let (image, module) = unsafe { (array(image.cast(), bytes)?.as_ref(), output(module)?) };
        module.write(driver.load(image)?.0);
        Ok(())
    })
}

/// The same, for all that a reader gives. It stops reading once the image is past its limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_load_from(
    driver: Option<&mut Driver>,
    read: Reader,
    context: *mut c_void,
    module: *mut u64,
) -> Status {
    call(driver, |driver| {
        // SAFETY: the caller's pointers are null or valid.
        let module = unsafe { output(module) }?;
        module.write(driver.load_from(Bound(Some(required(read)?), context))?.0);
        Ok(())
    })
}

/// Frees a module with its variables and its functions.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_unload(driver: Option<&mut Driver>, module: u64) -> Status {
    call(driver, |driver| Ok(driver.unload(Module(module))?))
}

/// Compiles a module's kernel, by its mangled name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_function(
    driver: Option<&mut Driver>,
    module: u64,
    name: *const c_char,
    function: *mut u64,
) -> Status {
    call(driver, |driver| {
        // SAFETY: the caller's pointers are null or valid.
        let (name, function) = unsafe { (pointer::name(name)?, output(function)?) };
        function.write(driver.function(Module(module), name)?.0);
        Ok(())
    })
}

/// Finds a module's variable, by its mangled name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_variable(
    driver: Option<&mut Driver>,
    module: u64,
    name: *const c_char,
    address: *mut u64,
    bytes: *mut u64,
) -> Status {
    call(driver, |driver| {
        // SAFETY: the caller's pointers are null or valid.
        let (name, address, bytes) = unsafe { (pointer::name(name)?, output(address)?, output(bytes)?) };
        let found = driver.variable(Module(module), name)?;
        address.write(found.0);
        bytes.write(found.1);
        Ok(())
    })
}

/// Allocates zeroed device memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_allocate(driver: Option<&mut Driver>, bytes: u64, address: *mut u64) -> Status {
    call(driver, |driver| {
        // SAFETY: the caller's pointers are null or valid.
        unsafe { output(address) }?.write(driver.allocate(bytes)?);
        Ok(())
    })
}

/// Frees what `cutover_allocate` gave.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_free(driver: Option<&mut Driver>, address: u64) -> Status {
    call(driver, |driver| Ok(driver.free(address)?))
}

/// Copies bytes to the device. Here and in the next three calls, a range lies in one allocation or module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_write(
    driver: Option<&mut Driver>,
    to: u64,
    from: *const c_void,
    bytes: usize,
) -> Status {
    // SAFETY: the caller's pointers are null or valid.
    call(driver, |driver| Ok(driver.write(to, unsafe { array(from.cast(), bytes)?.as_ref() })?))
}

/// Copies bytes from the device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_read(driver: Option<&mut Driver>, to: *mut c_void, from: u64, bytes: usize) -> Status {
    // SAFETY: the caller's pointers are null or valid, and the bytes are only written.
    call(driver, |driver| Ok(driver.read(from, unsafe { array(to.cast(), bytes)?.as_mut() })?))
}

/// Copies bytes within the device. The ranges may overlap.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_copy(driver: Option<&mut Driver>, to: u64, from: u64, bytes: u64) -> Status {
    call(driver, |driver| Ok(driver.copy(to, from, bytes)?))
}

/// Sets bytes to one value.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_fill(driver: Option<&mut Driver>, to: u64, value: u8, bytes: u64) -> Status {
    call(driver, |driver| Ok(driver.fill(to, value, bytes)?))
}

/// Queues a kernel. Until the launches have been seen to end, loading, unloading, freeing and copying are `BUSY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_launch(
    driver: Option<&mut Driver>,
    function: u64,
    shape: Option<&Shape>,
    arguments: *const Argument,
    argument_count: usize,
) -> Status {
    call(driver, |driver| {
        let &Shape { grid, block, shared_bytes } = required(shape)?;
        let mut shape = cutover_embed::Shape::new(grid, block);
        shape.shared_bytes = shared_bytes;
        // SAFETY: the caller's pointers are null or valid.
        let arguments = unsafe { array(arguments, argument_count)?.as_ref() };
        // SAFETY: and so are those that they lead to.
        let value = |argument: &Argument| Ok(unsafe { array(argument.value.cast(), argument.bytes)?.as_ref() });
        let values = arguments.iter().map(value).collect::<Result<Vec<&[u8]>, Failure>>()?;
        Ok(driver.launch(Function(function), shape, &values)?)
    })
}

/// Runs the launches for about `steps` more, and says whether some are unfinished. It fails if one has faulted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_poll(driver: Option<&mut Driver>, steps: u64, running: *mut bool) -> Status {
    call(driver, |driver| {
        // SAFETY: the caller's pointers are null or valid.
        let running = unsafe { output(running) }?.write(false);
        *running = driver.poll(steps)? == Progress::Running;
        Ok(())
    })
}

/// As `cutover_poll`, until the launches have finished.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_wait(driver: Option<&mut Driver>) -> Status {
    call(driver, |driver| Ok(driver.wait()?))
}

/// Drops the launches that are unfinished. If there are any, later calls are `CANCELLED`.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_cancel(driver: Option<&mut Driver>) -> Status {
    call(driver, |driver| Ok(driver.cancel()?))
}

/// Cancels the launches, frees all memory and modules, and clears a fault. On `CPU` it waits for them instead.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_reset(driver: Option<&mut Driver>) -> Status {
    call(driver, |driver| Ok(driver.reset()?))
}

/// Writes the tree of a driver's objects, a line for each, in pieces.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_describe(driver: Option<&mut Driver>, write: Writer, context: *mut c_void) -> Status {
    call(driver, |driver| {
        let written = driver.describe(&mut Bound(Some(required(write)?), context));
        written.map_err(|_| Failure::invalid("the tree cannot be written"))
    })
}
