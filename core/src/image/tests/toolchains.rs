//! The readers, on what the vendors' own tools write.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::objects::located;
use crate::image::amdgpu::CodeObject;
use crate::image::amdgpu::target::MACHINES;
use crate::image::bundle::Bundle;
use crate::image::elf::SymbolKind;
use crate::image::zebin::Zebin;
use crate::image::{Kind, Limits};

const HIP: &str = r#"
__attribute__((device)) int table[3] = {1, 2, 3};
extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 128))) void reverse(int *data, short bias) {
    __attribute__((shared)) int copy[128];
    unsigned thread = __builtin_amdgcn_workitem_id_x();
    copy[thread] = data[thread];
    __builtin_amdgcn_s_barrier();
    data[thread] = copy[127 - thread] + table[thread % 3] + bias;
}
extern "C" __attribute__((global)) void empty() {}
"#;

const OPENCL: &str = "
__attribute__((intel_reqd_sub_group_size(32))) kernel void reverse(global int *data) {
    local int copy[128];
    copy[get_local_id(0)] = data[get_local_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_local_id(0)] = copy[127 - get_local_id(0)];
}
__attribute__((intel_reqd_sub_group_size(16))) kernel void clear(global int *data) { *data = 0; }
";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in [("source.hip", HIP), ("source.cl", OPENCL)] {
            fs::write(folder.0.path().join(name), text).unwrap();
        }
        folder
    }

    /// Runs a command here, and gives the file that it writes.
    fn make(&self, output: &str, command: &mut Command, arguments: &str) -> Vec<u8> {
        let run = command.args(arguments.split(' ')).current_dir(self.0.path()).output();
        let run = run.unwrap_or_else(|error| panic!("{command:?}: {error}; see tests/setup-toolkits.sh"));
        assert!(run.status.success(), "{command:?}: {}", String::from_utf8_lossy(&[run.stdout, run.stderr].concat()));
        fs::read(self.0.path().join(output)).unwrap()
    }

    /// An object that is not linked.
    fn clang(&self, output: &str, target: &str, version: u8) -> Vec<u8> {
        let fixed = "-x hip --offload-device-only --no-gpu-bundle-output -fno-gpu-rdc -nogpulib -nogpuinc -O2 -S";
        let options = format!("-mcode-object-version={version} -o");
        let clang = || tool("clang-22/bin/clang-22");
        self.make("code.s", &mut clang(), &format!("{fixed} --offload-arch={target} source.hip {options} code.s"));
        self.make(
            output,
            &mut clang(),
            &format!("--target=amdgcn-amd-amdhsa -mcpu={target} -c code.s {options} {output}"),
        )
    }

    /// Links with the LLD that comes with Rust.
    fn link(&self, output: &str, inputs: &str) -> Vec<u8> {
        let libraries = Command::new("rustc").args(["--print", "target-libdir"]).output().unwrap().stdout;
        let lld = PathBuf::from(String::from_utf8(libraries).unwrap().trim()).with_file_name("bin/rust-lld");
        self.make(output, &mut Command::new(lld), &format!("-flavor gnu -shared {inputs} -o {output}"))
    }
}

fn tool(path: &str) -> Command {
    let usual = || env::home_dir().unwrap().join(".cache/cutover-toolkits");
    Command::new(env::var_os("CUTOVER_TOOLKITS").map_or_else(usual, PathBuf::from).join(path))
}

fn check_object(bytes: &[u8], target: &str, version: u8) {
    assert_eq!((Kind::of(bytes), located(bytes).as_deref()), (Kind::Amdgpu, Ok(bytes)));
    let file = bytes.into();
    let object = CodeObject::parse(&file, &Limits::default()).unwrap();
    assert_eq!((object.target.to_string().as_str(), object.version, object.kernels.len()), (target, version, 2));
    let kernel = object.kernel("reverse").unwrap();
    let own = kernel.arguments[..2].iter().map(|argument| (argument.offset, argument.bytes, argument.kind));
    assert!(own.eq([(0, 8, "global_buffer"), (8, 2, "by_value")]));
    let wave_size = if target.starts_with("gfx9") { 64 } else { 32 };
    assert_eq!((kernel.shared_bytes, kernel.max_threads, kernel.wave_size), (512, 128, wave_size));
    assert!(kernel.code.bytes.len() > object.kernel("empty").unwrap().code.bytes.len());
    let table = object.elf.symbols().iter().find(|symbol| symbol.name == "table").unwrap();
    assert_eq!((table.kind, table.bytes), (SymbolKind::Variable, &[1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0][..]));
}

