//! The functions that a driver supplies. They are PTX of our own, linked like any other unit.

use super::{Hidden, Symbol};
use crate::{heap, messages};

/// Each unit's text, and the functions that it defines weakly.
pub const UNITS: [(&str, &[&str]); 3] = [
    (messages::DEVICE_LIBRARY, &["vprintf", "__assertfail"]),
    (heap::DEVICE_LIBRARY, &["malloc", "free", "__cuda_syscall_aligned_malloc"]),
    (
        include_str!("grid_group.ptx"),
        &["cudaCGGetIntrinsicHandle", "cudaCGSynchronize", "cudaCGSynchronizeGrid", "cudaCGGetSize", "cudaCGGetRank"],
    ),
];

/// What a name stands for that those units leave to the compiler.
pub fn hook(name: &str) -> Option<Symbol> {
    Some(match name {
        "__cutover_messages" => Symbol::Hidden(Hidden::Messages),
        "__cutover_message_bytes" => Symbol::Hidden(Hidden::MessageBytes),
        "__cutover_heap" => Symbol::Hidden(Hidden::Heap),
        "__cutover_heap_granules" => Symbol::Hidden(Hidden::HeapGranules),
        "__cutover_trap_assertion" => Symbol::TrapAssertion,
        _ => return None,
    })
}

/// Whether a function of CUDA's device runtime is a step in launching a kernel from the device.
pub fn launches_from_device(name: &str) -> bool {
    let action = name.strip_prefix("__cudaCDP2").or_else(|| name.strip_prefix("cuda")).unwrap_or_default();
    let step = action.trim_end_matches("_ptsz").trim_end_matches("V2");
    matches!(step, "GetParameterBuffer" | "LaunchDevice" | "GraphLaunch")
}

#[cfg(test)]
mod tests {
    use super::launches_from_device;

    #[test]
    fn only_the_runtimes_own_names_launch_from_the_device() {
        let names = ["cudaLaunchDevice", "__cudaCDP2LaunchDeviceV2_ptsz", "cudaLaunchDeviceWork", "LaunchDevice"];
        assert_eq!(names.map(launches_from_device), [true, true, false, false]);
    }
}
