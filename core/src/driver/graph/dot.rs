//! A graph in Graphviz's DOT language.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::{CopyWork, FillWork, Graph, KernelWork, Operation};
use crate::driver::{Driver, GraphHandle, NodeHandle, Result, Shape, State};

impl Driver {
    /// Describes a graph and its children. With `detailed`, each node shows its parameters.
    pub fn graph_as_dot(&self, graph: GraphHandle, detailed: bool) -> Result<String> {
        let mut lines = Vec::new();
        write_cluster(&self.lock(), graph, detailed, &mut lines)?;
        Ok(format!("digraph dot {{\n{}\n}}\n", lines.join("\n")))
    }
}

fn write_cluster(state: &State, graph: GraphHandle, detailed: bool, lines: &mut Vec<String>) -> Result<()> {
    let graph = state.graphs.get(graph)?;
    lines.push(format!("subgraph cluster_{0} {{\nlabel=\"graph_{0}\";", graph.id));
    for (&handle, node) in &graph.nodes {
        let (title, details) = describe(state, &node.operation)?;
        let label = [node.id.to_string(), title].into_iter().chain(details.filter(|_| detailed));
        let label: Vec<_> = label.map(|line| line.replace('\\', "\\\\").replace('"', "\\\"")).collect();
        let to = name(graph, handle)?;
        lines.push(format!("{to} [shape=box, label=\"{}\"];", label.join("\\n")));
        for edge in &node.dependencies {
            lines.push(format!("{} -> {to};", name(graph, edge.node)?));
        }
    }
    lines.push("}".into());
    graph.children().try_for_each(|child| write_cluster(state, child, detailed, lines))
}

fn name(graph: &Graph, node: NodeHandle) -> Result<String> {
    Ok(format!("graph_{}_node_{}", graph.id, graph.node(node)?.id))
}

/// What an operation is, and its parameters.
fn describe(state: &State, operation: &Operation) -> Result<(String, Option<String>)> {
    Ok(match operation {
        Operation::Empty => ("EMPTY".into(), None),
        Operation::Kernel(work @ KernelWork { shape: Shape { grid, block, dynamic_shared_bytes, .. }, .. }) => (
            format!("KERNEL {}", work.name()),
            Some(format!("grid {grid:?}, block {block:?}, {dynamic_shared_bytes} bytes of dynamic shared memory")),
        ),
        Operation::Copy(work @ CopyWork { to, from, extent, .. }) => {
            let [target, source] = work.host_ends.map(|is_host| if is_host { 'H' } else { 'D' });
            let size = [extent.width, extent.height, extent.depth];
            (format!("MEMCPY {source}to{target}"), Some(format!("{:#x} to {:#x}, {size:?}", from.address, to.address)))
        }
        Operation::Fill(FillWork { to, value, size, .. }) => {
            ("MEMSET".into(), Some(format!("{value:?} to {:#x}, {size:?}", to.address)))
        }
        Operation::Values(work) => ("BATCH_MEM_OP".into(), Some(format!("{:x?}", work.batch))),
        Operation::Allocate(memory) => {
            ("MEM_ALLOC".into(), Some(format!("{} bytes at {:#x}", memory.bytes, memory.address)))
        }
        Operation::Free(memory) => ("MEM_FREE".into(), Some(format!("{:#x}", memory.address))),
        Operation::Host(_) => ("HOST".into(), None),
        Operation::Child { graph, .. } => (format!("GRAPH graph_{}", state.graphs.get(*graph)?.id), None),
        Operation::Record(event) => ("EVENT_RECORD".into(), Some(format!("event {:#x}", event.0))),
        Operation::Wait(event) => ("EVENT_WAIT".into(), Some(format!("event {:#x}", event.0))),
    })
}
