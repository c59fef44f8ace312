//! What each call does for a guest that behaves.

use std::sync::Arc;
use std::thread;

use cutover_core::image::select_ptx;
use cutover_embed::embedded_io::{self, ErrorType, Read};
use cutover_embed::{Driver, ErrorKind, Limits, Progress, Shape};
use cutover_embedding_tests::{KERNELS, Recorder};

use crate::{assert_fails, assert_works, compile, download, driver, run, upload};

/// Gives a byte at a time, and at its end perhaps an error.
struct Trickle<'a>(&'a [u8], Result<usize, embedded_io::ErrorKind>);

impl ErrorType for Trickle<'_> {
    type Error = embedded_io::ErrorKind;
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Self::Error> {
        let Some(&byte) = self.0.split_off_first() else { return self.1 };
        buffer[0] = byte;
        Ok(1)
    }
}

#[test]
fn an_image_is_loaded_from_any_reader() {
    let (mut driver, fatbin) = (driver(|_| {}), include_bytes!("../../../bare-metal/kernels.fatbin"));
    let module = driver.load_from(Trickle(fatbin, Ok(0))).unwrap();
    driver.function(module, "reverse").unwrap();
    assert_fails(driver.function(module, "absent"), ErrorKind::NotFound, "name");
    assert_fails(driver.load_from(Trickle(fatbin, Err(embedded_io::ErrorKind::TimedOut))), ErrorKind::Io, "TimedOut");
    assert_fails(driver.load_from(Trickle(&fatbin[..100], Ok(0))), ErrorKind::InvalidImage, "too short");

    let units = select_ptx(&[fatbin], 86, &Limits::default().of_image(0)).unwrap();
    assert_eq!(*units[0].ptx, *include_bytes!("../../../bare-metal/kernels.ptx"));
}

#[test]
fn bytes_of_any_size_are_written_copied_filled_and_read() {
    let (mut driver, mut expected) =
        (driver(|_| {}), (0..200_003u32).map(|index| (index % 251) as u8).collect::<Vec<_>>());
    let address = upload(&mut driver, &expected).unwrap();
    driver.copy(address + 3, address, 150_000).unwrap();
    expected.copy_within(..150_000, 3);
    driver.fill(address + 70_001, 9, 5).unwrap();
    expected[70_001..70_006].fill(9);
    driver.write(0, &[]).unwrap();

    assert_fails(driver.write(address + 1, &vec![0; expected.len()]), ErrorKind::InvalidArgument, "range");
    assert_fails(driver.fill(address, 0, u64::MAX), ErrorKind::InvalidArgument, "range");
    assert!(download(&mut driver, address, expected.len()) == expected);
}

#[test]
fn a_variable_is_found_and_is_not_the_guests_to_free() {
    let mut driver = driver(|_| {});
    let (module, byte) = (driver.load(KERNELS.as_bytes()).unwrap(), upload(&mut driver, &[1]).unwrap());
    let ((step, 1), kernel) = (driver.variable(module, "step").unwrap(), driver.function(module, "increment")) else {
        panic!()
    };
    driver.write(step, &[40]).unwrap();
    assert_fails(driver.free(step), ErrorKind::InvalidArgument, "no allocation");
    driver.launch(kernel.unwrap(), Shape::linear(1, 1), &[&byte.to_le_bytes()]).unwrap();
    driver.wait().unwrap();
    assert_eq!(download(&mut driver, byte, 1), [41]);
}

#[test]
fn a_launch_must_fit_its_kernel() {
    let mut driver = driver(|_| {});
    let kernel = compile(&mut driver, KERNELS, "increment").unwrap();
    for arguments in [&[][..], &[&[0; 4][..]], &[&[0; 8], &[0; 8]]] {
        assert_fails(driver.launch(kernel, Shape::linear(1, 1), arguments), ErrorKind::InvalidArgument, "[8] bytes");
    }
    let mut greedy = Shape::linear(1, 1);
    greedy.shared_bytes = u32::MAX;
    for shape in [Shape::linear(0, 1), Shape::linear(1, 1025), Shape::new([1; 3], [1 << 16; 3]), greedy] {
        assert_fails(driver.launch(kernel, shape, &[&[0; 8]]), ErrorKind::InvalidArgument, "range");
    }
    assert_works(&mut driver);
}

#[test]
fn only_polling_and_waiting_run_kernels() {
    let mut driver = driver(|_| {});
    let (byte, module) = (upload(&mut driver, &[0]).unwrap(), driver.load(KERNELS.as_bytes()).unwrap());
    let kernel = driver.function(module, "increment").unwrap();
    let launch = |driver: &mut Driver| driver.launch(kernel, Shape::linear(1, 1), &[&byte.to_le_bytes()]);
    // Enough to pass the places where core would make its caller wait.
    for _ in 0..9 {
        (0..1024).for_each(|_| launch(&mut driver).unwrap());
        let refused = [launch(&mut driver), driver.free(byte), driver.unload(module), driver.read(byte, &mut [0])];
        refused.into_iter().for_each(|outcome| assert_fails(outcome, ErrorKind::Busy, "unfinished"));
        assert_fails(driver.load(KERNELS.as_bytes()), ErrorKind::Busy, "unfinished");
        let polls = (1..).find(|_| driver.poll(1) != Ok(Progress::Running)).unwrap();
        assert!(polls > 1024 * 5, "{polls}");
    }
    launch(&mut driver).unwrap();
    driver.wait().unwrap();
    assert_eq!(download(&mut driver, byte, 1), [1]);
}

#[test]
fn what_kernels_print_reaches_the_host() {
    let host = Arc::new(Recorder::default());
    run(&mut Driver::isolated(host.clone(), Limits::default()).unwrap(), "greet", 2, &[]).unwrap();
    assert_eq!(*host.printed.lock().unwrap(), b"hi\nhi\n");
}

#[test]
fn a_driver_moves_between_threads() {
    let mut driver = driver(|_| {});
    thread::scope(|scope| scope.spawn(|| assert_works(&mut driver)).join().unwrap());
    assert_works(&mut driver);
}

#[test]
fn an_error_cannot_drive_a_terminal() {
    let error = driver(|_| {}).load("\u{202e}\x1b[2J".as_bytes()).unwrap_err().to_string();
    assert!(error.contains("line 1") && !error.contains(['\x1b', '\u{202e}']), "{error}");
}
