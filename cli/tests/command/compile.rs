//! `compile`.

use std::fs;
use std::process::Command;

use cutover_core::image::fatbin::{EntryKind, Target};
use cutover_core::image::{Compression, FatbinWriter};
use cutover_core::ir;

use crate::{User, assert_contains, fails, succeeds};

pub const PTX: &str = "\
.version 7.1
.target sm_86
.address_size 64
.entry first(.param .u64 out) {
    .reg .b64 %address;
    .reg .b32 %thread;
    ld.param.u64 %address, [out];
    mov.u32 %thread, %tid.x;
    red.global.add.u32 [%address], %thread;
}
.entry second() .reqntid 64, 2 { ret; }
";

impl User {
    /// Compiles `content` from the file `in` to the file `out`.
    pub fn compile(&self, target: &str, content: impl AsRef<[u8]>) -> Command {
        fs::write(self.path("in"), content).unwrap();
        self.cutover(&["compile", "--target", target, "in", "-o", "out"])
    }
}

pub fn compiled(target: &str, content: impl AsRef<[u8]>, options: &[&str]) -> Vec<u8> {
    let user = User::new();
    succeeds(user.compile(target, content).args(options));
    fs::read(user.path("out")).unwrap()
}

fn ir(content: impl AsRef<[u8]>, options: &[&str]) -> String {
    String::from_utf8(compiled("ir", content, options)).unwrap()
}

pub fn fatbin(kind: EntryKind, compression: Compression) -> Vec<u8> {
    FatbinWriter::new().add(kind, Target::portable(80), compression, PTX.as_bytes()).unwrap().finish().unwrap()
}

#[test]
fn the_ir_has_each_chosen_kernel_and_reads_back() {
    let [first, second] = ["first", "second"].map(|name| ir(PTX, &["--kernel", name]));
    assert_contains(&first, &["function \"first\"", "tid.x", "atomic.add"]);
    assert_eq!(ir::text::parse(&first).unwrap().param_bytes, 8);
    assert_eq!(ir(PTX, &[]), format!("{first}\n{second}"));
}

#[test]
fn every_form_of_a_module_gives_the_same_ir() {
    let expected = ir(PTX, &[]);
    assert_eq!(ir(format!("\u{feff}{}// größe", PTX.replace('\n', "\r\n")), &[]), expected);
    for compression in [Compression::None, Compression::Lz4, Compression::Zstd] {
        assert_eq!(ir(fatbin(EntryKind::PTX, compression), &[]), expected);
    }
}

#[test]
fn bad_input_is_explained_and_writes_nothing() {
    let user = User::new();
    fails(&mut user.compile("ir", PTX.replace("mov.u32", "move.u32")), 1, &["in: ", "line 8, column 5", "move"]);
    fails(&mut user.compile("ir", fatbin(EntryKind::CUBIN, Compression::None)), 1, &["-gencode arch=compute_80"]);
    fails(&mut user.compile("ir", fs::read("/bin/sh").unwrap()), 1, &["ELF file for a host"]);
    fails(&mut user.compile("ir", PTX.split(".entry").next().unwrap()), 1, &["no kernel"]);
    fails(user.compile("ir", PTX).args(["--kernel", "third"]), 1, &["third", "first\n  second"]);
    fails(&mut user.cutover(&["compile", "--target", "ir", "absent", "-o", "out"]), 1, &["absent: No such file"]);
    assert!(!user.path("out").exists());

    fails(&mut user.cutover(&["compile", "--target", "ir", "in", "-o", "./in"]), 1, &["overwrite"]);
    assert_eq!(fs::read_to_string(user.path("in")).unwrap(), PTX);
}

#[cfg(feature = "cpu")]
mod native {
    use object::read::archive::ArchiveFile;
    use object::{Object, ObjectSymbol};

    use super::*;

    fn defines(object: &[u8], name: &str) -> bool {
        let file = object::File::parse(object).unwrap();
        file.symbol_by_name(name).is_some_and(|symbol| symbol.is_definition() && symbol.size() > 0)
    }

    #[test]
    fn one_kernel_gives_an_object_for_its_block_shape() {
        let object = |block: &[&str]| compiled("native", PTX, &[&["--kernel", "first"], block].concat());
        let usual = object(&[]);
        assert!(defines(&usual, "first") && !defines(&usual, "second"));
        assert!(usual == object(&["--block", "256,1"]));
        assert!(usual != object(&["--block", "7,3,2"]));
    }

    #[test]
    fn a_kernel_keeps_its_name_beside_a_procedure_that_the_ir_calls_the_same() {
        let (body, calls) = ("mul.lo.u32 n, n, n; st.global.u32 [0], n;".repeat(50), "call f, (3);".repeat(9));
        let ptx = format!("{PTX} .func f(.reg .u32 n) {{ {body} }} .entry fn1() {{ {calls} }}");
        assert_contains(&ir(&ptx, &[]), &["call fn1"]);
        let object = compiled("native", ptx, &["--kernel", "fn1"]);
        assert!(object::File::parse(&*object).unwrap().symbol_by_name("fn1").unwrap().is_global());
    }

    #[test]
    fn several_kernels_give_a_library_with_an_index() {
        let library = &compiled("native", PTX, &[])[..];
        let archive = ArchiveFile::parse(library).unwrap();
        for name in ["first", "second"] {
            let mut index = archive.symbols().unwrap().unwrap().map(Result::unwrap);
            let symbol = index.find(|symbol| symbol.name() == name.as_bytes()).unwrap();
            assert!(defines(archive.member(symbol.offset()).unwrap().data(library).unwrap(), name));
        }
    }

    #[test]
    fn a_block_that_cannot_be_launched_is_refused() {
        let user = User::new();
        for (block, cause) in
            [("0", "1 to 1024"), ("65536,65536", "1 to 1024"), ("1,1,65", "64"), ("8x8", "16,16"), ("1,1,1,1", "three")]
        {
            fails(user.compile("native", PTX).args(["--block", block]), 2, &[cause]);
        }
        fails(user.compile("native", PTX).args(["--block", "128"]), 1, &["kernel second", "--block 64,2,1"]);
        fails(user.compile("native", PTX.replace("reqntid", "maxntid")).args(["--block", "129"]), 1, &["1 to 128"]);
        fails(user.compile("ir", PTX).args(["--block", "128"]), 1, &["only to --target native"]);
    }
}
