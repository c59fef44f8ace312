//! The small questions that can be put to a device, a context or a stream.

use std::collections::BTreeSet;

use cutover_tests::{Context, Test, ok};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(the_old_queries_agree_with_the_attributes),
        test(a_context_keeps_its_preferences),
        test(a_stream_has_a_device_and_an_id_of_its_own),
        our_test(the_profiler_needs_only_a_context),
    ]
}

fn attribute(code: u32) -> i32 {
    get!(i32, cuDeviceGetAttribute(code, 0))
}

fn the_old_queries_agree_with_the_attributes() {
    const FLOAT: u32 = 0x20;
    start();
    assert_eq!(get!(i32, cuDeviceGet(0)), 0);
    let mut minor = 0;
    assert_eq!([get!(i32, cuDeviceComputeCapability(&mut minor, 0)), minor], [75, 76].map(attribute));
    fails!(INVALID_DEVICE, cuDeviceComputeCapability(&mut 0, &mut minor, 99));

    let [domain, bus, device] = [50, 33, 34].map(attribute);
    assert_eq!(
        get!([u8; 13], cuDeviceGetPCIBusId(13, 0)),
        format!("{domain:04X}:{bus:02X}:{device:02X}.0\0").as_bytes()
    );
    assert_eq!(get!(u64, cuDeviceGetTexture1DLinearMaxWidth(FLOAT, 1, 0)), attribute(69) as u64);
    fails!(INVALID_VALUE, cuDeviceGetTexture1DLinearMaxWidth(&mut 0u64, FLOAT, 3, 0));
}

fn a_context_keeps_its_preferences() {
    const BLOCKING_SYNC: u32 = 4;
    const PREFER_L1: u32 = 2;
    start();
    ok!(cuDevicePrimaryCtxSetFlags_v2(0, BLOCKING_SYNC));
    let mut flags = 0u32;
    ok!(cuDevicePrimaryCtxGetState(0, &mut flags, &mut 0));
    assert_eq!(flags & BLOCKING_SYNC, BLOCKING_SYNC);

    let (context, mut version) = (Context::new(), 0u32);
    ok!(cuCtxGetApiVersion(context.0, &mut version));
    assert_eq!((version, get!(i32, cuCtxGetDevice())), (3020, 0));
    ok!(cuCtxSetFlags(BLOCKING_SYNC));
    ok!(cuCtxSetCacheConfig(PREFER_L1));
    fails!(INVALID_VALUE, cuCtxSetFlags(1 << 20));
    fails!(INVALID_VALUE, cuCtxSetCacheConfig(4));
    assert_eq!(
        [get!(u32, cuCtxGetFlags()) & BLOCKING_SYNC, get!(u32, cuCtxGetCacheConfig())],
        [BLOCKING_SYNC, PREFER_L1]
    );
}

fn a_stream_has_a_device_and_an_id_of_its_own() {
    let _context = Context::new();
    let ids = [0, get!(u64, cuStreamCreate(0)), get!(u64, cuStreamCreate(0))].map(|stream| {
        let (mut device, mut id) = (9, 0u64);
        ok!(cuStreamGetDevice(stream, &mut device));
        ok!(cuStreamGetId(stream, &mut id));
        assert_eq!(device, 0);
        id
    });
    assert_eq!(BTreeSet::from(ids).len(), 3);
}

fn the_profiler_needs_only_a_context() {
    start();
    fails!(INVALID_CONTEXT, cuProfilerStart());
    let _context = Context::new();
    ok!(cuProfilerStart());
    ok!(cuProfilerStop());
}