#[test]
#[ignore = "needs clang: tests/setup-toolkits.sh clang-22"]
fn clangs_objects_are_read_unlinked_linked_and_stripped() {
    let folder = Folder::new();
    for (target, version) in [("gfx90a:sramecc+:xnack-", 4), ("gfx942", 5), ("gfx1201", 6), ("gfx11-generic", 6)] {
        let unlinked = folder.clang("code.o", target, version);
        for object in [unlinked, folder.link("code", "code.o"), folder.link("code", "--strip-all code.o")] {
            check_object(&object, target, version);
        }
    }
}

#[test]
#[ignore = "needs clang: tests/setup-toolkits.sh clang-22"]
fn every_chips_number_is_clangs() {
    let folder = Folder::new();
    for (chip, _) in MACHINES {
        let arguments = format!("--target=amdgcn-amd-amdhsa -mcpu={chip} -nogpulib -x c -c /dev/null -o code.o");
        let file = folder.make("code.o", &mut tool("clang-22/bin/clang-22"), &arguments).into();
        assert_eq!(CodeObject::parse(&file, &Limits::default()).map(|object| object.target.chip), Ok(chip));
    }
}

#[test]
#[ignore = "needs clang and its bundler: tests/setup-toolkits.sh clang-22 clang-tools-22"]
fn clangs_bundles_are_read_plain_and_compressed() {
    let folder = Folder::new();
    let mut expected = vec![(String::from("host-x86_64-unknown-linux-gnu-"), Vec::new())];
    for chip in ["gfx942", "gfx1100"] {
        folder.clang("code.o", chip, 5);
        expected.push((format!("hipv4-amdgcn-amd-amdhsa--{chip}"), folder.link(chip, "code.o")));
    }
    let ids: Vec<_> = expected.iter().map(|(id, _)| id.as_str()).collect();
    let inputs = format!("-targets={} -input=/dev/null -input=gfx942 -input=gfx1100", ids.join(","));
    for (options, version, start) in
        [("-bundle-align=4096", "3", &b"__CLANG"[..]), ("-compress", "2", b"CCOB\x02"), ("-compress", "3", b"CCOB\x03")]
    {
        let mut bundler = tool("clang-tools-22/bin/clang-offload-bundler");
        bundler.env("COMPRESSED_BUNDLE_FORMAT_VERSION", version);
        let bytes = folder.make("bundle", &mut bundler, &format!("-type=o {options} {inputs} -output=bundle"));
        assert!(bytes.starts_with(start) && located(&bytes).as_ref() == Ok(&bytes));
        let file = bytes.into();
        let bundle = Bundle::open(&file, &Limits::default()).unwrap();
        let entries =
            bundle.entries().unwrap().into_iter().map(|entry| (entry.id.into(), entry.file.as_bytes().into()));
        assert!(entries.collect::<Vec<_>>() == expected);
    }
}

#[test]
#[ignore = "needs Intel's compiler: tests/setup-toolkits.sh ocloc-22"]
fn oclocs_zebins_are_read() {
    let folder = Folder::new();
    // The newer one comes from a rolling suite, and so is not installed by default.
    let newer = Some(("ocloc-sid/ocloc", "bmg-g21")).filter(|_| std::env::var_os("CUTOVER_ALL_BUILDS").is_some());
    for (ocloc, device) in [("ocloc-22/ocloc", "acm-g10")].into_iter().chain(newer) {
        let arguments =
            format!("compile -file source.cl -device {device} --format zebin -output code -output_no_suffix");
        let output = if ocloc.contains("22") { "code" } else { "code.bin" };
        let bytes = folder.make(output, &mut tool(ocloc), &arguments);
        assert!(Kind::of(&bytes) == Kind::Zebin && located(&bytes).as_ref() == Ok(&bytes));
        let file = bytes.into();
        let zebin = Zebin::parse(&file, &Limits::default()).unwrap();
        let kernels: Vec<_> =
            zebin.kernels.iter().map(|kernel| (&*kernel.name, kernel.simd_size, kernel.shared_bytes)).collect();
        assert_eq!(kernels, [("reverse", 32, 512), ("clear", 16, 0)]);
        for kernel in &zebin.kernels {
            let symbol = zebin.elf.symbols().iter().find(|symbol| symbol.name == kernel.name).unwrap();
            assert!(kernel.registers >= 128 && !symbol.bytes.is_empty() && kernel.code.starts_with(symbol.bytes));
        }
    }
}
