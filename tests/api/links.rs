//! Programs of several units, and the variables that functions declare.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{fs, slice};

use cutover_core::image::fatbin::{EntryKind, Target};
use cutover_core::image::{Compression, FatbinWriter};
use cutover_tests::{Buffer, Context, Module, Status, Test, cu, ok};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(units_share_what_has_linkage_and_nothing_else),
        test(functions_keep_their_own_variables),
        our_test(only_a_launch_from_the_device_is_refused)
            .check(|printed| assert!(printed.stderr.contains("launches from the device"), "{printed:?}")),
        test(a_result_outlives_its_link_and_links_again).only_on(ONCE),
        test(errors_name_their_unit_and_line).only_on(ONCE).check(|printed| assert_eq!(printed.stderr, "")),
        test(the_log_adds_up_and_keeps_to_its_buffer).only_on(ONCE),
        test(objects_link_whole_and_archives_as_needed).only_on(ONCE),
        test(a_damaged_object_or_archive_is_refused).only_on(ONCE),
        test(the_device_runtimes_archive_links).only_on(ONCE).ignored("needs the CUDA toolkits"),
        test(bad_requests_are_refused)
            .only_on(ONCE)
            .check(|printed| assert!(printed.stderr.contains("NVVM IR"), "{printed:?}")),
    ]
}

const CUBIN: u32 = 0;
const PTX: u32 = 1;
const OBJECT: u32 = 3;
const ARCHIVE: u32 = 4;
const NVVM: u32 = 5;

const FIRST: &str = "
.extern .func (.param .b32 y) theirs();
.extern .global .u32 counter;
.extern .global .u64 pointer;
.extern .shared .u32 board;
.weak .global .u32 setting = 1;
.common .global .u32 pool[1];
.global .u32 own = 10;
.global .u64 counter_address = generic(counter);
.shared .u32 scratch;
.weak .func (.param .b32 y) choice() { st.param.b32 [y], 1; ret; }
.func (.param .b32 y) helper() { .reg .b32 r; ld.global.u32 r, [own]; st.param.b32 [y], r; ret; }
.weak .entry twin() { ret; }
.visible .entry gather(.param .u64 out)
{
    .reg .b32 r;
    .reg .b64 o, p;
    .param .b32 y;
    ld.param.u64 o, [out];
    st.shared.u32 [scratch], 5;
    call (y), helper, ();    ld.param.b32 r, [y];    st.u32 [o], r;
    call (y), theirs, ();    ld.param.b32 r, [y];    st.u32 [o + 4], r;
    call (y), choice, ();    ld.param.b32 r, [y];    st.u32 [o + 8], r;
    ld.global.u32 r, [setting];                      st.u32 [o + 12], r;
    ld.shared.u32 r, [scratch];                      st.u32 [o + 16], r;
    ld.shared.u32 r, [board];                        st.u32 [o + 20], r;
    ld.global.u64 p, [counter_address];
    ld.u32 r, [p];                                   st.u32 [o + 24], r;
    ld.global.u64 p, [pointer];
    shape: .callprototype (.param .b32 _) _ ();
    call (y), p, (), shape;  ld.param.b32 r, [y];    st.u32 [o + 28], r;
    ret;
}";

const SECOND: &str = "
.visible .global .u32 counter = 7;
.visible .global .u32 setting = 2;
.common .global .u32 pool[3];
.visible .shared .u32 board;
.global .u32 own = 20;
.shared .u32 scratch;
.visible .func (.param .b32 y) choice() { st.param.b32 [y], 3; ret; }
.func (.param .b32 y) helper() { .reg .b32 r; ld.global.u32 r, [own]; st.param.b32 [y], r; ret; }
.visible .global .u64 pointer = helper;
.weak .entry twin() { ret; }
.visible .func (.param .b32 y) theirs()
{
    st.shared.u32 [scratch], 6;
    st.shared.u32 [board], 8;
    st.param.b32 [y], 4;
    ret;
}";

/// A `CUlinkState` with an error log.
struct Link {
    handle: u64,
    log: Vec<u8>,
    values: Vec<usize>,
}

impl Link {
    fn new(log_bytes: usize) -> Self {
        let mut log = vec![b'?'; log_bytes + 1];
        let mut values = vec![log.as_mut_ptr().expose_provenance(), log_bytes];
        let mut handle = 0u64;
        ok!(cuLinkCreate_v2(2, &[5u32, 6], values.as_mut_ptr(), &mut handle));
        Self { handle, log, values }
    }

