//! Small clients of Level Zero that make mistakes, to show that `tests/emulate` catches them.

use std::ffi::c_void;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::ptr::{self, null_mut};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, thread};

use level_zero_sys::*;

const CHILD: &str = "CUTOVER_TEST_CHILD";
/// What new memory holds.
const JUNK: u32 = 0xa5a5_a5a5;
const FOR_EVER: u32 = u32::MAX;
const ALL_MEMORY: u32 = ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE | ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST;

/// Stores 7 at the address that it is given as a number.
const KERNEL: &str = r#"
OpCapability Addresses  OpCapability Kernel  OpCapability Int64
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %kernel "store"
%void = OpTypeVoid  %word = OpTypeInt 32 0  %long = OpTypeInt 64 0
%pointer = OpTypePointer CrossWorkgroup %word  %signature = OpTypeFunction %void %long
%seven = OpConstant %word 7
%kernel = OpFunction %void None %signature  %address = OpFunctionParameter %long
%entry = OpLabel  %out = OpConvertUToPtr %pointer %address  OpStore %out %seven
OpReturn  OpFunctionEnd
"#;

// SAFETY: `tests/emulate` has put Intel's loader in the way.
static LOADER: LazyLock<Loader> = LazyLock::new(|| unsafe { Loader::new("libze_loader.so.1") }.unwrap());

macro_rules! ze {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the driver is the emulated one, which checks what it is given.
        unsafe { LOADER.$function($($argument),*) }
    };
}

/// Calls a function whose last parameter takes what it makes.
macro_rules! make {
    ($function:ident($($argument:expr),*)) => {{
        let mut made = null_mut();
        assert_eq!(ze!($function($($argument,)* &mut made)), ZE_RESULT_SUCCESS);
        made
    }};
}

macro_rules! descriptor {
    ($type:ident, $stype:ident $(, $field:ident: $value:expr)*) => {
        &$type { stype: $stype, $($field: $value,)* ..Default::default() }
    };
}

/// Two lists, an event, and a word each of host and device memory. It gives them back when it is dropped.
struct Client {
    device: ze_device_handle_t,
    context: ze_context_handle_t,
    lists: [ze_command_list_handle_t; 2],
    pool: ze_event_pool_handle_t,
    event: ze_event_handle_t,
    on_host: *mut c_void,
    on_device: *mut c_void,
}

