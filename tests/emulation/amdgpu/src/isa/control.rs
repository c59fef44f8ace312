//! Branches, waits, clocks, and the registers that control a wave.

use std::sync::atomic::{Ordering, fence};

use super::number::Type;
use super::syntax::{Text, enclosed, integer};
use super::{Execute, Flow, infallible};
use crate::wave::{EXEC, M0, Mode, NULL, VCC, Wave, field};
use crate::{CLOCK_HERTZ, Fault};

const NANOSECONDS_IN_SECOND: u64 = 1_000_000_000;

/// The shader's clock, which counts nanoseconds.
fn cycles() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable, and this clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * NANOSECONDS_IN_SECOND + now.tv_nsec as u64
}

fn real_time() -> u64 {
    cycles() / (NANOSECONDS_IN_SECOND / CLOCK_HERTZ)
}

pub(super) fn decode(text: &mut Text) -> Result<Option<Execute>, Fault> {
    Ok(Some(match text.name {
        // Every instruction is complete before the next begins.
        name if name.starts_with("s_waitcnt") => only(text, Flow::Next),
        "s_nop" | "s_delay_alu" | "s_clause" | "s_setprio" | "s_set_inst_prefetch_distance" | "s_wakeup" => {
            only(text, Flow::Next)
        }
        "s_dcache_inv" | "s_gl1_inv" | "buffer_gl0_inv" | "buffer_gl1_inv" | "buffer_inv" | "buffer_wbl2" => {
            text.ignore_rest();
            infallible(|_| fence(Ordering::SeqCst))
        }
        "s_sleep" => only(text, Flow::Sleep),
        "s_barrier" => only(text, Flow::Barrier),
        "s_endpgm" => only(text, Flow::End),
        "s_trap" => {
            let id = integer(text.word()?)? as u16;
            Box::new(move |_, _| Err(Fault::Trap(id)))
        }
        "s_sendmsg" => match text.word()? {
            // The host polls, so it needs no interrupt.
            "sendmsg(MSG_DEALLOC_VGPRS)" | "sendmsg(MSG_INTERRUPT)" => only(text, Flow::Next),
            message => return Err(Fault::unknown("message", message)),
        },

        "s_branch" => branch(text, |_| true)?,
        "s_cbranch_scc0" => branch(text, |wave| !wave.scc)?,
        "s_cbranch_scc1" => branch(text, |wave| wave.scc)?,
        "s_cbranch_vccz" => branch(text, |wave| wave.mask(VCC) == 0)?,
        "s_cbranch_vccnz" => branch(text, |wave| wave.mask(VCC) != 0)?,
        "s_cbranch_execz" => branch(text, |wave| wave.mask(EXEC) == 0)?,
        "s_cbranch_execnz" => branch(text, |wave| wave.mask(EXEC) != 0)?,
        "s_getpc_b64" => read(text, |wave| wave.pc)?,
        "s_setpc_b64" => call(NULL, text)?,
        "s_swappc_b64" => call(text.operand()?.scalar_register()?, text)?,

        "s_memtime" => read(text, |_| cycles())?,
        "s_memrealtime" => read(text, |_| real_time())?,
        "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => {
            let execute = read(text, |_| real_time())?;
            match text.word()? {
                "sendmsg(MSG_RTN_GET_REALTIME)" => execute,
                message => return Err(Fault::unknown("message", message)),
            }
        }
        "s_getreg_b32" => get_hardware_register(text)?,
        "s_setreg_b32" | "s_setreg_imm32_b32" => match hardware_register(text.word()?)? {
            ("HW_REG_MODE", first, bits) => set_mode(text, first, bits)?,
            (name, ..) => return Err(Fault::unknown("hardware register", name)),
        },
        "s_round_mode" => set_mode(text, 0, 4)?,
        "s_denorm_mode" => set_mode(text, 4, 4)?,
        "s_set_gpr_idx_on" => index_registers(text)?,
        "s_set_gpr_idx_off" => infallible(|wave| wave.indexed_operands = 0),
        "s_movrels_b32" | "s_movrels_b64" => move_relative(text, 0, 1)?,
        "s_movreld_b32" | "s_movreld_b64" => move_relative(text, 1, 0)?,
        _ => return Ok(None),
    }))
}

