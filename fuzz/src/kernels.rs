//! A generated kernel gives the same bytes on `interp` as on `cpu`.

use std::sync::{Arc, LazyLock, Mutex};

use cutover_embed::backend::Cpu;
use cutover_embed::{Driver, Limits, Result, Shape, StdHost};
use cutover_generator::{Case, generate_scripted};

/// Takes the generator's decisions.
pub fn check(bytes: &[u8]) {
    static NATIVE: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
        let mut limits = Limits::default();
        limits.steps = None;
        // SAFETY: generated kernels stay inside their buffers, as the interpreter has shown before each runs here.
        let cpu = unsafe { Cpu::new(Arc::new(StdHost), limits.memory_bytes) }.unwrap();
        Driver::new(Arc::new(cpu), Arc::new(StdHost), limits).unwrap().into()
    });
    let case = generate_scripted(bytes);
    let describe =
        || format!("{}// grid {:?}, block {:?}, scalars {:?}", case.ptx, case.grid, case.block, case.scalars);
    let run = |driver: &mut Driver| run(driver, &case).unwrap_or_else(|error| panic!("{}\n{error}", describe()));
    let expected = run(&mut Driver::isolated(Arc::new(StdHost), Limits::default()).unwrap());
    assert!(run(&mut NATIVE.lock().unwrap()) == expected, "{}\nthe outputs differ", describe());
}

fn run(driver: &mut Driver, case: &Case) -> Result<Vec<u8>> {
    let module = driver.load(case.ptx.to_string().as_bytes())?;
    let (input, output) = (driver.allocate(case.input.len() as u64)?, driver.allocate(case.output_bytes.into())?);
    driver.write(input, &case.input)?;
    let (kernel, [small, wrapping]) = (driver.function(module, "random")?, case.scalars.map(u32::to_le_bytes));
    let arguments: [&[u8]; 4] = [&input.to_le_bytes(), &output.to_le_bytes(), &small, &wrapping];
    driver.launch(kernel, Shape::new(case.grid, case.block), &arguments)?;
    driver.wait()?;
    let mut bytes = vec![0; case.output_bytes as usize];
    driver.read(output, &mut bytes)?;
    driver.reset().map(|()| bytes)
}
