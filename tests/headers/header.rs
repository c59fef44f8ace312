//! The toolkits' headers, and the C compiler as their judge.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// Under the folder that `tests/setup-toolkits.sh` fills.
const HEADERS: [&str; 3] = [
    "cuda-12.9/targets/x86_64-linux/include/cuda.h",
    "cuda-13.2/targets/x86_64-linux/include/cuda.h",
    "cudart-13.5/nvidia/cu13/include/cuda.h",
];

/// Something that must hold in C.
pub struct Fact {
    /// Where the driver says so.
    pub place: String,
    pub condition: String,
    /// What a header must have for the condition to mean anything.
    pub names: Vec<String>,
}

pub struct Header {
    path: PathBuf,
    pub names: HashSet<String>,
    /// The members of each enumeration, by the name of its `typedef`.
    pub enumerations: HashMap<String, Vec<String>>,
}

/// The identifiers and numbers in C text.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
        .map(String::from)
}

impl Header {
    pub fn read_all() -> [Self; 3] {
        let default = || env::home_dir().unwrap().join(".cache/cutover-toolkits");
        let root = env::var_os("CUTOVER_TOOLKITS").map_or_else(default, PathBuf::from);
        HEADERS.map(|header| Self::read(root.join(header)))
    }

    fn read(path: PathBuf) -> Self {
        let output = Command::new("cc").args(["-E", "-P", "-dD"]).arg(&path).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout).unwrap();
        let enumeration = |rest: &str| {
            let (body, after) = rest.split_once('{')?.1.split_once('}')?;
            Some((words(after).next()?, body.split(',').filter_map(|member| words(member).next()).collect()))
        };
        let enumerations = text.split("typedef enum").skip(1).filter_map(enumeration).collect();
        Self { path, names: words(&text).collect(), enumerations }
    }

    fn knows(&self, fact: &Fact) -> bool {
        fact.names.iter().all(|name| self.names.contains(name))
    }

    /// The compiler's complaints about the facts that this header can judge.
    fn refute(&self, facts: &[Fact]) -> Vec<String> {
        let assertion =
            |Fact { place, condition, .. }: &Fact| format!("_Static_assert({condition}, \"{place}: {condition}\");\n");
        let assertions: String = facts.iter().filter(|fact| self.knows(fact)).map(assertion).collect();
        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        fs::write(&file, format!("#include <stddef.h>\n#include {:?}\n{assertions}", self.path)).unwrap();
        let output = Command::new("cc").arg("-fsyntax-only").arg(file.path()).env("LC_ALL", "C").output().unwrap();
        let complaints = String::from_utf8_lossy(&output.stderr);
        let errors = complaints.lines().filter_map(|line| line.split_once("error: "));
        let errors: Vec<_> = errors.map(|(_, error)| format!("{}: {error}", self.path.display())).collect();
        assert_eq!(errors.is_empty(), output.status.success(), "{complaints}");
        errors
    }
}

/// What is wrong with the facts. Each must hold in every header that has its names, and some header must have them.
pub fn check(headers: &[Header], facts: &[Fact]) -> Vec<String> {
    let unknown = facts.iter().filter(|fact| !headers.iter().any(|header| header.knows(fact)));
    let unknown = unknown.map(|fact| format!("{}: no header has {}", fact.place, fact.names.join(" with ")));
    unknown.chain(headers.iter().flat_map(|header| header.refute(facts))).collect()
}
