//! cudarc's launches, streams and copies, with kernels from NVRTC, against results from the host.

use std::error::Error;
use std::sync::Arc;
use std::thread;

use cudarc::driver::{CudaContext, CudaModule, LaunchConfig, PushKernelArg};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const KERNELS: &str = r#"
extern "C" __global__ void multiply_add(float *y, const float *x, float factor, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = fmaf(factor, x[i], y[i]);
}

extern "C" __global__ void histogram(unsigned *counts, const unsigned char *bytes, unsigned count) {
    extern __shared__ unsigned bins[];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        atomicAdd(&bins[bytes[i]], 1);
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}
"#;

const COUNT: u32 = 100_003;
const BINS: u32 = 256;

/// cudarc orders the two streams with events of its own.
fn check_a_chain_across_streams(context: &Arc<CudaContext>, module: &Arc<CudaModule>) -> Result {
    let (function, streams) = (module.load_function("multiply_add")?, [context.new_stream()?, context.new_stream()?]);
    let x: Vec<f32> = (0..COUNT).map(|i| (i as f32).sin()).collect();
    let (on_device, mut y) = (streams[0].clone_htod(&x)?, streams[0].alloc_zeros::<f32>(x.len())?);
    let factors = [0.3f32, -1.7, 2.9, 0.01];
    for (factor, stream) in factors.iter().zip(streams.iter().cycle()) {
        let mut launch = stream.launch_builder(&function);
        launch.arg(&mut y).arg(&on_device).arg(factor).arg(&COUNT);
        // SAFETY: the arguments are those of the kernel, and both arrays have `COUNT` elements.
        unsafe { launch.launch(LaunchConfig::for_num_elems(COUNT)) }?;
    }
    let expected: Vec<_> = x.iter().map(|&x| factors.iter().fold(0.0, |y, factor| factor.mul_add(x, y))).collect();
    assert!(streams[0].clone_dtoh(&y)? == expected, "the chain's results are wrong");
    Ok(())
}

fn check_a_histogram(context: &Arc<CudaContext>, module: &Arc<CudaModule>, seed: u32) -> Result {
    let (function, stream) = (module.load_function("histogram")?, context.new_stream()?);
    let bytes: Vec<u8> = (0..COUNT).map(|i| (i.wrapping_mul(i).wrapping_mul(seed) >> 7) as u8).collect();
    let (on_device, mut counts) = (stream.clone_htod(&bytes)?, stream.alloc_zeros::<u32>(BINS as usize)?);
    let mut launch = stream.launch_builder(&function);
    launch.arg(&mut counts).arg(&on_device).arg(&COUNT);
    // SAFETY: the arguments are those of the kernel, and a block has a thread and a shared word for each bin.
    unsafe {
        launch.launch(LaunchConfig { grid_dim: (9, 1, 1), block_dim: (BINS, 1, 1), shared_mem_bytes: BINS * 4 })
    }?;

    let mut expected = [0; BINS as usize];
    bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    assert_eq!(stream.clone_dtoh(&counts)?, expected);
    Ok(())
}

fn main() -> Result {
    let context = &CudaContext::new(0)?;
    let module = &context.load_module(cudarc::nvrtc::compile_ptx(KERNELS)?)?;
    check_a_chain_across_streams(context, module)?;
    thread::scope(|scope| {
        let threads = [3, 5, 7].map(|seed| scope.spawn(move || check_a_histogram(context, module, seed)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("the histogram is right"))
    })
}