fn only(text: &mut Text, flow: Flow) -> Execute {
    text.ignore_rest();
    Box::new(move |_, _| Ok(flow))
}

fn branch(text: &mut Text, taken: fn(&Wave) -> bool) -> Result<Execute, Fault> {
    let offset = i64::from(integer(text.word()?)? as i16) * 4;
    Ok(infallible(move |wave| {
        if taken(wave) {
            wave.pc = wave.pc.wrapping_add_signed(offset);
        }
    }))
}

fn call(link: usize, text: &mut Text) -> Result<Execute, Fault> {
    let target = text.operand()?.uniform(Type::B64)?;
    Ok(infallible(move |wave| {
        let target = target.read(wave);
        wave.set_scalar(link, true, wave.pc);
        wave.pc = target;
    }))
}

fn read(text: &mut Text, value: fn(&Wave) -> u64) -> Result<Execute, Fault> {
    let result = text.operand()?;
    let (register, wide) = (result.scalar_register()?, result.wide());
    Ok(infallible(move |wave| wave.set_scalar(register, wide, value(wave))))
}

/// The name, first bit and width in `hwreg(NAME)` or `hwreg(NAME, FIRST, WIDTH)`.
fn hardware_register(text: &str) -> Result<(&str, u32, u32), Fault> {
    match enclosed(text, "hwreg(", ")").unwrap_or_default().split(", ").collect::<Vec<_>>()[..] {
        [name] => Ok((name, 0, 32)),
        [name, first, bits] => Ok((name, integer(first)? as u32, integer(bits)? as u32)),
        _ => Err(Fault::unknown("operand", text)),
    }
}

fn get_hardware_register(text: &mut Text) -> Result<Execute, Fault> {
    let result = text.operand()?.scalar_register()?;
    let (name, first, bits) = hardware_register(text.word()?)?;
    let value: fn(&Wave) -> u32 = match name {
        "HW_REG_MODE" => |wave| wave.mode.bits(),
        "HW_REG_SHADER_CYCLES" => |_| field(cycles() as u32, 0, 20),
        // Every wave is in the first slot of the first compute unit.
        "HW_REG_HW_ID" | "HW_REG_HW_ID1" | "HW_REG_HW_ID2" | "HW_REG_XCC_ID" => |_| 0,
        _ => return Err(Fault::unknown("hardware register", name)),
    };
    Ok(infallible(move |wave| wave.set_scalar(result, false, field(value(wave), first, bits).into())))
}

fn set_mode(text: &mut Text, first: u32, bits: u32) -> Result<Execute, Fault> {
    let value = text.operand()?.uniform(Type::B32)?;
    let mask = field(u32::MAX, 0, bits) << first;
    Ok(Box::new(move |wave, _| {
        wave.mode = Mode::new(wave.mode.bits() & !mask | (value.read(wave) as u32) << first & mask)?;
        Ok(Flow::Next)
    }))
}

fn index_registers(text: &mut Text) -> Result<Execute, Fault> {
    let index = text.operand()?.uniform(Type::B32)?;
    let list = text.word()?;
    let names = enclosed(list, "gpr_idx(", ")").ok_or_else(|| Fault::unknown("operand", list))?;
    let named = (0..).zip(["SRC0", "SRC1", "SRC2", "DST"]).filter(|(_, name)| names.contains(name));
    let operands: u32 = named.map(|(bit, _)| 1 << bit).sum();
    Ok(infallible(move |wave| {
        wave.indexed_operands = operands;
        wave.scalars[M0] = wave.scalars[M0] & !0xf0ff | operands << 12 | index.read(wave) as u32 & 0xff;
    }))
}

/// A move whose registers are each `M0` times a step further on. Past the last, reads give `s0` and writes are lost.
fn move_relative(text: &mut Text, result_step: usize, source_step: usize) -> Result<Execute, Fault> {
    let (result, source) = (text.operand()?, text.operand()?);
    let (wide, result, source) = (result.wide(), result.scalar_register()?, source.scalar_register()?);
    Ok(infallible(move |wave| {
        let moved = |register: usize, step: usize, beyond| {
            let register = register + step * wave.scalars[M0] as usize;
            if step == 0 || register < VCC { register } else { beyond }
        };
        wave.set_scalar(moved(result, result_step, NULL), wide, wave.pair(moved(source, source_step, 0)));
    }))
}
