//! The only thing that is read of a SPIR-V module: the names of its kernels.

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const OP_ENTRY_POINT: u32 = 15;

/// The names of a module's entry points, unless it is not little-endian SPIR-V.
pub(crate) fn entry_points(module: &[u8]) -> Option<Vec<String>> {
    let (words, []) = module.as_chunks::<4>() else {
        return None;
    };
    if u32::from_le_bytes(*words.first()?) != MAGIC {
        return None;
    }
    let (mut rest, mut names) = (words.get(HEADER_WORDS..)?, Vec::new());
    while let Some(&first) = rest.first() {
        let first = u32::from_le_bytes(first);
        let length = Some((first >> 16) as usize).filter(|&length| length > 0)?;
        let (instruction, after) = rest.split_at_checked(length)?;
        if first & 0xffff == OP_ENTRY_POINT {
            // The execution model and the function's id come before the name.
            let name = std::ffi::CStr::from_bytes_until_nul(instruction.get(3..)?.as_flattened());
            names.push(name.ok()?.to_string_lossy().into_owned());
        }
        rest = after;
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(instructions: &[u32]) -> Vec<u8> {
        let words = [MAGIC, 0x10000, 0, 9, 0]
            .into_iter()
            .chain(instructions.iter().copied());
        words.flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn entry_points_are_named_and_damage_is_refused() {
        let whole = module(&[
            2 << 16 | 17,
            6,
            4 << 16 | 15,
            6,
            1,
            u32::from_le_bytes(*b"add\0"),
        ]);
        assert_eq!(entry_points(&whole), Some(vec!["add".into()]));
        for damaged in [
            &whole[..whole.len() - 4],
            &whole[1..],
            &whole[4..],
            &[],
            &module(&[15]),
        ] {
            assert_eq!(entry_points(damaged), None);
        }
    }
}
