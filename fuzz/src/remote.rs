//! Whatever a guest sends, the handler keeps the rules of the backend and its limits, answers each request once, reads
//! back what was written, and leaves nothing behind.

use std::collections::BTreeMap;

use cutover_embedding_tests::{Held, Loopback, Spy};
use cutover_remote::Handler;
use cutover_remote::wire::{self, Area, HEADER_BYTES, MAGIC, Reply, Request, VERSION};

use crate::{contained, small_limits};

/// It parts the messages, so that the fuzzer need not keep their lengths right.
const SEPARATOR: u8 = 0xfe;
/// A message that starts so is sent as it is, with no frame.
const RAW: u8 = 0xfd;

/// Takes messages: the payload of a request, the text of a kernel, or raw bytes.
pub fn check(bytes: &[u8]) {
    contained(|| {
        let (spy, limits) = (Spy::new(), small_limits());
        let mut guest = Loopback::new(Handler::new(spy.clone(), limits.clone()).unwrap(), 1 + bytes.len() % 200);
        guest.send(&wire::frame(&Request::Hello { magic: MAGIC, version: VERSION }).unwrap()).unwrap();
        let (mut model, mut is_in_step) = (Some(Model::default()), true);
        for message in bytes.split(|&byte| byte == SEPARATOR) {
            let frame = match message {
                [RAW, raw @ ..] => {
                    is_in_step = false;
                    raw.to_vec()
                }
                [b'm', ..] => wire::frame(&Request::Compile { text: &String::from_utf8_lossy(message) }).unwrap(),
                _ => [&(message.len() as u32).to_le_bytes(), message].concat(),
            };
            let Ok(answer) = guest.send(&frame) else { break };
            let held = spy.held();
            assert!(held.bytes <= limits.memory_bytes && held.codes <= 2 * limits.handles as usize);
            if is_in_step {
                let (request, reply) = (wire::parse(&frame[HEADER_BYTES..]), wire::parse(&answer[HEADER_BYTES..]));
                let (request, reply) = (request.unwrap(), reply.unwrap());
                model = model.and_then(|model| model.follow(request, reply));
            }
        }
        drop(guest);
        assert_eq!(spy.held(), Held::default());
    });
}

/// The guest's memory, by address.
#[derive(Default)]
struct Model(BTreeMap<u64, Vec<u8>>);

impl Model {
    /// What is known after a request. A kernel may write anything.
    fn follow(mut self, request: Request<'_>, reply: Reply<'_>) -> Option<Self> {
        match (request, reply) {
            (Request::Allocate { bytes, .. }, Reply::Number(address)) => {
                _ = self.0.insert(address, vec![0; bytes as usize])
            }
            (Request::Free { address }, reply) => assert_eq!(self.0.remove(&address).is_some(), reply == Reply::Done),
            (Request::Write { to, bytes }, Reply::Done) => self.write(to, bytes.iter().copied()),
            (Request::Read { from }, Reply::Bytes(bytes)) => assert_eq!(self.read(from), *bytes),
            (Request::Read { from }, _) => {
                let is_held = |end| {
                    self.0
                        .range(..=from.start)
                        .next_back()
                        .is_some_and(|(start, bytes)| end <= start + bytes.len() as u64)
                };
                assert!(!from.rows().is_some_and(|rows| is_held(rows.end())));
            }
            (Request::Fill { to, pattern, width }, Reply::Done) => {
                self.write(to, pattern.to_le_bytes().into_iter().take(width.into()).cycle());
            }
            // Rows of different pitches may be copied in any order.
            (Request::Copy { to, from }, Reply::Done) if to.height > 1 && to.pitch != from.pitch => return None,
            (Request::Copy { to, from }, Reply::Done) => {
                let bytes = self.read(from);
                self.write(to, bytes.into_iter());
            }
            (Request::Start { .. }, Reply::Number(_)) => return None,
            _ => {}
        }
        Some(self)
    }

    fn bytes(&mut self, area: Area) -> impl Iterator<Item = &mut u8> {
        let (start, allocation) = self.0.range_mut(..=area.start).next_back().unwrap();
        let span = (area.height - 1) * area.pitch + area.width;
        let rows = allocation[(area.start - start) as usize..][..span as usize]
            .chunks_mut(area.pitch.max(area.width) as usize);
        rows.flat_map(move |row| &mut row[..area.width as usize])
    }

    fn read(&mut self, from: Area) -> Vec<u8> {
        self.bytes(from).map(|byte| *byte).collect()
    }

    fn write(&mut self, to: Area, bytes: impl Iterator<Item = u8>) {
        self.bytes(to).zip(bytes).for_each(|(place, byte)| *place = byte);
    }
}
