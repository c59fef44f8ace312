//! `compile` for GPUs, and the driver's loading of what it wrote.
//!
//! The files `version-1.*` are `sample.ptx` as the first release compiled it. Every later one must run them.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use cutover_core::image::amdgpu::CodeObject;
use cutover_core::image::fatbin::EntryKind;
use cutover_core::image::precompiled::Object;
use cutover_core::image::{Compression, Limits};
use cutover_core::ptx::Interface;

use crate::compile::{PTX, compiled, fatbin};
use crate::{CUTOVER, User, assert_contains, fails, succeeds};

const SAMPLE: &str = include_str!("sample.ptx");
const OLD_GFX1100: &[u8] = include_bytes!("version-1.gfx1100");
const OLD_SPIRV: &[u8] = include_bytes!("version-1.spv");

const LOAD_DATA: &str = "cuModuleLoadData";
const LOADS: [&str; 5] =
    [LOAD_DATA, "cuModuleLoad", "cuModuleLoadFatBinary", "cuLibraryLoadData", "cuLibraryLoadFromFile"];

// What the client prints.
const RAN: &str = "load 0\ntotal 7\ntoo many threads 1\n1064 and 295\n";
const TRAPPED: &str = "trap 719\n";
const INVALID_IMAGE: &str = "load 200\n";
const NO_BINARY: &str = "load 209\n";

fn toolkits() -> PathBuf {
    env::var_os("CUTOVER_TOOLKITS")
        .map_or_else(|| env::home_dir().unwrap().join(".cache/cutover-toolkits"), PathBuf::from)
}

fn for_amd(chip: &str, ptx: &str) -> Vec<u8> {
    let user = User::new();
    succeeds(user.compile(chip, ptx).env("ROCM_PATH", toolkits().join("rocm-6.3")));
    fs::read(user.path("out")).unwrap()
}

/// A plain offload bundle, with an empty entry for the host.
fn bundle(objects: &[&[u8]]) -> Vec<u8> {
    let files = [&[&[][..]], objects].concat();
    let mut bundle = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &files.len().to_le_bytes()].concat();
    let mut offset = bundle.len() + files.len() * 24;
    for file in &files {
        bundle.extend([offset, file.len(), 0].map(usize::to_le_bytes).as_flattened());
        offset += file.len();
    }
    [bundle, files.concat()].concat()
}

fn replaced(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (mut file, old) = (file.to_vec(), old.as_bytes());
    let at = file.windows(old.len()).position(|window| window == old).unwrap();
    file[at..][..old.len()].copy_from_slice(new.as_bytes());
    file
}

/// A call of a load function, what the client then prints, and the words that the driver must log.
struct Load<'a>(&'a str, &'a [u8], &'a str, &'a [&'a str]);