impl Client {
    fn new() -> Self {
        assert_eq!(ze!(zeInit(0)), ZE_RESULT_SUCCESS);
        let driver = make!(zeDriverGet(&mut 1));
        let device = make!(zeDeviceGet(driver, &mut 1));
        let context = make!(zeContextCreate(driver, descriptor!(ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC)));
        let queue = descriptor!(ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: 1, flags: ZE_COMMAND_QUEUE_FLAG_IN_ORDER, mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        let pool = descriptor!(ze_event_pool_desc_t, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE, count: 1);
        let pool = make!(zeEventPoolCreate(context, pool, 0, null_mut()));
        let event = descriptor!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC, signal: ZE_EVENT_SCOPE_FLAG_HOST);
        let on_host = descriptor!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        let on_device = descriptor!(ze_device_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
        Self {
            lists: [(); 2].map(|()| make!(zeCommandListCreateImmediate(context, device, queue))),
            event: make!(zeEventCreate(pool, event)),
            on_host: make!(zeMemAllocHost(context, on_host, 4, 4)),
            on_device: make!(zeMemAllocDevice(context, on_device, 4, 4, device)),
            device,
            context,
            pool,
        }
    }

    /// Queues a store of 7 on the first list, which then signals the event.
    fn fill(&self, word: *mut c_void) {
        let seven = ptr::from_ref(&7u32).cast();
        ze!(zeCommandListAppendMemoryFill(self.lists[0], word, seven, 4, 4, self.event, 0, null_mut()));
    }

    /// Copies the device's word to the host on the second list, and waits for that.
    fn download(&self) -> u32 {
        let Self { lists: [_, list], on_host, on_device, .. } = *self;
        let word = &ze_copy_region_t { width: 4, height: 1, depth: 1, ..Default::default() };
        ze!(zeCommandListAppendMemoryCopyRegion(
            list,
            on_host,
            word,
            4,
            0,
            on_device,
            word,
            4,
            0,
            null_mut(),
            0,
            null_mut()
        ));
        ze!(zeCommandListHostSynchronize(list, u64::MAX));
        read(on_host)
    }

    /// Runs [`KERNEL`] on the second list.
    fn launch(&self, word: *mut c_void, indirect_access: u32) -> ze_result_t {
        let spirv = assemble(KERNEL);
        let description = descriptor!(ze_module_desc_t, ZE_STRUCTURE_TYPE_MODULE_DESC,
            inputSize: spirv.len(), pInputModule: spirv.as_ptr());
        let (mut module, list) = (null_mut(), self.lists[1]);
        ze!(zeModuleCreate(self.context, self.device, description, &mut module, null_mut()));
        let kernel = descriptor!(ze_kernel_desc_t, ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: c"store".as_ptr());
        let kernel = make!(zeKernelCreate(module, kernel));
        ze!(zeKernelSetIndirectAccess(kernel, indirect_access));
        ze!(zeKernelSetGroupSize(kernel, 1, 1, 1));
        ze!(zeKernelSetArgumentValue(kernel, 0, 8, ptr::from_ref(&word).cast()));
        let one = ze_group_count_t { groupCountX: 1, groupCountY: 1, groupCountZ: 1 };
        ze!(zeCommandListAppendLaunchKernel(list, kernel, &one, null_mut(), 0, null_mut()));
        let result = ze!(zeCommandListHostSynchronize(list, u64::MAX));
        ze!(zeKernelDestroy(kernel));
        ze!(zeModuleDestroy(module));
        result
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for list in self.lists {
            ze!(zeCommandListHostSynchronize(list, u64::MAX));
            ze!(zeCommandListDestroy(list));
        }
        ze!(zeEventDestroy(self.event));
        ze!(zeEventPoolDestroy(self.pool));
        ze!(zeMemFree(self.context, self.on_host));
        ze!(zeMemFree(self.context, self.on_device));
        ze!(zeContextDestroy(self.context));
    }
}

fn read(word: *mut c_void) -> u32 {
    // SAFETY: it is a word of the client's. One control reads the device's, and is meant to crash.
    unsafe { word.cast::<u32>().read_volatile() }
}

fn assemble(text: &str) -> Vec<u8> {
    let tools = PathBuf::from(env::var_os("ZEL_LIBRARY_PATH").unwrap()).join("../bin");
    let mut assembler = Command::new(tools.join("spirv-as"));
    assembler.args(["--target-env", "spv1.2", "-o", "-", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let assembler = assembler.spawn().unwrap();
    assembler.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    assembler.wait_with_output().unwrap().stdout
}

/// Runs this test again under `tests/emulate`, where it is `body`. If there are `findings`, the run must
/// fail and print each of them.
fn emulate(patience_ms: u32, findings: &[&str], body: impl FnOnce(Client)) {
    if env::var_os(CHILD).is_some() {
        return body(Client::new());
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../emulate"))
        .args(["level-zero", "--bare", "--"])
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact", "--nocapture", thread::current().name().unwrap()])
        .env(CHILD, "1")
        .env("CUTOVER_ZE_PATIENCE_MS", patience_ms.to_string())
        .output()
        .unwrap();
    let printed = format!("{}\n{}", output.status, String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    assert!(printed.contains("running 1 test") && findings.iter().all(|text| printed.contains(text)), "{printed}");
    assert_eq!(output.status.success(), findings.is_empty(), "{printed}");
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_missing_wait_on_the_host_reads_stale_data() {
    emulate(FOR_EVER, &[], |client| {
        client.fill(client.on_host);
        assert_eq!(ze!(zeEventHostSynchronize(client.event, 0)), ZE_RESULT_NOT_READY);
        thread::sleep(Duration::from_millis(50));
        assert_eq!(read(client.on_host), JUNK);
        assert_eq!(ze!(zeEventHostSynchronize(client.event, u64::MAX)), ZE_RESULT_SUCCESS);
        assert_eq!(read(client.on_host), 7);
    });
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_missing_wait_between_lists_reads_stale_data() {
    emulate(FOR_EVER, &[], |mut client| {
        client.fill(client.on_device);
        assert_eq!(client.download(), JUNK);
        ze!(zeCommandListAppendWaitOnEvents(client.lists[1], 1, &mut client.event));
        assert_eq!(client.download(), 7);
    });
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn polling_demands_work() {
    emulate(FOR_EVER, &[], |client| {
        client.fill(client.on_host);
        while ze!(zeEventHostSynchronize(client.event, 0)) == ZE_RESULT_NOT_READY {}
        assert_eq!(read(client.on_host), 7);
    });
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn work_that_nothing_demands_starts_in_the_end() {
    emulate(20, &[], |client| {
        client.fill(client.on_host);
        while read(client.on_host) != 7 {
            thread::yield_now();
        }
    });
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_wild_access_loses_the_device() {
    emulate(FOR_EVER, &[], |client| {
        assert_eq!((client.launch(client.on_device, ALL_MEMORY), client.download()), (ZE_RESULT_SUCCESS, 7));
        assert_eq!(client.launch(client.on_device.wrapping_byte_add(4096), ALL_MEMORY), ZE_RESULT_ERROR_DEVICE_LOST);
    });
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn the_host_cannot_read_device_memory() {
    emulate(FOR_EVER, &["exit status: 139"], |client| {
        client.download();
        read(client.on_device);
    });
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_parameter_that_only_the_validation_layer_checks_fails_the_run() {
    emulate(FOR_EVER, &["test result: ok", "ZE_RESULT_ERROR_INVALID_ARGUMENT) in zeMemAllocHost"], |client| {
        let mistyped = descriptor!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC);
        ze!(zeMemAllocHost(client.context, mistyped, 4, 4, &mut null_mut()));
    });
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn a_leak_fails_the_run() {
    emulate(FOR_EVER, &["test result: ok", "zeCommandListDestroy = 0     ---> LEAK = 2"], std::mem::forget);
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn what_hardware_may_not_survive_fails_the_run() {
    let findings = [
        "test result: ok",
        "Device memory is not resident",
        "memory is freed before a command that uses it",
        "an event is reset or destroyed before a command that uses it",
        "an event is signalled again with no reset",
        "a list is destroyed before its commands",
        "a small copy would hold up the host",
        "a command overruns an allocation",
        "a handle is not that of a live kernel",
    ];
    emulate(FOR_EVER, &findings, |client| {
        let Client { lists: [list, _], on_host, on_device, .. } = client;
        client.launch(on_device, ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST);
        client.fill(on_device);
        ze!(zeMemFree(client.context, on_device));
        ze!(zeEventHostReset(client.event));
        client.fill(on_device);
        ze!(zeCommandListDestroy(list));
        for bytes in [4, 129] {
            ze!(zeCommandListAppendMemoryCopy(list, on_host, on_device, bytes, null_mut(), 0, null_mut()));
        }
        ze!(zeKernelDestroy(list.cast()));
    });
}
