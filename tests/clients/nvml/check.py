"""nvidia-ml-py, whose structures are NVIDIA's own, sees the device that nvidia-smi shows."""

import subprocess

import pynvml

pynvml.nvmlInit()
assert pynvml.nvmlDeviceGetCount() == 1
device = pynvml.nvmlDeviceGetHandleByIndex(0)
memory = pynvml.nvmlDeviceGetMemoryInfo(device)
readings = {
    "name": pynvml.nvmlDeviceGetName(device),
    "uuid": pynvml.nvmlDeviceGetUUID(device),
    "pci.bus_id": pynvml.nvmlDeviceGetPciInfo(device).busId,
    "compute_cap": "{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(device)),
    "driver_version": pynvml.nvmlSystemGetDriverVersion(),
    "memory.total": f"{memory.total >> 20} MiB",
}
query = ["nvidia-smi", f"--query-gpu={','.join(readings)}", "--format=csv,noheader"]
shown = subprocess.check_output(query, text=True).strip()
assert shown == ", ".join(readings.values()), (shown, readings)
assert shown.startswith("Cutover")
assert 0 < memory.free < memory.total
assert pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2).total == memory.total

try:
    pynvml.nvmlDeviceGetUtilizationRates(device)
except pynvml.NVMLError_NotSupported:
    print(shown)
else:
    raise AssertionError("a reading that the device does not have")
pynvml.nvmlShutdown()
