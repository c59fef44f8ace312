//! What a checked process tells `cutover check`. A [`Record`] is also a finding of its JSON report, which
//! `docs/check.md` describes and users rely on.

use serde::{Deserialize, Serialize};

/// Turns the checker on, and names the file to which each process appends a line of JSON for each [`Entry`].
pub const VARIABLE: &str = "CUTOVER_CHECK_JOURNAL";

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// A process has started the driver.
    Started,
    /// The first finding with a key, in one process.
    Found { key: u64, record: Box<Record> },
    /// More with that key.
    Again { key: u64, count: u64 },
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub kind: String,
    pub severity: Severity,
    pub message: String,
    pub kernel: Option<Name>,
    pub sites: Vec<Site>,
    pub memory: Option<Memory>,
    pub count: u64,
    pub processes: Vec<Process>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Serialize, Deserialize)]
pub struct Name {
    pub name: String,
    pub mangled: String,
}

#[derive(Serialize, Deserialize)]
pub struct Site {
    pub action: String,
    pub block: Option<[u32; 3]>,
    pub thread: Option<[u32; 3]>,
    pub frames: Vec<Frame>,
    pub ptx: Option<Ptx>,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
    /// The line's text, which the command fills in.
    pub source: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Ptx {
    pub unit: Option<String>,
    pub line: u32,
    pub text: String,
}

/// Addresses are hexadecimal text, since many readers of JSON round large numbers.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    pub space: String,
    pub address: String,
    pub description: String,
    pub object: Option<Object>,
}

#[derive(Serialize, Deserialize)]
pub struct Object {
    pub name: String,
    pub start: String,
    pub bytes: u64,
    pub offset: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub program: String,
    pub directory: String,
}
