//! `cutover check` on the planted bugs of `bugs/`, and on the correct programs.
//!
//! A case starts with `BUG(NAME, KIND, "WORDS"...)` or `CORRECT(NAME)`. Each line that its report must name ends with
//! `// <- NAME...`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use serde_json::Value;

use crate::program::Program;
use crate::toolkit::{RUNTIMES, Runtime};
use crate::{SECONDS, cutover, is_wanted};

pub fn tests(programs: &[Arc<Program>]) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    let mut add = |name: String, test: Box<dyn FnOnce() -> Result<()> + Send>| {
        let test = || test().map_err(|error| format!("{error:#}").into());
        trials.push(Trial::test(format!("checker::{name}"), test).with_kind("needs nvcc").with_ignored_flag(true));
    };
    // The shared runtimes bring the same kernels.
    for runtime in RUNTIMES.iter().filter(|runtime| !runtime.name.ends_with("shared")) {
        let name = runtime.name.trim_end_matches("-static");
        for program in programs.iter().filter(|program| program.is_correct() && is_wanted(program, runtime)).cloned() {
            add(format!("correct::{}::{name}", program.name), Box::new(move || finds_nothing(&program, runtime)));
        }
    }
    for (flag, toolkit) in [("-lineinfo", "13.2-static"), ("-G", "12.9-static")] {
        let runtime = RUNTIMES.iter().find(|runtime| runtime.name == toolkit).context("no such runtime")?;
        for program in Program::in_folder("bugs")? {
            let program = Arc::new(program.built_with(flag));
            for case in program.source.lines().filter_map(|line| Case::parse(line, &program.source)) {
                let program = program.clone();
                add(format!("{}::{}", program.name, case.name), Box::new(move || case.check(&program, runtime)));
            }
        }
    }
    Ok(trials)
}

/// Gives the JSON report too.
fn run(program: &Program, runtime: &Runtime, arguments: &[&str]) -> Result<(Output, Value)> {
    let (executable, report) = (runtime.build(program)?.executable, tempfile::NamedTempFile::new()?);
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5s", SECONDS]).arg(cutover()?).args(["check", "--json"]).arg(report.path());
    let output = command.arg("--").arg(executable).args(arguments).envs(program.environment()).output()?;
    let report = serde_json::from_slice(&fs::read(report)?).with_context(|| format!("{output:?}"))?;
    Ok((output, report))
}

fn finds_nothing(program: &Program, runtime: &Runtime) -> Result<()> {
    let (output, _) = run(program, runtime, &[])?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let own =
        stderr.strip_suffix("cutover: 0 errors and 0 warnings in 1 process\n").filter(|_| output.status.success());
    program.check_output(&stdout, own.with_context(|| stderr.to_string())?, runtime.version)
}

struct Case {
    name: String,
    kind: Option<String>,
    words: Vec<String>,
    lines: BTreeSet<u64>,
}

impl Case {
    fn parse(line: &str, source: &str) -> Option<Self> {
        let arguments = line.strip_prefix("BUG(").or(line.strip_prefix("CORRECT("))?.split(") {").next()?;
        let mut names = arguments.splitn(3, ", ").map(String::from);
        let (name, kind) = (names.next()?, names.next());
        let is_marked =
            |line: &str| line.split_once("// <- ").is_some_and(|(_, all)| all.split(' ').any(|one| one == name));
        let lines = (1..).zip(source.lines()).filter(|(_, line)| is_marked(line)).map(|(number, _)| number).collect();
        Some(Self { name, kind, words: arguments.split('"').skip(1).step_by(2).map(String::from).collect(), lines })
    }

    /// All findings must be of the case's kind, and together name exactly its lines in this file.
    fn check(&self, program: &Program, runtime: &Runtime) -> Result<()> {
        let (output, report) = run(program, runtime, &[&self.name])?;
        let text = String::from_utf8_lossy(&output.stderr);
        let findings = || items(&report["findings"]);
        let mut kinds: BTreeSet<_> = findings().filter_map(|finding| finding["kind"].as_str()).collect();
        // After a sticky error, nothing can be freed.
        if kinds.contains("fault") {
            kinds.remove("leak");
        }
        ensure!(kinds.iter().copied().eq(self.kind.as_deref()), "the kind should be {:?}:\n{text}", self.kind);

        let frames = findings().flat_map(|finding| items(&finding["sites"])).flat_map(|site| items(&site["frames"]));
        let own = frames.filter(|frame| frame["file"].as_str().is_some_and(|file| Path::new(file) == program.path));
        let lines: BTreeSet<_> = own.filter_map(|frame| frame["line"].as_u64()).collect();
        ensure!(lines == self.lines, "the lines should be {:?}:\n{text}", self.lines);
        for words in &self.words {
            ensure!(text.contains(words), "the report should say {words:?}:\n{text}");
        }
        let is_error = kinds.iter().any(|&kind| kind != "leak");
        ensure!(report["exit_status"] == 0, "the program should pass its own checks:\n{text}");
        ensure!(output.status.code() == Some(is_error.into()), "it ended with {}:\n{text}", output.status);
        Ok(())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
