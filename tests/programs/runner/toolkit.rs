//! Builds programs with the toolkits that `tests/setup-toolkits.sh` installs.
//!
//! Each nvcc compiles a program once, and that object is linked for each runtime. Results stay under `target/`, in a
//! folder named by everything that they depend on.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::program::Program;

/// A CUDA runtime, and the way to build a program for it.
#[derive(Hash)]
pub struct Runtime {
    pub name: &'static str,
    /// What `cudaRuntimeGetVersion` must report.
    pub version: &'static str,
    /// The toolkit whose nvcc builds the program.
    toolkit: &'static str,
    /// Whether clang compiles it, and nvcc only links.
    pub clang: bool,
    link_flags: &'static [&'static str],
    /// The folder of the runtime's library.
    libraries: &'static str,
}

const CUDA_12_9: Runtime = Runtime {
    name: "12.9-static",
    version: "12.9",
    toolkit: "cuda-12.9",
    clang: false,
    link_flags: &["-cudart=static"],
    libraries: "cuda-12.9/targets/x86_64-linux/lib",
};

const CUDA_13_2: Runtime = Runtime {
    name: "13.2-static",
    version: "13.2",
    toolkit: "cuda-13.2",
    clang: false,
    link_flags: &["-cudart=static"],
    libraries: "cuda-13.2/targets/x86_64-linux/lib",
};

/// 11.8 and 13.5 are installed without a compiler, so the nearest nvcc builds for them.
pub static RUNTIMES: [Runtime; 7] = [
    CUDA_12_9,
    CUDA_13_2,
    Runtime { name: "12.9-clang", clang: true, ..CUDA_12_9 },
    Runtime { name: "12.9-shared", link_flags: &["-cudart=shared"], ..CUDA_12_9 },
    Runtime { name: "13.2-shared", link_flags: &["-cudart=shared"], ..CUDA_13_2 },
    Runtime {
        name: "11.8-shared",
        version: "11.8",
        // Named first, this library leaves nothing for nvcc's own to supply. `-cudart=none` would skip device linking.
        link_flags: &["-cudart=shared", "-Xlinker=--as-needed", "-l:libcudart.so.11.0"],
        libraries: "cudart-11.8/nvidia/cuda_runtime/lib",
        ..CUDA_12_9
    },
    Runtime {
        name: "13.5-shared",
        version: "13.5",
        link_flags: &["-cudart=shared"],
        libraries: "cudart-13.5/nvidia/cu13/lib",
        ..CUDA_13_2
    },
];

pub struct Built {
    /// One for each of the program's units.
    pub objects: Vec<PathBuf>,
    pub executable: PathBuf,
}

impl Runtime {
    pub fn library_folder(&self) -> PathBuf {
        toolkits().join(self.libraries)
    }

    /// Builds a program for this runtime.
    pub fn build(&self, program: &Program) -> Result<Built> {
        let nvcc = toolkits().join(self.toolkit).join("bin/nvcc");
        let compiler = if self.clang { toolkits().join("clang-22/bin/clang-22") } else { nvcc.clone() };
        for needed in [&nvcc, &compiler, &self.library_folder()] {
            ensure!(needed.exists(), "{} is missing: run tests/setup-toolkits.sh", needed.display());
        }
        let nvcc_command = || {
            let mut command = Command::new(&nvcc);
            command.arg("-Wno-deprecated-gpu-targets").args(program.nvcc_flags());
            command
        };

        let inputs = digest((program.texts()?, &compiler, fs::metadata(&compiler)?.modified()?));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs/{}-{inputs}", program.name));
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;

        let mut objects = Vec::new();
        for (index, unit) in program.units().enumerate() {
            let object = folder.join(format!("unit{index}.o"));
            let mut compile = if self.clang { clang_command(&compiler) } else { nvcc_command() };
            make(&object, compile.arg("-c").arg(unit))?;
            objects.push(object);
        }
        let executable = folder.join(format!("{}-{}", self.name, digest(self)));
        // This folder is searched after nvcc's own, so the libraries of device code stay those of the compiler.
        make(
            &executable,
            nvcc_command().args(&objects).args(self.link_flags).env("LIBRARY_PATH", self.library_folder()),
        )?;
        Ok(Built { objects, executable })
    }
}

fn clang_command(clang: &Path) -> Command {
    let cuda = toolkits().join("clang-22/cuda");
    let mut command = Command::new(clang);
    // The system's C++ library, which nvcc links, in place of conda's.
    command.args(["--no-default-config", "--target=x86_64-linux-gnu", "--gcc-toolchain=/usr"]);
    command.args(["-O2", "--no-offload-new-driver", "--cuda-gpu-arch=sm_86"]);
    command.arg(format!("--cuda-path={}", cuda.display())).arg("-I").arg(cuda);
    command
}

fn toolkits() -> PathBuf {
    let default = || env::home_dir().unwrap_or_default().join(".cache/cutover-toolkits");
    env::var_os("CUTOVER_TOOLKITS").map_or_else(default, PathBuf::from)
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Has a compiler write `product`, unless it is there. An interrupted one leaves nothing under that name.
fn make(product: &Path, compiler: &mut Command) -> Result<()> {
    if product.exists() {
        return Ok(());
    }
    let partial = product.with_file_name("partial");
    let output = compiler.arg("-o").arg(&partial).output().context("cannot start the compiler")?;
    ensure!(output.status.success(), "{compiler:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(fs::rename(partial, product)?)
}
