//! `nvidia-smi`.

use std::process::Command;

use crate::{User, assert_contains, fails, succeeds};

const UUIDS: [&str; 2] = ["GPU-4375746f-7665-7220-4750-552000000000", "GPU-4375746e-7665-7220-4750-552000000000"];

/// On two devices, of which CUDA is shown none.
fn smi(user: &User, arguments: &str) -> Command {
    let mut command = user.cutover(&["run", "--backend", "interp", "--", "nvidia-smi"]);
    command.args(arguments.split_whitespace()).env("CUTOVER_DEVICES", "2").env("CUDA_VISIBLE_DEVICES", "");
    command
}

#[test]
fn the_summary_and_the_list_name_every_device() {
    let user = User::new();
    let summary = succeeds(smi(&user, "").env("CUTOVER_DRIVER_VERSION", "12090"));
    assert_contains(&summary, &["Driver Version: 525.255", "CUDA Version: 12.9", "  1  Cutover interpreter"]);
    let lines = [0, 1].map(|index| format!("GPU {index}: Cutover interpreter (UUID: {})\n", UUIDS[index]));
    assert_eq!(succeeds(&mut smi(&user, "-L")), lines.concat());
}

#[test]
fn scripts_can_pick_values_out_of_the_reports() {
    let user = User::new();
    let output = |script| succeeds(user.script(script).env("CUTOVER_BACKEND", "interp").env("CUTOVER_DEVICES", "2"));
    let picked = |script: &'static str| output(script).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(picked("nvidia-smi --version | grep -e DRIVER -e CUDA | cut -d: -f2"), "580.255 13.5");
    assert_eq!(picked("nvidia-smi -q -i 1 | grep -e Attached -e UUID | cut -d: -f2"), format!("2 {}", UUIDS[1]));
    assert_eq!(picked("nvidia-smi -q -d Memory | grep -A4 '^GPU' | grep -c 'Free.*[1-9][0-9]* MiB'"), "2");
    assert_eq!(
        picked("nvidia-smi -q | grep Total | cut -d: -f2"),
        picked("nvidia-smi --query-gpu=memory.total --format='csv, noheader'")
    );
    assert_eq!(picked("nvidia-smi --help-query-gpu | grep compute_cap"), "\"compute_cap\"");
}

#[test]
fn a_query_has_a_header_and_units_unless_they_are_turned_off() {
    let user = User::new();
    let query = |format: &str| {
        let fields = "gpu_name,compute_cap,count,power.draw,memory.total";
        succeeds(&mut smi(&user, &format!("-i 0 --query-gpu={fields} --format={format}")))
    };
    let bare = query("csv,noheader,nounits");
    let (fixed, total) = bare.trim_end().rsplit_once(", ").unwrap();
    assert_eq!(fixed, "Cutover interpreter, 8.6, 2, [N/A]");
    assert!(total.parse::<u64>().unwrap() > 0);
    let header = "name, compute_cap, count, power.draw [W], memory.total [MiB]";
    assert_eq!(query("csv"), format!("{header}\n{fixed}, {total} MiB\n"));
}

#[test]
fn a_device_is_chosen_by_index_uuid_or_bus_id() {
    let user = User::new();
    for id in ["1", UUIDS[1], "00000000:02:00.0", "0000:02:00.0"] {
        let chosen =
            succeeds(&mut smi(&user, &format!("--id={id} --query-gpu=index,pci.bus_id --format=csv,noheader")));
        assert_eq!(chosen, "1, 00000000:02:00.0\n");
    }
}

#[test]
fn what_is_not_known_is_refused_by_name() {
    let user = User::new();
    fails(&mut smi(&user, "--query-gpu=name,colour --format=csv"), 2, &["'colour'", "memory.total"]);
    fails(&mut smi(&user, "--query-gpu=name --format=xml"), 2, &["'xml'"]);
    fails(&mut smi(&user, "-q -d POWER"), 2, &["'POWER'"]);
    fails(&mut smi(&user, "--gpu-reset"), 2, &["--gpu-reset"]);
    fails(&mut smi(&user, "-i 0,2"), 6, &["\"2\""]);
    fails(smi(&user, "-L").env("CUTOVER_COMPUTE_CAPABILITY", "new"), 9, &["CUTOVER_COMPUTE_CAPABILITY"]);
}
