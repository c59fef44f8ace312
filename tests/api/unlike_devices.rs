//! Devices of different backends. No setting makes those, so this test holds a driver of its own.

use std::sync::{Arc, Mutex, mpsc};

use cutover_core::backend::Backend;
use cutover_core::driver::{
    Completion, Config, ContextFlags, Driver, Error, EventFlags, Fill, PhysicalDevice, Place, StreamHandle,
};
use cutover_interp::Interpreter;
use cutover_test_host::YieldingHost;
use cutover_tests::Test;

use crate::support::*;

const MEMORY_BYTES: u64 = 1 << 20;

pub fn tests() -> Vec<Test> {
    vec![test(they_share_events_but_no_memory).only_on(ONCE)]
}

fn backend() -> Arc<dyn Backend> {
    // SAFETY: the test makes no reference into an allocation.
    Arc::new(unsafe { Interpreter::hosted(Arc::new(YieldingHost), MEMORY_BYTES) })
}

fn they_share_events_but_no_memory() {
    const STREAM: StreamHandle = StreamHandle::LEGACY;
    let driver = Driver::new(Arc::new(YieldingHost), &PhysicalDevice::all(&[backend(), backend()]), Config::default());
    assert_eq!(driver.device_properties(1).unwrap().memory_bytes, MEMORY_BYTES);
    assert_eq!(driver.can_access_peer(0, 1), Ok(false));

    let far = driver.create_context(1, ContextFlags::empty()).unwrap();
    let (memory, event) = (driver.allocate(4).unwrap(), driver.create_event(EventFlags::empty()).unwrap());
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    driver.launch_host_function(STREAM, Arc::new(move || released.lock().unwrap().recv().unwrap())).unwrap();
    driver.record_event(event, STREAM).unwrap();

    driver.create_context(0, ContextFlags::empty()).unwrap();
    assert_eq!(driver.enable_peer_access(far), Err(Error::PeerAccessUnsupported));
    let filled = driver.fill(Place::device(memory), Fill::U8(1), (4, 1), STREAM, Completion::Asynchronous);
    assert!(matches!(filled, Err(Error::NotSupported(_))));
    driver.stream_wait_event(STREAM, event).unwrap();
    assert_eq!(driver.query_stream(STREAM), Err(Error::NotReady));
    release.send(()).unwrap();
    driver.synchronize_stream(STREAM).unwrap();
    assert_eq!(driver.query_event(event), Ok(()));
}