/// Runs the client under a launcher.
fn check_loads(mut launcher: Command, loads: &[Load<'_>]) {
    let user = User::new();
    user.build(include_str!("client.c"), "client", &[]);
    launcher.arg(user.path("client"));
    for (number, Load(function, file, ..)) in loads.iter().enumerate() {
        let path = user.path(format!("{number}.{}", if *file == SAMPLE.as_bytes() { "ptx" } else { "bin" }));
        fs::write(&path, file).unwrap();
        launcher.arg(function).arg(path);
    }
    let output = launcher.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let printed: String = loads.iter().map(|load| load.2).collect();
    let end = if printed.contains(RAN) { TRAPPED } else { "" };
    assert!(output.status.success() && stdout == printed + end, "{stdout}\n{stderr}");
    loads.iter().for_each(|load| assert_contains(&stderr, load.3));
    if !end.is_empty() {
        assert_contains(&stderr, &["give_up", &format!("line {}", SAMPLE.lines().count() - 1)]);
    }
}

fn on_interpreter(loads: &[Load<'_>]) {
    let user = User::new();
    check_loads(user.cutover(&["run", "--backend", "interp", "--"]), loads);
}

/// On an emulated device, loads `own` in every way, and then the others.
fn on_emulated<'a>(device: &str, own: &'a [u8], others: impl IntoIterator<Item = Load<'a>>) {
    let mut launcher = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/emulate"));
    launcher.env("CUTOVER", CUTOVER).args([device, "--"]);
    let loads: Vec<_> = LOADS.map(|function| Load(function, own, RAN, &[])).into_iter().chain(others).collect();
    check_loads(launcher, &loads);
}

#[test]
fn the_sample_runs_as_ptx() {
    on_interpreter(&LOADS.map(|function| Load(function, SAMPLE.as_bytes(), RAN, &[])));
}

#[test]
fn the_first_releases_files_are_still_read() {
    for (file, target) in [(OLD_GFX1100, "gfx1100"), (OLD_SPIRV, "spirv")] {
        let file = file.into();
        let object = Object::parse(&file, &Limits::default()).unwrap();
        assert_eq!(
            (object.target.to_string(), &object.kernels[..]),
            (target.into(), &["mirror", "report", "give_up"][..])
        );
        Interface::of(&object).unwrap();
    }
}

#[test]
fn a_backend_that_takes_only_ptx_says_so() {
    let both = bundle(&[OLD_GFX1100, OLD_SPIRV]);
    let mut loads =
        Vec::from(LOADS.map(|function| Load(function, OLD_SPIRV, NO_BINARY, &["for spirv, and", "only PTX"])));
    loads.extend([
        Load(LOAD_DATA, OLD_GFX1100, NO_BINARY, &["for gfx1100, and"]),
        Load(LOAD_DATA, &both, NO_BINARY, &["for gfx1100, spirv, and"]),
    ]);
    on_interpreter(&loads);
}

#[test]
fn a_file_of_another_compilers_is_refused_as_such() {
    let object = replaced(OLD_GFX1100, ".cutover\0", ".another\0");
    let module = replaced(&replaced(OLD_SPIRV, "cutover:", "another:"), "cutover-bytes", "another-bytes");
    on_interpreter(&[
        Load(LOAD_DATA, &object, NO_BINARY, &["an AMDGPU code object that `cutover compile` did not write"]),
        Load(LOAD_DATA, &module, NO_BINARY, &["a SPIR-V module that `cutover compile` did not write"]),
        Load("cuModuleLoad", &module, NO_BINARY, &[]),
        Load(LOAD_DATA, &bundle(&[]), NO_BINARY, &["an offload bundle that `cutover compile` did not write"]),
    ]);
}

#[test]
fn a_damaged_file_is_refused_with_the_field() {
    let object = replaced(OLD_GFX1100, ".wavefront_size", ".wavefront_????");
    on_interpreter(&[
        Load(LOAD_DATA, &object, INVALID_IMAGE, &["no `.wavefront_size` in the structure at offset 0x"]),
        Load(LOAD_DATA, &bundle(&[OLD_SPIRV, &object]), INVALID_IMAGE, &[]),
        Load(
            "cuModuleLoad",
            &OLD_GFX1100[..OLD_GFX1100.len() - 1],
            INVALID_IMAGE,
            &["`e_shoff or e_shnum` at offset 0x28"],
        ),
        Load("cuModuleLoad", &OLD_SPIRV[..OLD_SPIRV.len() - 4], INVALID_IMAGE, &["`cutover-bytes:` at offset 0x"]),
    ]);
}

fn kernels_and_interface(file: &[u8]) -> (Vec<String>, String) {
    let file = file.into();
    let object = Object::parse(&file, &Limits::default()).unwrap();
    (object.kernels.into_iter().map(String::from).collect(), object.interface.into())
}

#[test]
fn spirv_has_the_chosen_kernels_and_their_interface() {
    let (kernels, interface) = kernels_and_interface(&compiled("spirv", PTX, &["--kernel", "second"]));
    assert_eq!(kernels, ["second"]);
    assert_eq!(interface, "cutover 1\nkernel second 86 0 0 0\nreqntid 64 2 1\nend\n");
    assert_eq!(kernels_and_interface(&compiled("spirv", PTX, &[])).0, ["first", "second"]);
}

#[test]
fn every_form_of_a_module_gives_the_same_spirv() {
    let expected = compiled("spirv", PTX, &[]);
    assert!(compiled("spirv", format!("\u{feff}{}// größe", PTX.replace('\n', "\r\n")), &[]) == expected);
    assert!(compiled("spirv", fatbin(EntryKind::PTX, Compression::Zstd), &[]) == expected);
}

#[test]
fn an_interface_that_one_string_cannot_hold_is_joined_again() {
    let ptx = format!("{PTX} .global .u64 many[20000] = {{{}7}};", "-1, ".repeat(19_999));
    let (_, interface) = kernels_and_interface(&compiled("spirv", ptx, &[]));
    assert_eq!(interface.matches("ff").count(), 19_999 * 8);
    Interface::parse(&interface).unwrap();
}

#[test]
fn what_cannot_be_compiled_for_a_gpu_is_explained_and_writes_nothing() {
    let user = User::new();
    fails(&mut user.compile("gfx906", PTX), 2, &["`gfx906` is not supported", "gfx1030 and later"]);
    fails(&mut user.compile("sm_80", PTX), 2, &["spirv", "gfx1100"]);
    fails(&mut user.compile("spirv", OLD_SPIRV), 1, &["in: the image is a SPIR-V module, which holds no PTX"]);
    let large = format!("{PTX} .entry large() {{ .shared .b8 all[102400]; st.shared.u8 [all], 1; }}");
    fails(&mut user.compile("spirv", large), 1, &["kernel large", "102400 bytes of shared memory"]);
    fails(user.compile("spirv", PTX).args(["--block", "128"]), 1, &["only to --target native"]);
    assert!(!user.path("out").exists());
}

#[test]
#[ignore = "needs ROCm: tests/setup-toolkits.sh rocm-6.3"]
fn comgrs_objects_are_read() {
    for (chip, wave_size) in [("gfx90a", 64), ("gfx1201", 32)] {
        let file = for_amd(chip, PTX).into();
        let object = CodeObject::parse(&file, &Limits::default()).unwrap();
        let kernels = object.kernels.iter().map(|kernel| (kernel.name, kernel.wave_size, kernel.max_threads));
        assert_eq!(kernels.collect::<Vec<_>>(), [("first", wave_size, 1024), ("second", wave_size, 128)]);
        assert_eq!(object.target.to_string(), chip);
    }
}

#[test]
#[ignore = "needs ROCm: tests/setup-toolkits.sh rocm-6.3"]
fn a_code_object_runs_on_gfx1100() {
    let newer = replaced(OLD_GFX1100, "cutover 1", "cutover 9");
    let damaged = replaced(OLD_GFX1100, "parameter 8 8", "parameter 0 8");
    let others = [
        Load(LOAD_DATA, OLD_GFX1100, RAN, &[]),
        Load(LOAD_DATA, OLD_SPIRV, NO_BINARY, &["compiled for spirv", "needs `cutover compile --target gfx1100`"]),
        Load(LOAD_DATA, &newer, NO_BINARY, &["version 9"]),
        Load(LOAD_DATA, &damaged, INVALID_IMAGE, &["bad `offset` in line"]),
    ];
    on_emulated("gfx1100", &for_amd("gfx1100", SAMPLE), others);
}

#[test]
#[ignore = "needs ROCm: tests/setup-toolkits.sh rocm-6.3"]
fn a_bundle_runs_on_gfx942() {
    let both = bundle(&[OLD_GFX1100, &for_amd("gfx942", SAMPLE)]);
    on_emulated(
        "gfx942",
        &both,
        [Load(LOAD_DATA, OLD_GFX1100, NO_BINARY, &["compiled for gfx1100", "--target gfx942"])],
    );
}

#[test]
#[ignore = "needs Level Zero: tests/setup-toolkits.sh level-zero intel-opencl"]
fn spirv_runs_on_level_zero() {
    let others = [Load(LOAD_DATA, OLD_SPIRV, RAN, &[]), Load(LOAD_DATA, OLD_GFX1100, NO_BINARY, &["--target spirv`"])];
    on_emulated("level-zero", &compiled("spirv", SAMPLE, &[]), others);
}

#[test]
#[ignore = "needs spirv-val and ocloc: tests/setup-toolkits.sh level-zero ocloc-22"]
fn intels_tools_take_the_spirv() {
    let user = User::new();
    fs::write(user.path("sample.spv"), compiled("spirv", SAMPLE, &[])).unwrap();
    let tool = |path: &str| user.command(toolkits().join(path).to_str().unwrap());
    succeeds(tool("level-zero/bin/spirv-val").args(["--target-env", "spv1.3", "sample.spv"]));
    succeeds(tool("ocloc-22/ocloc").args(["compile", "-spirv_input", "-file", "sample.spv", "-device", "pvc"]));
}
