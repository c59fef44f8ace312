//! A device that runs each command as it is submitted. The driver has checked ids, ranges and shapes by then.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard};

use cutover_embed::backend::{
    Backend, BackendError, CodeId, Command, EventId, Fault, FaultKind, Kernel, MemoryKind, Properties, StreamId,
    Transfer,
};
use cutover_embed::{Host, StdHost};

use crate::kernel::Code;

#[derive(Default)]
pub struct Device(Mutex<State>);

#[derive(Default)]
struct State {
    memory: Memory,
    codes: HashMap<CodeId, Code>,
    faults: HashMap<StreamId, Fault>,
    last_id: u64,
}

/// Allocations, by address.
#[derive(Default)]
pub struct Memory(BTreeMap<u64, Vec<u8>>);

impl Memory {
    pub fn at(&mut self, address: u64, bytes: u64) -> Option<&mut [u8]> {
        let (start, allocation) = self.0.range_mut(..=address).next_back()?;
        allocation.get_mut((address - start) as usize..)?.get_mut(..bytes as usize)
    }

    fn transfer(&mut self, transfer: Transfer) -> Option<()> {
        let width = transfer.rows().width;
        match transfer {
            Transfer::Upload { to, from } => {
                for (offset, row) in to.each() {
                    self.at(row, width)?.copy_from_slice(from.read(offset, width as usize));
                }
            }
            Transfer::Download { mut to, from } => {
                for (offset, row) in from.each() {
                    to.write(offset, self.at(row, width)?);
                }
            }
            Transfer::Copy { to, from } => {
                for (to, from) in to.each_from(from) {
                    let bytes = self.at(from, width)?.to_vec();
                    self.at(to, width)?.copy_from_slice(&bytes);
                }
            }
            Transfer::Fill { to, pattern, width: element } => {
                for (_, row) in to.each() {
                    let elements = self.at(row, width)?.chunks_mut(element.into());
                    elements.for_each(|bytes| bytes.copy_from_slice(&pattern.to_le_bytes()[..bytes.len()]));
                }
            }
        }
        Some(())
    }
}

impl Device {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn new_id(&self) -> u64 {
        let mut state = self.state();
        state.last_id += 1;
        state.last_id
    }
}

impl Backend for Device {
    fn properties(&self) -> Properties {
        Properties {
            name: "One thread at a time".into(),
            memory_bytes: 1 << 20,
            processors: 1,
            ..Properties::default()
        }
    }

    fn allocate(&self, bytes: u64, _: MemoryKind) -> Result<u64, BackendError> {
        let address = self.new_id() << 32;
        self.state().memory.0.insert(address, vec![0; bytes as usize]);
        Ok(address)
    }

    fn free(&self, address: u64) {
        self.state().memory.0.remove(&address);
    }

    fn compile(&self, kernel: &Kernel) -> Result<CodeId, BackendError> {
        let (id, code) = (CodeId(self.new_id()), Code::new(kernel).map_err(BackendError::Compile)?);
        self.state().codes.insert(id, code);
        Ok(id)
    }

    fn release_code(&self, code: CodeId) {
        self.state().codes.remove(&code);
    }

    fn create_stream(&self) -> Result<StreamId, BackendError> {
        Ok(StreamId(self.new_id()))
    }

    fn destroy_stream(&self, stream: StreamId) {
        self.state().faults.remove(&stream);
    }

    fn submit(&self, stream: StreamId, command: Command) -> Result<(), BackendError> {
        let State { memory, codes, faults, .. } = &mut *self.state();
        let fault = match command {
            Command::Launch(launch) if !faults.contains_key(&stream) => codes[&launch.code].run(&launch, memory).err(),
            Command::Transfer(transfer) if !faults.contains_key(&stream) => {
                memory.transfer(transfer).is_none().then(|| Fault::of_transfer(FaultKind::IllegalAddress))
            }
            // A stream that has faulted drops its work, and every event is reached as it is recorded.
            Command::Launch(_) | Command::Transfer(_) | Command::Wait(_) => None,
        };
        faults.extend(fault.map(|fault| (stream, fault)));
        Ok(())
    }

    fn fault(&self, stream: StreamId) -> Option<Fault> {
        self.state().faults.get(&stream).cloned()
    }

    /// An event is no more than its time.
    fn record(&self, _: StreamId) -> Result<EventId, BackendError> {
        Ok(EventId(StdHost.now_ns()))
    }

    fn reached_at(&self, event: EventId) -> Option<u64> {
        Some(event.0)
    }

    fn release_event(&self, _: EventId) {}

    // No work is ever left.
    fn is_idle(&self, _: StreamId) -> bool {
        true
    }

    fn synchronize(&self, _: StreamId) {}

    fn wait(&self, _: EventId) {}

    fn poll(&self, _: u64) -> bool {
        false
    }
}
