//! Changing the parameters of an executable graph.
//!
//! A plan could take any change. Those that the reference rules out are refused all the same, so
//! that a program that works here also works on a GPU.

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use super::plan::Plan;
use super::{CopyWork, FillWork, InstantiateFlags, KernelWork, Operation};
use crate::driver::error::require;
use crate::driver::{Driver, Error, ExecHandle, GraphHandle, LaunchAttribute, NodeHandle, Result};

/// What an update cannot change: `CU_GRAPH_EXEC_UPDATE_ERROR_*_CHANGED`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    /// `CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE`.
    Function = 7,
    Attributes = 8,
}

/// Why an executable graph cannot be updated from a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub change: Change,
    /// The graph's node that is at fault, or null.
    pub node: NodeHandle,
    /// The dependency of that node that is at fault, or null.
    pub from: NodeHandle,
}

impl Mismatch {
    fn at(change: Change, node: NodeHandle) -> Self {
        Self { change, node, from: NodeHandle::NULL }
    }
}

impl Plan {
    /// This plan with the operations of `new`.
    fn updated(&self, new: &Self, flags: InstantiateFlags) -> Result<Self, Mismatch> {
        let mut plan = self.clone();
        plan.objects.clone_from(&new.objects);
        for (new, index) in new.steps.iter().zip(self.pair_with(new)?) {
            let step = &mut plan.steps[index];
            if let Some(change) = forbidden_change(&step.operation, &new.operation, flags) {
                return Err(Mismatch::at(change, new.node));
            }
            if let (Some(child), Some(new)) = (&mut step.child, &new.child) {
                *child = child.updated(new, flags)?;
            }
            step.operation = new.operation.clone();
        }
        Ok(plan)
    }

    /// For each step of `new`, the index of its counterpart here. Exits are paired in their order,
    /// and from there the dependencies of each pair in theirs.
    fn pair_with(&self, new: &Self) -> Result<Vec<usize>, Mismatch> {
        let (exits, new_exits) = (self.exits(), new.exits());
        if self.steps.len() != new.steps.len() {
            return Err(Mismatch::at(Change::Topology, NodeHandle::NULL));
        }
        if let Some(&surplus) = new_exits.get(exits.len()) {
            return Err(Mismatch::at(Change::Topology, new.steps[surplus].node));
        }
        let (mut ours, mut is_taken) = (vec![None; new.steps.len()], vec![false; self.steps.len()]);
        let mut pending: Vec<_> = exits.into_iter().zip(new_exits).collect();
        for &(our, their) in &pending {
            (ours[their], is_taken[our]) = (Some(our), true);
        }
        while let Some((our, their)) = pending.pop() {
            let (step, new_step) = (&self.steps[our], &new.steps[their]);
            let mismatch = Mismatch::at(Change::Topology, new_step.node);
            if step.dependencies.len() != new_step.dependencies.len() {
                return Err(mismatch);
            }
            for (&(our, data), &(their, new_data)) in step.dependencies.iter().zip(&new_step.dependencies) {
                if ours[their].is_none() && !is_taken[our] {
                    (ours[their], is_taken[our]) = (Some(our), true);
                    pending.push((our, their));
                }
                if ours[their] != Some(our) || data != new_data {
                    return Err(Mismatch { from: new.steps[their].node, ..mismatch });
                }
            }
        }
        // Every step leads to an exit, so each has been paired.
        Ok(ours.into_iter().flatten().collect())
    }
}

fn forbidden_change(old: &Operation, new: &Operation, flags: InstantiateFlags) -> Option<Change> {
    let moves = old.context() != new.context();
    match (old, new) {
        (Operation::Kernel(_), Operation::Kernel(_)) if moves => Some(Change::Function),
        (Operation::Kernel(old), Operation::Kernel(new)) => {
            let priority = |work: &KernelWork| work.attribute(LaunchAttribute::Priority)[0];
            let uses_priority = flags.contains(InstantiateFlags::USE_NODE_PRIORITY);
            let keeps_priority = !uses_priority || priority(old) == priority(new);
            (old.shape.cooperative != new.shape.cooperative || !keeps_priority).then_some(Change::Attributes)
        }
        (Operation::Copy(old), Operation::Copy(new)) => {
            (moves || old.devices != new.devices).then_some(Change::Parameters)
        }
        (Operation::Fill(old), Operation::Fill(new)) => {
            let rows = |fill: &FillWork| (fill.size.1 > 1).then(|| (fill.size, fill.to.pitch, fill.value.bytes()));
            (moves || old.device != new.device || rows(old) != rows(new)).then_some(Change::Parameters)
        }
        (Operation::Values(old), Operation::Values(new)) => {
            let same_kinds = old.batch.iter().map(mem::discriminant).eq(new.batch.iter().map(mem::discriminant));
            (moves || !same_kinds).then_some(Change::Parameters)
        }
        _ => (!old.is_same_kind(new)).then_some(Change::NodeType),
    }
}

fn is_multidimensional_copy(operation: &Operation) -> bool {
    matches!(operation, Operation::Copy(CopyWork { extent, .. }) if extent.rows() > 1)
}

impl Driver {
    /// Gives later launches the parameters of a graph of the same shape.
    pub fn update_exec(&self, exec: ExecHandle, graph: GraphHandle) -> Result<()> {
        // It may hold the last reference to a user object, so it is dropped after the lock.
        let _replaced: Arc<Plan>;
        let mut state = self.lock();
        state.refuse_unfinished(graph)?;
        let new = Plan::new(&state.graphs, graph)?;
        let exec = state.graphs.exec(exec)?;
        let plan = exec.plan.updated(&new, exec.flags).map_err(Error::UpdateFailure)?;
        _replaced = mem::replace(&mut exec.plan, Arc::new(plan));
        Ok(())
    }

    /// Gives later launches another operation for one node. The node itself keeps its own.
    pub fn set_exec_operation(&self, exec: ExecHandle, node: NodeHandle, operation: Operation) -> Result<()> {
        let old = self.lock().graphs.step(exec, node)?.operation.clone();
        let operation = self.in_place_of(&old, operation)?;
        require(!is_multidimensional_copy(&old) && !is_multidimensional_copy(&operation))?;

        let _replaced: Option<Plan>;
        let mut state = self.lock();
        state.check_handle(&operation)?;
        let flags = state.graphs.exec(exec)?.flags;
        require(forbidden_change(&old, &operation, flags).is_none())?;
        let new_child = operation.child().map(|graph| Plan::new(&state.graphs, graph)).transpose()?;
        let step = state.graphs.step(exec, node)?;
        let child = step.child.as_ref().zip(new_child).map(|(child, new)| child.updated(&new, flags));
        _replaced = mem::replace(&mut step.child, child.transpose().map_err(|_| Error::InvalidValue)?);
        step.operation = operation;
        Ok(())
    }
}
