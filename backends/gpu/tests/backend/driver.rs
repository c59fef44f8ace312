//! What core makes of a GPU's limits and errors.

use std::sync::Arc;

use cutover_core::backend::{Backend, BackendError, FaultKind};
use cutover_core::driver::{
    Arguments, Completion, Config, ContextFlags, ContextHandle, Driver, Error, Fill, FunctionAttribute, FunctionHandle,
    PhysicalDevice, Place, Shape, StreamHandle, Subject,
};
use cutover_test_host::YieldingHost;

use crate::bench::Bench;
use crate::mock::{FUNCTION_THREADS, LIMITS, RESIDENT_BLOCKS, vendor_error};

const STREAM: StreamHandle = StreamHandle::LEGACY;
/// All but the reserved kilobyte.
const SHARED_BYTES: u32 = LIMITS.shared_bytes - 1024;

fn start() -> (Bench, Arc<Driver>) {
    let bench = Bench::new();
    let devices = PhysicalDevice::all(&[bench.gpu.clone() as Arc<dyn Backend>]);
    let driver = Driver::new(Arc::new(YieldingHost), &devices, Config::default());
    driver.create_context(0, ContextFlags::empty()).unwrap();
    (bench, driver)
}

fn ptx(body: &str) -> String {
    format!(".version 8.0 .target sm_86 .address_size 64 .entry k() {{ {body} }}")
}

fn function(driver: &Driver, body: &str) -> FunctionHandle {
    driver.module_function(driver.load_module(&[ptx(body).as_bytes()], Default::default()).unwrap(), "k").unwrap()
}

fn run(driver: &Driver, function: FunctionHandle, shape: Shape) -> Result<(), Error> {
    driver.launch(function, shape, STREAM, Arguments::Packed(&[])).and_then(|()| driver.synchronize_stream(STREAM))
}

#[test]
fn attributes_claim_only_what_the_device_has() {
    // Threads in a block and along X; shared memory by default and at most; atomics with the host; managed memory.
    let (_bench, driver) = start();
    let values = [1, 2, 8, 97, 86, 83].map(|code| driver.device_attribute(0, code).unwrap() as u32);
    assert_eq!(values, [LIMITS.block_threads, LIMITS.block_threads, SHARED_BYTES, SHARED_BYTES, 0, 0]);
    assert_eq!(driver.set_limit(0, u64::from(LIMITS.local_bytes) + 1), Err(Error::InvalidValue));
}

#[test]
fn launches_are_checked_before_the_runtime_sees_them() {
    let (bench, driver) = start();
    let kernel = function(&driver, ".shared .b8 tile[512]; st.volatile.shared.u8 [tile], 1;");
    let attempt = |threads, shared_bytes| run(&driver, kernel, Shape::new([1; 3], [threads, 1, 1], shared_bytes));
    assert_eq!(attempt(0, 0), Err(Error::InvalidValue));
    assert_eq!(attempt(LIMITS.block_threads + 1, 0), Err(Error::InvalidValue));
    assert_eq!(attempt(FUNCTION_THREADS + 1, 0), Err(Error::OutOfResources));
    assert_eq!(attempt(1, SHARED_BYTES - 511), Err(Error::InvalidValue));
    assert_eq!(bench.count("launch"), 0);
    assert_eq!(attempt(FUNCTION_THREADS, SHARED_BYTES - 512), Ok(()));
    let most = driver.function_attribute(Subject::Function(kernel), FunctionAttribute::MaxThreadsPerBlock);
    assert_eq!(most, Ok(FUNCTION_THREADS as i32));

    for space in ["shared", "local"] {
        let body = format!(
            ".{space} .b8 a[70000]; .reg .u32 i; mov.u32 i, %tid.x; add.u32 i, i, a; st.volatile.{space}.u8 [i], 1;"
        );
        let refusal = driver.load_function(function(&driver, &body)).unwrap_err().to_string();
        assert!(refusal.contains(&format!("{space} memory")), "{refusal}");
    }
}

#[test]
fn a_cooperative_grid_must_fit_the_hardware() {
    let (_bench, driver) = start();
    let kernel = function(&driver, "ret;");
    let attempt =
        |blocks| run(&driver, kernel, Shape { cooperative: true, ..Shape::new([blocks, 1, 1], [32, 1, 1], 0) });
    assert_eq!(driver.resident_blocks(kernel, 32, 0), Ok(RESIDENT_BLOCKS));
    assert_eq!(attempt(3 * RESIDENT_BLOCKS), Ok(()));
    assert_eq!(attempt(3 * RESIDENT_BLOCKS + 1), Err(Error::CooperativeLaunchTooLarge));
}

#[test]
fn a_device_that_is_lost_in_a_fill_fails_every_context() {
    let (bench, driver) = start();
    let (memory, lost) = (driver.allocate(4).unwrap(), vendor_error(719));
    driver.fill(Place::device(memory), Fill::U8(1), (4, 1), STREAM, Completion::Asynchronous).unwrap();
    bench.fail_next("record", BackendError::Vendor(lost.clone()));
    let sticky = Error::Fault(FaultKind::Vendor(lost));
    assert_eq!(driver.synchronize_stream(STREAM), Err(sticky.clone()));
    assert_eq!(driver.allocate(4), Err(sticky.clone()));
    driver.create_context(0, ContextFlags::empty()).unwrap();
    assert_eq!(driver.synchronize_context(ContextHandle::NULL), Err(sticky));
}
