//! Compiles the cases for GPUs. Most of their PTX is generated, so they run on the interpreter first and keep it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs};

use cutover_amdgpu_code::{compile_kernels, fall_back_to_toolkit_rocm};
use cutover_core::ptx::{Check, Program};
use cutover_tests::{Backend, Module, Test};

/// Names the folder in which a case keeps its PTX.
const KEEP: &str = "CUTOVER_TEST_KEEP_PTX";
const USUAL_STRIDE: usize = 3;

/// Loads a case's PTX.
pub fn load(text: &str) -> Module {
    if let Some(folder) = env::var_os(KEEP) {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        let name = format!("{}-{:x}.ptx", Test::current_name().unwrap(), hasher.finish());
        fs::write(Path::new(&folder).join(name), text).unwrap();
    }
    Module::new(text)
}

/// Every case's PTX, by name.
fn cases() -> Vec<(String, Program)> {
    let folder = tempfile::tempdir().unwrap();
    let output = cutover_tests::this_suite(Backend::Interp).env(KEEP, folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));

    let mut files: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let load = |file: &Path| Program::load(fs::read(file).unwrap(), Check::Lazy).unwrap();
    files.iter().map(|file| (file.file_name().unwrap().display().to_string(), load(file))).collect()
}

fn compile_for_amd() {
    // SAFETY: a test's process starts with one thread.
    unsafe { fall_back_to_toolkit_rocm() };
    compile_kernels(&cases(), USUAL_STRIDE).unwrap();
}

fn compile_for_intel() {
    cutover_spirv_code::check_kernels(&cases(), USUAL_STRIDE).unwrap();
}

pub fn tests() -> Vec<Test> {
    let test = |name, body: fn(), need| Test::new(name, body).only_on(&[Backend::Interp]).unhurried().ignored(need);
    vec![
        test("amdgpu::cases_compile", compile_for_amd, "needs ROCm"),
        test("spirv::cases_compile", compile_for_intel, "needs spirv-val and ocloc"),
    ]
}
