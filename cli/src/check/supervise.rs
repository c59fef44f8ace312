//! Waits for the command, and for any process of its that still has the driver.

use std::fs::{File, TryLockError};
use std::process::{Child, ExitStatus};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

const POLL_PERIOD: Duration = Duration::from_millis(20);
/// A longer wait than this many periods is explained.
const QUIET_POLLS: u32 = 50;

/// A signal that would end us goes to the command instead, so that there is still a report. Each process with the
/// driver holds a lock on `journal`.
pub fn wait(mut child: Child, journal: &File) -> Result<ExitStatus> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let mut is_interrupted = false;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        for signal in signals.wait().filter(|signal| signal.si_signo != SIGCHLD) {
            is_interrupted = true;
            // The terminal's own signals, which have a positive code, have reached the command already.
            if let Some(signal) = Signal::from_named_raw(signal.si_signo).filter(|_| signal.si_code <= 0) {
                kill_process(Pid::from_child(&child), signal)?;
            }
        }
    };
    for polls in 0u32.. {
        match journal.try_lock() {
            Err(TryLockError::WouldBlock) if !is_interrupted => thread::sleep(POLL_PERIOD),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            _ => break,
        }
        is_interrupted = signals.pending().any(|signal| signal.si_signo != SIGCHLD);
        if polls == QUIET_POLLS {
            eprintln!("cutover: the command has ended; waiting for its processes that still use CUDA");
        }
    }
    Ok(status)
}
