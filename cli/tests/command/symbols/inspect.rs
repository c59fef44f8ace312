//! `inspect`, on files that need no toolkit to make.

use std::fs;
use std::os::unix::fs::symlink;

use cutover_core::image::fatbin::{EntryKind, Target};
use cutover_core::image::{Compression, FatbinWriter};
use serde_json::{Value, json};

use super::{AMDGPU, list};
use crate::{User, assert_contains, fails, succeeds};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";
const KERNELS: &str = "\
.entry _Z4fillsPi(.param .u16 value, .param .u64 out) { .shared .u32 tile[16]; st.shared.u32 [tile], 1; }
.entry greedy() { .shared .u8 all[1000000]; st.shared.u8 [all], 1; }
.extern .func elsewhere();
.entry caller() { call elsewhere; }
";

fn ptx() -> String {
    format!("{HEADER}{KERNELS}")
}

fn fatbin(entries: &[(EntryKind, u32, Compression, &str)]) -> Vec<u8> {
    let mut writer = FatbinWriter::new();
    for &(kind, arch, compression, content) in entries {
        writer.add(kind, Target::portable(arch), compression, content.as_bytes()).unwrap();
    }
    writer.finish().unwrap()
}

fn one_ptx(text: &str) -> Vec<u8> {
    fatbin(&[(EntryKind::PTX, 80, Compression::None, text)])
}

fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let number = |value: usize| (value as u64).to_le_bytes();
    let mut file = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &number(entries.len())].concat();
    let mut offset = 0x1000;
    for (id, content) in entries {
        file.extend([&number(offset), &number(content.len()), &number(id.len()), id.as_bytes()].concat());
        offset += content.len();
    }
    file.resize(0x1000, 0);
    entries.iter().for_each(|(_, content)| file.extend(*content));
    file
}

impl User {
    /// Builds one of the host's files, with `content` in a section.
    fn embed(&self, output: &str, section: &str, content: &[u8], flag: &str) {
        self.save("content", content);
        let assembly = format!(r#"__asm__(".pushsection {section}, \"a\"; .incbin \"content\"; .popsection");"#);
        self.build(&format!("{assembly} int main(void) {{}}"), output, &[flag]);
    }
}

/// The name of each kernel in some modules' images, and whether it runs.
fn verdicts(modules: &[Value]) -> Vec<(&str, bool)> {
    let kernels = modules.iter().flat_map(|module| list(&module["images"])).flat_map(|image| list(&image["kernels"]));
    kernels.map(|kernel| (kernel["name"].as_str().unwrap(), kernel["runs"] == true)).collect()
}

#[test]
fn each_kernel_has_its_parameters_its_shared_memory_and_a_verdict() {
    let user = User::new();
    user.save("in", format!("\u{feff}{}", ptx().replace('\n', "\r\n")));
    let text = succeeds(&mut user.cutover(&["inspect", "in"]));
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines[0], "Module 1: ptx");
    assert_contains(lines[1], &["  Image 1: ptx for sm_80, ", " bytes at 0x0, 3 kernels. Used"]);
    assert_eq!(
        lines[2..4],
        ["  Kernel fill(short, int*)", "    Parameters: 2, 8 bytes. Shared memory: 64 bytes. Will run."]
    );
    assert_contains(
        lines[5],
        &["No parameters.", "Will not run: ", "1000000 bytes of shared memory, and the limit is"],
    );
    assert_contains(lines[7], &["Will not run: line 7", "elsewhere"]);
    assert_eq!(lines[8..], ["", "1 of 3 kernels will run."]);

    let fill = json!({
        "name": "_Z4fillsPi", "demangled": "fill(short, int*)", "shared_bytes": 64, "runs": true, "reason": null,
        "parameters": [{"offset": 0, "bytes": 2}, {"offset": 8, "bytes": 8}],
    });
    assert_eq!(user.modules("in")[0]["images"][0]["kernels"][0], fill);
}

