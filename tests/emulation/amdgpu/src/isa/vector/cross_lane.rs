//! Instructions whose lanes read other lanes, or depend on their own number.

use std::array;

use super::operands::{Source, write_lanes};
use super::operation::Lanes;
use crate::isa::number::Type;
use crate::isa::syntax::{Text, enclosed, integer};
use crate::isa::{Execute, infallible};
use crate::wave::{Row, Wave, lanes_of};
use crate::{Chip, Fault};

pub(in crate::isa) fn decode(chip: Chip, text: &mut Text) -> Result<Option<Execute>, Fault> {
    // In a wave of 64 lanes, gfx1100 permutes each half by itself.
    let span = if chip == Chip::Gfx1100 { 32 } else { 64 };
    Ok(Some(match text.name {
        "v_readfirstlane_b32" => {
            let (result, source) = (text.operand()?.scalar_register()?, vector(text)?);
            infallible(move |wave| {
                let lane = lanes_of(wave.exec()).next().unwrap_or(0);
                wave.set_scalar(result, false, wave.vector(source)[lane].into());
            })
        }
        "v_readlane_b32" => {
            let (result, source) = (text.operand()?.scalar_register()?, vector(text)?);
            let lane = text.operand()?.uniform(Type::B32)?;
            infallible(move |wave| {
                wave.set_scalar(result, false, wave.vector(source)[lane.read(wave) as usize % wave.lanes].into());
            })
        }
        "v_writelane_b32" => {
            let result = vector(text)?;
            let (value, lane) = (text.operand()?.uniform(Type::B32)?, text.operand()?.uniform(Type::B32)?);
            infallible(move |wave| {
                let (value, lane) = (value.read(wave), lane.read(wave) as usize % wave.lanes);
                wave.vector_mut(result)[lane] = value as u32;
            })
        }
        "v_swap_b32" => {
            let (a, b) = (vector(text)?, vector(text)?);
            infallible(move |wave| {
                for (register, values) in [(a, *wave.vector(b)), (b, *wave.vector(a))] {
                    write_lanes(wave, register, wave.exec(), &values);
                }
            })
        }
        "v_mbcnt_lo_u32_b32" => count_lanes_below(text, 0)?,
        "v_mbcnt_hi_u32_b32" => count_lanes_below(text, 32)?,
        "v_permlane16_b32" => permute_rows(text, 0)?,
        "v_permlanex16_b32" => permute_rows(text, 16)?,
        "v_permlane64_b32" => {
            let (result, source) = (vector(text)?, vector(text)?);
            infallible(move |wave| {
                if wave.lanes == 64 {
                    let values = array::from_fn(|lane| wave.vector(source)[lane ^ 32]);
                    write_lanes(wave, result, wave.exec(), &values);
                }
            })
        }
        "ds_bpermute_b32" | "ds_permute_b32" => {
            let (result, address, source) = (vector(text)?, vector(text)?, vector(text)?);
            let (offset, pulls) = (text.number("offset")?.unwrap_or(0) as usize, text.name == "ds_bpermute_b32");
            infallible(move |wave| {
                let addresses = wave.vector(address);
                let other = |lane: usize| lane / span * span + (addresses[lane] as usize + offset) / 4 % span;
                let values = if pulls { pull(wave, source, other) } else { push(wave, source, other) };
                write_lanes(wave, result, wave.exec(), &values);
            })
        }
        "ds_swizzle_b32" => {
            let (result, source) = (vector(text)?, vector(text)?);
            let pattern = text.value("offset").unwrap_or("swizzle(BROADCAST,32,0)");
            let sources = swizzle(pattern).ok_or_else(|| Fault::unknown("modifier", pattern))?;
            infallible(move |wave| write_lanes(wave, result, wave.exec(), &pull(wave, source, |lane| sources[lane])))
        }
        _ => return Ok(None),
    }))
}

