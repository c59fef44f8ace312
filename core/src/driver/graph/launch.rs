//! Launching an executable graph.
//!
//! Every operation is looked up and prepared before any is submitted, so a launch that fails has
//! queued nothing. They run one after another, in the stream that they are launched in. One of
//! another context runs in a stream that is made there for this launch, since unloading a module or
//! freeing memory waits only for the streams of its own context.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;

use super::plan::Plan;
use super::{CopyWork, FillWork, InstantiateFlags, KernelWork, Operation, ValuesWork};
use crate::backend::Transfer;
use crate::driver::backlog::Delay;
use crate::driver::context::Context;
use crate::driver::error::require;
use crate::driver::fault::Report;
use crate::driver::launch::Prepared;
use crate::driver::order::{Stream, StreamKey};
use crate::driver::transfer::copy_rows;
use crate::driver::{
    Arguments, ContextHandle, Driver, Error, EventHandle, ExecHandle, HostFunction, Result, State, StreamFlags,
    StreamHandle, ValueOperation,
};

/// A stream, in any context.
type Lane = (ContextHandle, StreamKey);

enum Action<'a> {
    /// Goes on in another lane, once the work so far has finished.
    Switch(Lane),
    Transfer(Transfer),
    Kernel(Prepared),
    Values(&'a [ValueOperation]),
    Host(&'a HostFunction),
    Errand(Box<dyn FnOnce() + Send>),
    Record(EventHandle),
    Wait(EventHandle),
    /// Waits for whatever last allocated or freed the graph memory at an address.
    Claim(u64),
}

/// A launch that is being prepared.
struct Script<'a> {
    /// One for each context. The first is the stream of the launch.
    lanes: Vec<Lane>,
    current: Lane,
    actions: Vec<Action<'a>>,
    /// Whether a live allocation may be allocated again.
    auto_free: bool,
    /// The graph memory that it allocates or frees, and whether it leaves each live.
    liveness: HashMap<u64, bool>,
    /// The kernels that must be compiled again, since their context's stack size has changed.
    stale: Vec<&'a KernelWork>,
    /// The faults that it has come across.
    reports: Vec<Report>,
}

impl Script<'_> {
    fn new(home: Lane) -> Self {
        Self {
            lanes: Vec::from([home]),
            current: home,
            actions: Vec::new(),
            auto_free: false,
            liveness: HashMap::new(),
            stale: Vec::new(),
            reports: Vec::new(),
        }
    }

    fn switch(&mut self, lane: Lane) {
        if lane != self.current {
            self.current = lane;
            self.actions.push(Action::Switch(lane));
        }
    }
}

impl Driver {
    /// Queues an executable graph, after the stream's work and after its own earlier launches.
    pub fn launch_graph(&self, exec: ExecHandle, stream: StreamHandle) -> Result<()> {
        loop {
            let mut state = self.lock();
            let (plan, flags) = state.graphs.exec(exec).map(|exec| (exec.plan.clone(), exec.flags))?;
            let mut script = self.begin_script(&mut state, stream)?;
            script.auto_free = flags.contains(InstantiateFlags::AUTO_FREE_ON_LAUNCH);
            let prepared = self.prepare_plan(&mut state, &plan, &mut script);
            if prepared.is_err() || !script.stale.is_empty() || !script.reports.is_empty() {
                self.unlock_and_report(state, script.reports);
                prepared?;
                for work in script.stale {
                    self.make_ready(work.context, work.function, work.shape)?;
                }
                continue;
            }
            let delay = self.perform(&mut state, exec, script)?;
            drop(state);
            delay.serve();
            return Ok(());
        }
    }

    /// Orders a stream after an executable graph's launches. The graph itself needs no uploading.
    pub fn upload_graph(&self, exec: ExecHandle, stream: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        state.graphs.exec(exec)?;
        let script = self.begin_script(&mut state, stream)?;
        let delay = self.perform(&mut state, exec, script)?;
        drop(state);
        delay.serve();
        Ok(())
    }

    fn begin_script<'a>(&self, state: &mut State, stream: StreamHandle) -> Result<Script<'a>> {
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        context.resources.streams.captures.refuse(key)?;
        Ok(Script::new((context.handle, key)))
    }

