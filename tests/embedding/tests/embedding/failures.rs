//! Each call of the backend fails in turn. Nothing leaks, and the driver goes on.

use std::fmt;
use std::sync::{Arc, Mutex, mpsc};

use cutover_core::backend::BackendError;
use cutover_core::driver::{
    Arguments, Completion, Config, ContextFlags, Driver as Core, EventFlags, Fill, PhysicalDevice, Place, Shape,
    StreamFlags, ThreadLimit,
};
use cutover_core::host::{Channel, Host};
use cutover_embed::{Driver, Error, ErrorKind, Limits, Module, Progress, Result};
use cutover_embedding_tests::{Held, KERNELS, Loopback, Recorder, Spy, heap};
use cutover_remote::{Handler, Remote};

use crate::{assert_fails, compile, limits};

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

/// Gives back all that it got, however far it comes.
fn use_every_call(driver: &mut Driver) -> Result<()> {
    let address = driver.allocate(4)?;
    let outcome = driver.load(KERNELS.as_bytes()).and_then(|module| {
        let outcome = use_module(driver, module, address);
        driver.unload(module).and(outcome)
    });
    driver.free(address).and(outcome)
}

fn use_module(driver: &mut Driver, module: Module, address: u64) -> Result<()> {
    driver.write(address, &[1, 2, 3, 4])?;
    driver.copy(address, address + 2, 1)?;
    driver.fill(address + 1, 7, 1)?;
    for (name, arguments) in [("increment", &[&address.to_le_bytes()[..]][..]), ("greet", &[])] {
        let kernel = driver.function(module, name)?;
        driver.launch(kernel, cutover_embed::Shape::linear(1, 3), arguments)?;
        driver.wait()?;
    }
    let mut bytes = [0; 4];
    driver.read(address, &mut bytes)?;
    assert_eq!(bytes, [4, 8, 4, 4]);
    Ok(())
}

fn direct(spy: &Arc<Spy>) -> Option<Driver> {
    Driver::new(spy.clone(), Arc::new(Recorder::default()), Limits::default()).ok()
}

fn through_a_handler(spy: &Arc<Spy>) -> Option<Driver> {
    let (handler, host) = (Handler::new(spy.clone(), Limits::default()).ok()?, Arc::new(Recorder::default()));
    let remote = Remote::connect(Loopback::new(handler, usize::MAX), host.clone()).unwrap();
    Driver::new(Arc::new(remote), host, limits(|limits| limits.steps = None)).ok()
}

/// After a failure, the driver must work and then hold just what one does that never failed. Gives the calls' number.
fn outlives_any_failure(open: fn(&Arc<Spy>) -> Option<Driver>, recover: fn(&mut Driver, Error)) -> usize {
    let held_after_use = |spy: &Spy, driver: &mut Driver| use_every_call(driver).map(|()| spy.held());
    let sound = Spy::new();
    let usual = held_after_use(&sound, &mut open(&sound).unwrap()).unwrap();
    with_each_failure(|spy, calls| {
        spy.fail_after(calls);
        let Some(mut driver) = open(spy) else { return };
        let held = held_after_use(spy, &mut driver).or_else(|error| {
            recover(&mut driver, error);
            held_after_use(spy, &mut driver)
        });
        assert_eq!(held, Ok(usual), "after {calls} calls");
    })
}

#[test]
fn an_embedders_driver_outlives_any_failure() {
    assert!(outlives_any_failure(direct, |_, error| assert_eq!(error.kind(), ErrorKind::OutOfMemory)) > 25);
}

#[test]
fn a_guests_connection_outlives_any_failure() {
    // The guest may have queued its work by then, which makes it a fault there.
    assert!(outlives_any_failure(through_a_handler, |driver, _| driver.reset().unwrap()) > 20);
}

#[test]
fn a_failure_to_cancel_is_told_and_can_be_tried_again() {
    let spy = Spy::new();
    let mut driver = direct(&spy).unwrap();
    let spin = compile(&mut driver, KERNELS, "spin").unwrap();
    driver.launch(spin, cutover_embed::Shape::linear(1, 1), &[]).unwrap();
    spy.fail_after(0);
    assert!(driver.cancel().is_err() && driver.poll(10) == Ok(Progress::Running));
    driver.cancel().unwrap();
    assert_fails(driver.wait(), ErrorKind::Cancelled, "cancelled");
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

/// Keeps the body of a thread for the test to run, since the heap is counted for each thread.
#[derive(Default)]
struct Deferring(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Host for Deferring {
    fn now_ns(&self) -> u64 {
        0
    }

    fn spawn(&self, body: Box<dyn FnOnce() + Send>) -> std::result::Result<(), BackendError> {
        assert!(self.0.lock().unwrap().replace(body).is_none());
        Ok(())
    }

    fn log(&self, _: fmt::Arguments<'_>) {}

    fn print(&self, _: Channel, _: &[u8]) {}
}

#[test]
fn callbacks_outlive_any_failure() {
    let calls = with_each_failure(|spy, calls| {
        let (host, (sender, outcomes)) = (Arc::new(Deferring::default()), mpsc::channel());
        let core = Core::new(host.clone(), &PhysicalDevice::all(&[spy.clone() as _]), Config::default());
        let context = core.create_context(0, ContextFlags::empty()).unwrap();
        let add = |sender: mpsc::Sender<_>| {
            core.add_callback(Default::default(), move |outcome| sender.send(outcome.is_ok()).unwrap())
        };
        spy.fail_after(calls);
        add(sender.clone()).or_else(|_| add(sender)).unwrap();
        let thread = host.0.lock().unwrap().take().unwrap();
        thread();
        assert_eq!(outcomes.try_iter().collect::<Vec<_>>(), [true]);
        core.destroy_context(context).unwrap();
    });
    // Its start is recorded, its gate is made, and the stream waits for that.
    assert!(calls >= 3, "{calls}");
}
