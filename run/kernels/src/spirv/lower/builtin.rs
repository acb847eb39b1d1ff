//! Built-in variables.

use super::lowerer::Lowerer;
use crate::error::Parsed;
use crate::ir::{Preset, Reg, formula, integer};
use crate::number::Integer;
use crate::spirv::binary::Instruction;
use spirv::BuiltIn;

impl Lowerer<'_> {
    /// Lowers a load from `offset` bytes into a built-in variable.
    pub fn load_builtin(&mut self, it: &Instruction, builtin: u32, offset: u64) -> Parsed<()> {
        let size = self
            .outline
            .result_type(it)?
            .component()
            .map_or(1, |scalar| scalar.bytes());
        let first = (offset / size as u64).min(4) as usize;
        for (component, to) in (first..).zip(self.result(it)?) {
            let value =
                BuiltIn::from_u32(builtin).and_then(|builtin| self.builtin(builtin, component));
            let name = || {
                BuiltIn::from_u32(builtin).map_or(builtin.to_string(), |name| format!("{name:?}"))
            };
            self.ir.copy(
                to,
                value.ok_or_else(|| it.at.unsupported(format!("the built-in {}", name())))?,
            );
        }
        Ok(())
    }

    pub fn work_group_items(&mut self) -> Reg {
        let extents = [0, 1, 2].map(|axis| self.ir.preset(Preset::BlockExtent(axis)));
        self.wide(
            &extents,
            formula(|[x, y, z]| x.wrapping_mul(y).wrapping_mul(z)),
        )
    }

    /// A work-item's index in its sub-group.
    pub fn lane(&mut self) -> Reg {
        let operands = [
            self.flat_thread(),
            self.ir.constant(self.sub_group_size - 1),
        ];
        self.narrow(&operands, integer::and())
    }

    /// The global id, without its offset.
    fn global_index(&mut self, axis: usize) -> Reg {
        let terms = [
            Preset::Block(axis),
            Preset::BlockExtent(axis),
            Preset::Thread(axis),
        ]
        .map(|term| self.ir.preset(term));
        self.wide(&terms, integer::multiply_add())
    }

    fn global_size(&mut self, axis: usize) -> Reg {
        let factors = [Preset::GridExtent(axis), Preset::BlockExtent(axis)]
            .map(|factor| self.ir.preset(factor));
        self.wide(&factors, integer::multiply())
    }

    fn builtin(&mut self, builtin: BuiltIn, component: usize) -> Option<Reg> {
        use BuiltIn::*;
        let (axis, size) = (component.min(2), self.sub_group_size);
        let preset = match builtin {
            NumWorkgroups => Preset::GridExtent(axis),
            WorkgroupSize | EnqueuedWorkgroupSize => Preset::BlockExtent(axis),
            WorkgroupId => Preset::Block(axis),
            LocalInvocationId => Preset::Thread(axis),
            LocalInvocationIndex => Preset::FlatThread,
            GlobalOffset => Preset::GlobalOffset(axis),
            SubgroupMaxSize => Preset::Value(size),
            GlobalSize => return Some(self.global_size(axis)),
            SubgroupLocalInvocationId => return Some(self.lane()),
            GlobalInvocationId => {
                let terms = [
                    self.global_index(axis),
                    self.ir.preset(Preset::GlobalOffset(axis)),
                ];
                return Some(self.wide(&terms, integer::add()));
            }
            GlobalLinearId => {
                let mut id = self.global_index(2);
                for axis in [1, 0] {
                    let terms = [id, self.global_size(axis), self.global_index(axis)];
                    id = self.wide(&terms, integer::multiply_add());
                }
                return Some(id);
            }
            // Level Zero's launches always have three dimensions, so unused ones are left out.
            WorkDim => {
                let sizes = [self.global_size(1), self.global_size(2)];
                return Some(self.wide(&sizes, formula(|[y, z]| if z > 1 { 3 } else { y.min(2) })));
            }
            SubgroupId => {
                let (thread, shift) = (
                    self.flat_thread(),
                    integer::shift_right(Integer::new(32, false)),
                );
                return Some(self.with_constant(shift, thread, size.ilog2().into()));
            }
            NumSubgroups | NumEnqueuedSubgroups => {
                let items = self.work_group_items();
                return Some(self.wide(&[items], formula(move |[items]| items.div_ceil(size))));
            }
            SubgroupSize => {
                let operands = [self.work_group_items(), self.flat_thread()];
                return Some(self.wide(
                    &operands,
                    formula(move |[items, thread]| {
                        items.wrapping_sub(thread & !(size - 1)).min(size)
                    }),
                ));
            }
            SubgroupEqMask | SubgroupGeMask | SubgroupGtMask | SubgroupLeMask | SubgroupLtMask => {
                let has = |masks: [BuiltIn; 2]| u64::from(masks.contains(&builtin)).wrapping_neg();
                let (below, above) = (
                    has([SubgroupLeMask, SubgroupLtMask]),
                    has([SubgroupGeMask, SubgroupGtMask]),
                );
                let own = !has([SubgroupLtMask, SubgroupGtMask]);
                let all = if component == 0 { (1 << size) - 1 } else { 0 };
                let mask = formula(move |[lane]| {
                    let bit = 1u64 << (lane % 32);
                    (below & (bit - 1) | own & bit | above & !(2 * bit - 1)) & all
                });
                let lane = self.lane();
                return Some(self.narrow(&[lane], mask));
            }
            _ => return None,
        };
        Some(self.ir.preset(preset))
    }
}
