//! The attributes of `cuLaunchKernelEx`, and the occupancy of clusters.

use cutover_tests::{Buffer, Context, Function, Module, Status, Test, cu, ok};

use crate::support::*;

const COOPERATIVE: u32 = 2;
const CLUSTER: u32 = 4;
const CLUSTER_POLICY: u32 = 5;
const PROGRAMMATIC_EVENT: u32 = 7;
const MEMORY_DOMAIN: u32 = 10;
const COMPLETION_EVENT: u32 = 12;
const DEVICE_UPDATABLE: u32 = 13;
const CARVEOUT: u32 = 14;
const SHARED_MEMORY_MODE: u32 = 18;

const DISABLE_TIMING: u32 = 2;

pub fn tests() -> Vec<Test> {
    vec![
        our_test(each_attribute_is_honoured_or_refused),
        test(an_event_fires_after_the_kernel).only_on(HOSTED),
        our_test(a_bad_event_stops_the_launch),
        our_test(the_mode_sets_the_limit_on_shared_memory),
        our_test(a_cluster_is_one_block),
    ]
}

/// `CUlaunchConfig`, with its one attribute.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: u64,
    attribute: Box<[u32; 18]>,
    attribute_count: u32,
}

impl Config {
    /// Two blocks of five threads.
    fn new(id: u32, value: [u32; 3]) -> Self {
        let mut attribute = Box::new([0; 18]);
        attribute[0] = id;
        attribute[2..5].copy_from_slice(&value);
        Self { grid: [2, 1, 1], block: [5, 1, 1], shared_bytes: 0, stream: 0, attribute, attribute_count: 1 }
    }

    fn with_event(id: u32, event: u64, flags: u32) -> Self {
        Self::new(id, [event as u32, (event >> 32) as u32, flags])
    }

    fn launch(&self, function: Function, arguments: &[&[u8]]) -> Status {
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        cu!(cuLaunchKernelEx(self, function.0, pointers.as_ptr(), 0))
    }
}

fn each_attribute_is_honoured_or_refused() {
    let _context = Context::new();
    let module = Module::new(KERNELS);
    let launch = |id, value| Config::new(id, value).launch(module.function("count"), &[]);
    let accepted = [0, 1, COOPERATIVE, 3, CLUSTER, CLUSTER_POLICY, 6, 8, 9, MEMORY_DOMAIN, 11, CARVEOUT, 16, 17];
    for id in accepted {
        assert_eq!(launch(id, ONE), Status::SUCCESS, "attribute {id}");
    }
    let bad = [(CLUSTER_POLICY, 3), (MEMORY_DOMAIN, 2), (DEVICE_UPDATABLE, 1), (CARVEOUT, 101), (15, 0), (999, 0)];
    for (id, value) in bad {
        assert_eq!(launch(id, [value, 0, 0]), Status::INVALID_VALUE, "attribute {id}");
    }
    assert_eq!(launch(CLUSTER, [2, 1, 1]), Status::NOT_SUPPORTED);
    assert_eq!(launch(CLUSTER, [1, 0, 1]), Status::INVALID_CLUSTER_SIZE);
    assert_eq!(module.variable("counter").read::<u32>(), [5 + 10 * accepted.len() as u32]);
}

fn an_event_fires_after_the_kernel() {
    let _context = Context::new();
    let (module, stream) = (Module::new(KERNELS), get!(u64, cuStreamCreate(NON_BLOCKING)));
    for (id, count) in [(PROGRAMMATIC_EVENT, 15), (COMPLETION_EVENT, 25)] {
        let (event, gate) = (get!(u64, cuEventCreate(DISABLE_TIMING)), Gate::close(module, stream));
        let config = Config { stream, ..Config::with_event(id, event, 0) };
        assert_eq!(config.launch(module.function("count"), &[]), Status::SUCCESS);
        fails!(NOT_READY, cuEventQuery(event));
        gate.open();
        ok!(cuEventSynchronize(event));
        assert_eq!(module.variable("counter").read::<u32>(), [count]);
    }
}

fn a_bad_event_stops_the_launch() {
    let _context = Context::new();
    let module = Module::new(KERNELS);
    let (timed, untimed) = (get!(u64, cuEventCreate(0)), get!(u64, cuEventCreate(DISABLE_TIMING)));
    let launch =
        |event, flags| Config::with_event(PROGRAMMATIC_EVENT, event, flags).launch(module.function("count"), &[]);
    assert_eq!([launch(timed, 0), launch(untimed, 1)], [Status::INVALID_VALUE; 2]);
    assert_eq!(launch(MADE_UP[0], 0), Status::INVALID_HANDLE);
    assert_eq!(module.variable("counter").read::<u32>(), [5]);
}

fn the_mode_sets_the_limit_on_shared_memory() {
    const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
    const MOST_SHARED_BYTES: u32 = 97;
    const FUNCTIONS_MODE: u32 = 17;
    let [default, portable, non_portable] = [0, 1, 2];

    let _context = Context::new();
    let (function, out) = (Module::new(KERNELS).function("through_shared"), Buffer::zeroed(4));
    let most = get!(u32, cuDeviceGetAttribute(MOST_SHARED_BYTES, 0)) >> 10;
    let fits = |mode, kibibytes: u32| {
        let config = Config { shared_bytes: kibibytes << 10, ..Config::new(SHARED_MEMORY_MODE, [mode, 0, 0]) };
        config.launch(function, &[&out.argument(), &(config.shared_bytes - 4).to_le_bytes()]) == Status::SUCCESS
    };
    assert_eq!(
        [fits(default, 48), fits(non_portable, most - 1), fits(non_portable, most), fits(5, 1)],
        [false, true, false, false]
    );
    assert_eq!(out.read::<u32>(), [42]);
    ok!(cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_BYTES, 60 << 10));
    assert_eq!(
        [fits(default, 60), fits(default, 61), fits(portable, 47), fits(portable, 48)],
        [true, false, true, false]
    );
    ok!(cuFuncSetAttribute(function.0, FUNCTIONS_MODE, non_portable));
    assert_eq!([fits(default, most - 1), fits(portable, 48)], [true, false]);
}

fn a_cluster_is_one_block() {
    let _context = Context::new();
    let count = Module::new(KERNELS).function("count");
    let largest = |threads| {
        get!(
            i32,
            cuOccupancyMaxPotentialClusterSize(count.0, &Config { block: [threads, 1, 1], ..Config::new(0, ONE) })
        )
    };
    assert_eq!([largest(128), largest(129)], [1, 0]);

    let each = get!(i32, cuOccupancyMaxActiveBlocksPerMultiprocessor(count.0, 1, 0));
    let all = each * get!(i32, cuDeviceGetAttribute(16, 0));
    assert!(all > 0);
    assert_eq!(get!(i32, cuOccupancyMaxActiveClusters(count.0, &Config::new(CLUSTER, ONE))), all);
    fails!(INVALID_CLUSTER_SIZE, cuOccupancyMaxActiveClusters(&mut 0, count.0, &Config::new(CLUSTER, [2, 1, 1])));
    fails!(INVALID_CLUSTER_SIZE, cuOccupancyMaxActiveClusters(&mut 0, count.0, &Config::new(0, ONE)));
    for required_axis in 11..=13 {
        ok!(cuFuncSetAttribute(count.0, required_axis, 1));
    }
    assert_eq!(get!(i32, cuOccupancyMaxActiveClusters(count.0, &Config::new(0, ONE))), all);
}
