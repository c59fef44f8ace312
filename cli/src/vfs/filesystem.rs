//! A process's tree as a FUSE file system. A file's text, or a directory's names, are captured when it is opened.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use cuda::vfs::{Client, Failure};
use cutover_core::vfs::{Entry, Error, Kind, wire};
use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, LockOwner,
    OpenAccMode, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite,
    Request, TimeOrNow, WriteFlags,
};
use rustix::process::{getegid, geteuid};

/// How long the kernel may remember a name. That saves most lookups, and what has gone still fails to open.
const NAME_LIFE: Duration = Duration::from_secs(1);

type Result<T> = std::result::Result<T, Errno>;

pub struct Remote(Mutex<State>);

struct State {
    process: u32,
    client: Option<Client>,
    /// The paths that the kernel knows, each with how often it has been looked up.
    paths: HashMap<INodeNo, (String, u64)>,
    /// Each open node, followed by its children.
    captured: HashMap<u64, Vec<Entry>>,
    last_handle: u64,
}

impl Remote {
    pub fn new(process: u32) -> Self {
        let paths = HashMap::from([(INodeNo::ROOT, (String::new(), 1))]);
        Self(Mutex::new(State { process, client: None, paths, captured: HashMap::new(), last_handle: 0 }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn ask(&mut self, request: wire::Request<'_>) -> Result<Vec<Entry>> {
        let client = self.client.take().map_or_else(|| Client::connect(self.process), Ok).map_err(|_| Errno::EIO)?;
        self.client.insert(client).gather(request).map_err(|failure| match failure {
            Failure::Tree(Error::NotFound) => Errno::ENOENT,
            Failure::Tree(Error::ReadOnly) => Errno::EACCES,
            Failure::Tree(Error::Invalid(_)) => Errno::EINVAL,
            // A process that was stopped may go on, and would answer this request in place of the next.
            _ => {
                self.client = None;
                Errno::EIO
            }
        })
    }

    fn path(&self, inode: INodeNo) -> Result<String> {
        self.paths.get(&inode).map(|(path, _)| path.clone()).ok_or(Errno::ENOENT)
    }

    /// A node, followed by its children.
    fn read_at(&mut self, path: &str) -> Result<Vec<Entry>> {
        Some(self.ask(wire::Request::Read { path, depth: 1 })?).filter(|entries| !entries.is_empty()).ok_or(Errno::EIO)
    }

    fn read(&mut self, inode: INodeNo) -> Result<Vec<Entry>> {
        self.read_at(&self.path(inode)?)
    }

    fn look_up(&mut self, parent: INodeNo, name: &OsStr) -> Result<FileAttr> {
        let entries = self.read_at(&format!("{}/{}", self.path(parent)?, name.to_str().ok_or(Errno::ENOENT)?))?;
        let attributes = attributes(&entries);
        self.paths.entry(attributes.ino).or_insert_with(|| (entries[0].path.clone(), 0)).1 += 1;
        Ok(attributes)
    }

    fn open(&mut self, inode: INodeNo, flags: OpenFlags) -> Result<FileHandle> {
        let entries = self.read(inode)?;
        if flags.acc_mode() != OpenAccMode::O_RDONLY && entries[0].kind != Kind::Setting {
            return Err(Errno::EACCES);
        }
        self.last_handle += 1;
        self.captured.insert(self.last_handle, entries);
        Ok(FileHandle(self.last_handle))
    }

    /// A setting takes its whole value in one write.
    fn write(&mut self, inode: INodeNo, offset: u64, bytes: &[u8]) -> Result<()> {
        let text = str::from_utf8(bytes).ok().filter(|_| offset == 0).ok_or(Errno::EINVAL)?;
        self.ask(wire::Request::Write { path: &self.path(inode)?, text }).map(drop)
    }
}

/// A hash, so that a listing can give the numbers of nodes that are not kept.
fn inode(path: &str) -> INodeNo {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    if path.is_empty() { INodeNo::ROOT } else { INodeNo(hasher.finish()) }
}

fn file_type(kind: Kind) -> FileType {
    match kind {
        Kind::Directory => FileType::Directory,
        Kind::File | Kind::Setting => FileType::RegularFile,
        Kind::Link => FileType::Symlink,
    }
}

/// Those of the first entry, whose children are the rest.
fn attributes(entries: &[Entry]) -> FileAttr {
    let (Entry { kind, path, text }, now) = (&entries[0], SystemTime::now());
    let (perm, size) = match kind {
        Kind::Directory => (0o500, entries.len() - 1),
        Kind::File => (0o400, text.len() + 1),
        Kind::Setting => (0o600, text.len() + 1),
        Kind::Link => (0o500, text.len()),
    };
    FileAttr {
        ino: inode(path),
        size: size as u64,
        blocks: 0,
        atime: now,
        mtime: now,
        ctime: now,
        crtime: now,
        kind: file_type(*kind),
        perm,
        nlink: 1,
        uid: geteuid().as_raw(),
        gid: getegid().as_raw(),
        rdev: 0,
        flags: 0,
        blksize: 512,
    }
}

impl Filesystem for Remote {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.state().look_up(parent, name) {
            Ok(found) => reply.entry_with_ttls(&Duration::ZERO, &NAME_LIFE, &found, Generation(0)),
            Err(error) => reply.error(error),
        }
    }

    fn forget(&self, _: &Request, inode: INodeNo, lookups: u64) {
        let paths = &mut self.state().paths;
        if let Some((_, count)) = paths.get_mut(&inode) {
            *count = count.saturating_sub(lookups);
            if *count == 0 {
                paths.remove(&inode);
            }
        }
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let mut state = self.state();
        // A program that has a file open may `fstat` it after its object has gone.
        let entries = state.read(inode).or_else(|error| {
            state.captured.values().find(|entries| self::inode(&entries[0].path) == inode).cloned().ok_or(error)
        });
        match entries {
            Ok(entries) => reply.attr(&Duration::ZERO, &attributes(&entries)),
            Err(error) => reply.error(error),
        }
    }

    /// A shell's `>` truncates the file first. That is allowed of a setting, and does nothing.
    fn setattr(
        &self,
        _: &Request,
        inode: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let only_truncates = size == Some(0) && mode.or(uid).or(gid).is_none();
        match self.state().read(inode) {
            Ok(entries) if only_truncates && entries[0].kind == Kind::Setting => {
                reply.attr(&Duration::ZERO, &attributes(&entries));
            }
            outcome => reply.error(outcome.err().unwrap_or(Errno::EPERM)),
        }
    }

    fn readlink(&self, _: &Request, inode: INodeNo, reply: ReplyData) {
        match self.state().read(inode) {
            Ok(entries) => reply.data(entries[0].text.as_bytes()),
            Err(error) => reply.error(error),
        }
    }

    fn open(&self, _: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        match self.state().open(inode, flags) {
            Ok(handle) => reply.opened(handle, FopenFlags::FOPEN_DIRECT_IO),
            Err(error) => reply.error(error),
        }
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let state = self.state();
        let Some(entries) = state.captured.get(&handle.0) else { return reply.error(Errno::EBADF) };
        let line = entries[0].text.bytes().chain([b'\n']);
        reply.data(&line.skip(offset as usize).take(size as usize).collect::<Vec<_>>());
    }

    fn write(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        match self.state().write(inode, offset, bytes) {
            Ok(()) => reply.written(bytes.len() as u32),
            Err(error) => reply.error(error),
        }
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.state().captured.remove(&handle.0);
        reply.ok();
    }

    fn opendir(&self, _: &Request, inode: INodeNo, flags: OpenFlags, reply: ReplyOpen) {
        match self.state().open(inode, flags) {
            Ok(handle) => reply.opened(handle, FopenFlags::empty()),
            Err(error) => reply.error(error),
        }
    }

    fn readdir(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let state = self.state();
        let Some(entries) = state.captured.get(&handle.0) else { return reply.error(Errno::EBADF) };
        let own = entries[0].path.as_str();
        for place in offset as usize..=entries.len() {
            let (path, kind, name) = match place {
                0 => (own, Kind::Directory, "."),
                1 => (own.rsplit_once('/').map_or("", |(parent, _)| parent), Kind::Directory, ".."),
                _ => (&*entries[place - 1].path, entries[place - 1].kind, entries[place - 1].name()),
            };
            let is_full = reply.add(inode(path), place as u64 + 1, file_type(kind), name);
            if is_full {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.state().captured.remove(&handle.0);
        reply.ok();
    }
}
