//! A CUDA program, and what its comments say about building and judging it:
//!
//! - `// nvcc: FLAGS` are added when it is compiled and linked.
//! - `// builds: FLAG...` marks a program that is slow to build. Each flag makes a build of its own.
//! - `// unit: PATH` is another source file, which is compiled apart and linked in.
//! - `// also built by clang` adds a build by that compiler, without nvcc's flags.
//! - `// wrong on purpose` keeps it from the checker, which must find nothing in the others.
//! - `// env: NAME=VALUE` is set when it runs.
//! - `// stdout: LINE` is the next line that it prints. It prints no others but the closing `report_pass()`.
//! - `// stderr: TEXT` is part of the next line on stderr. No other line may appear there.
//! - `// refused on BACKEND: FEATURE` says that it must fail there, after the driver has named the feature.
//! - `// left out on BACKEND: REASON` says that it shows behaviour which that hardware does not have.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

#[derive(Clone)]
pub struct Program {
    pub name: String,
    pub path: PathBuf,
    pub source: String,
    /// One of the flags of `// builds:`.
    pub build: Option<String>,
}

impl Program {
    pub fn all() -> Result<Vec<Program>> {
        Ok(Self::in_folder("")?.into_iter().flat_map(Program::builds).collect())
    }

    /// Those in a folder of this package.
    pub fn in_folder(folder: &str) -> Result<Vec<Program>> {
        let load = |path: PathBuf| {
            let name = path.file_stem().context("a program has no name")?.to_string_lossy().into_owned();
            Ok(Program { name, source: fs::read_to_string(&path)?, path, build: None })
        };
        files_with_extension(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), "cu")?.into_iter().map(load).collect()
    }

    pub fn built_with(&self, flag: &str) -> Program {
        Program { name: format!("{}{flag}", self.name), build: Some(flag.into()), ..self.clone() }
    }

    fn builds(self) -> Vec<Program> {
        let flags = self.directives("// builds: ").flat_map(str::split_whitespace);
        let builds: Vec<_> = flags.map(|flag| self.built_with(flag)).collect();
        if builds.is_empty() { vec![self] } else { builds }
    }

    /// Its source files, its own first.
    pub fn units(&self) -> impl Iterator<Item = PathBuf> {
        [self.path.clone()].into_iter().chain(self.directives("// unit: ").map(|unit| self.path.with_file_name(unit)))
    }

    /// The text of its source files, and of the headers beside each.
    pub fn texts(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for unit in self.units() {
            paths.extend(files_with_extension(unit.parent().context("a unit has no folder")?, "cuh")?);
            paths.push(unit);
        }
        paths.into_iter().map(|path| Ok(fs::read_to_string(path)?)).collect()
    }

    pub fn nvcc_flags(&self) -> impl Iterator<Item = &str> {
        self.directives("// nvcc: ").flat_map(str::split_whitespace).chain(self.build.as_deref())
    }

    pub fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        self.directives("// env: ").filter_map(|setting| setting.split_once('='))
    }

    pub fn is_also_built_by_clang(&self) -> bool {
        self.directives("// also built by clang").next().is_some()
    }

    pub fn is_correct(&self) -> bool {
        self.directives("// wrong on purpose").next().is_none()
    }

    /// The feature that a backend lacks for it.
    pub fn refusal(&self, backend: &str) -> Option<&str> {
        self.directives("// refused on ").find_map(|rest| rest.strip_prefix(backend)?.strip_prefix(": "))
    }

    pub fn omission(&self, backend: &str) -> Option<&str> {
        self.directives("// left out on ").find_map(|rest| rest.strip_prefix(backend)?.strip_prefix(": "))
    }

    pub fn check_output(&self, stdout: &str, stderr: &str, runtime_version: &str) -> Result<()> {
        let last_line = format!("passed on CUDA runtime {runtime_version}");
        let lines: Vec<_> = self.directives("// stdout: ").chain([last_line.as_str()]).collect();
        ensure!(stdout.lines().eq(lines.iter().copied()), "stdout should be:\n{}", lines.join("\n"));

        let parts: Vec<_> = self.directives("// stderr: ").collect();
        // Debian's ROCm 7 says this at the exit of any program that has made a stream.
        let lines =
            || stderr.lines().filter(|line| !line.starts_with("Warning: Resource leak detected by SharedSignalPool"));
        let as_expected = lines().count() == parts.len() && lines().zip(&parts).all(|(line, part)| line.contains(part));
        ensure!(as_expected, "stderr should have one line for each of {parts:?}");
        Ok(())
    }

    fn directives(&self, prefix: &str) -> impl Iterator<Item = &str> {
        self.source.lines().filter_map(move |line| line.strip_prefix(prefix))
    }
}

fn files_with_extension(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}