fn vector(text: &mut Text) -> Result<usize, Fault> {
    text.operand()?.vector_register()
}

/// Each lane reads another, or zero if that is inactive.
fn pull(wave: &Wave, register: usize, source: impl Fn(usize) -> usize) -> Row {
    let (exec, row) = (wave.exec(), wave.vector(register));
    array::from_fn(|lane| if exec >> source(lane) & 1 == 1 { row[source(lane)] } else { 0 })
}

/// Each active lane writes another. The last to write a lane wins, and one that none writes has zero.
fn push(wave: &Wave, register: usize, target: impl Fn(usize) -> usize) -> Row {
    let mut values = [0; 64];
    lanes_of(wave.exec()).for_each(|lane| values[target(lane)] = wave.vector(register)[lane]);
    values
}

/// The lane that each lane reads.
fn swizzle(pattern: &str) -> Option<[usize; 64]> {
    let words: Vec<_> = enclosed(pattern, "swizzle(", ")")?.split(',').collect();
    let numbers: Vec<_> = words[1..].iter().filter_map(|word| Some(integer(word).ok()? as usize)).collect();
    Some(match (words[0], &numbers[..]) {
        ("QUAD_PERM", order @ [_, _, _, _]) => array::from_fn(|lane| lane & !3 | order[lane % 4]),
        ("SWAP", [size]) => array::from_fn(|lane| lane ^ size),
        ("REVERSE", [size]) => array::from_fn(|lane| lane ^ (size - 1)),
        ("BROADCAST", [size, source]) => array::from_fn(|lane| lane / size * size + source),
        // Each bit of the lane's number is cleared (0), set (1), preserved (p) or inverted (i).
        ("BITMASK_PERM", []) => {
            let letters = enclosed(words.get(1)?, "\"", "\"")?;
            let mask =
                |wanted: &str| letters.chars().fold(0, |mask, one| mask << 1 | usize::from(wanted.contains(one)));
            array::from_fn(|lane| lane & (32 | mask("pi")) ^ mask("1i"))
        }
        _ => return None,
    })
}

/// Adds the number of bits of a mask, whose bit 0 is lane `first`, that belong to lower lanes.
fn count_lanes_below(text: &mut Text, first: u32) -> Result<Execute, Fault> {
    let result = vector(text)?;
    let sources = [Source::new(text.operand()?, Type::B32)?, Source::new(text.operand()?, Type::B32)?];
    Ok(infallible(move |wave| {
        let [mut mask, mut sum] = [Lanes::default(); 2];
        sources[0].fetch(wave, 0, &mut mask);
        sources[1].fetch(wave, 0, &mut sum);
        for (lane, sum) in sum.low.iter_mut().enumerate() {
            *sum = sum.wrapping_add((u64::from(mask.low[lane]) << first & ((1 << lane) - 1)).count_ones());
        }
        write_lanes(wave, result, wave.exec(), &sum.low);
    }))
}

/// Two words say, in four bits for each lane of a row, which lane it reads in the row `across` lanes away.
fn permute_rows(text: &mut Text, across: usize) -> Result<Execute, Fault> {
    let (result, source) = (vector(text)?, vector(text)?);
    let selectors = [text.operand()?.uniform(Type::B32)?, text.operand()?.uniform(Type::B32)?];
    let [reads_inactive, zero_if_missing, ..] = text.bits("op_sel", false)?;
    Ok(infallible(move |wave| {
        let (exec, mut values) = (wave.exec(), *wave.vector(result));
        for lane in lanes_of(exec) {
            let selector = selectors[lane / 8 % 2].read(wave) as usize >> (lane % 8 * 4) & 15;
            let other = (lane & !15 ^ across) + selector;
            if reads_inactive || exec >> other & 1 == 1 {
                values[lane] = wave.vector(source)[other];
            } else if zero_if_missing {
                values[lane] = 0;
            }
        }
        *wave.vector_mut(result) = values;
    }))
}
