//! `demangle`. The expected texts are those of GNU's `c++filt` 2.40.

use crate::{User, succeeds};

const NAMES: [(&str, &str); 15] = [
    ("_Z1kRKiOf", "k(int const&, float&&)"),
    ("_Z1kIfLi4ELb1EEvPT_", "void k<float, 4, true>(float*)"),
    ("_Z1kILj4ELm5ELln6ELx7ELy8ELs9EEvv", "void k<4u, 5ul, -6l, 7ll, 8ull, (short)9>()"),
    ("_Z1kIJifEEvDpT_", "void k<int, float>(int, float)"),
    ("_Z1kI1AIiEJEEvT_DpT0_", "void k<A<int>>(A<int>)"),
    ("_ZN12_GLOBAL__N_11kEv", "(anonymous namespace)::k()"),
    ("_Z1kIZ4mainEUliE_EvT_", "void k<main::{lambda(int)#1}>(main::{lambda(int)#1})"),
    ("_Z1k1AIS_IiEE", "k(A<A<int> >)"),
    ("_Z1kPA4_f", "k(float (*) [4])"),
    ("_Z1kDn", "k(decltype(nullptr))"),
    ("_ZTV1A", "vtable for A"),
    ("_ZL1kv", "k()"),
    ("_Z1kv.1", "k() [clone .1]"),
    ("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", "core::ptr::drop_in_place<u8>::h0123456789abcdef"),
    ("_RNvCs1234_7mycrate3foo", "mycrate[3c1c0]::foo"),
];

fn demangle(arguments: &[&str]) -> String {
    succeeds(User::new().cutover(&["demangle"]).args(arguments))
}

fn filter(input: impl AsRef<[u8]>) -> Vec<u8> {
    let user = User::new();
    let output = user.feed(&mut user.cutover(&["demangle"]), input).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{:?}", output.status);
    output.stdout
}

#[test]
fn names_are_printed_as_by_cxxfilt() {
    let printed = demangle(&NAMES.map(|(name, _)| name));
    assert_eq!(printed.lines().collect::<Vec<_>>(), NAMES.map(|(_, text)| text));
}

#[test]
fn what_is_not_mangled_comes_back_unchanged() {
    let names = ["saxpy", "f", "i", "", "_Z", "_Z9short", "_Z1kv$1", "_R", "__Z1kv", "ZN1a1bE", "é"];
    assert_eq!(demangle(&names).lines().collect::<Vec<_>>(), names);
}

#[test]
fn options_drop_the_parameters_and_an_underscore() {
    assert_eq!(demangle(&["-p", "_Z1kIfLi4ELb1EEvPT_"]), "k<float, 4, true>\n");
    assert_eq!(demangle(&["-_", "__Z1kv", "_Z1kv", "_k"]), "k()\n_Z1kv\n_k\n");
}

#[test]
fn a_filter_changes_only_the_names() {
    let input = b"\xef\xbb\xbf_Z1kv\r\n\tcall '_Z1ki',(_Z1kf) caf\xe9 x_Z1kv\n\n_Z1kd";
    assert_eq!(filter(input), b"\xef\xbb\xbfk()\r\n\tcall 'k(int)',(k(float)) caf\xe9 x_Z1kv\n\nk(double)");
}

#[test]
fn a_name_is_found_wherever_a_long_line_is_cut() {
    let spaces = " ".repeat((1 << 20) - 2);
    assert!(filter(format!("{spaces}_Z1kv")) == format!("{spaces}k()").as_bytes());
}

#[test]
fn a_name_that_stands_for_too_much_text_comes_back_unchanged() {
    // Each parameter is a pair of the one before.
    let doubling = |count| {
        (0..count).fold("_Z1k1AIiE".to_owned(), |name, last| {
            let last = char::from_digit(last, 36).unwrap().to_ascii_uppercase();
            format!("{name}S_IS{last}_S{last}_E")
        })
    };
    assert_eq!(demangle(&[&doubling(1)]), "k(A<int>, A<A<int>, A<int> >)\n");
    for name in [doubling(35), format!("_Z1k{}i", "P".repeat(60_000)), format!("_Z1k{}", "i".repeat(3 << 20))] {
        assert!(filter(&name) == name.as_bytes());
    }
}

#[test]
fn demangling_makes_no_control_character() {
    // Punycode for a name with a right-to-left override.
    assert_eq!(demangle(&["_RNvC1au6ab_g4t"]), "a::a\\u{202e}b\n");
}

#[test]
fn a_terminal_gets_no_control_character_but_tabs_and_line_ends() {
    let user = User::new();
    let shown = user.on_terminal(user.feed(&mut user.cutover(&["demangle"]), b"_Z1kv\tb\x1b[2J\r\n\rc\xc2\x9b\x9b\n"));
    assert_eq!(shown, "k()\tb\\u{1b}[2J\r\n\\rc\\u{9b}\u{fffd}\r\n");
}