    fn of(units: &[(&CStr, &str)]) -> Self {
        let link = Self::new(1000);
        for (name, text) in units {
            assert_eq!(link.add(name, text), Status::SUCCESS, "{}", link.log());
        }
        link
    }

    fn add(&self, name: &CStr, text: &str) -> Status {
        self.add_as(PTX, name, format!("{HEADER}{text}\0").as_bytes())
    }

    fn add_as(&self, kind: u32, name: &CStr, data: &[u8]) -> Status {
        cu!(cuLinkAddData_v2(self.handle, kind, data.as_ptr(), data.len(), name, 0, 0, 0))
    }

    fn complete(&self) -> Result<&[u8], Status> {
        let (mut start, mut bytes) = (std::ptr::null::<u8>(), 0usize);
        match cu!(cuLinkComplete(self.handle, &mut start, &mut bytes)) {
            // SAFETY: the image lives as long as the link.
            Status::SUCCESS => Ok(unsafe { slice::from_raw_parts(start, bytes) }),
            status => Err(status),
        }
    }

    fn image(&self) -> &[u8] {
        self.complete().unwrap_or_else(|status| panic!("{status:?}: {}", self.log()))
    }

    fn log(&self) -> &str {
        CStr::from_bytes_until_nul(&self.log).unwrap().to_str().unwrap()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        ok!(cuLinkDestroy(self.handle));
    }
}

#[track_caller]
fn assert_gathers(module: Module) {
    let out = Buffer::zeroed(32);
    module.function("gather").run(ONE, ONE, 0, &[&out.argument()]);
    assert_eq!(out.read::<u32>(), [10, 4, 3, 2, 5, 8, 7, 20]);
    assert_eq!((module.variable("pool").bytes, module.variable("setting").read::<u32>()), (12, vec![2]));
    module.function("twin").run(ONE, ONE, 0, &[]);
}

fn units_share_what_has_linkage_and_nothing_else() {
    let _context = Context::new();
    for units in [[(c"a", FIRST), (c"b", SECOND)], [(c"b", SECOND), (c"a", FIRST)]] {
        let link = Link::of(&units);
        assert_gathers(Module(get!(u64, cuModuleLoadData(link.image().as_ptr()))));
        let library = get!(u64, cuLibraryLoadData(link.image().as_ptr(), 0, 0, 0, 0, 0, 0));
        assert_gathers(Module(get!(u64, cuLibraryGetModule(library))));
    }
}

fn functions_keep_their_own_variables() {
    let _context = Context::new();
    let text = ".global .u32 count = 100;
        .func (.reg .u32 y) next() { .global .u32 count = 5; atom.global.add.u32 y, [count], 1; ret; }
        .visible .entry read(.param .u64 out)
        {
            .const .u32 table[2] = {11, 12};
            .global .u64 second = generic(table) + 4;
            .reg .u32 r;
            .reg .u64 o, p;
            ld.param.u64 o, [out];
            call (r), next, ();                                    st.u32 [o], r;
            { .global .u32 count = 9; ld.global.u32 r, [count]; }  st.u32 [o + 4], r;
            ld.global.u32 r, [count];                              st.u32 [o + 8], r;
            ld.global.u64 p, [second];  ld.u32 r, [p];             st.u32 [o + 12], r;
            ret;
        }";
    let (module, out) = (Module::new(format!("{HEADER}{text}")), Buffer::zeroed(16));
    for count in [5, 6] {
        module.function("read").run(ONE, ONE, 0, &[&out.argument()]);
        assert_eq!(out.read::<u32>(), [count, 9, 100, 12]);
    }
}

fn only_a_launch_from_the_device_is_refused() {
    let _context = Context::new();
    let parent = ".extern .func __cudaCDP2LaunchDeviceV2();
        .visible .entry parent() { call __cudaCDP2LaunchDeviceV2, (); ret; }
        .visible .entry child() { ret; }";
    let link = Link::of(&[(c"parent", parent), (c"runtime", ".visible .func __cudaCDP2LaunchDeviceV2() { ret; }")]);
    let module = Module::new(link.image());
    assert_eq!(module.function("parent").launch(ONE, ONE, 0, 0, &[]), Status::INVALID_PTX);
    module.function("child").run(ONE, ONE, 0, &[]);
}

