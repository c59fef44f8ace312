//! The rest of the symbols of CUDA 12.9 and 13.2. They exist so that every program links and loads.

use cutover_core::driver::Error;

use super::{Export, Topic};
use crate::process;
use crate::status::Status;
use crate::trace::{self, Trace};

/// Exports functions that refuse, under what they are for. They read no argument, so one signature serves for all.
macro_rules! unsupported {
    ($($topic:literal { $($symbol:ident[$version:literal])* })*) => {
        $($(
            #[unsafe(no_mangle)]
            extern "C" fn $symbol() -> Status {
                refuse(stringify!($symbol))
            }
        )*)*

        pub(super) const TOPICS: &[Topic] =
            &[$(($topic, &[&[$(Export::new(stringify!($symbol), $version, false, || $symbol as *const ()),)*]]),)*];
    };
}

#[inline(never)]
fn refuse(symbol: &'static str) -> Status {
    let trace = trace::is_on().then(Trace::begin);
    let status = process::status(symbol, || Err(Error::NotSupported(symbol)));
    if let Some(trace) = trace {
        trace.finish(symbol, &[], status);
    }
    status
}

unsupported! {
    "The forms before CUDA 3.2, with 32-bit addresses" {
        cuArray3DCreate[2000] cuArray3DGetDescriptor[2000] cuArrayCreate[2000] cuArrayGetDescriptor[2000]
        cuCtxCreate[2000] cuDeviceTotalMem[2000] cuMemAlloc[2000] cuMemAllocHost[2000] cuMemAllocPitch[2000]
        cuMemFree[2000] cuMemGetAddressRange[2000] cuMemGetInfo[2000] cuMemHostGetDevicePointer[2020] cuMemcpy2D[2000]
        cuMemcpy2DAsync[2000] cuMemcpy2DUnaligned[2000] cuMemcpy3D[2000] cuMemcpy3DAsync[2000] cuMemcpyAtoA[2000]
        cuMemcpyAtoD[2000] cuMemcpyAtoH[2000] cuMemcpyAtoHAsync[2000] cuMemcpyDtoA[2000] cuMemcpyDtoD[2000]
        cuMemcpyDtoDAsync[3000] cuMemcpyDtoH[2000] cuMemcpyDtoHAsync[2000] cuMemcpyHtoA[2000] cuMemcpyHtoAAsync[2000]
        cuMemcpyHtoD[2000] cuMemcpyHtoDAsync[2000] cuMemsetD16[2000] cuMemsetD2D16[2000] cuMemsetD2D32[2000]
        cuMemsetD2D8[2000] cuMemsetD32[2000] cuMemsetD8[2000] cuModuleGetGlobal[2000] cuTexRefGetAddress[2000]
        cuTexRefSetAddress[2000] cuTexRefSetAddress2D[2020]
    }

    "Graphics interop" {
        cuDeviceGetLuid[10000] cuEGLStreamConsumerAcquireFrame[7000] cuEGLStreamConsumerConnect[7000]
        cuEGLStreamConsumerConnectWithFlags[8000] cuEGLStreamConsumerDisconnect[7000]
        cuEGLStreamConsumerReleaseFrame[7000] cuEGLStreamProducerConnect[7000] cuEGLStreamProducerDisconnect[7000]
        cuEGLStreamProducerPresentFrame[7000] cuEGLStreamProducerReturnFrame[7000] cuGLCtxCreate[2000]
        cuGLCtxCreate_v2[3020] cuGLGetDevices[4010] cuGLGetDevices_v2[6050] cuGLInit[2000] cuGLMapBufferObject[2000]
        cuGLMapBufferObjectAsync[2030] cuGLMapBufferObjectAsync_v2[3020] cuGLMapBufferObjectAsync_v2_ptsz[7000]
        cuGLMapBufferObject_v2[3020] cuGLMapBufferObject_v2_ptds[7000] cuGLRegisterBufferObject[2000]
        cuGLSetBufferObjectMapFlags[2030] cuGLUnmapBufferObject[2000] cuGLUnmapBufferObjectAsync[2030]
        cuGLUnregisterBufferObject[2000] cuGraphicsEGLRegisterImage[7000] cuGraphicsGLRegisterBuffer[3000]
        cuGraphicsGLRegisterImage[3000] cuGraphicsMapResources[3000] cuGraphicsMapResources_ptsz[7000]
        cuGraphicsResourceGetMappedEglFrame[7000] cuGraphicsResourceGetMappedMipmappedArray[5000]
        cuGraphicsResourceGetMappedPointer[3000] cuGraphicsResourceGetMappedPointer_v2[3020]
        cuGraphicsResourceSetMapFlags[3000] cuGraphicsResourceSetMapFlags_v2[6050]
        cuGraphicsSubResourceGetMappedArray[3000] cuGraphicsUnmapResources[3000] cuGraphicsUnmapResources_ptsz[7000]
        cuGraphicsUnregisterResource[3000] cuGraphicsVDPAURegisterOutputSurface[3010]
        cuGraphicsVDPAURegisterVideoSurface[3010] cuStreamBeginCaptureToCig[13010] cuStreamBeginCaptureToCig_ptsz[13010]
        cuStreamEndCaptureToCig[13010] cuStreamEndCaptureToCig_ptsz[13010] cuVDPAUCtxCreate[3010]
        cuVDPAUCtxCreate_v2[3020] cuVDPAUGetDevice[3010]
    }

    "External memory and semaphores" {
        cuDestroyExternalMemory[10000] cuDestroyExternalSemaphore[10000] cuDeviceGetNvSciSyncAttributes[10020]
        cuExternalMemoryGetMappedBuffer[10000] cuExternalMemoryGetMappedMipmappedArray[10000]
        cuFlushGPUDirectRDMAWrites[11030] cuGraphAddExternalSemaphoresSignalNode[11020]
        cuGraphAddExternalSemaphoresWaitNode[11020] cuGraphExecExternalSemaphoresSignalNodeSetParams[11020]
        cuGraphExecExternalSemaphoresWaitNodeSetParams[11020] cuGraphExternalSemaphoresSignalNodeGetParams[11020]
        cuGraphExternalSemaphoresSignalNodeSetParams[11020] cuGraphExternalSemaphoresWaitNodeGetParams[11020]
        cuGraphExternalSemaphoresWaitNodeSetParams[11020] cuImportExternalMemory[10000] cuImportExternalSemaphore[10000]
        cuSignalExternalSemaphoresAsync[10000] cuSignalExternalSemaphoresAsync_ptsz[10000]
        cuWaitExternalSemaphoresAsync[10000] cuWaitExternalSemaphoresAsync_ptsz[10000]
    }

    "Sharing between processes" {
        cuIpcCloseMemHandle[4010] cuIpcGetEventHandle[4010] cuIpcGetMemHandle[4010] cuIpcOpenEventHandle[4010]
        cuIpcOpenMemHandle[4010] cuIpcOpenMemHandle_v2[11000] cuMemExportToShareableHandle[10020]
        cuMemGetHandleForAddressRange[11070] cuMemImportFromShareableHandle[10020] cuMemPoolExportPointer[11020]
        cuMemPoolExportToShareableHandle[11020] cuMemPoolImportFromShareableHandle[11020] cuMemPoolImportPointer[11020]
    }

    "Multicast" {
        cuMulticastAddDevice[12010] cuMulticastBindAddr[12010] cuMulticastBindAddr_v2[13010] cuMulticastBindMem[12010]
        cuMulticastBindMem_v2[13010] cuMulticastCreate[12010] cuMulticastGetGranularity[12010] cuMulticastUnbind[12010]
    }

    "Green contexts and parts of a device" {
        cuCtxFromGreenCtx[12040] cuCtxGetDevResource[12040] cuCtxGetExecAffinity[11040] cuDevResourceGenerateDesc[12040]
        cuDevSmResourceSplit[13010] cuDevSmResourceSplitByCount[12040] cuDeviceGetDevResource[12040]
        cuGreenCtxCreate[12040] cuGreenCtxDestroy[12040] cuGreenCtxGetDevResource[12040] cuGreenCtxGetId[12090]
        cuGreenCtxRecordEvent[12040] cuGreenCtxStreamCreate[12050] cuGreenCtxWaitEvent[12040]
        cuStreamGetDevResource[13010] cuStreamGetDevResource_ptsz[13010]
    }

    "Sparse, deferred and planar arrays" {
        cuArrayGetMemoryRequirements[11060] cuArrayGetPlane[11020] cuArrayGetSparseProperties[11010]
        cuMemMapArrayAsync[11010] cuMemMapArrayAsync_ptsz[11010] cuMipmappedArrayGetMemoryRequirements[11060]
        cuMipmappedArrayGetSparseProperties[11010]
    }

    "Features of later devices" {
        cuLibraryGetUnifiedFunction[12000] cuMemBatchDecompressAsync[12060] cuMemBatchDecompressAsync_ptsz[12060]
        cuTensorMapEncodeIm2col[12000] cuTensorMapEncodeIm2colWide[12080] cuTensorMapEncodeTiled[12000]
        cuTensorMapReplaceAddress[12000]
    }

    "Conditional graph nodes" {
        cuGraphConditionalHandleCreate[12030]
    }

    "Cooperative launches across devices" {
        cuLaunchCooperativeKernelMultiDevice[9000]
    }

    "NVIDIA's debugger, profiler, core dumps, checkpoints and notifications" {
        cuCheckpointProcessCheckpoint[12080] cuCheckpointProcessGetRestoreThreadId[12080]
        cuCheckpointProcessGetState[12080] cuCheckpointProcessLock[12080] cuCheckpointProcessRestore[12080]
        cuCheckpointProcessUnlock[12080] cuCoredumpDeregisterCompleteCallback[13020]
        cuCoredumpDeregisterStartCallback[13020] cuCoredumpGetAttribute[12010] cuCoredumpGetAttributeGlobal[12010]
        cuCoredumpRegisterCompleteCallback[13020] cuCoredumpRegisterStartCallback[13020] cuCoredumpSetAttribute[12010]
        cuCoredumpSetAttributeGlobal[12010] cuDeviceRegisterAsyncNotification[12040]
        cuDeviceUnregisterAsyncNotification[12040] cuDriverGetGpuCodeIsaVersion[0] cuProfilerInitialize[4000]
        cudbgApiAttach[0] cudbgApiDetach[0] cudbgApiInit[0] cudbgGetAPI[0] cudbgGetAPIVersion[0] cudbgMain[0]
        cudbgPreInit[0] cudbgReportAttachProcedureFinished[0] cudbgReportDriverApiError[0]
        cudbgReportDriverInternalError[0]
    }
}