#[test]
fn a_fatbin_shows_which_image_the_driver_takes() {
    let (user, ptx) = (User::new(), ptx());
    let entries = [
        (EntryKind::LTO_IR, 86, Compression::None, "code"),
        (EntryKind::PTX, 90, Compression::Zstd, &*ptx),
        (EntryKind::PTX, 80, Compression::Lz4, &*ptx),
    ];
    user.save("in", fatbin(&entries));
    let modules = user.modules("in");
    let describe = |image: &Value| {
        json!([
            image["kind"],
            image["target"],
            image["compression"],
            image["used"],
            image["kernels"][0]["shared_bytes"]
        ])
    };
    let expected = [
        json!(["lto-ir", "sm_86", null, false, null]),
        json!(["ptx", "sm_90", "zstd", false, 64]),
        json!(["ptx", "sm_80", "lz4", true, 64]),
    ];
    assert_eq!(list(&modules[0]["images"]).iter().map(describe).collect::<Vec<_>>(), expected);

    user.save("in", fatbin(&entries[..1]));
    let text = succeeds(&mut user.cutover(&["inspect", "in"]));
    assert_contains(&text, &["Will not run: the binary holds no PTX", "arch=compute_86,code=compute_86"]);
}

#[test]
fn programs_libraries_objects_and_archives_are_searched() {
    let user = User::new();
    let [first, second] = ["a", "b"].map(|name| one_ptx(&format!("{HEADER}.entry {name}() {{}}")));
    for flag in ["-pie", "-shared", "-c"] {
        user.embed("host", ".nv_fatbin", &[&first[..], &[0; 8], &second].concat(), flag);
        let modules = user.modules("host");
        assert_eq!(verdicts(&modules), [("a", true), ("b", true)], "{flag}");
        assert!(user.read("host")[modules[1]["offset"].as_u64().unwrap() as usize..].starts_with(&second));
    }
    user.build("int plain;", "plain.o", &["-c"]);
    succeeds(user.command("ar").args(["rc", "library.a", "source.c", "plain.o", "host"]));
    let modules = user.modules("library.a");
    assert_eq!((verdicts(&modules).len(), &modules[1]["member"]), (2, &json!("host")));
    assert!(user.read("library.a")[modules[1]["offset"].as_u64().unwrap() as usize..].starts_with(&second));
    fails(&mut user.cutover(&["inspect", "plain.o"]), 1, &["plain.o: it holds no GPU code"]);
}

#[test]
fn relocatable_modules_are_tried_together() {
    let user = User::new();
    let callee = one_ptx(&format!("{HEADER}.visible .global .u32 far; .visible .func elsewhere() {{ ret; }}"));
    let caller = one_ptx(&format!("{}.extern .global .u32 far; .global .u64 near = far;", ptx()));
    for (section, is_linked) in [("__nv_relfatbin", true), (".nv_fatbin", false)] {
        user.embed("host", section, &[&caller[..], &callee].concat(), "-shared");
        assert_eq!(verdicts(&user.modules("host"))[2], ("caller", is_linked));
    }
}

#[test]
fn compiled_modules_show_their_own_interface() {
    let user = User::new();
    user.save("amdgpu", AMDGPU);
    let mut files = vec![("amdgpu", "amdgpu")];
    if cfg!(feature = "level-zero") {
        succeeds(&mut user.compile("spirv", include_str!("mirror.ptx")));
        files.push(("out", "spirv"));
    }
    for (file, kind) in files {
        let image = &user.modules(file)[0]["images"][0];
        let mirror = json!({
            "name": "mirror", "demangled": "mirror", "shared_bytes": 192, "runs": true, "reason": null,
            "parameters": [{"offset": 0, "bytes": 1}, {"offset": 8, "bytes": 8}],
        });
        assert_eq!((&image["kind"], &image["kernels"][0]), (&json!(kind), &mirror));
    }

    // Without its section, the object is like any other compiler's.
    let mut foreign = AMDGPU.to_vec();
    let name = foreign.windows(9).rposition(|bytes| bytes == b".cutover\0").unwrap();
    foreign[name] = b'x';
    user.embed("host", ".hip_fatbin", &bundle(&[("host", b""), ("theirs", &foreign), ("ours", AMDGPU)]), "-shared");
    let images = user.modules("host")[0]["images"].take();
    let describe = |image: &Value| json!([image["name"], image["target"], image["used"]]);
    let expected =
        [json!(["host", null, false]), json!(["theirs", "gfx1100", false]), json!(["ours", "gfx1100", true])];
    assert_eq!(list(&images).iter().map(describe).collect::<Vec<_>>(), expected);
    assert_eq!(images[1]["reason"], "`cutover compile` did not write it");
    assert!(user.read("host")[images[2]["offset"].as_u64().unwrap() as usize..].starts_with(AMDGPU));
}