    fn prepare_plan<'a>(&self, state: &mut State, plan: &'a Arc<Plan>, script: &mut Script<'a>) -> Result<()> {
        plan.visit(&mut |operation| self.prepare_operation(state, operation, script))?;
        script.switch(script.lanes[0]);
        if plan.has_objects() {
            let plan = plan.clone();
            script.actions.push(Action::Errand(Box::new(move || drop(plan))));
        }
        Ok(())
    }

    fn prepare_operation<'a>(
        &self,
        state: &mut State,
        operation: &'a Operation,
        script: &mut Script<'a>,
    ) -> Result<()> {
        state.check_handle(operation)?;
        let context = state.contexts.get(operation.context().unwrap_or(script.current.0))?.usable()?;
        let key = self.switch_to(context, script)?;
        let actions = &mut script.actions;
        match operation {
            Operation::Empty | Operation::Child { .. } => {}
            Operation::Kernel(work) => {
                let arguments = Arguments::Packed(&work.arguments);
                match self.prepare_launch(context, key, &mut state.libraries, work.function, work.shape, arguments)? {
                    Some(prepared) => actions.push(Action::Kernel(prepared)),
                    None => script.stale.push(work),
                }
            }
            Operation::Copy(work) => {
                let (target, source) = state.allocations.locate_copy((work.to, work.from), work.extent, context)?;
                actions.push(copy_action(work, [target.is_none(), source.is_none()])?);
            }
            &Operation::Fill(FillWork { to, value, size, .. }) => {
                let extent = value.extent(size)?;
                state.allocations.locate_fill(to, value, extent, context)?;
                actions.push(Action::Transfer(value.transfer(to, extent)));
            }
            Operation::Values(ValuesWork { batch, .. }) => {
                ValueOperation::check_all(batch, &mut state.allocations, context)?;
                actions.push(Action::Values(batch));
            }
            Operation::Host(function) => actions.push(Action::Host(function)),
            Operation::Record(event) => actions.push(Action::Record(*event)),
            Operation::Wait(event) => actions.push(Action::Wait(*event)),
            Operation::Allocate(memory) | Operation::Free(memory) => {
                let allocates = operation.allocated().is_some();
                let earlier = script.liveness.insert(memory.address, allocates);
                let was_live = earlier.unwrap_or_else(|| state.graphs.memory.is_live(memory.address));
                require(if allocates { !was_live || script.auto_free } else { was_live })?;
                actions.push(Action::Claim(memory.address));
            }
        }
        Ok(())
    }

    /// Moves a script to its lane in a context, which is made if there is none.
    fn switch_to(&self, context: &mut Context, script: &mut Script<'_>) -> Result<StreamKey> {
        let lane = match script.lanes.iter().find(|lane| lane.0 == context.handle) {
            Some(&lane) => lane,
            None => {
                // This drops the lanes of earlier launches that have finished.
                script.reports.extend(self.sweep(context));
                let id = self.handles.next();
                let stream = Stream::new(&context.device, id, StreamFlags::NON_BLOCKING)?;
                context.resources.streams.insert(StreamKey::Retired(id), stream);
                script.lanes.push((context.handle, StreamKey::Retired(id)));
                (context.handle, StreamKey::Retired(id))
            }
        };
        script.switch(lane);
        Ok(lane.1)
    }

    fn perform(&self, state: &mut State, exec: ExecHandle, script: Script<'_>) -> Result<Delay> {
        let mut lane = script.lanes[0];
        let stream = self.enter(state.contexts.get(lane.0)?, lane.1)?;
        let (delay, mut queue) = (stream.charge(script.actions.len() as u64 + 1, 0)?, stream.queue.clone());
        if let Some(finish) = state.graphs.exec(exec)?.finish.as_ref().filter(|finish| finish.reached_at().is_none()) {
            queue.wait_for_any(finish)?;
        }
        for action in script.actions {
            match action {
                Action::Switch(next) => {
                    let next_queue = self.enter(state.contexts.get(next.0)?, next.1)?.queue.clone();
                    next_queue.wait_for_any(&Arc::new(queue.mark()?))?;
                    (lane, queue) = (next, next_queue);
                }
                Action::Transfer(transfer) => state.allocations.submit(&queue, transfer)?,
                Action::Kernel(prepared) => prepared.submit(self.stream_of(state, lane)?)?,
                Action::Values(batch) => self.queue_value_operations(lane.0, &queue, batch, &mut state.allocations)?,
                Action::Host(function) => self.queue_host_function(lane.0, &queue, function.clone())?,
                Action::Errand(task) => queue.run_on_host(task)?,
                Action::Record(event) => state.contexts.find_event(event)?.1.record(&queue)?,
                Action::Wait(event) => {
                    state
                        .contexts
                        .find_event(event)?
                        .1
                        .marker
                        .iter()
                        .try_for_each(|marker| queue.wait_for_any(marker))?;
                }
                Action::Claim(address) => state.graphs.memory.await_use(address, &queue)?,
            }
        }
        let finish = Arc::new(queue.mark()?);
        for (address, is_live) in script.liveness {
            state.graphs.memory.set_live(address, is_live, Some(finish.clone()));
        }
        state.graphs.exec(exec)?.finish = Some(finish);
        Ok(delay)
    }

    fn stream_of<'a>(&self, state: &'a mut State, (context, key): Lane) -> Result<&'a mut Stream> {
        let context = state.contexts.get(context)?;
        context.resources.streams.get(key, &context.device, &self.handles)
    }
}

/// The action of a copy, given whether its target and its source are in no allocation now.
fn copy_action(work: &CopyWork, pageable_ends: [bool; 2]) -> Result<Action<'static>> {
    // An allocation that has been freed must not be taken for the caller's own memory.
    if pageable_ends.iter().zip(work.pageable_ends).any(|(&is, was)| is && !was) {
        return Err(Error::InvalidValue);
    }
    let (pageable, (to, from)) = (work.pageable, copy_rows(work.to, work.from, work.extent));
    Ok(match pageable_ends {
        [true, true] => Action::Errand(Box::new(move || pageable.copy(to, from))),
        [true, false] => Action::Transfer(Transfer::Download { to: pageable.sink(to), from }),
        [false, true] => Action::Transfer(Transfer::Upload { to, from: pageable.source(from) }),
        [false, false] => Action::Transfer(Transfer::Copy { to, from }),
    })
}
