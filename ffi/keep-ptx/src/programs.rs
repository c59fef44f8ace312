//! The programs that assemble PTX. One that would drop it is started again with other arguments.
//!
//! nvcc's own settings cannot do this: they add a flag to every build, even beside `-G`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::{PASS_LINE_INFO, asks_for_debug_info};

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = restart_if_needed;

extern "C" fn restart_if_needed() {
    let mut words = env::args_os();
    let Some(program) = words.next() else { return };
    let given: Vec<_> = words.collect();
    let Some(option) = line_info_option(Path::new(&program), &given) else { return };

    // Triton turns line information off in this way.
    let suppresses = |word: &OsStr| word == "-suppress-debug-info" || word == "--suppress-debug-info";
    let mut wanted: Vec<&OsStr> = given.iter().map(OsString::as_os_str).filter(|word| !suppresses(word)).collect();
    if !wanted.iter().any(|&word| word == option || asks_for_debug_info(word.as_bytes())) {
        wanted.push(option);
    }
    if wanted != given {
        let (Ok(error) | Err(error)) =
            env::current_exe().map(|file| Command::new(file).arg0(&program).args(wanted).exec());
        eprintln!("cutover: {} will not keep its PTX, since it cannot be restarted: {error}", program.display());
    }
}

/// The option that makes `program` keep its PTX, if it assembles any.
fn line_info_option(program: &Path, arguments: &[OsString]) -> Option<&'static OsStr> {
    match program.file_name()?.to_str()? {
        // Triton carries a second version under a longer name.
        name if name == "ptxas" || name.starts_with("ptxas-") => Some("-lineinfo".as_ref()),
        "nvlink" if arguments.iter().any(|word| word == "-dlto") => Some(OsStr::from_bytes(PASS_LINE_INFO.to_bytes())),
        _ => None,
    }
}
