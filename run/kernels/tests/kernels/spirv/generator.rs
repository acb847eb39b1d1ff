//! Kernels in OpenCL C: one for each case of `data/expressions.txt`, and random programs.

use crate::tables::{choices, value};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

/// Work-items in a launch. Each has three inputs and one output, of `SLOT` bytes each.
pub const ITEMS: usize = 512;
pub const GROUP: usize = 64;
pub const SLOT: usize = 32;

/// What every kernel may use.
pub const PRELUDE: &str = "
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
typedef float small;
typedef int n;
typedef struct { uchar tag; uint words[3]; ushort2 pair; ulong wide; } Record;
typedef struct __attribute__((packed)) { uchar tag; uint word; } Packed;
constant Record records[2] = {{1, {2, 3, 4}, (ushort2)(5, 6), 7}, {8, {9, 10, 11}, (ushort2)(12, 13), 14}};
constant uint primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
constant uint *constant ends[2] = {primes, primes + 7};
__attribute__((noinline)) Record turn(Record r, uint x) { r.words[x % 3] += x; r.pair = r.pair.yx; r.wide *= x; return r; }
__attribute__((noinline)) uint steps(uint x) { for (uint i = 0;; i++) { if (x < 2 || i > 9) return i; x = x & 1 ? 3 * x + 1 : x / 2; } }
__attribute__((noinline)) uint pass(local ulong *s, uint x) { BARRIER; s[get_local_id(0)] = x; BARRIER; return s[(get_local_id(0) + 5) % 64]; }
";

pub struct Case {
    pub name: String,
    /// The parameters and body of a kernel.
    pub code: String,
    pub sub_group_size: usize,
    pub input: Vec<u8>,
    /// The type of its result's components, as PTX names it.
    pub result: &'static str,
    /// The units in the last place that the result may be off, and the least magnitude that they count for.
    pub tolerance: Option<(f64, f64)>,
}

/// The type of the components of `ty` as PTX names it, and their size.
pub fn component(ty: &str) -> (&'static str, usize) {
    match ty
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .trim_start_matches('u')
    {
        "char" => ("u8", 1),
        "short" => ("u16", 2),
        "int" => ("u32", 4),
        "long" => ("u64", 8),
        "float" => ("f32", 4),
        "double" => ("f64", 8),
        "small" => ("r", 4),
        _ => ("n", 4),
    }
}

fn case(name: String, result: &str, sources: &[&str], code: &str) -> Case {
    let (mut random, mut input) = (Xoshiro256PlusPlus::seed_from_u64(0), Vec::new());
    for (item, column) in (0..ITEMS).flat_map(|item| (0..3).map(move |column| (item, column))) {
        let (ty, size) = component(sources.get(column).unwrap_or(&"n"));
        for _ in 0..SLOT / size {
            let edge = (item < ITEMS / 2).then(|| random.next_u32() as usize % 32);
            input.extend(&value(ty, edge, random.next_u64()).to_le_bytes()[..size]);
        }
    }
    let load = |(column, (name, ty))| {
        format!("{ty} {name} = *(const global {ty} *)(in + {SLOT} * (3 * item + {column}));\n")
    };
    let loads: String = ["a", "b", "c"]
        .iter()
        .zip(sources)
        .enumerate()
        .map(load)
        .collect();
    let code = format!(
        "(const global uchar *in, global uchar *out, local ulong *scratch) {{
        size_t item = get_global_id(0) - get_global_offset(0); global uchar *row = out + {SLOT} * item;
        {loads}{result} d = 0;\n{code}\n*(global {result} *)row = d;\n}}\n"
    );
    Case {
        name,
        code,
        sub_group_size: 16,
        input,
        result: component(result).0,
        tolerance: None,
    }
}

pub fn expressions() -> impl Iterator<Item = Case> {
    let lines = include_str!("data/expressions.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    lines.flat_map(choices).map(|line| {
        let words: Vec<&str> = line.splitn(3, ' ').collect();
        let line = line
            .replace("RESULT", words[1])
            .replace('T', words[0])
            .replace('\\', "|");
        let (types, code) = line.split_once(" : ").unwrap();
        let types: Vec<&str> = types.split(' ').collect();
        let (code, tolerance) = match code.rsplit_once("~ ") {
            Some((code, units)) => (
                code.trim_end_matches(['~', ' ']),
                Some((units.parse().unwrap(), f64::from(code.ends_with('~')))),
            ),
            None => (code, None),
        };
        let code = if code.ends_with(';') {
            code.to_owned()
        } else {
            format!("d = {code};")
        };
        Case {
            tolerance,
            ..case(line.clone(), types[1], &types[3..], &code)
        }
    })
}

