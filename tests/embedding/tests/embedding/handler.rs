//! The handler, with a guest that is not our driver.

use std::sync::Arc;

use cutover_embed::Limits;
use cutover_embedding_tests::{Held, Loopback, Spy, heap};
use cutover_remote::wire::{Area, Fault, MAGIC, MAX_LAUNCHES, Refusal, Reply, Request, VERSION};
use cutover_remote::{Closed, Handler};

use crate::limits;

const STORE: &str =
    "module params 8\nfunction \"store\" {\nentry:\nto: b64 = load.param [0]\nstore.global [to], 9:b8 @4\nexit\n}";
const SPIN: &str = "function \"spin\" {\nentry:\njump again\nagain:\njump again\n}";

struct Guest(Loopback);

impl Guest {
    fn new(spy: &Arc<Spy>, change: impl FnOnce(&mut Limits)) -> Self {
        let mut guest = Loopback::new(Handler::new(spy.clone(), limits(change)).unwrap(), 7);
        assert!(matches!(guest.ask(&Request::Hello { magic: MAGIC, version: VERSION }), Reply::Device(_)));
        Self(guest)
    }

    #[track_caller]
    fn number(&mut self, request: Request<'_>) -> u64 {
        match self.0.ask(&request) {
            Reply::Number(number) => number,
            reply => panic!("{reply:?}"),
        }
    }

    fn allocate(&mut self, bytes: u64) -> u64 {
        self.number(Request::Allocate { bytes, at: None })
    }

    #[track_caller]
    fn refused(&mut self, request: Request<'_>, words: &str) {
        let reply = self.0.ask(&request);
        assert!(matches!(&reply, Reply::Refused(refusal) if refusal.message.contains(words)), "{request:?}: {reply:?}");
    }

    fn launch(&mut self, text: &str, params: &[u8]) -> u64 {
        let code = self.number(Request::Compile { text });
        self.number(start(code, [1; 3], [1; 3], params))
    }
}

fn start(code: u64, grid: [u32; 3], block: [u32; 3], params: &[u8]) -> Request<'_> {
    Request::Start { code, grid, block, shared_bytes: 0, cooperative: false, params }
}

#[test]
fn version_1_is_spoken_byte_for_byte() {
    let mut guest = Loopback::new(Handler::new(Spy::new(), limits(|limits| limits.memory_bytes = 4096)).unwrap(), 3);
    let framed = |payload: &[u8]| [&(payload.len() as u32).to_le_bytes(), payload].concat();
    let compile = [&[7, STORE.len() as u8], STORE.as_bytes()].concat();
    let device = b"\x01\x13Cutover interpreter\x80\x20\x01\x80\x08\x80\xa0\x06\x80\x80\x20\x01\x00\x01\x80\x80\x80\x20";
    let conversation: [(&[u8], &[u8]); 14] = [
        (b"\x00CUTO\x01", device),
        (&[1, 8, 1, 64], &[3, 64]),
        (&[3, 64, 1, 2, 2, 2, 5, 6], &[2]),
        (&[5, 68, 3, 1, 3, 64, 3, 1, 3], &[2]),
        (&[6, 71, 1, 1, 1, 7, 1], &[2]),
        (&compile, &[3, 1]),
        (&[9, 1, 1, 1, 1, 1, 1, 1, 0, 0, 8, 65, 0, 0, 0, 0, 0, 0, 0], &[3, 2]),
        (&[10, 2], &[2]),
        (&[4, 64, 8, 1, 8], &[4, 8, 5, 9, 6, 0, 5, 0, 6, 7]),
        (&[2, 64], &[2]),
        (&[9, 1, 1, 1, 1, 1, 1, 1, 0, 0, 8, 65, 0, 0, 0, 0, 0, 0, 0], &[3, 3]),
        (&[10, 3], b"\x06\x00\x05store\x01\x04"),
        (&[8, 1], &[2]),
        (&[11, 3], b"\x00\x01\x1cthe guest has no such launch"),
    ];
    for (request, reply) in conversation {
        assert_eq!(guest.send(&framed(request)), Ok(framed(reply)), "{request:?}");
    }
}

