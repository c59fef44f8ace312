//! `symbolize`, on the host's objects and on one that `cutover compile` wrote.

use cutover_core::image::Limits;
use cutover_core::image::elf::Elf;
use cutover_core::symbols::{LineZero, Symbolizer};

use super::AMDGPU;
use crate::{User, assert_contains, fails, succeeds};

const SOURCE: &str = "\
int before = 1;
int table[4] = {1, 2, 3, 4};
static inline __attribute__((always_inline)) void inner(void) { __asm__(\"mark: nop\\n.type mark, @object\"); }
static inline __attribute__((always_inline)) void middle(void) { inner(); }
void outer(void) __asm__(\"_Z5outerv\");
void outer(void) { __asm__(\"nop\"); middle(); }
";

fn address(file: &[u8], name: &str) -> u64 {
    Elf::describe(file).unwrap().symbols().iter().find(|symbol| symbol.name == name).unwrap().address
}

/// The object, and the address of the instruction that is inlined twice. Its symbol is then removed.
fn build(user: &User, source: &str, flags: &[&str]) -> (Vec<u8>, String) {
    user.build(source, "object", flags);
    let mark = address(&user.read("object"), "mark");
    succeeds(user.command("objcopy").args(["--strip-symbol", "mark", "object"]));
    (user.read("object"), format!("{mark:#x}"))
}

/// Each frame's function, file and line. Compilers differ on the column.
fn frames(user: &User, arguments: &[&str]) -> Vec<String> {
    let text = succeeds(user.cutover(&["symbolize"]).args(arguments));
    let text = text.replace(&format!("{}/", user.home.path().display()), "HOME/");
    text.strip_suffix("\n\n").unwrap().lines().map(|line| line.rsplit_once(':').unwrap().0.into()).collect()
}

#[test]
fn code_and_data_are_found_in_objects_and_libraries() {
    let user = User::new();
    for flags in [["-g", "-c"], ["-gdwarf-4", "-c"], ["-g", "-shared"], ["-gdwarf-2", "-shared"]] {
        for compression in ["-gz=none", "-gz=zlib"] {
            let (object, mark) = build(&user, SOURCE, &[flags[0], flags[1], compression]);
            let expected = [
                "inner at HOME/source.c:3",
                " (inlined by) middle at HOME/source.c:4",
                " (inlined by) outer() at HOME/source.c:6",
            ];
            assert_eq!(frames(&user, &["object", &mark]), expected, "{flags:?} {compression}");

            let table = address(&object, "table");
            let data = succeeds(&mut user.cutover(&["symbolize", "--data", "object", &(table + 15).to_string()]));
            assert_eq!(data, format!("table\n{table} 16\n{}:2\n\n", user.path("source.c").display()));
        }
    }
}

#[test]
fn what_is_not_known_is_question_marks() {
    let user = User::new();
    let (object, mark) = build(&user, SOURCE, &["-shared"]);
    let code = succeeds(&mut user.cutover(&["symbolize", "object", &mark, "0xffffffffffffffff"]));
    assert_eq!(code, "outer() at ??:0:0\n\n?? at ??:0:0\n\n");
    let table = address(&object, "table");
    let data = succeeds(&mut user.cutover(&["symbolize", "--data", "object", &table.to_string(), "0"]));
    assert_eq!(data, format!("table\n{table} 16\n??:?\n\n??\n0 0\n??:?\n\n"));
}

#[test]
fn a_slice_of_a_file_is_read_as_the_file_alone() {
    let user = User::new();
    user.save("alone", AMDGPU);
    user.save("padded", [&[7; 1001], AMDGPU, &[7; 10]].concat());
    let (start, size) = (address(AMDGPU, "mirror").to_string(), AMDGPU.len().to_string());
    let alone = frames(&user, &["alone", &start]);
    assert_contains(&alone[0], &["mirror at "]);
    assert_eq!(frames(&user, &["--offset", "1001", "--size", &size, "padded", &start]), alone);
    assert_eq!(frames(&user, &["--offset", "0x3e9", "padded", &start]), alone);

    let symbolize = |options: [&str; 4]| {
        let mut command = user.cutover(&["symbolize", "padded", "0"]);
        command.args(options);
        command
    };
    fails(&mut symbolize(["--offset", "1012", "--size", &size]), 1, &["padded: ", "past the end of the file"]);
    fails(&mut symbolize(["--offset", "1000", "--size", &size]), 1, &["`EI_MAG` at offset 0x3e8"]);
    fails(&mut symbolize(["--offset", "1001", "--size", "100"]), 1, &["`e_shoff or e_shnum` at offset 0x411"]);
}

#[test]
fn addresses_come_from_standard_input_as_people_save_them() {
    let user = User::new();
    user.save("object", AMDGPU);
    let start = address(AMDGPU, "mirror");
    let answer = succeeds(&mut user.cutover(&["symbolize", "object", &start.to_string()]));
    let symbolize = || user.cutover(&["symbolize", "object"]);
    let input = format!("\u{feff}{start:#x}\r\n\r\n  0X{start:X}\t\n{start}");
    assert_eq!(succeeds(user.feed(&mut symbolize(), input)), answer.repeat(3));
    fails(user.feed(&mut symbolize(), "1\n00001600\n"), 1, &["line 2 of standard input, `00001600`", "write 0x"]);
    fails(user.feed(&mut symbolize(), "\x1b[2J\n"), 1, &["line 1 of standard input, `\\u{1b}[2J`", "a number"]);
    fails(user.feed(&mut symbolize(), "1".repeat(1000)), 1, &["over 256 bytes"]);
}

#[test]
fn a_path_stays_text() {
    let user = User::new();
    let (_, mark) = build(&user, &format!("#line 1 \"/%s\\033[2J\\a.c\"\n{SOURCE}"), &["-g", "-shared"]);
    assert_eq!(frames(&user, &["object", &mark])[0], "inner at /%s\\u{1b}[2J\\u{7}.c:3");
}

#[test]
fn any_damaged_byte_gives_an_answer_or_a_message_with_an_offset() {
    let (mut object, mut refusals) = (build(&User::new(), SOURCE, &["-g", "-O2", "-c"]).0, 0);
    for at in 0..object.len() {
        for damage in [0x01, 0x80, 0xff] {
            object[at] ^= damage;
            match Symbolizer::new(&object, &Limits::default()) {
                Ok(symbolizer) => (0..4).for_each(|address| {
                    let text = format!("{}{}", symbolizer.code(address, LineZero::Skip), symbolizer.data(address));
                    assert!(!text.replace('\n', "").contains(char::is_control), "{text:?}");
                }),
                Err(error) => {
                    let error = error.to_string();
                    assert!(["offset 0x", "can be symbolized"].iter().any(|part| error.contains(part)), "{error}");
                    refusals += usize::from(error.contains("bad debug information"));
                }
            }
            object[at] ^= damage;
        }
    }
    assert!(refusals > 0);
}

#[test]
fn debug_information_cannot_ask_for_endless_work() {
    // A unit, and then entries that are each inlined in the last, or that all share one long list of ranges.
    let unit = |entry: &str| {
        format!(
            r#"__asm__(".section .debug_abbrev; .byte 1,0x11,1,0,0, 2,0x1d,1,0,0, 3,0x2e,0,0x55,0x17,0,0, 0\n"
            ".section .debug_ranges; .rept 10000; .quad 1, 1; .endr; .quad 0, 0\n"
            ".section .debug_info; .long 2f - 1f; 1: .short 4; .long 0; .byte 8, 1; .rept 100000; {entry}; .endr; 2:");"#
        )
    };
    let user = User::new();
    for (entry, cause) in [(".byte 2", "inlined more than 1024 deep"), (".byte 3; .long 0", "too often")] {
        user.build(&unit(entry), "object", &["-c"]);
        fails(&mut user.cutover(&["symbolize", "object", "0"]), 1, &["of `.debug_info`", cause]);
    }
}

#[test]
fn debug_information_cannot_ask_for_memory_beyond_its_stored_size() {
    // Functions, variables and rows of lines, of one byte each.
    let unit = |entry: u8, entries: usize, rows: usize| {
        format!(
            r#"__asm__(".section .debug_abbrev; .byte 1,0x11,1,0x10,0x17,0,0, 2,0x2e,0,0,0, 3,0x34,0,0x3c,0x19,0,0, 0\n"
            ".section .debug_line; .long 2f - 1f; 1: .short 2; .long 7; .byte 1,1,0,1,1,0,0; .fill {rows},1,2; 2:\n"
            ".section .debug_info; .long 2f - 1f; 1: .short 4; .long 0; .byte 8, 1; .long 0; .fill {entries},1,{entry}; 2:");"#
        )
    };
    let user = User::new();
    let build = |source: String, compression: &str| {
        user.build(&source, "object", &["-c"]);
        succeeds(user.command("objcopy").args([&format!("--compress-debug-sections={compression}"), "object"]));
        user.cutover(&["symbolize", "object", "0"])
    };
    succeeds(&mut build(unit(2, 1000, 1000), "zlib"));
    fails(&mut build(unit(2, 100_000, 0), "none"), 1, &["of `.debug_info`", "too dense"]);
    fails(&mut build(unit(3, 100_000, 0), "none"), 1, &["of `.debug_info`", "too dense"]);
    fails(&mut build(unit(2, 0, 120_000), "zlib"), 1, &["of `.debug_line`", "too dense"]);
    fails(&mut build(unit(2, 4 << 20, 0), "zlib"), 1, &["unpacked section"]);
}