/// `V` is a variable and `E` another expression. None has undefined behaviour.
const EXPRESSIONS: [&str; 20] = [
    "(E + E)",
    "(E - E)",
    "(E * E)",
    "(E ^ E)",
    "(E >> (E & 7))",
    "(E / (E | 1))",
    "(E % 7)",
    "(E < E ? E : E)",
    "(uint)((int)E >> 3)",
    "(uint)(char)E",
    "(uint)((ulong)E * E >> 20)",
    "array[E % 8]",
    "primes[E % 8]",
    "*ends[E % 2]",
    "record.words[E % 3]",
    "vector[E % 4]",
    "packed[E % 2].word",
    "steps(E)",
    "(uint)item",
    "(uint)get_local_id(0)",
];
/// `S` is more statements.
const STATEMENTS: [&str; 14] = [
    "V = E;",
    "V += E;",
    "{ uint t = a; a = b; b = t; }",
    "array[E % 8] = E;",
    "vector[E % 4] = E;",
    "packed[E % 2].word = E;",
    "record = turn(record, E);",
    "record = records[E % 2];",
    "if (E & 4) { S } else { S }",
    "if (E % 3 == 0 && E % 5) { S }",
    "for (uint i = E % 5; i; i--) { S }",
    "for (uint i = 0; i < 4; i++) { S if (E & 8) continue; S if (E % 5 == 0) break; }",
    "switch (E % 5) { case 0: S case 1: S break; case 3: S break; default: S }",
    "switch ((ulong)(E % 3) << 32) { case 0: S break; case 1ul << 32: S }",
];
/// All work-items reach these, and `U` is more of them.
const UNIFORM: [&str; 8] = [
    "S",
    "S",
    "V = pass(scratch, E);",
    "V = sub_group_scan_inclusive_add(E);",
    "V = sub_group_shuffle(E, E % 8);",
    "V = work_group_reduce_max(E);",
    "for (uint j = 0; j <= get_group_id(0) % 3; j++) { U }",
    "if (get_group_id(0) & 1) { U }",
];

fn expand(template: &str, depth: usize, random: &mut Xoshiro256PlusPlus) -> String {
    let mut text = String::new();
    for letter in template.chars() {
        let (forms, count): (&[&str], _) = match letter {
            'E' if depth == 0 || random.next_u32().is_multiple_of(2) => {
                (&["a", "b", "c", "d", "3u", "0x9e3779b9u"], 1)
            }
            'E' => (&EXPRESSIONS, 1),
            'V' => (&["a", "b", "c", "d"], 1),
            'S' if depth <= 1 => (&STATEMENTS[..8], 2),
            'S' => (&STATEMENTS, 2),
            'U' if depth <= 1 => (&UNIFORM[..6], 2),
            'U' => (&UNIFORM, 2),
            _ => (&[], 0),
        };
        text.extend((count == 0).then_some(letter));
        for _ in 0..count {
            let form = forms[random.next_u32() as usize % forms.len()];
            text += &expand(form, depth.saturating_sub(1), random);
        }
    }
    text
}

pub fn program(seed: u64) -> Case {
    let code = format!(
        "uint array[8] = {{0}}; uint4 vector = a; Record record = records[0]; Packed packed[2] = {{{{1, b}}, {{2, c}}}};
        {}
        for (int i = 0; i < 8; i++) d = 31 * d + array[i] + vector[i % 4] + record.words[i % 3] + packed[i % 2].word;
        d += a + 3 * b + 5 * c + record.pair.x + record.wide;",
        expand("U U", 4, &mut Xoshiro256PlusPlus::seed_from_u64(seed))
    );
    let sub_group_size = [8, 16, 32][seed as usize % 3];
    Case {
        sub_group_size,
        ..case(format!("program {seed}"), "uint", &["uint"; 3], &code)
    }
}