fn a_result_outlives_its_link_and_links_again() {
    let _context = Context::new();
    let second = Link::of(&[(c"b", SECOND)]).image().to_vec();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), format!("\u{feff}{HEADER}{FIRST}").replace('\n', "\r\n")).unwrap();
    let path = CString::new(file.path().as_os_str().as_bytes()).unwrap();

    let link = Link::of(&[]);
    ok!(cuLinkAddFile_v2(link.handle, PTX, path.as_ptr(), 0, 0, 0));
    ok!(cuLinkAddData_v2(link.handle, CUBIN, second.as_ptr(), second.len(), 0, 0, 0, 0));
    let module = Module::new(link.image());
    drop(link);
    assert_gathers(module);
}

fn errors_name_their_unit_and_line() {
    let _context = Context::new();
    let unused = ".extern .func absent(); .visible .func unused() { call absent, (); ret; } .visible .global .u32 v;";
    for (text, message) in [
        (".extern .func f();\n.entry k() { call f, (); }", "b, line 5, column 14: `f` is not defined in any unit"),
        (".extern .func unused(); .entry k() { call unused, (); }", "a, line 4, column 51: `absent` is not defined"),
        (".extern .global .u32 w;\n.entry k() { st.u32 [w], 1; }", "b, line 5, column 14: `w` is not defined"),
        (".extern .global .u32 w;\n.global .u64 p = w;", "b, line 5, column 14: `w` is not defined"),
        ("\n.visible .global .u32 v;", "b, line 5, column 23: `v` is defined twice: here, and in a at line 4"),
        (".entry k() { bra nowhere; }", "b, line 4, column 14: invalid `bra`"),
    ] {
        let link = Link::of(&[(c"a", unused), (c"b", text)]);
        assert_eq!(link.complete(), Err(Status::INVALID_PTX));
        assert!(link.log().starts_with(message), "{}", link.log());
    }
    assert!(Link::of(&[(c"a", unused)]).complete().is_ok());
}

fn the_log_adds_up_and_keeps_to_its_buffer() {
    let _context = Context::new();
    let link = Link::new(200);
    for name in [c"one", c"two", c"three", c"four", c"five"] {
        assert_eq!(link.add(name, "?"), Status::INVALID_PTX);
    }
    assert!(link.log().starts_with("one, line 4, column 1") && link.log().contains("\ntwo, line 4"), "{}", link.log());
    assert_eq!((link.log().len(), link.values[1], link.log[200]), (199, 199, b'?'));
    assert_eq!(link.add(c"b", SECOND), Status::SUCCESS);
    assert!(link.complete().is_ok());
}

/// Object files with a fatbin for each of their units, as `nvcc -dc` and `ld -r` make, and an archive of them.
fn host_files(objects: &[&[(EntryKind, &str)]]) -> (Vec<Vec<u8>>, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let run = |words: &[&str]| {
        assert!(Command::new(words[0]).args(&words[1..]).current_dir(&folder).status().unwrap().success())
    };
    let build = |(number, units): (usize, &&[(EntryKind, &str)])| {
        let fatbin = |&(kind, text): &(EntryKind, &str)| {
            let (mut writer, text) = (FatbinWriter::new(), format!("{HEADER}{text}"));
            writer.add(kind, Target::portable(75), Compression::Lz4, text.as_bytes()).unwrap().finish().unwrap()
        };
        fs::write(folder.path().join("fatbins"), units.iter().flat_map(fatbin).collect::<Vec<_>>()).unwrap();
        fs::write(folder.path().join("unit.s"), ".section __nv_relfatbin, \"a\"\n.incbin \"fatbins\"\n").unwrap();
        let object = format!("{number}.o");
        run(&["cc", "-c", "unit.s", "-o", &object]);
        run(&["ar", "rc", "all.a", &object]);
        fs::read(folder.path().join(object)).unwrap()
    };
    (objects.iter().enumerate().map(build).collect(), fs::read(folder.path().join("all.a")).unwrap())
}