#[test]
fn a_greeting_of_our_version_comes_first() {
    let mut guest = Guest(Loopback::new(Handler::new(Spy::new(), Limits::default()).unwrap(), 7));
    guest.refused(Request::Hello { magic: MAGIC, version: 2 }, "version 1 of Cutover's format, not version 2");
    guest.refused(Request::Allocate { bytes: 1, at: None }, "greeting");
    assert_eq!(guest.0.send(b"GET / HTTP/1.1"), Err(Closed::TooLong));
}

#[test]
fn a_bad_frame_ends_the_connection_and_frees_all() {
    let frames: [(&[u8], _); 4] = [
        (&[0; 4], Closed::Malformed),
        (&[1, 0, 0, 0, 99], Closed::Malformed),
        (&[3, 0, 0, 0, 2, 1, 1], Closed::Malformed),
        (&[0xff; 4], Closed::TooLong),
    ];
    for (frame, ending) in frames {
        let spy = Spy::new();
        let mut guest = Guest::new(&spy, |limits| limits.steps = None);
        let (_, launch) = (guest.allocate(64), guest.launch(SPIN, &[]));
        assert_eq!(guest.0.ask(&Request::Run { launch }), Reply::Running);
        assert_eq!((guest.0.send(frame), spy.held()), (Err(ending), Held::default()));
    }
}

#[test]
fn a_long_frame_takes_memory_only_as_it_comes_and_a_lack_of_that_is_an_error() {
    let mut guest = Loopback::new(Handler::new(Spy::new(), Limits::default()).unwrap(), usize::MAX);
    guest.ask(&Request::Hello { magic: MAGIC, version: VERSION });
    heap::within(1 << 20, || {
        assert_eq!(guest.send(&[0, 0, 0, 3, 7]), Ok(Vec::new()));
        assert_eq!((0..1000).find_map(|_| guest.send(&[0; 4096]).err()), Some(Closed::OutOfMemory));
    });
}

#[test]
fn a_guest_cannot_name_what_is_anothers_even_on_one_backend() {
    let spy = Spy::new();
    let [mut victim, mut attacker] = [(); 2].map(|()| Guest::new(&spy, |_| {}));
    let (address, own) = (victim.allocate(1), Area::linear(attacker.allocate(1), 1));
    let (launch, area) = (victim.launch(STORE, &address.to_le_bytes()), Area::linear(address, 1));
    for request in [
        Request::Read { from: area },
        Request::Write { to: area, bytes: &[1] },
        Request::Fill { to: area, pattern: 1, width: 1 },
        Request::Copy { to: area, from: own },
        Request::Copy { to: own, from: area },
    ] {
        attacker.refused(request, "none of the guest's");
    }
    attacker.refused(Request::Free { address }, "no allocation");
    attacker.refused(Request::Allocate { bytes: 1, at: Some(address) }, "taken");
    attacker.refused(Request::Cancel { launch }, "no such launch");
    attacker.refused(Request::Release { code: launch - 1 }, "no such code");
    attacker.refused(start(launch - 1, [1; 3], [1; 3], &[0; 8]), "no such code");
    drop(attacker);
    assert_eq!(victim.0.ask(&Request::Run { launch }), Reply::Done);
    assert_eq!(victim.0.ask(&Request::Read { from: area }), Reply::Bytes(vec![9].into()));
}

