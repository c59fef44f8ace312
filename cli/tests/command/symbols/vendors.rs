//! The three commands beside `c++filt`, `llvm-symbolizer` and `cuobjdump`. Each test prints what it compared.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use cutover_core::image::elf::Elf;
use serde_json::Value;

use super::list;
use crate::{User, assert_contains, succeeds};

const SAMPLE: &str = include_str!("sample.cu");
/// What the sample needs of HIP, whose own headers the toolkits lack.
const HIP: &str = "
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
struct Axis { unsigned x; };
#define threadIdx (Axis{__builtin_amdgcn_workitem_id_x()})
#define blockDim (Axis{__builtin_amdgcn_workgroup_size_x()})
__device__ inline void __syncthreads() { __builtin_amdgcn_s_barrier(); }
";
const CUOBJDUMP: &str = "cuobjdump-13.2/bin/cuobjdump";

fn toolkit(path: &str) -> String {
    let usual = || env::home_dir().unwrap().join(".cache/cutover-toolkits");
    let path = env::var_os("CUTOVER_TOOLKITS").map_or_else(usual, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing: run tests/setup-toolkits.sh", path.display());
    path.into_os_string().into_string().unwrap()
}

/// CuPy's extension modules that hold kernels, the smallest first.
fn cupy_modules() -> [String; 3] {
    [("random", "_generator_api."), ("cuda", "cub."), ("cuda", "thrust.")].map(|(folder, name)| {
        let files = fs::read_dir(toolkit(&format!("cupy-modules/cupy/{folder}"))).unwrap();
        let mut paths = files.map(|file| file.unwrap().path().into_os_string().into_string().unwrap());
        paths.find(|path| path.contains(&format!("/{name}")) && path.ends_with(".so")).unwrap()
    })
}

impl User {
    /// The output of a toolkit's program. Spaces part the `options`, and not the `files`.
    fn tool(&self, program: &str, options: &str, files: &[&str]) -> String {
        let output = self.command(&toolkit(program)).args(options.split_whitespace()).args(files).output().unwrap();
        assert!(output.status.success(), "{program} {options}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn cxxfilt(&self, options: &[&str], text: &str) -> String {
        succeeds(self.feed(self.command("c++filt").args(options), text))
    }
}

#[test]
#[ignore = "needs CuPy's wheel: tests/setup-toolkits.sh cupy-modules cuobjdump-13.2"]
fn cupys_kernel_names_are_demangled_as_by_cxxfilt() {
    let user = User::new();
    let listings = cupy_modules().map(|module| user.tool(CUOBJDUMP, "-res-usage", &[&module])).concat();
    let names: BTreeSet<_> =
        listings.lines().filter_map(|line| line.strip_prefix(" Function ")?.strip_suffix(':')).collect();
    let input: String = names.iter().map(|name| format!("{name}\n")).collect();
    assert!(names.len() > 800 && names.iter().all(|name| name.starts_with("_Z")));
    for options in [&[][..], &["-p"]] {
        let ours = succeeds(user.feed(user.cutover(&["demangle"]).args(options), &input));
        let agreeing = ours.lines().zip(user.cxxfilt(options, &input).lines()).filter(|(a, b)| a == b).count();
        println!("{agreeing} of {} names agree, with the options {options:?}", names.len());
        assert!(agreeing * 100 >= names.len() * 99);
    }
}

/// Compares the answers for some addresses, and gives ours.
fn compare_symbolizers(user: &User, file: &str, option: Option<&str>, addresses: &[u64]) -> String {
    let lines = |prefix| addresses.iter().map(|address| format!("{prefix}{address:#x}\n")).collect::<String>();
    let ours = succeeds(user.feed(user.cutover(&["symbolize", file]).args(option), lines("")));
    let mut llvm = user.command(&toolkit("llvm-tools-22/bin/llvm-symbolizer"));
    llvm.args(["--pretty-print", "--no-demangle", "--obj", file]).args(option.filter(|&option| option != "--data"));
    let theirs = succeeds(user.feed(&mut llvm, lines(if option == Some("--data") { "DATA " } else { "" })));
    // LLVM's own demangler has another style.
    let theirs = user.cxxfilt(&[], &theirs);
    let [our_answers, their_answers] = [&ours, &theirs].map(|text| Vec::from_iter(text.split_terminator("\n\n")));
    assert_eq!([our_answers.len(), their_answers.len()], [addresses.len(); 2]);
    // Until they are linked all sections start at 0, and LLVM takes the outermost name from any of them.
    let comparable = |answer: &str| match answer.rsplit_once(" at ") {
        Some((before, place)) if file.ends_with(".o") => {
            format!("{}{place}", &before[..before.rfind('\n').unwrap_or(0)])
        }
        _ => answer.into(),
    };
    for ((ours, theirs), address) in our_answers.into_iter().zip(their_answers).zip(addresses) {
        // LLVM finds no declaration for a variable whose location names an address space.
        let ours =
            if theirs.ends_with("\n??:?") { &format!("{}\n??:?", ours.rsplit_once('\n').unwrap().0) } else { ours };
        assert_eq!(comparable(ours), comparable(theirs), "{file} {option:?} at {address:#x}");
    }
    ours
}

#[test]
#[ignore = "needs clang and LLVM's tools: tests/setup-toolkits.sh clang-22 llvm-tools-22"]
fn every_instruction_is_symbolized_as_by_llvm() {
    let user = User::new();
    user.save("sample.cu", SAMPLE);
    user.save("hip.h", HIP);
    let libraries = succeeds(Command::new("rustc").args(["--print", "target-libdir"]));
    let lld = PathBuf::from(libraries.trim()).with_file_name("bin/rust-lld");
    let link = |options: &str| {
        succeeds(Command::new(&lld).current_dir(&user.home).args(["-flavor", "gnu", "code.o"]).args(options.split(' ')))
    };
    user.save("one-text.ld", "SECTIONS { .text : { *(.text .text.*) } }");
    let (mut instructions, mut data_addresses, mut answers) = (0, 0, String::new());
    for (chip, options, link_options) in [
        ("gfx90a", "-O0 -g", "-shared"),
        ("gfx942", "-O2 -gdwarf-4", "-shared --compress-debug-sections=zlib"),
        ("gfx1030", "-O1 -gline-tables-only", "-shared"),
        ("gfx1100", "-O3 -g", "-shared"),
        ("gfx1201", "-O2 -g -ffunction-sections", "-shared --gc-sections"),
        ("gfx1100", "-O2", "-shared"),
    ] {
        let device = "--no-default-config -xhip --offload-device-only --no-gpu-bundle-output -nogpulib -nogpuinc";
        let front =
            format!("{device} -include ./hip.h --offload-arch={chip} {options} -emit-llvm -c sample.cu -o code.bc");
        user.tool("clang-22/bin/clang-22", &front, &[]);
        let back =
            format!("--no-default-config --target=amdgcn-amd-amdhsa -mcpu={chip} -nogpulib {options} -c code.bc");
        user.tool("clang-22/bin/clang-22", &back, &[]);
        link(&format!("{link_options} -o code"));
        // Each template has a section of its own, and LLVM mixes up their frames unless they are joined.
        link("-r --force-group-allocation -T one-text.ld -o joined.o");

        for file in ["code", "joined.o"] {
            // A line is `INSTRUCTION // ADDRESS: WORDS`.
            let address = |line: &str| u64::from_str_radix(line.split_once("// ")?.1.split_once(':')?.0, 16).ok();
            let listing = user.tool("llvm-tools-22/bin/llvm-objdump", "--disassemble --disassemble-zeroes", &[file]);
            let addresses = Vec::from_iter(listing.lines().filter_map(address).collect::<BTreeSet<_>>());
            answers += &compare_symbolizers(&user, file, None, &addresses);
            answers += &compare_symbolizers(&user, file, Some("--skip-line-zero"), &addresses);
            instructions += addresses.len();
        }
        let code = user.read("code");
        let symbols = Elf::describe(&code).unwrap().symbols().to_vec();
        let ends = symbols.iter().filter(|symbol| symbol.size > 0).flat_map(|s| [s.address, s.address + s.size - 1]);
        let addresses: Vec<_> = ends.collect();
        answers += &compare_symbolizers(&user, "code", Some("--data"), &addresses);
        data_addresses += addresses.len();
    }
    println!("{instructions} instructions and {data_addresses} data addresses agree");
    assert_contains(&answers, &[" (inlined by) shapes::Point::norm() const at ", " (approximate)", "sample.cu:3\n"]);
}

/// A kernel's shared memory, if it is known, and the size of each parameter at each offset.
type Kernels = BTreeMap<String, (Option<u64>, BTreeMap<u64, u64>)>;

/// The word after `key`.
fn after<'t>(text: &'t str, key: &str) -> &'t str {
    text.split_once(key).unwrap_or_else(|| panic!("no {key} in {text}")).1.split_whitespace().next().unwrap()
}

