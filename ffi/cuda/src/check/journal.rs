//! Appends findings to the file that `cutover check` reads. Each is written at once, so it outlives a crash.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::mem;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use cutover_core::check::{Action, Finding, Site};

use super::describe;
use super::record::Entry;
use crate::host::Linux;

pub struct Journal {
    path: PathBuf,
    known: Mutex<HashSet<u64>>,
}

impl Journal {
    /// Also takes a lock until the process ends, for which the command waits.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        file.lock_shared()?;
        mem::forget(file);
        let journal = Self { path, known: Mutex::default() };
        journal.append(&Entry::Started).map(|()| journal)
    }

    pub fn add(&self, finding: Finding) {
        let key = key(&finding);
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = if known.insert(key) {
            Entry::Found { key, record: Box::new(describe::record(finding)) }
        } else {
            Entry::Again { key, count: finding.count }
        };
        if let Err(cause) = self.append(&entry) {
            // To go on would let a run with findings pass.
            Linux.write_line(format_args!("cannot write a finding to {}: {cause}", self.path.display()));
            std::process::abort();
        }
    }

    /// One write keeps a line whole. The file is opened each time, since a program may close any descriptor.
    fn append(&self, entry: &Entry) -> io::Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        File::options().append(true).open(&self.path)?.write_all(line.as_bytes())
    }
}

/// The same for findings that are to be folded, in any process: those of one kind at the same lines of one kernel.
fn key(finding: &Finding) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let place = |site: &Site| match &site.location {
        Some(at) if at.frames.is_empty() => hasher.hash_one((&at.unit, at.ptx_line, &at.ptx_text)),
        Some(at) => hasher.hash_one(Vec::from_iter(at.frames.iter().map(|frame| (&frame.file, frame.line)))),
        None => hasher.hash_one::<Action>(site.action),
    };
    let mut places: Vec<_> = finding.sites.iter().map(place).collect();
    places.sort_unstable();
    // Outside kernels there is no line, and the size tells allocations apart.
    let memory = finding.memory.as_ref();
    let bytes = memory.and_then(|memory| Some(memory.object.as_ref()?.bytes)).filter(|_| finding.kernel.is_none());
    hasher.hash_one((finding.kind, &finding.kernel, &finding.cause, places, memory.map(|memory| memory.space), bytes))
}
