//! `cutover vfs`: a running program's object tree.

mod filesystem;
mod mount;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use cuda::vfs::{Client, Failure};
use cutover_core::symbols::Printable;
use cutover_core::vfs::Kind;
use cutover_core::vfs::wire::Request;

#[derive(Args)]
pub struct Vfs {
    /// A process that runs on Cutover
    pid: u32,
    /// A file to print, or a directory to print everything in [default: the whole tree]
    path: Option<String>,
    /// Print only what is directly in the directory
    #[arg(short, long, group = "mode")]
    list: bool,
    /// Change the setting at PATH
    #[arg(short, long, value_name = "VALUE", group = "mode", requires = "path", allow_negative_numbers = true)]
    write: Option<String>,
    /// Serve the tree through FUSE, until the process ends or this command is interrupted
    #[arg(long, value_name = "DIR", group = "mode", conflicts_with = "path")]
    mount: Option<PathBuf>,
}

impl Vfs {
    pub fn run(self) -> Result<()> {
        let path = self.path.as_deref().unwrap_or_default();
        let explain = |failure: Failure| {
            let subject = match failure {
                Failure::Tree(_) => Printable(path).to_string(),
                _ => format!("process {}", self.pid),
            };
            anyhow::Error::new(failure).context(subject)
        };
        let mut client = Client::connect(self.pid).map_err(explain)?;
        if let Some(folder) = &self.mount {
            return mount::serve(self.pid, client, folder).with_context(|| Printable(folder.display()).to_string());
        }
        if let Some(text) = &self.write {
            return client.gather(Request::Write { path, text }).map(drop).map_err(explain);
        }

        // The slash makes it follow a link at the end.
        let request = Request::Read { path: &format!("{path}/"), depth: if self.list { 1 } else { u32::MAX } };
        let mut out = BufWriter::new(io::stdout().lock());
        for (index, entry) in client.ask(request).map_err(explain)?.enumerate() {
            let entry = entry.map_err(explain)?;
            match (index, entry.kind) {
                (0, Kind::Directory) => {}
                (0, _) => writeln!(out, "{}", entry.text)?,
                (_, Kind::Directory) if !self.list => {}
                _ => writeln!(out, "{entry}")?,
            }
        }
        Ok(out.flush()?)
    }
}