/// The kernels in what `cuobjdump -elf -res-usage` prints of one cubin. Other functions have no bank of parameters.
fn cubin_kernels(text: &str) -> Kernels {
    let hex = |text, key| u64::from_str_radix(after(text, key).trim_start_matches("0x"), 16).unwrap();
    let parameters = |name: &str| {
        let section = text.split_once(&format!("\n.nv.info.{name}\n")).unwrap().1.split("\n.").next().unwrap();
        let lines = section.lines().filter(|line| line.contains("Ordinal"));
        lines.map(|line| (hex(line, "Offset  :"), hex(line, "Size    :"))).collect()
    };
    let usages = text.split("\n Function ").skip(1).map(|usage| usage.split_once(":\n").unwrap());
    let usages = usages.filter(|(_, usage)| usage.lines().next().unwrap().contains("CONSTANT[0]"));
    usages.map(|(name, usage)| (name.into(), (after(usage, "SHARED:").parse().ok(), parameters(name)))).collect()
}

/// Compares every image's kind, target and kernels, and gives the counts of images and kernels.
fn compare_listers(user: &User, file: &str) -> (usize, usize) {
    let dump = user.tool(CUOBJDUMP, "-all -elf -ptx -res-usage", &[file]);
    let mut theirs = Vec::new();
    for text in dump.split("\nFatbin ").skip(1) {
        let entries = text.split(".entry ").skip(1).filter_map(|rest| Some(rest.split_once('(')?.0.to_owned()));
        theirs.push(match text.split(' ').next().unwrap() {
            "elf" => ("cubin", after(text, "arch = "), cubin_kernels(text)),
            "ptx" => ("ptx", after(text, "arch = "), entries.map(|name| (name, Default::default())).collect()),
            _ => ("lto-ir", after(text, "arch = "), Kernels::new()),
        });
    }
    let listed = theirs.is_empty().then(|| user.tool(CUOBJDUMP, "-lelf", &[file]));
    theirs.extend(listed.iter().map(|line| ("cubin", line.rsplit('.').nth(1).unwrap(), cubin_kernels(&dump))));

    let modules = user.modules(file);
    let number = |value: &Value| value.as_u64().unwrap();
    let mut ours = Vec::new();
    for image in modules.iter().flat_map(|module| list(&module["images"])) {
        let describe = |kernel: &Value| {
            let parameters =
                list(&kernel["parameters"]).iter().map(|one| (number(&one["offset"]), number(&one["bytes"])));
            let details = (image["kind"] == "cubin").then(|| (kernel["shared_bytes"].as_u64(), parameters.collect()));
            (kernel["name"].as_str().unwrap().to_owned(), details.unwrap_or_default())
        };
        let kernels: Kernels = list(&image["kernels"]).iter().map(describe).collect();
        ours.push((image["kind"].as_str().unwrap(), image["target"].as_str().unwrap(), kernels));
    }
    ours.sort();
    theirs.sort();
    assert_eq!(ours, theirs, "{file}");
    (ours.len(), ours.iter().map(|(_, _, kernels)| kernels.len()).sum())
}

