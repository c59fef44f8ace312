//! What instantiating makes of a graph: its operations, and an order to run them in.

use alloc::collections::BinaryHeap;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::iter;

use hashbrown::HashSet;

use super::user_object::UserObject;
use super::{EdgeData, Graphs, Operation};
use crate::driver::{Error, GraphHandle, NodeHandle, Result};

#[derive(Clone)]
pub(super) struct Step {
    /// The node that callers know it by.
    pub node: NodeHandle,
    pub operation: Operation,
    /// The steps that it follows, by index.
    pub dependencies: Vec<(usize, EdgeData)>,
    pub child: Option<Plan>,
    pub enabled: bool,
}

#[derive(Clone)]
pub(super) struct Plan {
    /// In the order in which their nodes were added, which is that of the handles.
    pub steps: Vec<Step>,
    order: Vec<usize>,
    pub objects: Vec<Arc<UserObject>>,
}

impl Plan {
    pub fn new(graphs: &Graphs, graph: GraphHandle) -> Result<Self> {
        let graph = graphs.get(graph)?;
        let handles: Vec<_> = graph.nodes.keys().copied().collect();
        let index = |node| handles.partition_point(|&earlier| earlier < node);
        let steps = graph.nodes.iter().map(|(&handle, node)| {
            Ok(Step {
                node: handle,
                operation: node.operation.clone(),
                dependencies: node.dependencies.iter().map(|edge| (index(edge.node), edge.data)).collect(),
                child: node.operation.child().map(|child| Self::new(graphs, child)).transpose()?,
                enabled: true,
            })
        });
        let steps = steps.collect::<Result<Vec<_>>>()?;
        Ok(Self { order: order(&steps)?, steps, objects: graph.objects.objects().collect() })
    }

    /// Visits the operations that a launch runs, those of children too, in their order.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Operation) -> Result<()>) -> Result<()> {
        let mut enabled = self.order.iter().map(|&index| &self.steps[index]).filter(|step| step.enabled);
        enabled.try_for_each(|step| match &step.child {
            Some(child) => child.visit(visitor),
            None => visitor(&step.operation),
        })
    }

    /// The step of a node, here or in a child.
    pub fn find(&mut self, node: NodeHandle) -> Option<&mut Step> {
        match self.steps.binary_search_by_key(&node, |step| step.node) {
            Ok(index) => self.steps.get_mut(index),
            Err(_) => self.steps.iter_mut().find_map(|step| step.child.as_mut()?.find(node)),
        }
    }

    /// The steps that no other follows.
    pub fn exits(&self) -> Vec<usize> {
        let followed: HashSet<_> = self.steps.iter().flat_map(|step| &step.dependencies).map(|edge| edge.0).collect();
        (0..self.steps.len()).filter(|index| !followed.contains(index)).collect()
    }

    /// Whether it or a child refers to a user object.
    pub fn has_objects(&self) -> bool {
        !self.objects.is_empty() || self.steps.iter().filter_map(|step| step.child.as_ref()).any(Self::has_objects)
    }
}

/// Sorts steps topologically. The oldest of those that are ready comes first, so captured work runs
/// in the order in which the program issued it.
fn order(steps: &[Step]) -> Result<Vec<usize>> {
    let mut dependents = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.dependencies.iter().for_each(|&(from, _)| dependents[from].push(index));
    }
    let mut awaited: Vec<_> = steps.iter().map(|step| step.dependencies.len()).collect();
    let mut ready: BinaryHeap<_> = (0..steps.len()).filter(|&index| awaited[index] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(steps.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &dependent in &dependents[index] {
            awaited[dependent] -= 1;
            if awaited[dependent] == 0 {
                ready.push(Reverse(dependent));
            }
        }
    }
    // Each step that is left follows another that is left, so a long enough walk back ends on a cycle.
    let is_left = |&index: &usize| awaited[index] > 0;
    let back = |&index: &usize| steps[index].dependencies.iter().map(|edge| edge.0).find(is_left);
    match iter::successors((0..steps.len()).find(is_left), back).nth(steps.len()) {
        Some(index) => Err(Error::Cycle(steps[index].node)),
        None => Ok(order),
    }
}
