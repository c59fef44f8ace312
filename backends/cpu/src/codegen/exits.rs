//! The ends of blocks: where their lanes go, and with what.

use std::mem::offset_of;

use cutover_core::ir::warp::Spread;
use cutover_core::ir::{Block, BlockData, Terminator};
use cutover_llvm::text::{Ty, Val};

use super::frame::Kind;
use super::lanes::Lanes;
use super::region::{Body, Region, Resume};
use super::state::write_part;
use crate::abi::{EXITED, Status, WarpHeader};

/// Where an edge leads, and its arguments.
pub struct Arrival {
    pub target: Block,
    pub arguments: Vec<Lanes>,
    /// Whether the later gangs need not run if all of this one comes this way.
    pub is_final: bool,
    /// Where the target leads, if it only passes a loop's results on to a place where lanes meet.
    pub onward: Option<Box<Arrival>>,
}

/// How a block ends, with everything that takes in hand.
pub enum Exit {
    Jump(Arrival),
    Uniform(Val, [Arrival; 2]),
    Divergent(Val, [Arrival; 2]),
    /// The lanes have left the region.
    Gone,
    /// The launch has stopped, and the LLVM block is ended.
    Stopped,
}

impl Body<'_, '_, '_> {
    /// Writes what a terminator does other than jump.
    pub fn exit(mut self, block: Block) -> Exit {
        match &self.region.function.blocks[block].end {
            Terminator::Jump(_) => Exit::Jump(self.arrival(block, 0)),
            Terminator::Branch(condition, _) => {
                let sides = [0, 1].map(|side| self.arrival(block, side));
                match self.region.shapes.branch(block) {
                    Spread::Lanes => Exit::Divergent(self.vector(*condition), sides),
                    _ => Exit::Uniform(self.value(*condition).scalar(), sides),
                }
            }
            Terminator::Trap(trap) => {
                self.e.at_line(self.region.function.blocks[block].end_line);
                self.e.stop(Status::Trap(*trap));
                self.e.at_line(0);
                Exit::Stopped
            }
            Terminator::Yield(point) => {
                if matches!(self.gang.resume, Resume::EachLane) {
                    self.chain_to(*point);
                }
                self.leave(point.as_u32())
            }
            Terminator::Exit | Terminator::Return => self.leave(EXITED),
        }
    }

    fn arrival(&mut self, block: Block, side: usize) -> Arrival {
        let edge = &self.region.function.blocks[block].end.edges()[side];
        let arguments: Vec<Lanes> = edge.arguments.iter().map(|&argument| self.value(argument)).collect();
        let (is_final, onward) = (self.region.final_edges[block][side], self.onward(edge.target, &arguments));
        Arrival { target: edge.target, arguments, is_final, onward }
    }

    /// Going on at once spares a loop the mask of those that have left it.
    fn onward(&mut self, block: Block, arguments: &[Lanes]) -> Option<Box<Arrival>> {
        let Region { function, shapes, ref uses, .. } = *self.region;
        let BlockData { params, body, end: Terminator::Jump(edge), .. } = &function.blocks[block] else { return None };
        let passed = |param| edge.arguments.iter().filter(|&&argument| argument == param).count() as u32;
        let only_passes_on = body.is_empty() && params.iter().all(|&param| uses[param] == passed(param));
        if !only_passes_on || !shapes.is_divergent_join(edge.target) || shapes.loops.is_header(edge.target) {
            return None;
        }
        let onward = edge.arguments.iter().map(|argument| match params.iter().position(|param| param == argument) {
            Some(index) => arguments[index].clone(),
            None => self.value(*argument),
        });
        Some(Box::new(Arrival { target: edge.target, arguments: onward.collect(), is_final: false, onward: None }))
    }

    fn leave(&mut self, next: u32) -> Exit {
        let (point, state) = (Ty::I32.constant(next.into()), self.gang.state);
        match self.gang.resume {
            Resume::EachLane => {
                let points = self.e.w.splat(point, self.e.geometry.lanes);
                write_part(self.e, state, offset_of!(WarpHeader, next), points, self.mask);
            }
            _ if next == EXITED => {}
            Resume::Never => unreachable!("a procedure has no yield"),
            Resume::Block(cell) => self.e.w.set(cell, point),
            Resume::LiveLanes(cell) => {
                let (live, tag) = (self.mask.bits(&mut self.e.w), self.e.tag(Kind::State));
                self.e.w.set(cell, point);
                self.e.w.store(live, state, &tag);
            }
        }
        Exit::Gone
    }
}
