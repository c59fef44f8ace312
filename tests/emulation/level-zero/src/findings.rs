//! Results, and reports of what a client did wrong.
//!
//! A real driver may answer a mistake with a crash, a hang or wrong data, and a client may ignore an
//! error. So each mistake is also added to a file, which fails the run unless it stays empty.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::num::NonZeroU32;

use level_zero_sys::{ZE_RESULT_ERROR_INVALID_ARGUMENT, ze_result_t};

use crate::settings::SETTINGS;

/// With no value, this has the layout of a `ze_result_t`, whose success is 0.
pub type Outcome<T = ()> = Result<T, NonZeroU32>;

pub fn failure<T>(result: ze_result_t) -> Outcome<T> {
    Err(NonZeroU32::new(result).expect("a failure is not 0"))
}

pub fn report(finding: impl fmt::Display) {
    let line = format!("emulated Level Zero: {finding}\n");
    eprint!("{line}");
    if let Some(path) = &SETTINGS.findings {
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).expect("the file of findings is writable");
    }
}

pub fn mistake<T>(finding: impl fmt::Display) -> Outcome<T> {
    report(finding);
    failure(ZE_RESULT_ERROR_INVALID_ARGUMENT)
}

/// Fails the call with a finding, unless a condition holds.
macro_rules! require {
    ($condition:expr, $($finding:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return $crate::findings::mistake(format_args!($($finding)+));
        }
    };
}
pub(crate) use require;
