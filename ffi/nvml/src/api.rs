//! The C functions.
//!
//! The pointer types here have a private field, so a value can only come from a C caller, who
//! promises that it is null or valid for the call. That makes their methods safe.

use std::ffi::{CStr, c_char};
use std::ptr;

use crate::gpu::{Gpu, Memory, padded};
use crate::session;
use crate::status::{Result, Status};

/// Exports each body under all of its names.
macro_rules! api {
    ($(fn $($name:ident)|+: $arguments:tt $body:block)+) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name $arguments -> Status {
            status(|| $body)
        }
    )+)+};
}

/// `NVML_COMPUTEMODE_DEFAULT`: any number of processes may use the device.
const SHARED_BY_ALL: u32 = 0;
/// `nvmlMemory_v2`: the structure's size, with its version in the top byte.
const MEMORY_V2: u32 = size_of::<MemoryV2>() as u32 | 2 << 24;

api! {
    fn nvmlInit | nvmlInit_v2: () {
        session::open()
    }

    // The flags allow a start with no device, and one always exists.
    fn nvmlInitWithFlags: (_flags: u32) {
        session::open()
    }

    fn nvmlShutdown: () {
        session::close()
    }

    fn nvmlSystemGetDriverVersion: (version: Out<u8>, capacity: u32) {
        version.set_text(capacity, session::gpus()?[0].driver_version())
    }

    fn nvmlSystemGetNVMLVersion: (version: Out<u8>, capacity: u32) {
        let gpu = any_gpu()?;
        version.set_text(capacity, &format!("{}.{}", gpu.cuda_version / 1000, gpu.driver_version()))
    }

    fn nvmlSystemGetCudaDriverVersion | nvmlSystemGetCudaDriverVersion_v2: (version: Out<u32>) {
        version.set(any_gpu()?.cuda_version)
    }

    fn nvmlDeviceGetCount | nvmlDeviceGetCount_v2: (count: Out<u32>) {
        count.set(session::gpus()?.len() as u32)
    }

    fn nvmlDeviceGetHandleByIndex | nvmlDeviceGetHandleByIndex_v2: (index: u32, device: Out<Device>) {
        device.set(Device::find(|gpu| gpu.index == index)?.ok_or(Status::INVALID_ARGUMENT)?)
    }

    fn nvmlDeviceGetHandleByUUID: (uuid: Text, device: Out<Device>) {
        let uuid = uuid.get()?;
        device.set(Device::find(|gpu| gpu.uuid().eq_ignore_ascii_case(&uuid))?.ok_or(Status::NOT_FOUND)?)
    }

    fn nvmlDeviceGetHandleByPciBusId | nvmlDeviceGetHandleByPciBusId_v2: (id: Text, device: Out<Device>) {
        let id = id.get()?;
        device.set(Device::find(|gpu| gpu.has_bus_id(&id))?.ok_or(Status::NOT_FOUND)?)
    }

    fn nvmlDeviceGetIndex: (device: Device, index: Out<u32>) {
        index.set(device.gpu()?.index)
    }

    fn nvmlDeviceGetName: (device: Device, name: Out<u8>, capacity: u32) {
        name.set_text(capacity, &device.gpu()?.name())
    }

    fn nvmlDeviceGetUUID: (device: Device, uuid: Out<u8>, capacity: u32) {
        uuid.set_text(capacity, &device.gpu()?.uuid())
    }

    fn nvmlDeviceGetPciInfo_v3: (device: Device, pci: Out<PciInfo>) {
        let gpu = device.gpu()?;
        let id = gpu.bus_id();
        pci.set(PciInfo { short_bus_id: padded(&id[4..]), place: gpu.pci, product: [0; 2], bus_id: padded(&id) })
    }

    fn nvmlDeviceGetMemoryInfo: (device: Device, memory: Out<Memory>) {
        memory.set(device.gpu()?.memory().ok_or(Status::NOT_SUPPORTED)?)
    }

    fn nvmlDeviceGetMemoryInfo_v2: (device: Device, memory: Out<MemoryV2>) {
        let Memory { total, free, used } = device.gpu()?.memory().ok_or(Status::NOT_SUPPORTED)?;
        // SAFETY: every version of the structure starts with its number, which the caller sets.
        if unsafe { memory.pointer()?.cast::<u32>().read() } != MEMORY_V2 {
            return Err(Status::ARGUMENT_VERSION_MISMATCH);
        }
        memory.set(MemoryV2 { version: MEMORY_V2, total, reserved: 0, free, used })
    }

    fn nvmlDeviceGetCudaComputeCapability: (device: Device, major: Out<u32>, minor: Out<u32>) {
        let capability = device.gpu()?.compute_capability;
        minor.pointer()?;
        major.set(capability / 10)?;
        minor.set(capability % 10)
    }

    fn nvmlDeviceGetComputeMode: (device: Device, mode: Out<u32>) {
        device.gpu()?;
        mode.set(SHARED_BY_ALL)
    }

    // What monitors commonly ask. They expect this answer from some devices, but not a missing function.
    fn nvmlDeviceGetArchitecture | nvmlDeviceGetBAR1MemoryInfo | nvmlDeviceGetBoardId | nvmlDeviceGetBrand
        | nvmlDeviceGetClock | nvmlDeviceGetClockInfo | nvmlDeviceGetComputeRunningProcesses
        | nvmlDeviceGetComputeRunningProcesses_v2 | nvmlDeviceGetComputeRunningProcesses_v3 | nvmlDeviceGetCpuAffinity
        | nvmlDeviceGetCurrPcieLinkGeneration | nvmlDeviceGetCurrPcieLinkWidth | nvmlDeviceGetDecoderUtilization
        | nvmlDeviceGetDisplayActive | nvmlDeviceGetDisplayMode | nvmlDeviceGetEccMode
        | nvmlDeviceGetEncoderUtilization | nvmlDeviceGetEnforcedPowerLimit | nvmlDeviceGetFanSpeed
        | nvmlDeviceGetFanSpeed_v2 | nvmlDeviceGetFieldValues | nvmlDeviceGetGraphicsRunningProcesses
        | nvmlDeviceGetGraphicsRunningProcesses_v2 | nvmlDeviceGetGraphicsRunningProcesses_v3
        | nvmlDeviceGetMaxClockInfo | nvmlDeviceGetMaxPcieLinkGeneration | nvmlDeviceGetMaxPcieLinkWidth
        | nvmlDeviceGetMemoryBusWidth | nvmlDeviceGetMigMode | nvmlDeviceGetMinorNumber | nvmlDeviceGetNumGpuCores
        | nvmlDeviceGetNvLinkState | nvmlDeviceGetP2PStatus | nvmlDeviceGetPcieThroughput
        | nvmlDeviceGetPerformanceState | nvmlDeviceGetPersistenceMode | nvmlDeviceGetPowerManagementLimit
        | nvmlDeviceGetPowerState | nvmlDeviceGetPowerUsage | nvmlDeviceGetProcessUtilization | nvmlDeviceGetSerial
        | nvmlDeviceGetTemperature | nvmlDeviceGetTemperatureThreshold | nvmlDeviceGetTemperatureV
        | nvmlDeviceGetTotalEccErrors | nvmlDeviceGetTotalEnergyConsumption | nvmlDeviceGetUtilizationRates
        | nvmlDeviceGetVbiosVersion: (device: Device)
    {
        device.gpu().and(Err(Status::NOT_SUPPORTED))
    }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(status: Status) -> *const c_char {
    status.text().as_ptr()
}

fn status(body: impl FnOnce() -> Result<()>) -> Status {
    body().err().unwrap_or(Status::SUCCESS)
}

/// For the versions that may be asked for before `nvmlInit`.
fn any_gpu() -> Result<Gpu> {
    Ok(session::gpus().or_else(|_| session::survey())?[0])
}

/// `nvmlPciInfo_t`.
#[repr(C)]
struct PciInfo {
    short_bus_id: [u8; 16],
    place: [u32; 3],
    /// The identifiers of the product and its subsystem, which our devices do not have.
    product: [u32; 2],
    bus_id: [u8; 32],
}

/// `nvmlMemory_v2_t`.
#[repr(C)]
struct MemoryV2 {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

/// `nvmlDevice_t`: one more than the index, so never null.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Device(usize);

impl Device {
    fn find(wanted: impl Fn(&Gpu) -> bool) -> Result<Option<Self>> {
        Ok(session::gpus()?.iter().position(wanted).map(|index| Self(index + 1)))
    }

    fn gpu(self) -> Result<Gpu> {
        session::gpus()?.get(self.0.wrapping_sub(1)).copied().ok_or(Status::INVALID_ARGUMENT)
    }
}

/// Where the caller wants a result.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    fn pointer(&self) -> Result<*mut T> {
        if self.0.is_null() { Err(Status::INVALID_ARGUMENT) } else { Ok(self.0) }
    }

    fn set(self, value: T) -> Result<()> {
        // SAFETY: the caller's pointer is not null, so it is writable.
        self.pointer().map(|pointer| unsafe { pointer.write(value) })
    }
}

impl Out<u8> {
    /// `capacity` is the size that the caller gave for this buffer.
    fn set_text(self, capacity: u32, text: &str) -> Result<()> {
        let buffer = self.pointer()?;
        if text.len() >= capacity as usize {
            return Err(Status::INSUFFICIENT_SIZE);
        }
        // SAFETY: the text and its NUL fit, and the text is ours, so it is not in the buffer.
        unsafe {
            ptr::copy_nonoverlapping(text.as_ptr(), buffer, text.len());
            buffer.add(text.len()).write(0);
        }
        Ok(())
    }
}

/// A string that ends with NUL.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> Result<String> {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller's pointer is not null, so it starts a string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into())
    }
}
