use alloc::format;
use core::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::wire::{self, Reply, Request};
use super::*;

#[derive(Default)]
struct Sample {
    limit: Cell<u64>,
    described: Cell<u32>,
}

impl Tree for Sample {
    fn root(&self) -> Node<'_> {
        let thing = move |number: u64| {
            self.described.set(self.described.get() + 1);
            Node::directory(move || {
                [
                    ("square", Node::value(number * number)),
                    ("gone", Node::file(|| None::<u8>)),
                    ("next", Node::link("things", number + 1)),
                ]
            })
        };
        let store = |text: &str| text.parse().map(|Memunits(bytes)| self.limit.set(bytes));
        Node::directory(move || [("things", Node::numbered(|| [2, 10, 9].map(|number| (number, number)), thing))])
            .with("limit", Node::setting(|| Memunits(self.limit.get()), store))
    }
}

fn lines(tree: &Sample, path: &str, depth: u32) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let mut keep = |entry: Entry| {
        lines.push(entry.to_string());
        ControlFlow::Continue(())
    };
    tree.read(path, depth, &mut keep).map(|()| lines)
}

fn shown(value: impl Into<Value>) -> String {
    value.into().to_string()
}

#[test]
fn integers_are_shown_at_their_own_width() {
    assert_eq!([shown(-1i8), shown(u8::MAX), shown(Integer::hex(-1i8))], ["-1", "255", "0xff"]);
    assert_eq!([shown(i16::MIN), shown(u16::MAX), shown(Integer::hex(-2i16))], ["-32768", "65535", "0xfffe"]);
    assert_eq!([shown(-7i32), shown(u32::MAX), shown(Integer::hex(-1i32))], ["-7", "4294967295", "0xffffffff"]);
    assert_eq!([shown(i64::MIN), shown(u64::MAX)], ["-9223372036854775808", "18446744073709551615"]);
    assert_eq!([shown(Integer::hex(-1i64)), shown(Integer::hex(10u32))], ["0xffffffffffffffff", "0xa"]);
    assert_eq!([shown(i8::MAX), shown(true), shown(false)], ["127", "1", "0"]);
}

#[test]
fn addresses_and_text_are_shown() {
    assert_eq!([Value::Address(0), Value::Address(0x7f00)].map(shown), ["(nil)", "0x7f00"]);
    assert_eq!(shown("100% café"), "100% café");
    assert!(!shown("a\n\t\x1b[2J\u{9b}").contains(char::is_control));
}

#[test]
fn amounts_are_shown_exactly() {
    assert_eq!([0, 1024, Amount::AUTO, Amount::INF].map(Ulunits).map(shown), ["0", "1024", "auto", "inf"]);
    let sizes = [0, 1024, 1536, 3 << 20, 1 << 30, 1 << 40, 1 << 50, 15 << 60, Amount::AUTO, Amount::INF];
    assert_eq!(sizes.map(Memunits).map(shown), ["0", "1K", "1536", "3M", "1G", "1T", "1P", "15E", "auto", "inf"]);
}

#[test]
fn amounts_are_parsed_strictly() {
    let sizes = [("7b", 7), ("2k", 2048), ("2KB", 2048), ("3Mb", 3 << 20), ("1e", 1 << 60), ("AUTO", Amount::AUTO)];
    for (text, bytes) in sizes {
        assert_eq!(text.parse(), Ok(Memunits(bytes)), "{text}");
    }
    assert_eq!("Inf".parse(), Ok(Ulunits(Amount::INF)));
    assert!("1K".parse::<Ulunits>().is_err());
    for text in ["", "K", "-1", "+1", "1.5", "1 K", "1bb", "1KK", "12x", "0x10", "info", "１", "18446744073709551614"]
    {
        assert!(text.parse::<Memunits>().is_err() && text.parse::<Ulunits>().is_err(), "{text}");
    }
    for text in ["16E", "18446744073709551616"] {
        assert_eq!(text.parse::<Memunits>(), Err(Error::Invalid("the number is too large".into())));
    }
}

#[test]
fn a_read_goes_as_deep_as_it_is_asked_and_lists_the_newest_first() {
    let tree = Sample::default();
    assert_eq!(lines(&tree, "", 1).unwrap(), ["/", "things/", "limit: 0"]);
    assert_eq!(lines(&tree, "/things", 1).unwrap(), ["things/", "things/10/", "things/9/", "things/2/"]);
    let whole = ["things/9/", "things/9/square: 81", "things/9/next -> ../../things/10"];
    assert_eq!(lines(&tree, "things/9", u32::MAX).unwrap(), whole);
}