fn objects_link_whole_and_archives_as_needed() {
    let _context = Context::new();
    let [first, second] = [FIRST, SECOND].map(|text| (EntryKind::PTX, text));
    let link = Link::of(&[]);
    assert_eq!(link.add_as(OBJECT, c"both.o", &host_files(&[&[first, second]]).0[0]), Status::SUCCESS);
    assert_gathers(Module::new(link.image()));

    // One member is needed only by another, and one would clash with it.
    let calling = format!("{SECOND} .extern .func deep(); .visible .entry uses_deep() {{ call deep, (); ret; }}");
    let [deep, calling, clashing] = [".visible .func deep() { ret; }", &calling, ".visible .global .u32 counter;"]
        .map(|text| [(EntryKind::PTX, text)]);
    let (_, archive) = host_files(&[&deep, &[], &[(EntryKind::CUBIN, "code")], &calling, &clashing]);
    let link = Link::of(&[]);
    assert_eq!([link.add_as(ARCHIVE, c"all.a", &archive), link.add(c"a", FIRST)], [Status::SUCCESS; 2]);
    let module = Module::new(link.image());
    assert_gathers(module);
    module.function("uses_deep").run(ONE, ONE, 0, &[]);
}

fn a_damaged_object_or_archive_is_refused() {
    let _context = Context::new();
    let (objects, archive) = host_files(&[&[(EntryKind::PTX, "?")]]);
    let link = Link::of(&[]);
    assert_eq!(link.add_as(ARCHIVE, c"all.a", &archive), Status::INVALID_PTX);
    assert!(link.log().starts_with("all.a(0.o), line 4"), "{}", link.log());
    for (kind, data) in [(OBJECT, &objects[0][..100]), (OBJECT, &archive), (ARCHIVE, &archive[..200]), (ARCHIVE, b"x")]
    {
        assert_eq!(link.add_as(kind, c"damaged", data), Status::INVALID_IMAGE);
    }
    let (_, machine_code) = host_files(&[&[(EntryKind::CUBIN, "code")]]);
    assert_eq!(link.add_as(ARCHIVE, c"all.a", &machine_code), Status::NO_BINARY_FOR_GPU);
}

/// Numba and CuPy link it for a barrier across the grid.
fn the_device_runtimes_archive_links() {
    let _context = Context::new();
    let text = ".extern .func (.param .b64 handle) cudaCGGetIntrinsicHandle(.param .b32 scope);
        .extern .func (.param .b32 error) cudaCGSynchronize(.param .b64 handle, .param .b32 flags);
        .visible .global .u32 arrived;
        .visible .global .u32 seen;
        .visible .entry meet()
        {
            .reg .b32 r;
            .param .b64 grid;
            .param .b32 error;
            red.global.add.u32 [arrived], 1;
            call (grid), cudaCGGetIntrinsicHandle, (1);
            call (error), cudaCGSynchronize, (grid, 0);
            ld.volatile.global.u32 r, [arrived];
            red.global.add.u32 [seen], r;
            ret;
        }";
    for path in toolkit_files("lib/libcudadevrt.a") {
        let link = Link::of(&[(c"meet", text)]);
        assert_eq!(link.add_as(ARCHIVE, c"runtime", &fs::read(path).unwrap()), Status::SUCCESS, "{}", link.log());
        let module = Module::new(link.image());
        ok!(cuLaunchCooperativeKernel(module.function("meet").0, 4, 1, 1, 2, 1, 1, 0, 0, 0));
        assert_eq!(module.variable("seen").read::<u32>(), [8 * 8]);
    }
}

fn bad_requests_are_refused() {
    start();
    fails!(INVALID_CONTEXT, cuLinkCreate_v2(0, 0, 0, &mut 0u64));
    let _context = Context::new();
    let link = Link::of(&[]);
    assert_eq!(link.complete(), Err(Status::INVALID_IMAGE));
    fails!(INVALID_VALUE, cuLinkAddData_v2(link.handle, PTX, 0, 8, 0, 0, 0, 0));
    fails!(INVALID_VALUE, cuLinkAddData_v2(link.handle, 99, c"x", 1, 0, 0, 0, 0));
    fails!(NOT_SUPPORTED, cuLinkAddData_v2(link.handle, NVVM, c"x", 1, 0, 0, 0, 0));
    fails!(FILE_NOT_FOUND, cuLinkAddFile_v2(link.handle, PTX, c"/no/such/file", 0, 0, 0));
    let stale = Link::of(&[]).handle;
    for handle in MADE_UP.into_iter().chain([stale]) {
        fails!(INVALID_HANDLE, cuLinkAddData_v2(handle, PTX, c"x", 1, 0, 0, 0, 0));
        fails!(INVALID_HANDLE, cuLinkComplete(handle, &mut 0u64, 0));
        fails!(INVALID_HANDLE, cuLinkDestroy(handle));
    }
}
