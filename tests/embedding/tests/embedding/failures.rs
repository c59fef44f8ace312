//! Each call of the backend fails in turn. Nothing leaks, and the driver goes on.

use std::sync::Arc;

use cutover_core::driver::{
    Arguments, Completion, Config, ContextFlags, Driver as Core, EventFlags, Fill, PhysicalDevice, Place, Shape,
    StreamFlags, ThreadLimit,
};
use cutover_embed::{Driver, ErrorKind, Limits, Result};
use cutover_embedding_tests::{Held, KERNELS, Loopback, Recorder, Spy, heap};
use cutover_remote::{Handler, Remote};

use crate::{limits, run, upload};

/// Runs `scenario` with its first call failing, then its second, until none does. Gives their number.
fn with_each_failure(scenario: impl Fn(&Arc<Spy>, usize)) -> usize {
    let has_failed = |calls| {
        let spy = Spy::new();
        scenario(&spy, calls);
        assert_eq!(spy.held(), Held::default(), "after {calls} calls");
        spy.has_failed()
    };
    let checked = |calls| {
        let (has_failed, usage) = heap::measure(|| has_failed(calls));
        assert_eq!(usage.kept, 0, "after {calls} calls");
        has_failed
    };
    (0..).find(|&calls| !checked(calls)).unwrap()
}

fn use_every_call(driver: &mut Driver) -> Result<()> {
    let (address, mut bytes) = (upload(driver, &[1, 2, 3, 4])?, [0; 4]);
    driver.copy(address, address + 2, 1)?;
    driver.fill(address + 1, 7, 1)?;
    run(driver, "increment", 3, &[&address.to_le_bytes()])?;
    run(driver, "greet", 1, &[])?;
    driver.read(address, &mut bytes)?;
    assert_eq!(bytes, [4, 8, 4, 4]);
    let module = driver.load(KERNELS.as_bytes())?;
    driver.function(module, "recurse")?;
    driver.unload(module)?;
    driver.free(address)
}

#[test]
fn an_embedders_driver_outlives_any_failure() {
    let calls = with_each_failure(|spy, calls| {
        spy.fail_after(calls);
        let Ok(mut driver) = Driver::new(spy.clone(), Arc::new(Recorder::default()), Limits::default()) else { return };
        if let Err(error) = use_every_call(&mut driver) {
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            use_every_call(&mut driver).unwrap();
        }
    });
    assert!(calls > 30, "{calls}");
}

#[test]
fn a_guests_connection_outlives_any_failure() {
    let calls = with_each_failure(|spy, calls| {
        spy.fail_after(calls);
        let Ok(handler) = Handler::new(spy.clone(), Limits::default()) else { return };
        let host = Arc::new(Recorder::default());
        let remote = Remote::connect(Loopback::new(handler, usize::MAX), host.clone()).unwrap();
        let mut driver = Driver::new(Arc::new(remote), host, limits(|limits| limits.steps = None)).unwrap();
        if use_every_call(&mut driver).is_err() {
            // The guest has queued its work by then, so it is a fault there.
            driver.reset().unwrap();
            use_every_call(&mut driver).unwrap();
        }
    });
    assert!(calls > 20, "{calls}");
}

/// What only `libcuda.so.1` reaches: streams, events and their order.
fn use_streams(core: &Core) -> cutover_core::driver::Result<()> {
    let module = core.load_module(&[KERNELS.as_bytes()], ThreadLimit::default())?;
    let (kernel, event) = (core.module_function(module, "increment")?, core.create_event(EventFlags::empty())?);
    let (first, second) = (core.create_stream(StreamFlags::empty(), 0)?, core.create_stream(StreamFlags::empty(), 0)?);
    let address = core.allocate(2)?;
    let launch =
        |stream| core.launch(kernel, Shape::new([1; 3], [1; 3], 0), stream, Arguments::Packed(&address.to_le_bytes()));
    core.fill(Place::device(address), Fill::U8(5), (2, 1), first, Completion::Asynchronous)?;
    core.record_event(event, first)?;
    core.stream_wait_event(second, event)?;
    [second, Default::default(), first].into_iter().try_for_each(launch)?;
    core.record_context(Default::default(), event)?;
    core.synchronize_event(event)?;
    let mut bytes = [0; 2];
    core.read_bytes(address, &mut bytes)?;
    assert_eq!(bytes, [8, 5]);
    core.destroy_stream(second)?;
    core.unload_module(module)?;
    core.free(address)
}

#[test]
fn streams_and_events_outlive_any_failure() {
    let calls = with_each_failure(|spy, calls| {
        spy.fail_after(calls);
        let core =
            Core::new(Arc::new(Recorder::default()), &PhysicalDevice::all(&[spy.clone() as _]), Config::default());
        let context = core.create_context(0, ContextFlags::empty()).unwrap();
        use_streams(&core).or_else(|_| use_streams(&core)).unwrap();
        core.destroy_context(context).unwrap();
    });
    assert!(calls > 20, "{calls}");
}
