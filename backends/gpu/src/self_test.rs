//! A short check that a GPU, its compiler and its runtime work together.

use std::thread;
use std::time::{Duration, Instant};

use cutover_core::backend::{Backend, Command, Inbox, Launch, MemoryKind, Rows};
use cutover_core::ir;

const THREADS: u32 = 64;
const PATIENCE: Duration = Duration::from_secs(10);

/// Two warps swap their threads' numbers through shared memory, and then each reverses its own with a shuffle.
const KERNEL: &str = r#"module params 8 shared 256 local 0 threads 64
function "cutover_self_test" {
entry:
  thread: b32 = tid.x
  mine: b32 = shl thread, 2
  store.shared [mine], thread
  barrier
  theirs: b32 = xor mine, 128
  swapped: b32 = load.shared [theirs]
  lane: b32 = laneid
  mirror: b32 = xor lane, 31
  reversed: b32 = shuffle -1, swapped, mirror
  out: b64 = load.param [0]
  offset: b64 = zext mine
  address: b64 = add out, offset
  store.global [address], reversed
  exit
}"#;

/// Compiles and runs one small kernel, and checks what it wrote. After a failure the backend is fit only to be dropped.
pub fn self_test(backend: &dyn Backend) -> Result<(), String> {
    run(backend).map_err(|cause| format!("{} failed its self-test: {cause}", backend.properties().name))
}

fn run(backend: &dyn Backend) -> Result<(), Box<dyn std::error::Error>> {
    let code = backend.compile(&ir::prepare(ir::text::parse(KERNEL)?, &ir::Options::default())?)?;
    let (bytes, block, inbox) = (4 * u64::from(THREADS), [THREADS, 1, 1], Inbox::default());
    let (out, stream) = (backend.allocate(bytes, MemoryKind::Device)?, backend.create_stream()?);
    let params = out.to_le_bytes().into();
    backend.specialise(code, block)?;
    let launch = Launch { code, grid: [1; 3], block, dynamic_shared_bytes: 0, cooperative: false, params };
    backend.submit(stream, Command::Launch(launch))?;
    backend.submit(stream, inbox.download(Rows::linear(out, bytes)).into())?;

    let deadline = Instant::now() + PATIENCE;
    while !backend.is_idle(stream) {
        if Instant::now() > deadline {
            return Err(format!("a kernel did not end within {PATIENCE:?}").into());
        }
        thread::sleep(Duration::from_micros(100));
    }
    backend.failure().map_or(Ok(()), Err)?;
    backend.fault(stream).map_or(Ok(()), Err)?;
    if !inbox.take().into_iter().eq((0..THREADS).rev().flat_map(u32::to_le_bytes)) {
        return Err("a kernel gave wrong results".into());
    }
    backend.destroy_stream(stream);
    backend.free(out);
    backend.release_code(code);
    Ok(())
}
