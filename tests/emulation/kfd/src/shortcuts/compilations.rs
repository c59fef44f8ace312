//! Remembers the results of comgr's actions by their inputs.
//!
//! HIP 6 compiles its own copy kernels at every start, which takes seconds. comgr 3 has such a cache, and is left alone.
//! Callers find comgr's functions with `dlsym`, so that is where this one steps in.

use std::arch::naked_asm;
use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{fs, mem, ptr};

use crate::settings::SETTINGS;

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
/// Of data, a set of data, or an action's settings.
type Handle = u64;
/// A piece of data: its kind, its name with the NUL, and its bytes.
type Data = (u32, Vec<u8>, Vec<u8>);

const DO_ACTION: &[u8] = b"amd_comgr_do_action\0";
const DATA_KINDS: [u32; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 0x10, 0x11, 0x12, 0x13, 0x14];

static COMGR: OnceLock<Comgr> = OnceLock::new();

/// Jumps to where [`route`] says. The real `dlsym` tells its caller's scope by the return address, so it cannot be
/// called from here.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    naked_asm!("push rdi", "push rsi", "push rax", "call {}", "pop rsi", "pop rsi", "pop rdi", "jmp rax", sym route)
}

/// Sanitizers call `dlsym` while they start, so this takes no lock and no memory, and calls nothing that they replace.
unsafe extern "C" fn route(_library: *mut c_void, name: *const u8) -> Dlsym {
    // SAFETY: `name` is a C string, and the comparison stops at its NUL or before.
    if (0..).zip(DO_ACTION).all(|(at, &byte)| unsafe { *name.add(at) } == byte) { find_action } else { real_dlsym() }
}

fn real_dlsym() -> Dlsym {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: every glibc for x86-64 has `dlsym` in this version.
    unsafe {
        if REAL.load(Ordering::Relaxed).is_null() {
            REAL.store(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()), Ordering::Relaxed);
        }
        mem::transmute::<*mut c_void, Dlsym>(REAL.load(Ordering::Relaxed))
    }
}

unsafe extern "C" fn find_action(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the arguments of `dlsym`, and a library that has this function is comgr.
    unsafe {
        let real = real_dlsym()(library, name);
        let comgr = Comgr::find(library).filter(|comgr| comgr.major_version() == 2);
        let is_remembered = comgr.is_some_and(|comgr| COMGR.get_or_init(|| comgr).do_action as *mut c_void == real);
        if is_remembered { do_action as *mut c_void } else { real }
    }
}

unsafe extern "C" fn do_action(action: u32, settings: Handle, inputs: Handle, results: Handle) -> c_int {
    let comgr = COMGR.wait();
    // SAFETY: the handles are the caller's, and comgr refuses what is not good.
    unsafe {
        let describe = || Some((action, comgr.settings(settings)?, comgr.contents(inputs)?, comgr.contents(results)?));
        let path = describe().map(|request| SETTINGS.cached("comgr", (&SETTINGS.comgr, request)));
        if let Some(Ok(remembered)) = path.as_deref().map(recall) {
            return remembered.iter().try_for_each(|data| comgr.add(results, data)).is_none().into();
        }
        let status = (comgr.do_action)(action, settings, inputs, results);
        if let (0, Some(path), Some(contents)) = (status, path, comgr.contents(results))
            && let Err(error) = remember(&path, &contents)
        {
            fatal!("cannot write {}: {error}", path.display());
        }
        status
    }
}

fn recall(path: &Path) -> io::Result<Vec<Data>> {
    borsh::from_slice(&fs::read(path)?)
}

fn remember(path: &Path, contents: &[Data]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(&SETTINGS.cache)?;
    draft.write_all(&borsh::to_vec(contents)?)?;
    draft.persist(path)?;
    Ok(())
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// Functions of comgr, without their prefix.
        struct Comgr {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl Comgr {
            /// # Safety
            /// `library` is a handle for `dlsym`, whose library stays loaded.
            unsafe fn find(library: *mut c_void) -> Option<Self> {
                let symbol = |name| {
                    let name = CString::new(format!("amd_comgr_{name}")).ok()?;
                    // SAFETY: the caller vouches for the handle.
                    ptr::NonNull::new(unsafe { real_dlsym()(library, name.as_ptr()) })
                };
                // SAFETY: the types are those of comgr's header.
                Some(unsafe {
                    Self {$(
                        $name: mem::transmute::<ptr::NonNull<c_void>, unsafe extern "C" fn($($parameter),*) -> c_int>(
                            symbol(stringify!($name))?,
                        ),
                    )*}
                })
            }
        }
    };
}

