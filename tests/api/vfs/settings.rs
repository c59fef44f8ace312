//! Settings take effect in the live process.

use cutover_tests::{Context, Test, ok};

use super::{read, write};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        our_test(the_log_level_chooses_what_is_written).only_on(ONCE).check(|printed| {
            let lines: Vec<_> = printed.stderr.lines().collect();
            assert!(
                matches!(lines[..], [failure, message]
                if failure.starts_with("cutover: cuDeviceGet: ") && message.contains("cuGLCtxCreate")),
                "{lines:?}"
            );
        }),
        our_test(a_number_of_calls_can_be_traced).only_on(ONCE).check(|printed| {
            let calls =
                printed.stderr.lines().map(|line| line.split_once("] ").unwrap().1.split_once(" = ").unwrap().0);
            let count = "cuDeviceGetCount(count=[1])";
            assert_eq!(calls.collect::<Vec<_>>(), [count, count, "cuDriverGetVersion(version=[13050])"]);
        }),
        our_test(memory_can_be_limited),
    ]
}

fn the_log_level_chooses_what_is_written() {
    start();
    assert_eq!(write("settings/log_level", "loud"), Err("the value must be off, warn or debug".into()));
    assert_eq!(read("settings/log_level"), "warn");
    fails!(INVALID_VALUE, cuInit(1));
    write("settings/log_level", "DEBUG").unwrap();
    fails!(INVALID_DEVICE, cuDeviceGet(&mut 0, 9));
    write("settings/log_level", "off").unwrap();
    fails!(NOT_SUPPORTED, cuGLInit());
    write("settings/log_level", "warn").unwrap();
    fails!(NOT_SUPPORTED, cuGLCtxCreate());
}

fn a_number_of_calls_can_be_traced() {
    start();
    write("settings/trace", "2").unwrap();
    for left in ["1", "0", "0"] {
        get!(i32, cuDeviceGetCount());
        assert_eq!(read("settings/trace"), left);
    }
    for (written, left) in [("inf", "inf"), ("auto", "0")] {
        write("settings/trace", written).unwrap();
        get!(i32, cuDriverGetVersion());
        assert_eq!(read("settings/trace"), left);
    }
    assert!(write("settings/trace", "-1").is_err());
}

fn memory_can_be_limited() {
    const LIMIT: &str = "devices/0/memory/limit";
    let _context = Context::new();
    let free = || get!(u64, cuMemGetInfo_v2(&mut 0u64));
    let total = free();
    assert_eq!(read(LIMIT), "auto");
    write(LIMIT, "2048kb").unwrap();
    assert_eq!(read(LIMIT), "2M");
    get!(u64, cuMemAlloc_v2(1 << 20));
    fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, 2 << 20));
    assert_eq!(free(), 1 << 20);

    write(LIMIT, "0").unwrap();
    assert_eq!(free(), 0);
    write(LIMIT, "inf").unwrap();
    assert_eq!(free(), total - (1 << 20));
    ok!(cuMemAlloc_v2(&mut 0u64, 2 << 20));
    assert!(write("devices/0/memory/total", "1G").is_err());
}
