//! Where ROCm's libraries may be, and why one that is there does not load.

use std::env;
use std::error::Error as _;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

/// The folder that holds AMD's own installations: `rocm`, and a `rocm-VERSION` for each release.
const USUAL_PARENT: &str = "/opt";

/// One of ROCm's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Component {
    /// The files that will do, newest first.
    names: &'static [&'static str],
}

/// The HIP runtime of ROCm 7 or 6.
pub const HIP: Component = Component { names: &["libamdhip64.so.7", "libamdhip64.so.6"] };
/// The compiler.
pub const COMGR: Component = Component { names: &["libamd_comgr.so.3", "libamd_comgr.so.2"] };

/// Why a library is not open.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No folder has it.
    #[error(
        "ROCm was not found: there is no {names} in $ROCM_PATH, on the library path or in {USUAL_PARENT}/rocm; \
         install ROCm 6 or 7, or set ROCM_PATH to its folder"
    )]
    Missing {
        /// The files that were looked for.
        names: String,
    },
    /// The loader keeps one C++ library for a process, and that is usually the system's.
    #[error(
        "this process's libstdc++ is too old for ROCm ({cause}); set LD_PRELOAD to {}",
        .newer.as_ref().map_or("a newer libstdc++.so.6".into(), |path| path.display().to_string())
    )]
    OldCxxLibrary {
        /// The loader's words.
        cause: String,
        /// The one that came with ROCm, if any did.
        newer: Option<PathBuf>,
    },
    /// The file is damaged, or lacks something else that it needs.
    #[error("{} does not load: {cause}; reinstall ROCm, or set ROCM_PATH to another", .path.display())]
    Unloadable {
        /// The file.
        path: PathBuf,
        /// The loader's words.
        cause: String,
    },
}

impl Component {
    /// Opens the first that loads: in `ROCM_PATH`, on the loader's path, or in the usual folders. It is
    /// never unloaded, so its functions stay valid.
    pub fn open(self) -> Result<ManuallyDrop<Library>, Error> {
        let chosen = env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
        self.open_in(&folders(chosen, USUAL_PARENT.as_ref()))
    }

    fn open_in(self, folders: &[PathBuf]) -> Result<ManuallyDrop<Library>, Error> {
        let mut refusal = None;
        for path in folders.iter().flat_map(|folder| self.names.iter().map(|name| folder.join(name))) {
            // SAFETY: the user or the system vouches that this is ROCm, whose initialisers set up only its
            // own state.
            match unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) } {
                Ok(library) => return Ok(ManuallyDrop::new(library)),
                Err(error) => refusal = refusal.or_else(|| explain(path, error.source().unwrap_or(&error).to_string())),
            }
        }
        Err(refusal.unwrap_or_else(|| Error::Missing { names: self.names.join(" or ") }))
    }
}

/// The folders to search, in order. The empty one stands for the loader's path.
fn folders(chosen: Option<PathBuf>, usual_parent: &Path) -> Vec<PathBuf> {
    let debian = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let chosen = chosen.iter().flat_map(|root| ["lib", "lib64", &debian].map(|folder| root.join(folder)));

    let entries = usual_parent.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut releases: Vec<_> = entries.filter_map(|root| Some((release(&root)?, root))).collect();
    releases.sort_by(|a, b| b.cmp(a));
    let usual = [usual_parent.join("rocm")].into_iter().chain(releases.into_iter().map(|(_, root)| root));

    chosen.chain([PathBuf::new()]).chain(usual.map(|root| root.join("lib"))).collect()
}

/// The numbers in a name such as `rocm-6.3.3`.
fn release(root: &Path) -> Option<Vec<u32>> {
    root.file_name()?.to_str()?.strip_prefix("rocm-")?.split('.').map(|number| number.parse().ok()).collect()
}