#[test]
#[ignore = "needs nvcc and cuobjdump: tests/setup-toolkits.sh cuda-12.9 cuda-13.2 cuobjdump-13.2"]
fn nvccs_files_are_listed_as_by_cuobjdump() {
    let user = User::new();
    user.save("sample.cu", format!("{SAMPLE}int main() {{}}"));
    let several = "-arch=compute_80 -code=sm_80,compute_80 -gencode arch=compute_120f,code=sm_120f";
    let (mut images, mut kernels) = (0, 0);
    for (toolkit, options, file, verdict) in [
        ("13.2", &*format!("{several} sample.cu"), "program", "5 of 5 kernels"),
        ("12.9", "-arch=sm_80 -Xcompiler -fPIC -dc sample.cu", "unit.o", "5 of 5 kernels"),
        ("12.9", "-arch=sm_80 -lib unit.o", "library.a", "5 of 5 kernels"),
        ("12.9", "-arch=sm_80 -shared unit.o", "library.so", "5 of 5 kernels"),
        ("12.9", "-arch=sm_90a -cubin sample.cu", "old.cubin", "0 of 5 kernels"),
        ("13.2", "-arch=sm_100a -cubin -lineinfo sample.cu", "new.cubin", "5 of 5 kernels"),
        (
            "13.2",
            "-gencode arch=compute_75,code=sm_75 -Xfatbin -compress-all -fatbin sample.cu",
            "code.fatbin",
            "0 of 5",
        ),
    ] {
        user.tool(&format!("cuda-{toolkit}/bin/nvcc"), options, &["-o", file]);
        let counts = compare_listers(&user, file);
        (images, kernels) = (images + counts.0, kernels + counts.1);
        assert_contains(succeeds(&mut user.cutover(&["inspect", file])).lines().last().unwrap(), &[verdict]);
    }
    assert!(user.modules("program").iter().all(|module| module["refusal"].is_null()));
    println!("{images} images with {kernels} kernels agree");
}

#[test]
#[ignore = "needs CuPy's wheel: tests/setup-toolkits.sh cupy-modules cuobjdump-13.2"]
fn cupys_modules_are_listed_as_by_cuobjdump() {
    let count = if env::var_os("CUTOVER_ALL_BUILDS").is_some() { 3 } else { 1 };
    for module in &cupy_modules()[..count] {
        let (images, kernels) = compare_listers(&User::new(), module);
        println!("{module}: {images} images with {kernels} kernels agree");
    }
}

#[test]
#[ignore = "needs Intel's compiler: tests/setup-toolkits.sh ocloc-22"]
fn a_zebin_is_listed() {
    let user = User::new();
    let body = "local int copy[128]; copy[get_local_id(0)] = *data; barrier(CLK_LOCAL_MEM_FENCE); *data = copy[*data];";
    user.save("source.cl", format!("kernel void swap(global int *data) {{ {body} }}"));
    user.tool(
        "ocloc-22/ocloc",
        "compile -file source.cl -device acm-g10 --format zebin -output code -output_no_suffix",
        &[],
    );
    let text = succeeds(&mut user.cutover(&["inspect", "code"]));
    assert_contains(
        &text,
        &["Image 1: zebin", "Kernel swap\n    Shared memory: 512 bytes.", "did not write it", "0 of 1"],
    );
}
