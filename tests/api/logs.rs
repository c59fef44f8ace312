//! The driver's error log.

use std::ffi::{CStr, CString, c_char};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use cutover_tests::{Context, Module, Status, Test, cu, ok, synchronize};

use crate::support::*;

const DUMP_BYTES: usize = 25_600;
const BAD_INIT: &str = "[E] cuInit: an argument is out of range\n";
const LOST: &str = "[W] older messages are left out\n";

pub fn tests() -> Vec<Test> {
    let tests = [
        test(failures_and_messages_are_kept),
        test(a_small_buffer_gets_the_newest),
        test(old_messages_make_room),
        test(a_file_gets_what_memory_does),
        test(a_callback_hears_each_message_once),
        test(a_callback_may_wait_for_another_threads_call),
    ];
    tests.map(|test| test.only_on(ONCE)).into()
}

fn dump(position: &mut u32, capacity: usize) -> Result<String, Status> {
    let (mut buffer, mut bytes) = (vec![b'?'; capacity + 1], capacity);
    let status = cu!(cuLogsDumpToMemory(position, buffer.as_mut_ptr(), &mut bytes, 0));
    assert_eq!(buffer[capacity], b'?');
    if status != Status::SUCCESS {
        assert_eq!(bytes, 0);
        return Err(status);
    }
    assert_eq!(buffer[bytes], 0);
    Ok(str::from_utf8(&buffer[..bytes]).unwrap().into())
}

fn failures_and_messages_are_kept() {
    fails!(INVALID_VALUE, cuInit(1));
    let mut position = get!(u32, cuLogsCurrent(0));
    assert_eq!(dump(&mut 0, 100).unwrap(), BAD_INIT);

    let _context = Context::new();
    assert!(Module::load("one\ntwo").is_err());
    assert_eq!(Module::new(KERNELS).function("give_up").launch(ONE, ONE, 0, 0, &[]), Status::SUCCESS);
    assert_eq!(synchronize(), Status::LAUNCH_FAILED);
    let text = dump(&mut position, DUMP_BYTES).unwrap();
    let [load, fault, wait] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
    assert!(load.starts_with("[E] cuModuleLoadDataEx: line 1, column 1"), "{text}");
    assert!(fault.starts_with("[W] ") && fault.contains("give_up"), "{text}");
    assert!(wait.starts_with("[E] cuCtxSynchronize: "), "{text}");
    assert_eq!(dump(&mut position, 1).unwrap(), "");
}

fn a_small_buffer_gets_the_newest() {
    fails!(INVALID_VALUE, cuLogsCurrent(&mut 0u32, 1));
    fails!(INVALID_VALUE, cuInit(1));
    let (mut position, newest) = (0, format!("{LOST}{BAD_INIT}"));
    assert_eq!(dump(&mut position, newest.len() + 1).unwrap(), newest);
    assert_eq!(position, 2);
    position = 0;
    assert_eq!((dump(&mut position, newest.len()), position), (Err(Status::INVALID_VALUE), 0));
}

fn old_messages_make_room() {
    (0..1000).for_each(|_| fails!(INVALID_VALUE, cuInit(1)));
    let kept = (DUMP_BYTES - LOST.len() - 1) / BAD_INIT.len();
    assert_eq!(dump(&mut 0, DUMP_BYTES).unwrap(), format!("{LOST}{}", BAD_INIT.repeat(kept)));
}

fn a_file_gets_what_memory_does() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, mut position) = (CString::new(file.path().as_os_str().as_bytes()).unwrap(), 0u32);
    fails!(INVALID_VALUE, cuInit(1));
    ok!(cuLogsDumpToFile(&mut position, path.as_ptr(), 0));
    assert_eq!((fs::read_to_string(&file).unwrap().as_str(), position), (BAD_INIT, 1));
    fails!(INVALID_VALUE, cuLogsDumpToFile(0, c"/no/such/folder/log", 0));
}

fn a_callback_hears_each_message_once() {
    type Heard = Mutex<Vec<(u32, String, usize, Status)>>;
    extern "C" fn hear(heard: &Heard, level: u32, message: *const c_char, len: usize) {
        // SAFETY: the message is a string until the callback returns.
        let message = unsafe { CStr::from_ptr(message) }.to_str().unwrap().into();
        heard.lock().unwrap().push((level, message, len, cu!(cuLogsUnregisterCallback(1))));
    }

    fails!(INVALID_VALUE, cuLogsRegisterCallback(0, 0, 0));
    let (heard, mut handle) = (Heard::default(), 0u64);
    ok!(cuLogsRegisterCallback(hear as *const (), &heard, &mut handle));
    fails!(INVALID_VALUE, cuInit(1));
    ok!(cuLogsUnregisterCallback(handle));
    fails!(INVALID_VALUE, cuLogsUnregisterCallback(handle));
    let line = BAD_INIT.trim_end();
    assert_eq!(*heard.lock().unwrap(), [(0, line.into(), line.len(), Status::NOT_PERMITTED)]);
}

fn a_callback_may_wait_for_another_threads_call() {
    extern "C" fn hear(heard: &AtomicU32, _: u32, _: *const c_char, _: usize) {
        if heard.fetch_add(1, Ordering::Relaxed) == 0 {
            assert_ne!(thread::spawn(|| cu!(cuInit(1))).join().unwrap(), Status::SUCCESS);
        }
    }

    let (heard, mut handle) = (AtomicU32::new(0), 0u64);
    ok!(cuLogsRegisterCallback(hear as *const (), &heard, &mut handle));
    fails!(INVALID_VALUE, cuInit(1));
    assert_eq!(heard.load(Ordering::Relaxed), 2);
    ok!(cuLogsUnregisterCallback(handle));
}
