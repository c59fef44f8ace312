//! Why there is no device. Level Zero gives one result for most causes, so we look at the machine ourselves.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cutover_core::backend::BackendError;

/// The setting with which Level Zero hides GPUs.
pub const FILTER: &str = "ZE_AFFINITY_MASK";
pub const INTEL: u32 = 0x8086;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Absence {
    #[error("the Level Zero loader does not open ({0}): install libze1, 1.11 or later")]
    NoLoader(String),
    #[error("there is no Intel GPU: the i915 and xe kernel drivers list none")]
    NoGpu,
    #[error("there is an Intel GPU, but no device file {}: pass /dev/dri to a container", .0.display())]
    NoFile(PathBuf),
    #[error("no permission to open {}: join the group that owns it, usually `render`, and log in again", .0.display())]
    Denied(PathBuf),
    #[error("{FILTER}={0:?} hides every Intel GPU: change or unset it")]
    Hidden(String),
    #[error("no Level Zero driver serves the Intel GPU {}: install libze-intel-gpu1, or a newer one", .0.display())]
    NoDriver(PathBuf),
    #[error("Intel's driver is build {0}, too old to trust with in-order command lists: install 24.22 or later")]
    OldDriver(u32),
    #[error("{device} lacks {feature}, which Cutover needs")]
    Lacks { device: String, feature: &'static str },
    #[error(transparent)]
    Failed(#[from] BackendError),
}

impl Absence {
    /// Examines the file system at `root`, given the value of [`FILTER`].
    pub(crate) fn find(root: &Path, filter: Option<String>) -> Self {
        let nodes = root.join("sys/class/drm").read_dir().into_iter().flatten().flatten();
        let is_intels = |node: &Path| {
            fs::read_to_string(node.join("device/vendor")).is_ok_and(|vendor| vendor.trim() == format!("{INTEL:#x}"))
        };
        let mut files: Vec<_> = nodes
            .filter(|node| node.file_name().to_string_lossy().starts_with("renderD") && is_intels(&node.path()))
            .map(|node| root.join("dev/dri").join(node.file_name()))
            .collect();
        files.sort();
        let of_file = |file: PathBuf| match File::options().read(true).write(true).open(&file).map_err(|e| e.kind()) {
            Err(ErrorKind::NotFound) => Self::NoFile(file),
            Err(ErrorKind::PermissionDenied) => Self::Denied(file),
            _ => filter.clone().map_or(Self::NoDriver(file), Self::Hidden),
        };
        files.into_iter().next().map_or(Self::NoGpu, of_file)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn each_cause_is_found_once_those_before_it_are_mended() {
        let root = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        };
        // Root may open any file, so this thread looks as the user `nobody`.
        let find = |filter: Option<&str>| {
            // SAFETY: these change only whose rights this thread's file accesses have.
            unsafe {
                let user = libc::setfsuid(65534);
                let absence = Absence::find(root.path(), filter.map(String::from));
                libc::setfsuid(user.cast_unsigned());
                absence
            }
        };
        let file = root.path().join("dev/dri/renderD129");

        assert_eq!(find(None), Absence::NoGpu);
        write("sys/class/drm/renderD128/device/vendor", "0x1002\n");
        write("sys/class/drm/card1/device/vendor", "0x8086\n");
        assert_eq!(find(None), Absence::NoGpu);
        write("sys/class/drm/renderD129/device/vendor", "0x8086\n");
        assert_eq!(find(None), Absence::NoFile(file.clone()));
        write("dev/dri/renderD129", "");
        fs::set_permissions(&file, PermissionsExt::from_mode(0o444)).unwrap();
        assert_eq!(find(None), Absence::Denied(file.clone()));
        fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).unwrap();
        assert_eq!(find(Some("3")), Absence::Hidden("3".into()));
        assert_eq!(find(None), Absence::NoDriver(file));
    }
}