#[test]
fn a_truncated_or_foreign_file_is_blamed_by_field_and_offset() {
    let user = User::new();
    let whole = one_ptx(&ptx());
    user.embed("object", ".nv_fatbin", &whole[..100], "-c");
    let object = user.read("object");
    let start = object.windows(100).position(|bytes| *bytes == whole[..100]).unwrap();
    succeeds(user.command("ar").args(["rcS", "archive", "object"]));
    succeeds(user.command("ar").args(["rcT", "thin", "object"]));
    let mut packed = fatbin(&[(EntryKind::PTX, 80, Compression::Zstd, &ptx())]);
    packed[80] ^= 1;
    let cases: [(&[u8], &str); 13] = [
        (b"", "it is empty"),
        (b"\x89PNG\r\n", "magic number at offset 0x0, 89 50 4e 47"),
        (&whole[..10], "`fatbin header` at offset 0x0"),
        (&whole[..100], "too short for its `fatbin size` at offset 0x8"),
        (&packed, "`zstd frame` at offset 0x50"),
        (&object, &format!("`fatbin size` at offset {:#x}", start + 8)),
        (&object[..200], "`e_shoff or e_shnum` at offset 0x28"),
        (&object[..30], "`Elf64_Ehdr`"),
        (&user.read("archive")[..200], "`ar_hdr` at offset 0x8"),
        (&user.read("thin"), "a thin one"),
        (&AMDGPU[..100], "`e_phoff or e_phnum` at offset 0x20"),
        (&bundle(&[("ours", AMDGPU)])[..0x1010], "`entry size` at offset 0x28"),
        (&ptx().into_bytes()[..100], "line 4, column"),
    ];
    for (content, message) in cases {
        user.save("in", content);
        fails(&mut user.cutover(&["inspect", "in"]), 1, &["cutover: in: ", message]);
    }
    fails(&mut user.cutover(&["inspect", "."]), 1, &["not a regular file"]);
}

#[test]
fn damage_hides_nothing_that_can_still_be_found() {
    let user = User::new();
    let text = format!("{HEADER}.entry a() {{}}");
    let good = one_ptx(&text);
    let check = |file: &str, kernels: &[(&str, bool)], message: &str| {
        let output = user.cutover(&["inspect", "--json", file]).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(verdicts(list(&report["modules"])), kernels, "{message}");
        let refusals: Vec<_> =
            list(&report["modules"]).iter().filter_map(|module| module["refusal"].as_str()).collect();
        assert!(matches!(refusals[..], [refusal] if refusal.contains(message)), "{refusals:?}");
        fails(&mut user.cutover(&["inspect", file]), 1, &[message]);
    };

    // The driver refuses a fatbin for any bad header in it.
    let mut bad_entry = fatbin(&[(EntryKind::PTX, 80, Compression::None, &*text); 2]);
    bad_entry[good.len() + 4] = 8;
    user.save("in", &bad_entry);
    check("in", &[("a", false)], &format!("`entry header size` at offset {:#x}", good.len() + 4));
    user.embed("host", ".nv_fatbin", &[&bad_entry[..], &good].concat(), "-c");
    check("host", &[("a", false), ("a", true)], "`entry header size`");
    user.embed("host", ".nv_fatbin", &[&good[..], &good[..40]].concat(), "-c");
    check("host", &[("a", true)], "`fatbin size`");

    user.save("good", &good);
    user.save("bundle", &bundle(&[("ours", AMDGPU)])[..0x1010]);
    user.save("cut", &user.read("host")[..200]);
    for (member, message) in [("bundle", "`entry size`"), ("cut", "`e_shoff or e_shnum`")] {
        let archive = format!("{member}.a");
        succeeds(user.command("ar").args(["rcS", &archive, member, "good"]));
        check(&archive, &[("a", true)], message);
    }
    succeeds(user.command("ar").args(["rcS", "short.a", "good", "host"]));
    user.save("in", &user.read("short.a")[..good.len() + 200]);
    check("in", &[("a", true)], "`ar_hdr`");
}

