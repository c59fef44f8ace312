//! The host side of `printf` and `assert`, on buffers laid out as `messages` documents.

use std::ffi::CString;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use cutover_core::host::{Channel, Host};
use cutover_core::messages::{HEADER_BYTES, drain, finished_bytes, used_bytes};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use Argument::{Double, Int, Long, Text};

const UNFINISHED: u32 = 0;
const PRINTF: u32 = 1;
const ASSERTION: u32 = 2;

#[derive(Clone, Debug)]
enum Argument {
    Int(i32),
    Long(u64),
    Double(f64),
    Text(Option<&'static str>),
}

#[derive(Default)]
struct Seen {
    output: Vec<u8>,
    error: Vec<u8>,
    log: Vec<String>,
}

#[derive(Default)]
struct Recorder(Mutex<Seen>);

impl Host for Recorder {
    fn now_ns(&self) -> u64 {
        0
    }

    fn process_id(&self) -> u32 {
        1
    }

    fn thread_id(&self) -> u64 {
        1
    }

    fn wait(&self, _: &AtomicU32, _: u32) {}

    fn wake_all(&self, _: &AtomicU32) {}

    fn log(&self, line: fmt::Arguments<'_>) {
        self.0.lock().unwrap().log.push(line.to_string());
    }

    fn print(&self, channel: Channel, text: &[u8]) {
        let seen = &mut *self.0.lock().unwrap();
        if channel == Channel::Output { &mut seen.output } else { &mut seen.error }.extend(text);
    }
}

fn record(kind: u32, format: &[u8], arguments: &[Argument]) -> Vec<u8> {
    let mut payload = [format, b"\0"].concat();
    for argument in arguments {
        let value = match *argument {
            Int(value) => value.cast_unsigned().into(),
            Long(value) => value,
            Double(value) => value.to_bits(),
            Text(text) => text.is_some().into(),
        };
        payload.extend(value.to_le_bytes());
        if let Text(text) = argument {
            payload.extend(text.unwrap_or_default().bytes().chain([0]));
        }
    }
    let mut record = [&(payload.len() as u32).to_le_bytes()[..], &kind.to_le_bytes(), &payload].concat();
    record.resize(record.len().next_multiple_of(8), 0);
    record
}

fn drained(reserved: usize, records: &[u8]) -> Seen {
    let host = Recorder::default();
    drain(&[&(reserved as u64).to_le_bytes(), records].concat(), 0, &host);
    host.0.into_inner().unwrap()
}

fn printed(format: &str, arguments: &[Argument]) -> String {
    let record = record(PRINTF, format.as_bytes(), arguments);
    drained(record.len(), &record).output.escape_ascii().to_string()
}

/// What libc prints for `format`, which takes a width and a precision by `*`, and then `value`.
fn libc_printed(format: &str, width: i32, precision: i32, value: &Argument) -> String {
    let format = CString::new(format).unwrap();
    let mut text = [0_u8; 1024];
    let (out, size, format) = (text.as_mut_ptr().cast(), text.len(), format.as_ptr());
    // SAFETY: `out` holds `size` bytes, and `conversions` pairs each letter with its type of value.
    let length = unsafe {
        match *value {
            Int(value) => libc::snprintf(out, size, format, width, precision, value),
            Long(value) => libc::snprintf(out, size, format, width, precision, value),
            Double(value) => libc::snprintf(out, size, format, width, precision, value),
            Text(value) => {
                let value = value.map(|text| CString::new(text).unwrap());
                let pointer = value.as_ref().map_or(std::ptr::null(), |text| text.as_ptr());
                libc::snprintf(out, size, format, width, precision, pointer)
            }
        }
    };
    text[..length as usize].escape_ascii().to_string()
}

fn conversions() -> impl Strategy<Value = (String, Argument)> {
    let doubles = prop_oneof![
        any::<u64>().prop_map(f64::from_bits),
        // Ties, in both bases.
        (-4000..4000, 0..14).prop_map(|(n, shift)| f64::from(n) / f64::from(1 << shift)),
        (-7..18).prop_map(|exponent| 10_f64.powi(exponent)),
        select(vec![-0.0, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, -f64::INFINITY, f64::NAN, -f64::NAN]),
    ];
    prop_oneof![
        ("(hh|h|)[diouxX]|c", prop_oneof![any::<i32>(), -1..2, Just(i32::MIN)].prop_map(Int)),
        ("(l|ll|z|j|t)[diouxX]|p", prop_oneof![any::<u64>(), 0..2_u64, Just(1 << 63)].prop_map(Long)),
        ("l?[aAeEfFgG]", doubles.prop_map(Double)),
        ("s", Just(Text(None))),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 20_000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    #[cfg_attr(not(target_env = "gnu"), ignore = "the choices that C leaves open are glibc's")]
    fn conversions_match_libc(
        flags in "[-+ #0]{0,3}",
        width in -30..30,
        precision in prop_oneof![-2..4, 0..40],
        (letters, value) in conversions(),
    ) {
        let starred = format!("<%{flags}*.*{letters}>");
        let expected = libc_printed(&starred, width, precision, &value);
        prop_assert_eq!(&printed(&starred, &[Int(width), Int(precision), value.clone()]), &expected);
        if width > 0 {
            let precision = if precision < 0 { String::new() } else { format!(".{precision}") };
            prop_assert_eq!(printed(&format!("<%{flags}{width}{precision}{letters}>"), &[value]), expected);
        }
    }

    #[test]
    fn hostile_records_give_bounded_text(
        format in "[-%%%*.09hlsdcpfgae]{0,24}",
        values in prop::collection::vec(prop_oneof![any::<u64>(), 0..5000_u64].prop_map(Long), 0..4),
        length in prop::option::of(prop_oneof![0..64_u32, any::<u32>()]),
    ) {
        let mut record = record(PRINTF, format.as_bytes(), &values);
        if let Some(length) = length {
            record[..4].copy_from_slice(&length.to_le_bytes());
        }
        prop_assert!(drained(record.len(), &record).output.len() <= format.len() + 4500 * (values.len() + 1));
    }
}

#[test]
fn strings_are_padded_and_stay_text() {
    assert_eq!(
        printed("%5s|%-5s|%s 100%%", &[Text(Some("ab")), Text(Some("")), Text(Some("%d"))]),
        "   ab|     |%d 100%"
    );
}

#[test]
fn what_cannot_be_converted_is_printed_as_written() {
    assert_eq!(printed("%y %n %d %d %", &[Int(1)]), "%y %n 1 %d %");
    assert_eq!(printed("%99999999999999999999999d %d", &[Int(1), Int(2)]), "%99999999999999999999999d 2");
    assert_eq!(printed("%.4097f %*d %d", &[Double(1.0), Int(i32::MIN), Int(1), Int(2)]), "%.4097f %*d 2");
    assert_eq!(printed(&"%d".repeat(33), &vec![Int(7); 33]), "7".repeat(32) + "%d");
    assert_eq!(printed("%4096.4000f", &[Double(0.5)]).len(), 4096);
}

#[test]
fn an_assertion_goes_to_the_error_channel_and_unfinished_records_are_passed_over() {
    let place = [Text(Some("a.cu")), Int(7), Text(Some("void k(int)"))];
    let arguments = [&place[..], &[1, 2, 3, 4, 5, 6].map(Int), &[Text(Some("n % 2"))]].concat();
    let records = [
        record(PRINTF, b"one ", &[]),
        record(UNFINISHED, b"lost", &[]),
        record(ASSERTION, b"", &arguments),
        record(PRINTF, b"two", &[]),
    ]
    .concat();
    let seen = drained(records.len(), &records);
    assert_eq!(seen.output, b"one two");
    assert_eq!(seen.error, b"a.cu:7: void k(int): block: [1,2,3], thread: [4,5,6] Assertion `n % 2` failed.\n");
    assert!(seen.log.is_empty());
}

#[test]
fn the_finished_records_end_at_one_that_is_being_written() {
    let done = record(PRINTF, b"done", &[]);
    for pending in [record(UNFINISHED, b"half", &[]), vec![0; 16]] {
        assert_eq!(finished_bytes(&[&done[..], &done, &pending, &done].concat()), 2 * done.len());
    }
}

#[test]
fn an_overfull_buffer_is_read_to_its_end_and_logged_once() {
    const BUFFER_BYTES: usize = 4096;
    let room = BUFFER_BYTES - HEADER_BYTES;
    let used = |reserved: u64| used_bytes(reserved.to_le_bytes(), BUFFER_BYTES);
    assert_eq!([used(0), used(16), used(room as u64), used(u64::MAX)], [0, 24, BUFFER_BYTES, BUFFER_BYTES]);

    let mut record = record(PRINTF, b"kept", &[]);
    record.resize(room, 0);
    assert!(drained(room, &record).log.is_empty());
    let seen = drained(room + 8, &record);
    assert_eq!(seen.output, b"kept");
    assert!(matches!(&seen.log[..], [line] if line.contains("dropped")));
}
