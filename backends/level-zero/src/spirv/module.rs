//! The declarations that a module's functions share. Each is made once, when it is first needed, and
//! brings its capability with it.

use std::collections::{BTreeSet, HashMap};

use cutover_core::ir::Type;
use rspirv::binary::Assemble;
use rspirv::dr::{self, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, LinkageType, MemoryModel, Op, StorageClass, Word,
};

use super::shape_constants;

/// A type that is not a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    Void,
    Bool,
    Int(u32),
    Float(u32),
    /// Of integers.
    Vector {
        bits: u32,
        lanes: u32,
    },
    /// An array of so many 64-bit integers.
    Words(u32),
}

/// Data, or a pointer to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ty {
    pub data: Data,
    pub storage: Option<StorageClass>,
}

impl Ty {
    pub const VOID: Self = Self::of(Data::Void);
    pub const BOOL: Self = Self::of(Data::Bool);
    pub const I8: Self = Self::int(8);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);

    pub const fn of(data: Data) -> Self {
        Self { data, storage: None }
    }

    pub const fn int(bits: u32) -> Self {
        Self::of(Data::Int(bits))
    }

    pub const fn float(bits: u32) -> Self {
        Self::of(Data::Float(bits))
    }

    pub const fn pointer(self, storage: StorageClass) -> Self {
        Self { storage: Some(storage), ..self }
    }

    /// What a pointer points to.
    pub const fn pointee(self) -> Self {
        Self::of(self.data)
    }

    /// The width of a scalar.
    pub fn bits(self) -> u32 {
        match self.data {
            Data::Bool => 1,
            Data::Int(bits) | Data::Float(bits) => bits,
            _ => unreachable!("{self:?} is no scalar"),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self.data, Data::Float(_))
    }
}

impl From<Type> for Ty {
    fn from(ty: Type) -> Self {
        match ty {
            Type::Void => Self::VOID,
            Type::B1 => Self::BOOL,
            _ => Self::int(ty.bits()),
        }
    }
}

/// An id, with what is known of it.
#[derive(Clone, Copy, Debug)]
pub struct Val {
    pub id: Word,
    pub ty: Ty,
    /// Its bits, if it is a constant.
    pub constant: Option<u64>,
}

impl Val {
    pub fn new(id: Word, ty: Ty) -> Self {
        Self { id, ty, constant: None }
    }
}

impl From<Val> for Operand {
    fn from(value: Val) -> Self {
        Self::IdRef(value.id)
    }
}

/// How many different built-ins kernels read.
const INPUTS: usize = 4;

/// A module that is being written.
pub struct Module {
    pub builder: dr::Builder,
    /// The `OpenCL.std` instructions.
    pub library: Word,
    /// The name of the file that lines are in.
    pub source: Word,
    /// The block's size on each axis, or 0 unless the module is built for one shape.
    pub shape: [Val; 3],
    capabilities: BTreeSet<Capability>,
    types: HashMap<Ty, Word>,
    constants: HashMap<(Ty, u64), Word>,
    inputs: HashMap<BuiltIn, Val>,
    /// Ids that are set aside for those. `ocloc` 22 takes one of over 16 bits in an entry point for an instruction.
    input_ids: [Word; INPUTS],
}

impl Module {
    pub fn new(source_name: &str) -> Self {
        let mut builder = dr::Builder::new();
        builder.memory_model(AddressingModel::Physical64, MemoryModel::OpenCL);
        let mut module = Self {
            library: builder.ext_inst_import("OpenCL.std"),
            source: builder.string(source_name),
            input_ids: [(); INPUTS].map(|()| builder.id()),
            builder,
            shape: [Val::new(0, Ty::I32); 3],
            capabilities: [Capability::Addresses, Capability::Kernel].into(),
            types: HashMap::new(),
            constants: HashMap::new(),
            inputs: HashMap::new(),
        };
        module.shape = shape_constants([0; 3]).map(|(number, unknown)| {
            let id = module.declare(Op::SpecConstant, Some(Ty::I32), vec![unknown.into()]);
            module.builder.decorate(id, Decoration::SpecId, [number.into()]);
            Val::new(id, Ty::I32)
        });
        module
    }

    pub fn require(&mut self, capability: Capability) {
        self.capabilities.insert(capability);
    }

    fn declare(&mut self, op: Op, ty: Option<Ty>, operands: Vec<Operand>) -> Word {
        let (ty, id) = (ty.map(|ty| self.ty(ty)), self.builder.id());
        self.builder.module_mut().types_global_values.push(dr::Instruction::new(op, ty, Some(id), operands));
        id
    }

