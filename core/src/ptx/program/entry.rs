//! What the host knows of a kernel before it is compiled.

use alloc::string::String;
use alloc::vec::Vec;

use super::{FunctionId, Layout};
use crate::ptx::ast::{FlagDirective, Function, ShapeDirective, StateSpace, Tuning};
use crate::ptx::{Definition, Diagnostic, Source};

/// The most that a kernel's parameters may take (11.2.1).
pub const MAX_PARAMETER_BYTES: u32 = 32764;

/// Where one argument lies in the parameter space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its start.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
}

/// A kernel's interface.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name, mangled as in the PTX.
    pub name: String,
    /// The compute capability that it is written for: 86 for `sm_86`.
    pub target: u32,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// Where the last parameter ends.
    pub parameter_bytes: u32,
    /// `.maxntid`: the most threads that a block may have in all.
    pub max_threads: Option<u32>,
    /// `.reqntid`: the only shape that a block may have.
    pub required_block: Option<[u32; 3]>,
    /// `.reqnctapercluster`: the only shape that a cluster may have.
    pub required_cluster: Option<[u32; 3]>,
    /// `.explicitcluster`: a launch must give the shape of a cluster.
    pub explicit_cluster: bool,
    pub(in crate::ptx) function: FunctionId,
}

impl Entry {
    /// The most threads in a block, if either directive limits them.
    pub(crate) fn thread_limit(&self) -> Option<u32> {
        let required = self.required_block.and_then(|block| block.into_iter().reduce(u32::saturating_mul));
        self.max_threads.into_iter().chain(required).min()
    }

    /// A kernel with no parameters and no bounds.
    pub(super) fn plain(name: &str, target: u32, function: FunctionId) -> Self {
        Self {
            name: name.into(),
            target,
            parameters: Vec::new(),
            parameter_bytes: 0,
            max_threads: None,
            required_block: None,
            required_cluster: None,
            explicit_cluster: false,
            function,
        }
    }

    pub(super) fn new(
        source: &Source,
        target: u32,
        kernel: &Function<'_, Definition>,
        id: FunctionId,
    ) -> Result<Self, Diagnostic> {
        let parameters = source.parameters(kernel)?;
        let parameter_bytes = parameters.last().map_or(0, |last| last.offset + last.bytes);
        let mut entry = Self { parameters, parameter_bytes, ..Self::plain(kernel.name, target, id) };
        for tuning in &kernel.signature.tuning {
            match *tuning {
                Tuning::Shape(ShapeDirective::MaxNTid, shape) => {
                    entry.max_threads = shape.into_iter().reduce(u32::saturating_mul)
                }
                Tuning::Shape(ShapeDirective::ReqNTid, shape) => entry.required_block = Some(shape),
                Tuning::Shape(ShapeDirective::ReqNCtaPerCluster, shape) => entry.required_cluster = Some(shape),
                Tuning::Flag(FlagDirective::ExplicitCluster) => entry.explicit_cluster = true,
                _ => {}
            }
        }
        Ok(entry)
    }
}

impl Source {
    /// Lays out the parameters of a kernel in its index. That needs no other unit.
    pub fn parameters(&self, kernel: &Function<'_, Definition>) -> Result<Vec<Parameter>, Diagnostic> {
        let (mut parameters, mut end) = (Vec::new(), 0);
        for parameter in &kernel.signature.parameters {
            if parameter.space != StateSpace::Param {
                return Err(self.error(parameter.span, "a kernel's parameter must be in the `.param` space"));
            }
            let layout = Layout::of(parameter).map_err(|cause| self.error(parameter.span, cause))?;
            let Some(offset) = layout.place(&mut end).filter(|_| end <= MAX_PARAMETER_BYTES) else {
                return Err(
                    self.error(parameter.span, format_args!("the parameters take over {MAX_PARAMETER_BYTES} bytes"))
                );
            };
            parameters.push(Parameter { offset, bytes: end - offset });
        }
        Ok(parameters)
    }
}
