//! Gives each sub-group its own result of every load, as a GPU's registers do.
//!
//! If all of a work-group load from one address, Intel's runtime for CPUs keeps one value for them across a barrier. So
//! a thread that loads a word and then changes it can end up with what a later sub-group loaded.

use std::collections::HashMap;

use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{BuiltIn, Capability, Decoration, LinkageType, Op, StorageClass, Word};

/// The module, with a zero that depends on the sub-group added to the address of each load, if it has a barrier.
pub fn keep_loads_apart(spirv: &[u8]) -> Result<Vec<u8>, String> {
    let module = dr::load_bytes(spirv).map_err(|cause| format!("error: it is not SPIR-V: {cause}"))?;
    if module.all_inst_iter().all(|instruction| instruction.class.opcode != Op::ControlBarrier) {
        return Ok(spirv.into());
    }
    let pointers = shared_pointers(&module);
    let mut builder = dr::Builder::new_from_module(module);
    let word = builder.type_int(32, 0);
    let (sub_group, beyond_any_id) = (declare_sub_group(&mut builder, word), builder.constant_bit32(word, 16));

    let mut functions = std::mem::take(&mut builder.module_mut().functions);
    for block in functions.iter_mut().flat_map(|function| &mut function.blocks) {
        for mut instruction in std::mem::take(&mut block.instructions) {
            if let (Op::Load, [Operand::IdRef(pointer), ..]) = (instruction.class.opcode, &mut instruction.operands[..])
                && let Some(&ty) = pointers.get(pointer)
            {
                let mut add = |op, ty, operands: &[Word]| {
                    let (id, operands) = (builder.id(), operands.iter().copied().map(Operand::IdRef).collect());
                    block.instructions.push(Instruction::new(op, Some(ty), Some(id), operands));
                    id
                };
                let id = add(Op::Load, word, &[sub_group]);
                let zero = add(Op::ShiftRightLogical, word, &[id, beyond_any_id]);
                *pointer = add(Op::PtrAccessChain, ty, &[*pointer, zero]);
            }
            block.instructions.push(instruction);
        }
    }
    builder.module_mut().functions = functions;
    Ok(builder.module().assemble().into_iter().flat_map(u32::to_le_bytes).collect())
}

/// The type of each pointer to memory that work-items share.
fn shared_pointers(module: &dr::Module) -> HashMap<Word, Word> {
    let is_shared = |ty: &&Instruction| {
        matches!(ty.operands[..], [Operand::StorageClass(StorageClass::Workgroup | StorageClass::CrossWorkgroup), _])
    };
    let types: Vec<_> = module.types_global_values.iter().filter(is_shared).filter_map(|ty| ty.result_id).collect();
    let typed = module.all_inst_iter().filter_map(|instruction| instruction.result_id.zip(instruction.result_type));
    typed.filter(|(_, ty)| types.contains(ty)).collect()
}

fn declare_sub_group(builder: &mut dr::Builder, word: Word) -> Word {
    let ty = builder.type_pointer(None, StorageClass::Input, word);
    let variable = builder.variable(ty, None, StorageClass::Input, None);
    builder.capability(Capability::Linkage);
    builder.decorate(variable, Decoration::BuiltIn, [BuiltIn::SubgroupId.into()]);
    let linkage = ["__spirv_BuiltInSubgroupId".into(), LinkageType::Import.into()];
    builder.decorate(variable, Decoration::LinkageAttributes, linkage);
    builder.module_mut().entry_points.iter_mut().for_each(|entry| entry.operands.push(Operand::IdRef(variable)));
    variable
}