functions! {
    get_version(&mut usize, &mut usize);
    do_action(u32, Handle, Handle, Handle);
    action_info_get_isa_name(Handle, &mut usize, *mut u8);
    action_info_get_language(Handle, &mut u32);
    action_info_get_logging(Handle, &mut bool);
    action_info_get_option_list_count(Handle, &mut usize);
    action_info_get_option_list_item(Handle, usize, &mut usize, *mut u8);
    action_info_get_bundle_entry_id_count(Handle, &mut usize);
    action_data_count(Handle, u32, &mut usize);
    action_data_get_data(Handle, u32, usize, &mut Handle);
    get_data(Handle, &mut usize, *mut u8);
    get_data_name(Handle, &mut usize, *mut u8);
    create_data(u32, &mut Handle);
    set_data(Handle, usize, *const u8);
    set_data_name(Handle, *const u8);
    data_set_add(Handle, Handle);
    release_data(Handle);
}

/// The unsafe functions take handles that comgr gave out, and give `None` if it refuses something.
impl Comgr {
    fn major_version(&self) -> usize {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both numbers have their place.
        unsafe { (self.get_version)(&mut major, &mut minor) };
        major
    }

    /// Also `None` for an action on bundles, whose list of entries is not read.
    unsafe fn settings(&self, settings: Handle) -> Option<impl std::hash::Hash> {
        // SAFETY: the caller vouches for the handle, and `bytes` gives as much room as comgr asks for.
        unsafe {
            let option = |at| bytes(|size, text| (self.action_info_get_option_list_item)(settings, at, size, text));
            let options = 0..value(|count| (self.action_info_get_option_list_count)(settings, count))?;
            value(|count| (self.action_info_get_bundle_entry_id_count)(settings, count)).filter(|&count| count == 0)?;
            Some((
                bytes(|size, text| (self.action_info_get_isa_name)(settings, size, text))?,
                value(|language| (self.action_info_get_language)(settings, language))?,
                value(|logging| (self.action_info_get_logging)(settings, logging))?,
                options.map(option).collect::<Option<Vec<_>>>()?,
            ))
        }
    }

    unsafe fn contents(&self, set: Handle) -> Option<Vec<Data>> {
        let mut contents = Vec::new();
        for kind in DATA_KINDS {
            // SAFETY: the caller vouches for the handle, and `bytes` gives as much room as comgr asks for.
            unsafe {
                for at in 0..value(|count| (self.action_data_count)(set, kind, count))? {
                    let data = value(|data| (self.action_data_get_data)(set, kind, at, data))?;
                    let name = bytes(|size, name| (self.get_data_name)(data, size, name));
                    let content = bytes(|size, content| (self.get_data)(data, size, content));
                    (self.release_data)(data);
                    contents.push((kind, name?, content?));
                }
            }
        }
        // comgr's callers cannot make empty data, so an empty log is left out.
        contents.retain(|(.., content)| !content.is_empty());
        Some(contents)
    }

    unsafe fn add(&self, set: Handle, (kind, name, content): &Data) -> Option<()> {
        // SAFETY: the caller vouches for the handle, and the name ends with a NUL as comgr gave it.
        unsafe {
            let data = value(|data| (self.create_data)(*kind, data))?;
            let added = (self.set_data)(data, content.len(), content.as_ptr()) == 0
                && (self.set_data_name)(data, name.as_ptr()) == 0
                && (self.data_set_add)(set, data) == 0;
            (self.release_data)(data);
            added.then_some(())
        }
    }
}

fn value<Value: Default>(get: impl FnOnce(&mut Value) -> c_int) -> Option<Value> {
    let mut value = Value::default();
    (get(&mut value) == 0).then_some(value)
}

/// Asks for the size, and then for the bytes.
fn bytes(get: impl Fn(&mut usize, *mut u8) -> c_int) -> Option<Vec<u8>> {
    let mut size = value(|size| get(size, ptr::null_mut()))?;
    let mut bytes = vec![0; size];
    (get(&mut size, bytes.as_mut_ptr()) == 0).then_some(bytes)
}
