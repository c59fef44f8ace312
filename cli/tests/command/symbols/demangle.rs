//! `demangle`. The expected texts are those of GNU's `c++filt` 2.40.

use crate::{User, succeeds};

const NAMES: [(&str, &str); 68] = [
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
    ("_Z3zipIJifEEviDpPKT_", "void zip<int, float>(int, int const*, float const*)"),
    ("_Z1kIJEEviDpPT_", "void k<>(int)"),
    ("_Z1kIJRifEEvDpOT_", "void k<int&, float>(int&, float&&)"),
    ("_Z1kIKiEvPKT_", "void k<int const>(int const*)"),
    ("_Z1kIVKiEvPKT_", "void k<int const volatile>(int volatile const*)"),
    ("_Z1kIViEvPVKT_", "void k<int volatile>(int const volatile*)"),
    ("_Z1kIA2_KcEvRKT_", "void k<char const [2]>(char const (&) [2])"),
    ("_Z1kIFivEEvRKT_", "void k<int ()>(int ( const&)())"),
    ("_Z1kIXadL_ZNR1A1fEvEEEvv", "void k<&(A::f() &)>()"),
    ("_ZN12_GLOBAL__N_117hash_table_lengthE", "(anonymous namespace)::hash_table_length"),
    ("_Z1kIJifEEv1AIXsZT_EE", "void k<int, float>(A<2>)"),
    ("_ZN1AC1IiEET_f", "A::A<int>(int, float)"),
    ("_ZN1AIiED2Ev", "A<int>::~A()"),
    ("_ZNSsC1Ev", "std::basic_string<char, std::char_traits<char>, std::allocator<char> >::basic_string()"),
    ("_Z1kRSo", "k(std::basic_ostream<char, std::char_traits<char> >&)"),
    ("_ZNKR1A1fEv", "A::f() const &"),
    ("_ZN1AcvT_IiEEv", "A::operator int<int>()"),
    ("_ZN1AltIiEEbT_", "bool A::operator< <int>(int)"),
    ("_ZdlPv", "operator delete(void*)"),
    ("_Zli2_kPKc", "operator\"\" _k(char const*)"),
    ("_Z1kB5cxx11v", "k[abi:cxx11]()"),
    ("_ZZ1kIiEvT_E1x_0", "k<int>(int)::x"),
    ("_ZZ1kvEs", "k()::string literal"),
    ("_ZZ1kiEd_NKUlvE_clEv", "k(int)::{default arg#1}::{lambda()#1}::operator()() const"),
    ("_ZZ1kvENKUlOT_E_clIiEEDaS0_", "auto k()::{lambda(auto:1&&)#1}::operator()<int>(int&&) const"),
    ("_ZN1AUt0_E", "A::{unnamed type#2}"),
    ("_ZDC1a1bE", "[a, b]"),
    ("_Z1kPFPFicEfE", "k(int (*(*)(float))(char))"),
    ("_Z1kRA2_A3_Kc", "k(char const (&) [2][3])"),
    ("_Z1kM1AKFviE", "k(void (A::*)(int) const)"),
    ("_Z1kM1Ai", "k(int A::*)"),
    ("_Z1kPDoFvvE", "k(void (*)() noexcept)"),
    ("_Z1kIiEPFvT_Ev", "void (*k<int>())(int)"),
    ("_Z1kPVKiPrPf", "k(int const volatile*, float* restrict*)"),
    ("_Z1kDv4_fDF16_DF16bCd", "k(float __vector(4), _Float16, std::bfloat16_t, double _Complex)"),
    ("_Z1kPU3AS1f", "k(float AS1*)"),
    ("_Z1kILf3f800000EEvv", "void k<(float)[3f800000]>()"),
    ("_Z1kIXadL_ZN1A1fEvEEEvv", "void k<&A::f>()"),
    ("_Z1kIXadL_Z1fiEEEvv", "void k<&(f(int))>()"),
    ("_Z1kILi1EEv1AIXgtplT_Li2ELi3EEE", "void k<1>(A<(((1)+(2))>(3))>)"),
    ("_Z1kIiEDTcl1ffp_stT_EET_", "decltype (f({parm#1}, sizeof (int))) k<int>(int)"),
    ("_Z1kIiEDTqufp_scT_fp_cvT__EET_", "decltype ({parm#1}?(static_cast<int>({parm#1})) : ((int)())) k<int>(int)"),
    ("_Z1kIiEDTptfp_1xET_", "decltype ({parm#1}->x) k<int>(int)"),
    ("_Z1kIiEDTnw_T_piLi1EEEv", "decltype (new int(1)) k<int>()"),
    ("_Z1kIJiEEDTfrplfp_EDpT_", "decltype (({parm#1}+...)) k<int>(int)"),
    ("_Z1kIiEv1AIXsr1BIT_E1vEE", "void k<int>(A<B<int>::v>)"),
    ("_Z1kIiEv1AIXsr1BIT_EE1vEE", "void k<int>(A<B<int>::v>)"),
    (
        "_ZSt9__fill_a1IPiiEN9__gnu_cxx11__enable_ifIXsrSt11__is_scalarIT0_E7__valueEvE6__typeET_S8_RKS4_",
        "__gnu_cxx::__enable_if<std::__is_scalar<int>::__value, void>::__type std::__fill_a1<int*, int>(int*, int*, int const&)",
    ),
    ("_ZThn8_N1A1fEv", "non-virtual thunk to A::f()"),
    ("_ZTch0_v0_n8_N1A1fEv", "covariant return thunk to A::f()"),
    ("_ZTC1B0_1A", "construction vtable for A-in-B"),
    ("_ZGVZ1kvE1x", "guard variable for k()::x"),
    ("_Z1kv.isra.0.cold", "k() [clone .isra.0] [clone .cold]"),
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
    let names =
        ["saxpy", "f", "i", "", "_Z", "_Z9short", "_Z1kv$1", "_R", "_RNvB_1a", "_RNvB0_1a", "__Z1kv", "ZN1a1bE", "é"];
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

/// Each would take years if the parser tried rules in turn, or if only text counted as work.
#[test]
fn no_name_asks_for_endless_work() {
    let cut_short = format!("_Z1k{}{}", "St1aI".repeat(60), "i".repeat(1000));
    let conversions = format!("_Z{}{}", "cvT_I".repeat(60), "i".repeat(200));
    // Each expansion has the one before eight times, and its text is taken back since the pack is empty.
    let silent = (0..17).fold("_Z1kIJEEvDpT_".to_owned(), |name, level| {
        let last = char::from_digit(1 + 2 * level, 36).unwrap().to_ascii_uppercase();
        format!("{name}DpFS0_{}E", format!("S{last}_").repeat(8))
    });
    for name in [cut_short, conversions, silent, "_Z1kIT_EvT_".into(), "_ZN1AcvT_IS1_EEv".into()] {
        assert!(filter(&name) == name.as_bytes(), "{name}");
    }
    let whole = format!("_Z1k{}i{}", "St1aI".repeat(60), "E".repeat(60));
    assert_eq!(demangle(&[&whole]), format!("k({}int>{})\n", "std::a<".repeat(60), " >".repeat(59)));
}

#[test]
fn a_name_with_any_byte_changed_or_cut_off_gives_one_line() {
    let mut names = Vec::new();
    for (name, _) in NAMES {
        for at in 2..name.len() {
            names.push(name[..at].to_owned());
            names
                .extend("_019DEFIJLNSTXZdfs".chars().map(|other| format!("{}{other}{}", &name[..at], &name[at + 1..])));
        }
    }
    assert_eq!(filter(names.join("\n")).split(|&byte| byte == b'\n').count(), names.len());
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
