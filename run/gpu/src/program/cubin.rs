//! What a module's machine code says and no callback does: its variables, and for each kernel the
//! `__constant__` variables that it reads and whether it has a memory fence.
//!
//! Instructions have 128 bits from compute capability 7.0 on. The few fields that are read here
//! agree with `nvdisasm -hex` for 7.5, 8.6, 9.0, 10.0 and 12.0.

use crate::trace::Fence;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind, read::elf::ElfFile64};
use rustc_hash::FxHashMap;
use std::ops::Range;

const MEMBAR: u64 = 0x992;
/// Loads from a constant bank, with an index register.
const LDC: u64 = 0xb82;
const LDCU: u64 = 0x7ac;
const ZERO_REGISTER: u64 = 0xff;
/// The bank that holds `__constant__` variables.
const USER_BANK: u64 = 3;

/// What one kernel's instructions show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelCode {
    /// The `__constant__` variables that it reads, as positions in [`Cubin::variables`].
    pub reads: Vec<usize>,
    /// Those that it may read, through an index that could lead to any of them.
    pub may_read: Vec<usize>,
    /// Its widest memory fence.
    pub fence: Fence,
}

/// One module.
#[derive(Debug, Default)]
pub struct Cubin {
    /// The symbols of its `__device__`, `__managed__` and `__constant__` variables.
    pub variables: Vec<String>,
    /// By the kernel's symbol.
    pub kernels: FxHashMap<String, KernelCode>,
}

impl Cubin {
    /// `None` if it is no ELF file.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let file: ElfFile64 = ElfFile64::parse(bytes).ok()?;
        let (mut cubin, mut constants) = (Self::default(), Vec::new());
        for symbol in file
            .symbols()
            .filter(|it| it.kind() == SymbolKind::Data && it.size() > 0)
        {
            let section = symbol
                .section_index()
                .and_then(|at| file.section_by_index(at).ok());
            let (Some(Ok(section)), Ok(name)) = (section.map(|it| it.name()), symbol.name()) else {
                continue;
            };
            // C++ libraries put dozens of empty objects in each module.
            let is_tag = symbol.size() == 1 && name.starts_with("_ZN");
            if section == ".nv.constant3" {
                let offsets = symbol.address()..symbol.address().saturating_add(symbol.size());
                constants.push((cubin.variables.len(), offsets));
            } else if !section.starts_with(".nv.global") || name.starts_with('$') || is_tag {
                continue;
            }
            cubin.variables.push(name.into());
        }
        for section in file.sections() {
            if let Some(name) = section.name().ok().and_then(|it| it.strip_prefix(".text."))
                && let Ok(text) = section.data()
            {
                cubin
                    .kernels
                    .insert(name.into(), KernelCode::read(text, &constants));
            }
        }
        Some(cubin)
    }
}

impl KernelCode {
    fn read(text: &[u8], constants: &[(usize, Range<u64>)]) -> Self {
        let mut code = Self::default();
        for instruction in text.as_chunks().0 {
            let bits = u128::from_le_bytes(*instruction) as u64;
            let opcode = bits & 0xfff;
            if opcode == MEMBAR {
                code.fence = code.fence.max(match instruction[9] >> 4 & 7 {
                    0 | 1 => Fence::None,
                    2 => Fence::Device,
                    _ => Fence::System,
                });
            }
            let has_constant = matches!(opcode >> 9, 3 | 5) && bits >> 54 & 31 == USER_BANK;
            if !has_constant {
                continue;
            }
            let offset = if opcode == LDCU {
                bits >> 37 & 0x1ffff
            } else {
                bits >> 38 & 0xffff
            };
            let is_indexed = matches!(opcode, LDC | LDCU) && bits >> 24 & 0xff != ZERO_REGISTER;
            // With an index, only the start of an array shows that the register holds no address.
            let names = |at: &Range<u64>| match (is_indexed, constants.len()) {
                (false, _) => at.contains(&offset),
                (true, 1) => true,
                (true, _) => offset == at.start && offset > 0 && at.end - at.start > 8,
            };
            match constants.iter().find(|(_, at)| names(at)) {
                Some(&(variable, _)) if !code.reads.contains(&variable) => {
                    code.reads.push(variable)
                }
                None if is_indexed => code.may_read = constants.iter().map(|it| it.0).collect(),
                _ => {}
            }
        }
        code
    }
}
