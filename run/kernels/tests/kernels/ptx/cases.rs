//! Makes a kernel and its inputs from each case of `data/instructions.txt` and `data/programs.ptx`.

use crate::device::HEADER;
use crate::tables::{choices, value, width};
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
