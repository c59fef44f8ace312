//! Folds the journal of all the processes into one report.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use cuda::check::record::{Entry, Record, Severity};
use serde::Serialize;

use super::source::Sources;

/// The JSON report.
#[derive(Serialize)]
pub struct Report {
    version: u32,
    /// The command's own.
    pub exit_status: i32,
    /// How many started the driver.
    pub processes: usize,
    pub errors: usize,
    pub warnings: usize,
    /// Errors first, each in the order in which it was found.
    pub findings: Vec<Record>,
}

impl Report {
    pub fn read(journal: impl Read, exit_status: i32) -> Result<Self> {
        let (mut processes, mut findings, mut places) = (0, Vec::<Record>::new(), HashMap::new());
        for entry in serde_json::Deserializer::from_reader(journal).into_iter() {
            match entry.context("the record of the findings is damaged")? {
                Entry::Started => processes += 1,
                Entry::Found { key, record } => match places.entry(key) {
                    Vacant(place) => {
                        place.insert(findings.len());
                        findings.push(*record);
                    }
                    Occupied(place) => {
                        findings[*place.get()].count += record.count;
                        findings[*place.get()].processes.extend(record.processes);
                    }
                },
                Entry::Again { key, count } => places.get(&key).into_iter().for_each(|&at| findings[at].count += count),
            }
        }

        let mut sources = Sources::default();
        for Record { sites, processes, .. } in &mut findings {
            let directory = Path::new(processes.first().map_or("", |process| &process.directory));
            for frame in sites.iter_mut().flat_map(|site| &mut site.frames) {
                frame.source = sources.line(directory.join(&frame.file), frame.line);
            }
        }
        findings.sort_by_key(|finding| finding.severity == Severity::Warning);
        let errors = findings.partition_point(|finding| finding.severity == Severity::Error);
        Ok(Self { version: 1, exit_status, processes, errors, warnings: findings.len() - errors, findings })
    }
}