/// Reads the loader's complaint about `path`, unless there is no such file.
fn explain(path: PathBuf, cause: String) -> Option<Error> {
    // The loader's search leaves no path to test, and its words are translated. But it starts with the
    // name that it was given only if it found no file.
    let found = if path.parent() == Some("".as_ref()) { !cause.starts_with(path.to_str()?) } else { path.exists() };
    if !found {
        return None;
    }
    if cause.contains("GLIBCXX_") || cause.contains("CXXABI_") {
        let needers = cause.split([' ', '(', ')']).rev().map(Path::new).take_while(|word| !is_cxx_library(word));
        let mut beside = needers.filter(|word| word.is_absolute()).map(|word| word.with_file_name("libstdc++.so.6"));
        return Some(Error::OldCxxLibrary { newer: beside.find(|file| file.exists()), cause });
    }
    Some(Error::Unloadable { path, cause })
}

fn is_cxx_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libstdc++"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_choice_comes_first_and_the_oldest_release_last() {
        let parent = tempfile::tempdir().unwrap();
        for name in ["rocm-6.9.0", "rocm-6.10.1", "rocm-7.0", "rocm-notes", "other"] {
            fs::create_dir(parent.path().join(name)).unwrap();
        }
        let found = folders(Some("/chosen".into()), parent.path());
        assert_eq!(found[..2], ["/chosen/lib", "/chosen/lib64"].map(PathBuf::from));
        assert_eq!(found[3], PathBuf::new());
        let usual = ["rocm", "rocm-7.0", "rocm-6.10.1", "rocm-6.9.0"].map(|name| parent.path().join(name).join("lib"));
        assert_eq!(found[4..], usual);
    }

    #[test]
    fn a_damaged_file_is_told_from_a_missing_one() {
        let absent = Component { names: &["libcutover-absent.so.7", "libcutover-absent.so.6"] };
        let folder = tempfile::tempdir().unwrap();
        let folders = [PathBuf::new(), folder.path().to_owned()];
        let message = absent.open_in(&folders).unwrap_err().to_string();
        assert!(message.contains("no libcutover-absent.so.7 or libcutover-absent.so.6 in $ROCM_PATH"), "{message}");

        let damaged = folder.path().join("libcutover-absent.so.6");
        fs::write(&damaged, "").unwrap();
        assert!(matches!(absent.open_in(&folders), Err(Error::Unloadable { path, .. }) if path == damaged));
    }

    /// Builds a library with one function, whose symbol has a version.
    fn build_library(path: &Path, version: &str, source: &str, needed: Option<&Path>) {
        let [source_file, script] = ["c", "map"].map(|extension| path.with_extension(extension));
        fs::write(&source_file, source).unwrap();
        fs::write(&script, format!("{version} {{ *; }};")).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o"]).args([path, &source_file]).args(needed);
        compiler.arg(format!(
            "-Wl,-soname={},--version-script={}",
            path.file_name().unwrap().display(),
            script.display()
        ));
        assert!(compiler.arg("-Wl,-rpath=$ORIGIN").status().unwrap().success());
    }

    #[test]
    fn an_old_cxx_library_in_the_process_is_named_with_its_cure() {
        let (system, rocm) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        // With the real name, it would displace the real library for the other tests.
        let [old, new] = [&system, &rocm].map(|folder| folder.path().join("libstdc++-mock.so.6"));
        build_library(&old, "CXXABI_1.3.13", "void helper(void) {}", None);
        build_library(&new, "CXXABI_1.3.15", "void helper(void) {}", None);
        let user = "void helper(void); void user(void) { helper(); }";
        build_library(&rocm.path().join("libmock.so.6"), "MOCK", user, Some(&new));
        let cure = rocm.path().join("libstdc++.so.6");
        fs::write(&cure, "").unwrap();

        let open = || Component { names: &["libmock.so.6"] }.open_in(&[rocm.path().to_owned()]);
        // SAFETY: it has no initialisers.
        let loaded_first = unsafe { Library::new(&old) }.unwrap();
        let message = open().unwrap_err().to_string();
        assert!(message.contains("CXXABI_1.3.15"), "{message}");
        assert!(message.ends_with(&format!("set LD_PRELOAD to {}", cure.display())), "{message}");
        drop(loaded_first);
        open().unwrap();
    }

    #[test]
    fn a_damaged_file_does_not_hide_a_sound_one() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("libm.so.6"), "").unwrap();
        Component { names: &["libm.so.6"] }.open_in(&[folder.path().to_owned(), PathBuf::new()]).unwrap();
    }
}
