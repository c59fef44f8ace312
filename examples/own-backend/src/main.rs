//! Adds a backend to Cutover with nothing but the public API, and runs a kernel on it.

mod device;
mod kernel;

use std::sync::Arc;

use cutover_embed::{Driver, ErrorKind, Limits, Shape, StdHost};

const PTX: &str = "
    .version 8.0 .target sm_86 .address_size 64
    .entry square(.param .u64 values) {
        .reg .u32 %r; .reg .u64 %p;
        ld.param.u64 %p, [values];
        mov.u32 %r, %tid.x;
        mad.wide.u32 %p, %r, 1, %p;
        ld.global.u8 %r, [%p];
        mul.lo.u32 %r, %r, %r;
        st.global.u8 [%p], %r;
    }
    .entry meet() { bar.sync 0; }";

fn main() -> cutover_embed::Result<()> {
    let mut limits = Limits::default();
    // The device cannot count them, and has no loops.
    limits.steps = None;
    let mut driver = Driver::new(Arc::new(device::Device::default()), Arc::new(StdHost), limits)?;

    let module = driver.load(PTX.as_bytes())?;
    let (square, values) = (driver.function(module, "square")?, driver.allocate(4)?);
    driver.write(values, &[2, 3, 5, 7])?;
    driver.launch(square, Shape::linear(1, 4), &[&values.to_le_bytes()])?;
    driver.wait()?;
    let mut squares = [0; 4];
    driver.read(values, &mut squares)?;
    assert_eq!(squares, [4, 9, 25, 49]);
    println!("{squares:?}");

    assert_eq!(driver.function(module, "meet").unwrap_err().kind(), ErrorKind::InvalidCode);
    driver.launch(square, Shape::linear(1, 5), &[&values.to_le_bytes()])?;
    assert_eq!(driver.wait().unwrap_err().kind(), ErrorKind::Fault);
    Ok(())
}
