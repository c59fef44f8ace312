//! `cutover check`: runs a command under the checker, and reports what all its processes found.

mod report;
mod source;
mod supervise;
mod text;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{self, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use cuda::check::record;

use self::report::Report;
use crate::launch::{self, Setup};

/// What a shell adds to the number of the signal that ended a command.
const SIGNALLED: i32 = 128;

#[derive(Args)]
pub struct Check {
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

impl Check {
    pub fn run(&self) -> Result<ExitCode> {
        // Made first, so that a bad path costs no run, and no earlier report outlives a failure.
        let create = |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
        let json = self.json.as_ref().map(create).transpose()?;
        let journal = tempfile::Builder::new().prefix("cutover-check-").tempfile()?;

        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(Setup::INTERPRETER.variables()?);
        let child = match command.env(record::VARIABLE, path::absolute(journal.path())?).spawn() {
            Ok(child) => child,
            Err(error) => return Ok(launch::cannot_start(&command, &error)),
        };
        let ended = supervise::wait(child, journal.as_file())?;
        let status = ended.code().or(ended.signal().map(|signal| SIGNALLED + signal)).unwrap_or(1);

        let report = Report::read(BufReader::new(journal.as_file()), status)?;
        if let Some(file) = json {
            let mut out = BufWriter::new(file);
            serde_json::to_writer_pretty(&mut out, &report).context("cannot write the JSON report")?;
            writeln!(out).and_then(|()| out.flush()).context("cannot write the JSON report")?;
        }
        text::write(&mut BufWriter::new(io::stderr().lock()), &report)?;
        Ok(match status {
            _ if report.errors > 0 => ExitCode::FAILURE,
            0 if report.processes == 0 => ExitCode::FAILURE,
            _ => ExitCode::from(status as u8),
        })
    }
}
