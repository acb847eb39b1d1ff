//! Tables of cases, and the values that they are tried on.

/// A line for each choice in each `[a|b]`.
pub fn choices(line: &str) -> Vec<String> {
    let Some((before, rest)) = line.split_once('[') else {
        return vec![line.into()];
    };
    let (options, after) = rest.split_once(']').unwrap();
    options
        .split('|')
        .flat_map(|option| choices(&format!("{before}{option}{after}")))
        .collect()
}

/// The width of the register that holds a type.
pub fn width(ty: &str) -> u32 {
    match ty {
        _ if ty.ends_with("64") => 64,
        _ if ty.ends_with("16") || ty.ends_with('8') => 16,
        _ => 32,
    }
}

/// The bits of exponent and of fraction, if the type is made of floats.
pub fn float_format(ty: &str) -> Option<(u32, u32)> {
    match ty.trim_end_matches("x2") {
        "f16" => Some((5, 10)),
        "bf16" => Some((8, 7)),
        "f32" => Some((8, 23)),
        "f64" => Some((11, 52)),
        _ => None,
    }
}

/// One of 32 edge values of a type, or else a random one.
pub fn value(ty: &str, edge: Option<usize>, random: u64) -> u64 {
    let unit = (random >> 40) as f32 / 2f32.powi(24);
    match (ty, float_format(ty), edge) {
        ("n", ..) => random % 71,
        ("r", ..) => (6.0 * unit - 3.0).to_bits().into(),
        ("q", ..) => 0x1000_0000 + random % 0x6000_0000,
        (_, Some((exponent, fraction)), _) => {
            let (step, sign) = (1 << fraction, 1u64 << (exponent + fraction));
            let (one, infinity) = (sign / 2 - step, sign - step);
            let two_to = |power: u64| (one + power * step).min(infinity - step);
            let edges = [
                0,
                1,
                step - 1,
                step,
                one - step,
                one - 1,
                one,
                one + 1,
                one + step / 2,
                two_to(1) + step / 4,
                two_to(15),
                two_to(31),
                two_to(63),
                infinity - 1,
                infinity,
                infinity + step / 2,
            ];
            match edge {
                Some(edge) => edges[edge / 2] | (edge as u64 % 2 * sign),
                // Half are of like size, so that sums cancel and round.
                None if random.count_ones().is_multiple_of(2) => {
                    random & sign | (one - 4 * step + random % (16 * step))
                }
                None => random & (sign | (sign - 1)),
            }
        }
        (_, None, Some(edge)) => {
            let top = 1u64 << (width(ty) - 1);
            let edges = [
                0,
                1,
                2,
                3,
                127,
                128,
                255,
                256,
                0x7fff,
                0x8000,
                0xff_ffff,
                0x100_0001,
                top / 3,
                top / 2,
                top - 2,
                top - 1,
            ];
            if edge % 2 == 0 {
                edges[edge / 2]
            } else {
                !edges[edge / 2]
            }
        }
        _ => random >> (random % 3 * 11),
    }
}
