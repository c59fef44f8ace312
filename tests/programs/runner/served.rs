//! The programs as guests of `cutover serve`, two at once.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Context, Result, ensure};

use crate::cutover;

/// Only a server that hangs is silent for so long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs `guest` twice at once, against one server, which must then hold nothing of either.
pub fn twice(guest: impl Fn(&Path) -> Result<()> + Sync) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let socket = &folder.path().join("socket");
    let mut server = Command::new(cutover()?).args(["serve", "--socket"]).arg(socket).stderr(Stdio::piped()).spawn()?;
    let (output, (sender, lines)) = (server.stderr.take().context("the server has no log")?, mpsc::channel());
    thread::spawn(move || BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let mut log = iter::from_fn(|| lines.recv_timeout(PATIENCE).ok());
    let mut serve = || {
        ensure!(log.next().is_some_and(|line| line.contains("serving at")), "the server did not start");
        let outcomes = thread::scope(|scope| [(); 2].map(|()| scope.spawn(|| guest(socket))).map(|guest| guest.join()));
        outcomes.into_iter().try_for_each(|outcome| outcome.ok().context("a guest's thread has panicked")?)?;
        let endings: Vec<_> = log.by_ref().filter(|line| !line.contains("is process")).take(2).collect();
        let are_clean = endings.iter().filter(|line| line.ends_with("holds nothing any more: the guest has gone"));
        ensure!(are_clean.count() == 2, "the server said {endings:?}");
        Ok(())
    };
    let outcome = serve();
    server.kill()?;
    server.wait()?;
    outcome
}