#[test]
fn paths_follow_links_and_stay_inside_the_tree() {
    let tree = Sample::default();
    assert_eq!(lines(&tree, "things/9/next/square", 0).unwrap(), ["things/10/square: 100"]);
    assert_eq!(lines(&tree, "things/9/next", 0).unwrap(), ["things/9/next -> ../../things/10"]);
    assert_eq!(lines(&tree, "things/9/next/", 0).unwrap(), ["things/10/"]);
    assert_eq!(lines(&tree, "../..//things/./9/next/../2/square", 0).unwrap(), ["things/2/square: 4"]);
    for path in ["x", "things/3", "things/09", "things/+9", "things/2/next/", "things/2/gone", "limit/x", "x/.."] {
        assert_eq!(lines(&tree, path, 1), Err(Error::NotFound), "{path}");
    }
}

#[test]
fn only_what_is_wanted_is_described() {
    let tree = Sample::default();
    lines(&tree, "limit", 1).and(lines(&tree, "things", 0)).and(lines(&tree, "things/2", 1)).unwrap();
    assert_eq!(tree.described.take(), 1);
    let mut stop =
        |entry: Entry| if entry.name() == "square" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    tree.read("", u32::MAX, &mut stop).unwrap();
    assert_eq!(tree.described.take(), 1);
}

#[test]
fn only_settings_are_written_and_only_with_good_values() {
    let tree = Sample::default();
    assert_eq!(tree.write("limit", " 2048k\r\n"), Ok(()));
    assert!(matches!(tree.write("limit", "2048k!"), Err(Error::Invalid(_))));
    assert_eq!(lines(&tree, "limit", 0).unwrap(), ["limit: 2M"]);
    for path in ["", "things/2/square", "things/9/next"] {
        assert_eq!(tree.write(path, "1"), Err(Error::ReadOnly), "{path}");
    }
}

#[test]
fn a_programs_names_stay_plain_and_apart() {
    let name = |text: &str, another_owns| String::from(Name::untrusted(text, 7, another_owns));
    assert_eq!([name("_Z1k$1", false), name("_Z1k$1", true)], ["_Z1k$1", "_Z1k$1~7"]);
    let odd = ["", ".", "..", "../a", "\x1b[m\n", "k~7"];
    assert_eq!(odd.map(|text| name(text, false)), ["~7", "_~7", "__~7", "___a~7", "__m_~7", "k_7~7"]);
    assert_eq!(name(&"k".repeat(5000), false), format!("{}~7", "k".repeat(200)));
}

#[test]
fn a_long_value_is_cut_between_characters() {
    let mut text = String::new();
    let mut keep = |entry: Entry| {
        text = entry.text;
        ControlFlow::Continue(())
    };
    walk(Node::value("€".repeat(MAX_TEXT_BYTES)), &mut Vec::new(), 0, &mut keep);
    assert_eq!(text, "€".repeat(87_381));
}

#[test]
fn a_request_cannot_hide_another() {
    assert_eq!(Request::Read { path: "a\t0\nwrite\tlimit", depth: 1 }.line(), Err(Error::NotFound));
    assert!(Request::Write { path: "limit", text: "1\nwrite\tlimit\t2" }.line().is_err());
    assert!(Request::Write { path: "limit", text: &"0".repeat(wire::MAX_REQUEST_BYTES) }.line().is_err());
    assert_eq!(Reply::parse("ready\t2"), None);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn amounts_read_back(bits: u64, shift in 0..64u32) {
        prop_assert_eq!(shown(Memunits(bits << shift)).parse(), Ok(Memunits(bits << shift)));
        prop_assert_eq!(shown(Ulunits(bits >> shift)).parse(), Ok(Ulunits(bits >> shift)));
    }

    #[test]
    fn any_request_gets_replies_that_read_back(
        verb in prop::sample::select(&["read", "write", ""][..]),
        parts in prop::collection::vec(prop::sample::select(&["things", "9", "next", "limit", "..", "", "\0"][..]), 0..4),
        last in prop::sample::select(&["0", "9", "1k", "\t", "é"][..]),
    ) {
        let mut replies = Vec::new();
        wire::answer(&Sample::default(), &format!("{verb}\t{}\t{last}", parts.join("/")), &mut |reply| {
            replies.push(reply);
            ControlFlow::Continue(())
        });
        prop_assert_eq!(replies.iter().position(|reply| matches!(reply, Reply::Done(_))), Some(replies.len() - 1));
        for reply in replies {
            prop_assert_eq!(Reply::parse(&reply.to_string()), Some(reply));
        }
    }
}
