//! Why HIP has no device. It gives one code for every cause, so we look at the machine ourselves.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// The settings with which ROCm hides GPUs.
const FILTERS: [&str; 2] = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Absence {
    #[error(
        "there is no device file {}: load the amdgpu kernel driver, and pass /dev/kfd and /dev/dri to a container",
        .0.display()
    )]
    NoFile(PathBuf),
    #[error("no permission to open {}: join the group that owns it, usually `render`, and log in again", .0.display())]
    Denied(PathBuf),
    #[error("{} does not open: {cause}", .path.display())]
    Unusable { path: PathBuf, cause: String },
    #[error("there is no AMD GPU: the amdgpu kernel driver lists none")]
    NoGpu,
    #[error("{name}={value:?} hides every AMD GPU: change or unset it")]
    Hidden { name: &'static str, value: String },
    #[error("this ROCm does not support the chip {0}: install one that does")]
    UnknownToRocm(String),
}

/// A GPU in the kernel driver's topology.
struct Node {
    chip: String,
    render_minor: u32,
}

impl Absence {
    /// Examines the file system at `root`, and the settings that `variable` gives.
    pub(crate) fn find(root: &Path, variable: impl Fn(&str) -> Option<String>) -> Self {
        if let Some(absence) = Self::of_file(root.join("dev/kfd")) {
            return absence;
        }
        let nodes = root.join("sys/devices/virtual/kfd/kfd/topology/nodes").read_dir().into_iter().flatten();
        let gpus: Vec<_> = nodes.filter_map(|node| Node::read(&node.ok()?.path())).collect();
        let file = |gpu: &Node| Self::of_file(root.join(format!("dev/dri/renderD{}", gpu.render_minor)));
        let Some(reachable) = gpus.iter().find(|gpu| file(gpu).is_none()) else {
            return gpus.first().and_then(file).unwrap_or(Self::NoGpu);
        };
        let hidden = FILTERS.into_iter().find_map(|name| Some(Self::Hidden { name, value: variable(name)? }));
        hidden.unwrap_or_else(|| Self::UnknownToRocm(reachable.chip.clone()))
    }

    fn of_file(path: PathBuf) -> Option<Self> {
        let error = File::options().read(true).write(true).open(&path).err()?;
        Some(match error.kind() {
            io::ErrorKind::NotFound => Self::NoFile(path),
            io::ErrorKind::PermissionDenied => Self::Denied(path),
            _ => Self::Unusable { path, cause: error.to_string() },
        })
    }
}

impl Node {
    /// `None` for a CPU.
    fn read(folder: &Path) -> Option<Self> {
        let properties = fs::read_to_string(folder.join("properties")).ok()?;
        let number = |key| properties.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<u32>().ok());
        let version = number("gfx_target_version ").filter(|&version| version != 0)?;
        let chip = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        Some(Self { chip, render_minor: number("drm_render_minor ")? })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// A file system for a test to fill.
    struct Machine(tempfile::TempDir);

    impl Machine {
        fn new() -> Self {
            let root = tempfile::tempdir().unwrap();
            fs::set_permissions(&root, PermissionsExt::from_mode(0o755)).unwrap();
            Self(root)
        }

        fn write(&self, path: &str, text: &str, mode: u32) -> PathBuf {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
            path
        }

        fn add_node(&self, index: u32, version: u32) {
            let text = format!("simd_count 4\ngfx_target_version {version}\ndrm_render_minor {}\n", 127 + index);
            self.write(&format!("sys/devices/virtual/kfd/kfd/topology/nodes/{index}/properties"), &text, 0o644);
        }

        /// What an ordinary user is told, even if the tests run as root.
        fn absence(&self, settings: &[(&str, &str)]) -> Absence {
            const NOBODY: u32 = 65534;
            let variable = |name: &str| settings.iter().find(|setting| setting.0 == name).map(|(_, v)| v.to_string());
            // SAFETY: this changes only how this thread's files are checked, and only if it is root's.
            let user = unsafe { libc::setfsuid(NOBODY) };
            let absence = Absence::find(self.0.path(), variable);
            // SAFETY: as above.
            unsafe { libc::setfsuid(user.cast_unsigned()) };
            absence
        }
    }

    #[test]
    fn each_cause_is_found_once_those_before_it_are_mended() {
        let machine = Machine::new();
        assert_eq!(machine.absence(&[]), Absence::NoFile(machine.0.path().join("dev/kfd")));
        let driver = machine.write("dev/kfd", "", 0o444);
        assert_eq!(machine.absence(&[]), Absence::Denied(driver));

        machine.write("dev/kfd.new", "", 0o666);
        fs::rename(machine.0.path().join("dev/kfd.new"), machine.0.path().join("dev/kfd")).unwrap();
        machine.add_node(0, 0);
        assert_eq!(machine.absence(&[]), Absence::NoGpu);

        machine.add_node(1, 90012);
        assert_eq!(machine.absence(&[]), Absence::NoFile(machine.0.path().join("dev/dri/renderD128")));
        let render = machine.write("dev/dri/renderD128", "", 0o444);
        assert_eq!(machine.absence(&[]), Absence::Denied(render.clone()));

        fs::set_permissions(render, PermissionsExt::from_mode(0o666)).unwrap();
        let hidden = Absence::Hidden { name: "HIP_VISIBLE_DEVICES", value: "3".into() };
        assert_eq!(machine.absence(&[("HIP_VISIBLE_DEVICES", "3")]), hidden);
        assert_eq!(machine.absence(&[]), Absence::UnknownToRocm("gfx90c".into()));
    }
}