#[test]
fn what_a_whole_file_unpacks_to_is_limited() {
    const CLAIM: u32 = 200 << 20;
    let (user, text) = (User::new(), ptx());
    let claiming = |count| {
        let mut file = fatbin(&vec![(EntryKind::PTX, 80, Compression::Zstd, &*text); count]);
        let entry_bytes = (file.len() - 16) / count;
        file[16..].chunks_mut(entry_bytes).for_each(|entry| entry[56..60].copy_from_slice(&CLAIM.to_le_bytes()));
        file
    };
    let bundle = [&b"CCOB\x02\0\x01\0"[..], &32_u32.to_le_bytes(), &CLAIM.to_le_bytes(), &[1; 16]].concat();
    user.save("one", claiming(1));
    fails(&mut user.cutover(&["inspect", "one"]), 1, &["`zstd frame`"]);

    user.save("entries", claiming(2));
    user.embed("fatbins", ".nv_fatbin", &claiming(1).repeat(2), "-c");
    user.embed("bundles", ".hip_fatbin", &bundle.repeat(2), "-c");
    for file in ["entries", "fatbins", "bundles"] {
        fails(&mut user.cutover(&["inspect", "--extract", "out", file]), 1, &["256 MiB plus 100 times its size"]);
    }
    assert!(!user.path("out").exists());
}

#[test]
fn a_kernel_that_no_block_suits_will_not_run() {
    let user = User::new();
    for (shape, runs) in [("1024", true), ("2048", false), ("64, 32", false), ("1, 1, 64", true), ("1, 1, 65", false)] {
        user.save("in", format!("{HEADER}.entry k() .reqntid {shape} {{ ret; }} .entry m() .maxntid 2048 {{ ret; }}"));
        assert_eq!(verdicts(&user.modules("in")), [("k", runs), ("m", true)], "{shape}");
    }
    assert_contains(&succeeds(&mut user.cutover(&["inspect", "in"])), &["Will not run: no block meets its `.reqntid`"]);
}

#[test]
fn names_stay_text() {
    const NAME: &str = "\x1b[2J\n\x7f\u{9b}\u{202e}";
    let user = User::new();
    user.save("in", bundle(&[(NAME, AMDGPU)]));
    assert_contains(&succeeds(&mut user.cutover(&["inspect", "in"])), &[r"(\u{1b}[2J\n\u{7f}\u{9b}\u{202e})"]);
    assert!(succeeds(&mut user.cutover(&["inspect", "--json", "in"])).chars().all(|c| matches!(c, '\n' | ' '..='~')));
    assert_eq!(user.modules("in")[0]["images"][0]["name"], NAME);
    fails(&mut user.cutover(&["inspect", NAME]), 1, &[r"cutover: \u{1b}[2J\n"]);
}

#[test]
fn extraction_writes_only_inside_its_folder() {
    let (user, first, second) = (User::new(), ptx(), format!("{HEADER}.file 1 \"../escaped\"\n"));
    user.save(
        "app",
        fatbin(&[(EntryKind::PTX, 80, Compression::Zstd, &first), (EntryKind::PTX, 90, Compression::None, &second)]),
    );
    user.save("outside", "precious");
    fs::create_dir(user.path("out")).unwrap();
    symlink("../outside", user.path("out/app.1.1.ptx")).unwrap();
    succeeds(&mut user.cutover(&["inspect", "--extract", "out", "app"]));
    let written =
        ["out/app.1.1.ptx", "out/app.1.2.ptx", "outside"].map(|name| String::from_utf8(user.read(name)).unwrap());
    assert_eq!(written, [&first, &second, "precious"]);
    assert_eq!([user.path("out"), user.path("")].map(|folder| fs::read_dir(folder).unwrap().count()), [2, 3]);

    user.save("amdgpu", AMDGPU);
    fails(&mut user.cutover(&["inspect", "--extract", "out", "amdgpu"]), 1, &["no PTX to extract"]);
}

#[test]
fn a_large_file_has_a_progress_bar_on_a_terminal_only() {
    let user = User::new();
    user.save("small", ptx());
    user.save("large", ptx() + &"\n".repeat(1 << 20));
    succeeds(&mut user.cutover(&["inspect", "large"]));
    for (file, has_bar) in [("small", false), ("large", true)] {
        let shown = user.on_terminal(user.cutover(&["inspect", file]).env("TERM", "xterm"));
        assert_eq!(shown.contains("Inspecting"), has_bar, "{shown}");
    }
}
