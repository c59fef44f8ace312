//! Puts a finding into words.

use std::borrow::Cow;
use std::{env, process};

use cutover_core::backend::MemoryKind;
use cutover_core::check::{self, Action, Finding, Kind, Owner, Use, Wait};
use cutover_core::ir::{Space, Trap};
use cutover_core::ptx::SourceFrame;
use cutover_core::symbols::demangle;

use super::record::{Frame, Memory, Name, Object, Process, Ptx, Record, Severity, Site};

pub fn record(finding: Finding) -> Record {
    let space = finding.memory.as_ref().map_or("global", |memory| space_name(memory.space));
    let (kind, message) = match finding.kind {
        Kind::OutOfBounds => ("out-of-bounds", format!("access out of bounds in {space} memory")),
        Kind::UseAfterFree => ("use-after-free", "use after free".into()),
        Kind::BadFree => ("bad-free", "free of what is no live allocation of that kind".into()),
        Kind::Misaligned => ("misaligned", format!("misaligned access in {space} memory")),
        Kind::Uninitialised => ("uninitialised", format!("use of uninitialised {space} memory")),
        Kind::Race => ("race", format!("race in {space} memory")),
        Kind::DivergentBarrier => ("divergent-barrier", "divergent barrier".into()),
        Kind::BadWarpMask => ("bad-warp-mask", "bad warp mask".into()),
        Kind::Deadlock => ("deadlock", "deadlock".into()),
        Kind::Fault => ("fault", "a kernel stopped before its end".into()),
        Kind::NotRun => ("not-run", "a kernel did not run, and so was not checked".into()),
        Kind::Leak => ("leak", "memory was never freed".into()),
        Kind::Unfinished => {
            ("unfinished", "the process ended with work still running, which was not all checked".into())
        }
    };
    Record {
        kind: kind.into(),
        severity: if matches!(finding.kind, Kind::Leak | Kind::Unfinished) {
            Severity::Warning
        } else {
            Severity::Error
        },
        message: [message].into_iter().chain(finding.cause).collect::<Vec<_>>().join(": "),
        kernel: finding.kernel.map(|mangled| Name { name: demangle(&mangled).into(), mangled }),
        sites: finding.sites.into_iter().map(site).collect(),
        memory: finding.memory.map(memory),
        count: finding.count,
        processes: vec![Process {
            pid: process::id(),
            program: env::current_exe().unwrap_or_default().display().to_string(),
            directory: env::current_dir().unwrap_or_default().display().to_string(),
        }],
    }
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Global | Space::Generic => "global",
        Space::Shared => "shared",
        Space::Local => "local",
        Space::Param => "parameter",
    }
}

fn site(check::Site { action, thread, location }: check::Site) -> Site {
    let frame = |SourceFrame { function, file, line, column }| Frame {
        function: demangle(&function).into(),
        file,
        line,
        column,
        source: None,
    };
    let (frames, ptx) = location
        .map(|at| {
            (at.frames.into_iter().map(frame).collect(), Ptx { unit: at.unit, line: at.ptx_line, text: at.ptx_text })
        })
        .unzip();
    Site {
        action: deed(action).into(),
        block: thread.map(|[block, _]| block),
        thread: thread.map(|[_, thread]| thread),
        frames: frames.unwrap_or_default(),
        ptx,
    }
}

fn deed(action: Action) -> Cow<'static, str> {
    match action {
        Action::Read { bytes } => format!("reads {}", size(bytes)).into(),
        Action::Write { bytes } => format!("writes {}", size(bytes)).into(),
        Action::Atomic { bytes } => format!("updates {} atomically", size(bytes)).into(),
        Action::Free => "frees it".into(),
        Action::Trap(Trap::Instruction) => "traps".into(),
        Action::Trap(Trap::Assertion) => "fails an assertion".into(),
        Action::Trap(Trap::StackOverflow) => "overflows its stack".into(),
        Action::Trap(Trap::BadJumpTarget) => "jumps or calls to a bad target".into(),
        Action::Use(Use::Branch) => "branches on the value".into(),
        Action::Use(Use::Address) => "makes an address of the value".into(),
        Action::Use(Use::Result) => "writes what depends on the value to global memory".into(),
        Action::Wait(Wait::Barrier) => "waits at a barrier".into(),
        Action::Wait(Wait::Warp { mask }) => format!("waits for the lanes {mask:#010x}").into(),
        Action::Wait(Wait::Loop) => "waits in a loop for memory that nothing changes".into(),
        Action::SkipBarrier => "goes on without that barrier".into(),
        Action::LeaveSelfOut { mask } => format!("is not in its own mask {mask:#010x}").into(),
        Action::ReadAbsentLane { lane, mask } => {
            format!("shuffles from lane {lane}, which takes no part (mask {mask:#010x})").into()
        }
    }
}

fn size(bytes: u64) -> String {
    format!("{bytes} byte{}", if bytes == 1 { "" } else { "s" })
}

fn memory(check::Memory { space, address, object }: check::Memory) -> Memory {
    let object = object.map(|check::Object { owner, start, bytes }| Object {
        name: object_name(owner, space),
        start: format!("{start:#x}"),
        bytes,
        offset: match space {
            Space::Global | Space::Generic => address.wrapping_sub(start).cast_signed(),
            // These addresses have 32 bits, and so wrap below 0.
            _ => (address.wrapping_sub(start) as i32).into(),
        },
    });
    let description = object.as_ref().map_or("in no allocation, and near none".into(), |object| {
        let place = match u64::try_from(object.offset) {
            Err(_) => format!("{} before", size(object.offset.unsigned_abs())),
            Ok(0) if object.bytes > 0 => "the start of".into(),
            Ok(offset) if offset < object.bytes => format!("{} into", size(offset)),
            Ok(offset) if offset == object.bytes => "just past the end of".into(),
            Ok(offset) => format!("{} past the end of", size(offset - object.bytes)),
        };
        format!("{place} {} ({} at {})", object.name, size(object.bytes), object.start)
    });
    Memory { space: space_name(space).into(), address: format!("{address:#x}"), description, object }
}

fn object_name(owner: Owner, space: Space) -> String {
    match owner {
        Owner::Allocation { number, kind, freed } => {
            let source = match kind {
                Some(MemoryKind::Device) => "device",
                Some(MemoryKind::Host) => "pinned",
                Some(MemoryKind::Managed) => "managed",
                None => "heap",
            };
            format!("{}{source} allocation {number}", if freed { "the freed " } else { "" })
        }
        Owner::Variable(name) => format!("the variable {}", demangle(&name)),
        Owner::DynamicShared => "the dynamic shared memory".into(),
        Owner::Space if space == Space::Param => "the parameters".into(),
        Owner::Space => "the thread's local memory".into(),
        Owner::Driver => "memory of the driver's".into(),
    }
}
