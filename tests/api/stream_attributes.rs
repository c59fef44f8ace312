//! Priorities and the other attributes of streams.

use cutover_tests::{Context, Test, ok};

use crate::support::*;

const WINDOW: u32 = 1;
const SYNCHRONIZATION_POLICY: u32 = 3;
const PRIORITY: u32 = 8;
const DOMAIN_MAP: u32 = 9;
const DOMAIN: u32 = 10;

pub fn tests() -> Vec<Test> {
    vec![test(priorities_are_clamped_to_their_range), our_test(attributes_are_checked_kept_and_copied)]
}

/// A `CUstreamAttrValue`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(8))]
struct Value([u32; 16]);

fn value(start: &[u32]) -> Value {
    Value(std::array::from_fn(|index| start.get(index).copied().unwrap_or(0)))
}

fn attribute(stream: u64, attribute: u32) -> Value {
    let mut value = Value::default();
    ok!(cuStreamGetAttribute(stream, attribute, &mut value));
    value
}

fn priority(stream: u64) -> i32 {
    let mut priority = 99;
    ok!(cuStreamGetPriority(stream, &mut priority));
    priority
}

fn priorities_are_clamped_to_their_range() {
    const PRIORITIES_SUPPORTED: u32 = 78;
    let (_context, mut least, mut greatest) = (Context::new(), 9, 9);
    ok!(cuCtxGetStreamPriorityRange(&mut least, &mut greatest));
    assert_eq!((least, greatest, get!(i32, cuDeviceGetAttribute(PRIORITIES_SUPPORTED, 0))), (0, -5, 1));
    let granted = [i32::MIN, -2, 0, 7].map(|asked| priority(get!(u64, cuStreamCreateWithPriority(0, asked))));
    assert_eq!(granted, [-5, -2, 0, 0]);
    assert_eq!([0, get!(u64, cuStreamCreate(0))].map(priority), [0, 0]);
}

fn attributes_are_checked_kept_and_copied() {
    let _context = Context::new();
    let [stream, copy] = [(); 2].map(|()| get!(u64, cuStreamCreate(0)));
    let window = |ratio: f32, on_miss| value(&[0x1000, 0, 4096, 0, ratio.to_bits(), 2, on_miss]);
    let good = [
        (WINDOW, window(0.5, 1)),
        (SYNCHRONIZATION_POLICY, value(&[4])),
        (PRIORITY, value(&[(-3i32).cast_unsigned()])),
        (DOMAIN_MAP, value(&[0])),
        (DOMAIN, value(&[1])),
    ];
    let bad = [
        (WINDOW, window(1.5, 1)),
        (WINDOW, window(0.5, 2)),
        (SYNCHRONIZATION_POLICY, value(&[0])),
        (DOMAIN_MAP, value(&[1])),
        (DOMAIN, value(&[2])),
        (2, value(&[0])),
    ];
    good.iter().for_each(|(code, value)| ok!(cuStreamSetAttribute(stream, *code, value)));
    bad.iter().for_each(|(code, value)| fails!(INVALID_VALUE, cuStreamSetAttribute(stream, *code, value)));
    assert_eq!(attribute(copy, SYNCHRONIZATION_POLICY), value(&[1]));
    ok!(cuStreamCopyAttributes(copy, stream));
    for (code, value) in good {
        assert_eq!([attribute(stream, code), attribute(copy, code)], [value; 2]);
    }
    assert_eq!(priority(copy), -3);

    fails!(INVALID_VALUE, cuStreamSetAttribute(stream, PRIORITY, 0));
    fails!(INVALID_VALUE, cuStreamGetAttribute(stream, PRIORITY, 0));
    fails!(INVALID_VALUE, cuStreamGetAttribute(stream, 2, &mut Value::default()));
    fails!(INVALID_HANDLE, cuStreamGetAttribute(MADE_UP[0], PRIORITY, &mut Value::default()));
    let _foreign = Context::new();
    fails!(INVALID_VALUE, cuStreamCopyAttributes(0, stream));
}