    pub fn ty(&mut self, ty: Ty) -> Word {
        if let Some(&id) = self.types.get(&ty) {
            return id;
        }
        self.capabilities.extend(capability_of(ty.data));
        let (op, operands) = match (ty.storage, ty.data) {
            (Some(storage), _) => (Op::TypePointer, vec![storage.into(), Operand::IdRef(self.ty(ty.pointee()))]),
            (_, Data::Void) => (Op::TypeVoid, vec![]),
            (_, Data::Bool) => (Op::TypeBool, vec![]),
            (_, Data::Int(bits)) => (Op::TypeInt, vec![bits.into(), 0u32.into()]),
            (_, Data::Float(bits)) => (Op::TypeFloat, vec![bits.into()]),
            (_, Data::Vector { bits, lanes }) => {
                (Op::TypeVector, vec![Operand::IdRef(self.ty(Ty::int(bits))), lanes.into()])
            }
            (_, Data::Words(count)) => {
                (Op::TypeArray, vec![Operand::IdRef(self.ty(Ty::I64)), self.constant(Ty::I32, count.into()).into()])
            }
        };
        let id = self.declare(op, None, operands);
        self.types.insert(ty, id);
        id
    }

    /// The scalar with the low bits of `bits`.
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Val {
        let bits = bits & (u64::MAX >> (u64::BITS - ty.bits()));
        let id = self.constants.get(&(ty, bits)).copied().unwrap_or_else(|| {
            let (op, operands) = match (ty.bits(), bits) {
                (1, 0) => (Op::ConstantFalse, vec![]),
                (1, _) => (Op::ConstantTrue, vec![]),
                (64, _) => (Op::Constant, vec![bits.into()]),
                _ => (Op::Constant, vec![(bits as u32).into()]),
            };
            self.declare(op, Some(ty), operands)
        });
        self.constants.insert((ty, bits), id);
        Val { id, ty, constant: Some(bits) }
    }

    /// The variable that holds a built-in.
    pub fn input(&mut self, built_in: BuiltIn, data: Data) -> Val {
        if let Some(&variable) = self.inputs.get(&built_in) {
            return variable;
        }
        let ty = Ty::of(data).pointer(StorageClass::Input);
        let (ty_id, id) = (self.ty(ty), self.input_ids[self.inputs.len()]);
        let variable = dr::Instruction::new(Op::Variable, Some(ty_id), Some(id), vec![StorageClass::Input.into()]);
        self.builder.module_mut().types_global_values.push(variable);
        self.builder.decorate(id, Decoration::BuiltIn, [built_in.into()]);
        self.builder.decorate(id, Decoration::Constant, []);
        // Older consumers know a built-in by this name alone.
        let name = format!("__spirv_BuiltIn{built_in:?}");
        self.builder.decorate(id, Decoration::LinkageAttributes, [name.into(), LinkageType::Import.into()]);
        self.require(Capability::Linkage);
        *self.inputs.entry(built_in).or_insert(Val::new(id, ty))
    }

    /// The words of the module, in the lowest version of SPIR-V that will do.
    pub fn finish(mut self) -> Vec<u32> {
        let mut inputs: Vec<Word> = self.inputs.values().map(|variable| variable.id).collect();
        inputs.sort_unstable();
        for entry in &mut self.builder.module_mut().entry_points {
            entry.operands.extend(inputs.iter().copied().map(Operand::IdRef));
        }
        self.capabilities.iter().for_each(|&capability| self.builder.capability(capability));
        let extensions: BTreeSet<&str> = self.capabilities.iter().copied().filter_map(extension_of).collect();
        extensions.into_iter().for_each(|extension| self.builder.extension(extension));
        self.builder.set_version(1, if self.capabilities.contains(&Capability::GroupNonUniformBallot) { 3 } else { 1 });
        self.builder.module().assemble()
    }
}

fn capability_of(data: Data) -> Option<Capability> {
    Some(match data {
        Data::Int(8) => Capability::Int8,
        Data::Int(16) => Capability::Int16,
        Data::Int(64) => Capability::Int64,
        Data::Float(16) => Capability::Float16,
        Data::Float(64) => Capability::Float64,
        _ => return None,
    })
}

fn extension_of(capability: Capability) -> Option<&'static str> {
    Some(match capability {
        Capability::SubgroupShuffleINTEL => "SPV_INTEL_subgroups",
        Capability::AtomicFloat32AddEXT | Capability::AtomicFloat64AddEXT => "SPV_EXT_shader_atomic_float_add",
        _ => return None,
    })
}
