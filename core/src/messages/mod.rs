//! `printf` and `assert`. Kernels append records to a device buffer, and the driver drains it when it
//! synchronises. A kernel can write anything there, so the buffer is untrusted.
//!
//! | Part | Contents, little-endian |
//! |---|---|
//! | header | `u64`: the bytes that records have reserved, whether or not they fitted |
//! | record | `u32` length of the payload, `u32` kind, the payload, padding to 8 bytes |
//! | payload | the format and a NUL; then 8 bytes for each argument, and after a `%s` its text and a NUL |
//!
//! The buffer starts as zeros and the kind is written last, so the record of a thread that was
//! stopped halfway has no kind and is passed over. The records before one with no kind can be printed
//! while kernels are still running.

mod float;
mod format;

use alloc::vec::Vec;

use crate::host::{Channel, Host};
use format::Payload;

/// PTX that defines `vprintf` and `__assertfail`. The addresses of its variables `__cutover_messages` and
/// `__cutover_message_bytes` are the buffer and its size. It ends a failed assertion by calling
/// `__cutover_trap_assertion`.
pub(crate) const DEVICE_LIBRARY: &str = include_str!("device.ptx");

/// The size of the buffer, header included, until the program asks for another.
pub const DEFAULT_BUFFER_BYTES: usize = 8 << 20;

/// The least size of the buffer.
pub(crate) const MIN_BUFFER_BYTES: u64 = 4 << 10;

/// The size of the buffer's header.
pub const HEADER_BYTES: usize = 8;

const RECORD_ALIGN: usize = 8;
const KIND_PRINTF: u32 = 1;
const KIND_ASSERTION: u32 = 2;
const ASSERTION: &[u8] = b"%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n";

/// Text goes to the host once there is this much, in whole messages.
const BATCH_BYTES: usize = 64 << 10;

/// How many bytes at the start of a buffer of `capacity` are in use, header included; 0 when there is
/// nothing to drain. Pass that many to [`drain`], and then zero them all. No kernel may use it meanwhile.
pub fn used_bytes(header: [u8; HEADER_BYTES], capacity: usize) -> usize {
    match usize::try_from(u64::from_le_bytes(header)) {
        Ok(0) => 0,
        Ok(reserved) => reserved.saturating_add(HEADER_BYTES).min(capacity),
        Err(_) => capacity,
    }
}

/// How many bytes at the start of `records` hold only finished ones.
pub fn finished_bytes(mut records: &[u8]) -> usize {
    let (all, mut finished) = (records.len(), 0);
    while next_record(&mut records).is_some_and(|(kind, payload)| kind != 0 && !payload.0.is_empty()) {
        finished = all - records.len();
    }
    finished
}

/// Prints the messages of some records.
pub(crate) fn print(mut records: &[u8], host: &dyn Host) {
    let mut batch = Batch { host, channel: Channel::Output, text: Vec::new() };
    while let Some((kind, mut payload)) = next_record(&mut records) {
        let Some(format) = payload.string() else { continue };
        match kind {
            KIND_PRINTF => format::write(batch.text_for(Channel::Output), format, payload),
            KIND_ASSERTION => format::write(batch.text_for(Channel::Error), ASSERTION, payload),
            _ => {}
        }
    }
    batch.flush();
}

/// Prints the messages in `bytes`, the start of the buffer, but for the `printed` bytes of records that
/// come first. It logs one line if any did not fit.
pub fn drain(bytes: &[u8], printed: usize, host: &dyn Host) {
    let Some((&header, records)) = bytes.split_first_chunk() else { return };
    print(records.get(printed..).unwrap_or_default(), host);

    let reserved = u64::from_le_bytes(header);
    if reserved > (bytes.len() - HEADER_BYTES) as u64 {
        host.log(format_args!(
            "some printf output was dropped: kernels wrote {reserved} bytes of messages between two \
             synchronisations, and the buffer holds {}; CU_LIMIT_PRINTF_FIFO_SIZE sets its size",
            bytes.len()
        ));
    }
}

fn next_record<'a>(records: &mut &'a [u8]) -> Option<(u32, Payload<'a>)> {
    let (&length, rest) = records.split_first_chunk()?;
    let (&kind, rest) = rest.split_first_chunk()?;
    let length = usize::try_from(u32::from_le_bytes(length)).ok()?;
    let payload = rest.get(..length)?;
    *records = rest.get(length.next_multiple_of(RECORD_ALIGN)..).unwrap_or_default();
    Some((u32::from_le_bytes(kind), Payload(payload)))
}

/// Gathers messages, so that the host is not called once for each thread that printed.
struct Batch<'a> {
    host: &'a dyn Host,
    channel: Channel,
    text: Vec<u8>,
}

impl Batch<'_> {
    fn text_for(&mut self, channel: Channel) -> &mut Vec<u8> {
        if channel != self.channel || self.text.len() >= BATCH_BYTES {
            self.flush();
            self.channel = channel;
        }
        &mut self.text
    }

    fn flush(&mut self) {
        if !self.text.is_empty() {
            self.host.print(self.channel, &self.text);
            self.text.clear();
        }
    }
}