#[test]
fn malformed_areas_are_refused() {
    let mut guest = Guest::new(&Spy::new(), |_| {});
    let start = guest.allocate(1 << 20);
    for [width, height, pitch] in
        [[0, 1, 0], [1, 0, 1], [2, 2, 1], [1, 2, u64::MAX], [1, 5000, 1], [1 << 20, 1, 0], [1 << 63, 2, 0]]
    {
        guest.refused(Request::Read { from: Area { start, width, height, pitch } }, "malformed");
    }
    guest.refused(Request::Read { from: Area { start, width: 1, height: 2, pitch: 1 << 20 } }, "none of the guest's");
    guest.refused(Request::Write { to: Area::linear(start, 2), bytes: &[1] }, "do not fill");
    guest.refused(Request::Copy { to: Area::linear(start, 2), from: Area::linear(start, 1) }, "differ");
    for (offset, width) in [(0, 0), (0, 3), (2, 4)] {
        guest.refused(Request::Fill { to: Area::linear(start + offset, 12), pattern: 0, width }, "elements");
    }
}

#[test]
fn code_and_launches_are_verified_again() {
    let mut guest = Guest::new(&Spy::new(), |limits| limits.compile_work = 1000);
    for (old, new, words) in [
        ("to: b64", "to: b32", "cannot give"),
        ("param [0]", "param [8]", "outside the parameter space"),
        ("exit", "yield point0", "a yield"),
        ("exit", "x: b32 = native.rcp 1\nexit", "native"),
        ("params 8", "params 4000000000", "more parameters"),
        ("params 8", "params 8 shared 4000000000", "shared memory"),
        ("params 8", "params 8 local 4000000000", "local memory"),
        ("exit", &"barrier\n".repeat(500), "compile work"),
    ] {
        guest.refused(Request::Compile { text: &STORE.replace(old, new) }, words);
    }
    let code = guest.number(Request::Compile { text: &STORE.replace("params 8", "params 8 threads 64") });
    guest.refused(start(code, [1; 3], [1; 3], &[0; 7]), "wrong size");
    let greedy = |grid, shared_bytes| Request::Start {
        code,
        grid,
        block: [1; 3],
        shared_bytes,
        cooperative: true,
        params: &[0; 8],
    };
    let shapes = [([0, 1, 1], [1; 3]), ([1; 3], [65, 1, 1]), ([1; 3], [1 << 16; 3])];
    let requests = shapes.map(|(grid, block)| start(code, grid, block, &[0; 8]));
    for request in requests.into_iter().chain([greedy([1; 3], u32::MAX), greedy([1000, 1, 1], 0)]) {
        guest.refused(request, "that shape");
    }
}

#[test]
fn names_and_running_launches_are_limited() {
    let mut guest = Guest::new(&Spy::new(), |_| {});
    guest.refused(Request::Compile { text: &SPIN.replace("spin", &"n".repeat(70_000)) }, "name");
    let code = guest.number(Request::Compile { text: SPIN });
    (0..MAX_LAUNCHES).for_each(|_| _ = guest.number(start(code, [1; 3], [1; 3], &[])));
    guest.refused(start(code, [1; 3], [1; 3], &[]), "too many launches");
}

#[test]
fn the_hosts_limits_hold_whatever_the_guest_believes() {
    let spy = Spy::new();
    let mut guest =
        Guest::new(&spy, |limits| (limits.memory_bytes, limits.handles, limits.steps) = (1000, 3, Some(500)));
    guest.allocate(900);
    let out_of_memory = Reply::Refused(Refusal { code: Refusal::OUT_OF_MEMORY, message: String::new() });
    assert_eq!(guest.0.ask(&Request::Allocate { bytes: 1, at: None }), out_of_memory);
    let launch = guest.launch(SPIN, &[]);
    guest.refused(Request::Compile { text: SPIN }, "3 handles");

    // The code stays until its launch has ended.
    assert_eq!((guest.0.ask(&Request::Release { code: launch - 1 }), spy.held().codes), (Reply::Done, 1));
    assert!(matches!(guest.0.ask(&Request::Run { launch }), Reply::Faulted { kind: Fault::OutOfSteps, .. }));
    assert_eq!(spy.held(), Held { bytes: 900, ..Held::default() });
    guest.refused(Request::Run { launch }, "no such launch");
}
