//! The kinds of memory that no single device has to itself.

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, ok, synchronize};

use super::*;

const DEVICE_ORDINAL: u32 = 9;

pub fn tests() -> Vec<Test> {
    let tests = [
        test(both_use_managed_and_registered_memory).only_on(&Backend::OURS_HOSTED),
        our_test(a_stream_allocates_from_any_devices_pool),
        our_test(each_has_its_own_access_to_a_mapping),
    ];
    tests.map(|test| test.env("CUTOVER_DEVICES", "2")).into()
}

fn second_device() -> Context {
    start();
    Context(get!(u64, cuCtxCreate_v2(0, 1)))
}

fn both_use_managed_and_registered_memory() {
    let registered = Box::into_raw(Box::new(0u32)).expose_provenance() as u64;
    let _first = Context::new();
    ok!(cuMemHostRegister_v2(registered, 4, 0));
    let addresses = [get!(u64, cuMemAllocManaged(4, ATTACH_GLOBAL)), registered];
    let _second = second_device();
    for address in addresses {
        ok!(cuMemsetD32_v2(address, 4, 1));
        multiply_add(Module::new(KERNELS), 0, Buffer { address, bytes: 4 }, 2, 1);
        assert_eq!((synchronize(), word(address)), (Status::SUCCESS, 9));
    }
}

fn a_stream_allocates_from_any_devices_pool() {
    let _second = second_device();
    let pools = [0, 1].map(|ordinal| get!(u64, cuDeviceGetDefaultMemPool(ordinal)));
    let addresses = [get!(u64, cuMemAllocFromPoolAsync(8, pools[0], 0)), get!(u64, cuMemAllocAsync(8, 0))];
    assert_eq!(addresses.map(|address| attribute(MEMPOOL_HANDLE, address)), pools);
    assert_eq!(addresses.map(|address| attribute(DEVICE_ORDINAL, address)), [0, 1]);
    fails!(INVALID_VALUE, cuDeviceSetMemPool(1, pools[0]));

    let access = || get!(u32, cuMemPoolGetAccess(pools[0], &device(1)));
    for wanted in [READ_WRITE, 0] {
        assert_ne!(access(), wanted);
        ok!(cuMemPoolSetAccess(pools[0], &grant(1, wanted), 1));
        assert_eq!(access(), wanted);
    }
}

fn each_has_its_own_access_to_a_mapping() {
    const BYTES: u64 = 2 << 20;
    let _second = second_device();
    let address = get!(u64, cuMemAddressReserve(BYTES, 0, 0, 0));
    ok!(cuMemMap(address, BYTES, 0, get!(u64, cuMemCreate(BYTES, &[PINNED.into(), device(1), 0, 0], 0)), 0));
    ok!(cuMemSetAccess(address, BYTES, &[grant(0, READ_WRITE), grant(1, READ_WRITE)], 2));
    ok!(cuMemSetAccess(address, BYTES, &grant(0, 0), 1));
    assert_eq!([0, 1].map(|ordinal| get!(u64, cuMemGetAccess(&device(ordinal), address))), [0, 3]);
    assert_eq!([DEVICE_ORDINAL, ACCESS_FLAGS].map(|which| attribute(which, address)), [1, 3]);
    let values = Buffer { address, bytes: 4 };
    multiply_add(Module::new(KERNELS), 0, values, 0, 6);
    assert_eq!(values.read::<u32>(), [6]);
}
