//! Several devices, the choice among them, and the small queries about each.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{CStr, CString};

use cutover_tests::{Backend, Buffer, Context, Module, Test, ok};

use crate::support::*;

const PCI_BUS: u32 = 33;

pub fn tests() -> Vec<Test> {
    let visible = |list: &str, physical: &'static [i32]| {
        let test = Test::new(format!("devices::visible={list}"), move || the_visible_devices_are(physical));
        test.only_on(ONCE).env("CUTOVER_DEVICES", "4").env("CUDA_VISIBLE_DEVICES", list)
    };
    let none_visible = |list: &str| {
        let test = Test::new(format!("devices::visible={list}"), || fails!(NO_DEVICE, cuInit(0)));
        let test = test.only_on(ONCE).env("CUTOVER_DEVICES", "4").env("CUDA_VISIBLE_DEVICES", list);
        test.check(|printed| assert_eq!(printed.stderr, ""))
    };
    vec![
        our_test(each_device_has_its_own_identity).env("CUTOVER_DEVICES", "3"),
        our_test(each_device_has_its_own_memory).env("CUTOVER_DEVICES", "2"),
        our_test(a_reset_or_a_fault_leaves_other_devices_alone).env("CUTOVER_DEVICES", "2"),
        visible("2", &[2]),
        visible("3, 0,1,", &[3, 0, 1]),
        visible("0,2,-1,1", &[0, 2]),
        visible("1,4,0", &[1]),
        visible("GPU-4375746c,GPU-4375746E-7665-7220-4750-552000000000", &[3, 1]),
        visible("2,GPU-4375,1", &[2]),
        none_visible(""),
        none_visible("-1"),
        none_visible("NoDevFiles,0"),
        test(a_device_cannot_be_listed_twice)
            .only_on(ONCE)
            .env("CUDA_VISIBLE_DEVICES", "0,0")
            .check(|printed| assert_one_line(&printed.stderr, &["CUDA_VISIBLE_DEVICES", "twice"])),
        test(the_list_is_read_by_init).only_on(ONCE).env("CUTOVER_DEVICES", "2"),
        test(the_old_properties_agree_with_the_attributes),
        our_test(no_context_has_an_affinity),
        our_test(atomics_work_toward_the_host_where_memory_is_shared),
    ]
}

fn pci_id(device: i32) -> CString {
    let mut id = [0u8; 16];
    ok!(cuDeviceGetPCIBusId(&mut id, 16, device));
    CStr::from_bytes_until_nul(&id).unwrap().into()
}

fn uuid(device: i32) -> [u8; 16] {
    get!([u8; 16], cuDeviceGetUuid_v2(device))
}

fn each_device_has_its_own_identity() {
    start();
    assert_eq!(get!(i32, cuDeviceGetCount()), 3);
    assert_eq!(BTreeSet::from([0, 1, 2].map(uuid)).len(), 3);
    for device in 0..3 {
        assert_eq!(get!(i32, cuDeviceGetByPCIBusId(pci_id(device).as_ptr())), device);
        let _context = Context::on(device);
        assert_eq!(get!(i32, cuCtxGetDevice()), device);
    }
    for id in [c"0000:02:00.0", c"00000000:02:00.0", c"0:2:0", c"02:00.0"] {
        assert_eq!(get!(i32, cuDeviceGetByPCIBusId(id)), 1);
    }
    for id in [c"0000:0a:00.0", c"0001:02:00.0", c"0000:02:01.0", c"0000:02:00.1"] {
        fails!(INVALID_DEVICE, cuDeviceGetByPCIBusId(&mut 0, id));
    }
    for id in [c"", c"02", c"02:00", c"0:0:2:0", c"0000:0x:00.0", c"0000:02:00."] {
        fails!(INVALID_VALUE, cuDeviceGetByPCIBusId(&mut 0, id));
    }
    fails!(INVALID_VALUE, cuDeviceGetByPCIBusId(&mut 0, 0));
}

fn each_device_has_its_own_memory() {
    let free = || get!(u64, cuMemGetInfo_v2(&mut 0u64));
    let first = Context::new();
    let total = get!(u64, cuDeviceTotalMem_v2(0));
    let _second = Context::on(1);
    let buffer = Buffer::zeroed(1 << 20);
    assert_eq!(free(), total - (1 << 20));
    fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, total));
    ok!(cuCtxSetCurrent(first.0));
    assert_eq!(free(), total);
    const DEVICE_ORDINAL: u32 = 9;
    assert_eq!(get!(i32, cuPointerGetAttribute(DEVICE_ORDINAL, buffer.address)), 1);
}

