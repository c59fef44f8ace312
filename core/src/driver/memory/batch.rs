//! Batches of copies. All are checked before any is queued.

use alloc::vec::Vec;

use crate::driver::error::require;
use crate::driver::{Completion, Driver, Error, Extent, Pageable, Place, Result, StreamHandle};

/// `CUmemcpySrcAccessOrder`: when a copy may read its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceOrder {
    /// After the stream's earlier work.
    Stream,
    /// Before the call returns.
    DuringCall,
    /// At any time.
    Any,
}

/// One copy of a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchedCopy {
    pub to: Place,
    pub from: Place,
    pub extent: Extent,
    pub order: SourceOrder,
}

/// Why a batch failed.
#[derive(Clone, Debug)]
pub struct BatchError {
    pub error: Error,
    /// The copy that is to blame, if one is.
    pub index: Option<usize>,
}

impl From<Error> for BatchError {
    fn from(error: Error) -> Self {
        Self { error, index: None }
    }
}

impl Driver {
    /// Queues copies in `stream`. An item that is an error fails the batch, as a bad copy does.
    pub fn copy_batch(
        &self,
        copies: &mut dyn Iterator<Item = Result<BatchedCopy>>,
        stream: StreamHandle,
        pageable: &'static dyn Pageable,
    ) -> Result<(), BatchError> {
        let blame = |index| move |error| BatchError { error, index: Some(index) };
        self.stream_info(stream)?;
        let check = |copy: Result<BatchedCopy>| copy.and_then(|copy| Ok((copy, self.reads_pageable(copy, stream)?)));
        let copies = copies.enumerate().map(|(index, copy)| check(copy).map_err(blame(index)));
        let copies: Vec<_> = copies.collect::<Result<_, _>>()?;

        // A graph reads its sources when it is launched, so they cannot be read during this call.
        if copies.iter().any(|(copy, _)| copy.order == SourceOrder::DuringCall) {
            self.lock().refuse_capturing(stream, self.thread())?;
        }
        let is_capturing = self.is_capturing(stream)?;
        for (index, &(BatchedCopy { to, from, extent, order }, is_pageable)) in copies.iter().enumerate() {
            // An asynchronous copy would read pageable memory at once, ahead of the stream.
            let waits = is_pageable && order == SourceOrder::Stream && !is_capturing;
            let completion = if waits { Completion::Synchronous } else { Completion::Asynchronous };
            self.copy((to, from), extent, stream, completion, pageable).map_err(blame(index))?;
        }
        if copies.iter().any(|&(copy, is_pageable)| !is_pageable && copy.order == SourceOrder::DuringCall) {
            self.drain_stream(self.lock(), stream)?;
        }
        Ok(())
    }

    /// Checks a copy, and tells whether its source is in no allocation.
    fn reads_pageable(&self, BatchedCopy { to, from, extent, .. }: BatchedCopy, stream: StreamHandle) -> Result<bool> {
        require(!extent.is_empty())?;
        let state = &mut *self.lock();
        let (context, _) = state.contexts.find_stream(stream, self.thread())?;
        let (_, source) = state.allocations.locate_copy((to, from), extent, context)?;
        Ok(source.is_none())
    }
}
