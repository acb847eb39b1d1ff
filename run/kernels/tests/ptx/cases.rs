//! Makes a kernel and its inputs from each case of `data/instructions.txt` and `data/programs.ptx`.

use crate::device::HEADER;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

/// Threads in a launch. Each has a row of four 64-bit inputs, and one output.
pub const ROWS: usize = 2048;

pub struct Case {
    pub name: String,
    pub ptx: String,
    pub kernel: String,
    pub input: Vec<u8>,
    pub result: String,
    /// The relative error allowed, and the least magnitude that it is relative to.
    pub tolerance: Option<(f32, f32)>,
}

pub fn programs() -> Vec<Case> {
    let ptx = include_str!("data/programs.ptx");
    let names = ptx
        .split(".entry ")
        .skip(1)
        .filter_map(|rest| rest.split('(').next());
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut input = vec![0; 8 * ROWS];
    random.fill_bytes(&mut input);
    let case = |name: &str| Case {
        name: name.into(),
        ptx: ptx.into(),
        kernel: name.into(),
        input: input.clone(),
        result: "u64".into(),
        tolerance: None,
    };
    names.map(case).collect()
}

pub fn instructions() -> impl Iterator<Item = Case> {
    let lines = include_str!("data/instructions.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let mut inputs = std::collections::HashMap::new();
    lines.flat_map(choices).map(move |line| {
        let result = line.split(' ').next().unwrap().to_owned();
        let name = line.replace('T', &result);
        let (types, code) = name.split_once(" : ").unwrap();
        let sources: Vec<&str> = types.split(' ').skip(2).collect();
        let tolerance = code.split_once(" ~").map(|(_, parts)| {
            let error =
                parts.trim_start_matches(['~', ' ']).parse::<f32>().unwrap() / 2f32.powi(24);
            (error, if parts.starts_with('~') { 1.0 } else { 0.0 })
        });
        let ptx = kernel(&result, &sources, code.split(" ~").next().unwrap());
        let input = inputs
            .entry(sources.join(" "))
            .or_insert_with(|| input(&sources))
            .clone();
        Case {
            name,
            ptx,
            kernel: "k".into(),
            input,
            result,
            tolerance,
        }
    })
}

fn choices(line: &str) -> Vec<String> {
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
fn width(ty: &str) -> u32 {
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

fn kernel(result: &str, sources: &[&str], code: &str) -> String {
    let mut body = String::new();
    for ((name, ty), offset) in ["a", "b", "c", "e"].iter().zip(sources).zip([0, 8, 16, 24]) {
        body += &match (*ty, width(ty)) {
            ("pred", _) => {
                format!(".reg .pred {name}; ld.u32 i, [row+{offset}]; setp.lt.s32 {name}, i, 0;\n")
            }
            (_, bits) => format!(".reg .b{bits} {name}; ld.b{bits} {name}, [row+{offset}];\n"),
        };
    }
    let (register, store) = match (result, width(result)) {
        ("pred", _) => ("pred".into(), "selp.u32 i, 1, 0, d; st.u32 [out], i".into()),
        (_, bits) => (format!("b{bits}"), format!("st.b{bits} [out], d")),
    };
    let code = code.replace("(row)", "[row]").replace('\\', "|");
    format!(
        "{HEADER}.visible .entry k(.param .u64 input, .param .u64 output) {{
        .reg .b64 row, out, w; .reg .b32 i, j; .reg .b16 h; .reg .pred p; .reg .{register} d;
        mov.u32 i, %ctaid.x; mov.u32 j, %tid.x; mad.lo.u32 i, i, 256, j;
        ld.param.u64 row, [input]; mad.wide.u32 row, i, 32, row;
        ld.param.u64 out, [output]; mad.wide.u32 out, i, 8, out;
        {body}{code};\n{store};\n}}\n"
    )
}

/// The first half of the rows pair every two edge values. The rest are random.
fn input(sources: &[&str]) -> Vec<u8> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut bytes = Vec::new();
    for row in 0..ROWS {
        for column in 0..4 {
            let ty = sources.get(column).unwrap_or(&"n");
            let edge = [row, row / 32, random.next_u32() as usize, row / 3][column] % 32;
            let mut draw = |edge| value(ty, (row < ROWS / 2).then_some(edge), random.next_u64());
            let mut bits = draw(edge);
            if ty.ends_with("x2") {
                bits |= draw((edge + 11) % 32) << 16;
            }
            bytes.extend(bits.to_le_bytes());
        }
    }
    bytes
}

fn value(ty: &str, edge: Option<usize>, random: u64) -> u64 {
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