fn a_reset_or_a_fault_leaves_other_devices_alone() {
    start();
    let [first, second] = [0, 1].map(|device| get!(u64, cuDevicePrimaryCtxRetain(device)));
    ok!(cuCtxSetCurrent(second));
    let (module, value) = (Module::new(KERNELS), Buffer::from_slice(&[1u32]));
    ok!(cuCtxSetCurrent(first));
    ok!(cuLaunchKernel(Module::new(KERNELS).function("give_up").0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    fails!(LAUNCH_FAILED, cuCtxSynchronize());
    ok!(cuCtxSetCurrent(second));
    multiply_add(module, 0, value, 2, 1);
    ok!(cuDevicePrimaryCtxReset_v2(0));
    assert_eq!(value.read::<u32>(), [3]);
}

fn the_visible_devices_are(physical: &[i32]) {
    start();
    let count = get!(i32, cuDeviceGetCount());
    let identity = |device| (get!(i32, cuDeviceGetAttribute(PCI_BUS, device)) - 1, i32::from(uuid(device)[3] ^ b'o'));
    assert!((0..count).map(identity).eq(physical.iter().map(|&number| (number, number))));
    assert_eq!(get!(i32, cuDeviceGetByPCIBusId(pci_id(count - 1).as_ptr())), count - 1);
    fails!(INVALID_DEVICE, cuDeviceGet(&mut 0, count));
}

fn a_device_cannot_be_listed_twice() {
    fails!(INVALID_DEVICE, cuInit(0));
}

/// A script may import its CUDA package, which asks for the version, before it chooses a device.
fn the_list_is_read_by_init() {
    get!(i32, cuDriverGetVersion());
    // SAFETY: the test's process has no other thread yet.
    unsafe { env::set_var("CUDA_VISIBLE_DEVICES", "1") };
    the_visible_devices_are(&[1]);
}

fn the_old_properties_agree_with_the_attributes() {
    start();
    let attributes = std::array::from_fn(|index| get!(i32, cuDeviceGetAttribute(index + 1, 0)));
    assert_eq!(get!([i32; 14], cuDeviceGetProperties(0)), attributes);
    fails!(INVALID_DEVICE, cuDeviceGetProperties(&mut [0; 14], 99));
    fails!(INVALID_VALUE, cuDeviceGetProperties(0, 0));
}

fn no_context_has_an_affinity() {
    const SM_COUNT: u32 = 0;
    let (_context, mut supported) = (Context::new(), 1);
    ok!(cuDeviceGetExecAffinitySupport(&mut supported, SM_COUNT, 0));
    assert_eq!(supported, 0);
    fails!(INVALID_VALUE, cuDeviceGetExecAffinitySupport(&mut 0, 1, 0));
    fails!(INVALID_DEVICE, cuDeviceGetExecAffinitySupport(&mut 0, SM_COUNT, 1));
}

fn atomics_work_toward_the_host_where_memory_is_shared() {
    const ADD_AND_FLOAT_MIN: [u32; 2] = [0, 11];
    const HOST_NATIVE_ATOMIC_SUPPORTED: u32 = 86;
    start();
    // No Intel GPU's atomics are atomic for the host.
    let is_shared = !matches!(Backend::current(), Some(Backend::InterpIsolated | Backend::LevelZero));
    assert_eq!(get!(i32, cuDeviceGetAttribute(HOST_NATIVE_ATOMIC_SUPPORTED, 0)), i32::from(is_shared));
    let forms = get!([u32; 2], cuDeviceGetHostAtomicCapabilities(&ADD_AND_FLOAT_MIN, 2, 0));
    assert_eq!(forms, [if is_shared { 0x1f } else { 0 }, 0]);
    fails!(INVALID_VALUE, cuDeviceGetHostAtomicCapabilities(&mut 0, &13, 1, 0));
    fails!(INVALID_VALUE, cuDeviceGetHostAtomicCapabilities(&mut 0, &0, 0, 0));
    fails!(INVALID_VALUE, cuDeviceGetHostAtomicCapabilities(0, &0, 1, 0));
    fails!(INVALID_DEVICE, cuDeviceGetHostAtomicCapabilities(&mut 0, &0, 1, 1));
}
