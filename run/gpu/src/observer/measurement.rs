//! From what a launch recorded to its footprint.
//!
//! No callback reports a store through a tensor map. So each tensor that a map among the parameters
//! describes is saved before the kernel and compared after it, and what has changed was written.
//! The rest of a tensor that was not read is an inferred write, which is never reported by itself.

use crate::{
    Footprint, Run, Use,
    device::Kernel,
    program::{MAP_BYTES, layout::Geometry, tensor_of},
    reuse::Signature,
    trace::Region,
};
use rustc_hash::FxHashSet;
use std::{ops::Range, sync::Arc};

const MOST_ROWS: u64 = 1 << 20;
const MOST_OUTPUTS: usize = 1 << 16;

/// A kernel with its grid and arguments.
#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub geometry: Geometry,
    pub parameters: Vec<u8>,
    pub signature: Signature,
}

impl Launch {
    pub fn words(&self) -> impl Iterator<Item = u64> {
        self.parameters
            .as_chunks()
            .0
            .iter()
            .map(|it| u64::from_ne_bytes(*it))
    }

    /// The tensors of the maps among its parameters, each once, with the offset of its first map.
    pub fn tensors(&self, is_allocated: impl Fn(&Range<u64>) -> bool) -> Vec<(usize, Region)> {
        let mut found: Vec<(usize, Region)> = Vec::new();
        for (offset, map) in self
            .parameters
            .array_windows::<MAP_BYTES>()
            .enumerate()
            .step_by(16)
        {
            if let Some(tensor) = tensor_of(map)
                && tensor.height() <= MOST_ROWS
                && is_allocated(&tensor.hull())
                && found.iter().all(|(_, other)| *other != tensor)
            {
                found.push((offset, tensor));
            }
        }
        found
    }
}

/// The maps through which a launch once changed every byte of a tensor that it did not read. Another
/// launch of that kernel, grid and shape writes all of its tensor too, even if it stores the values
/// that are there, until one is seen to change only a part.
#[derive(Default)]
pub struct Outputs(FxHashSet<(u64, Geometry, usize, Region)>);

impl Outputs {
    /// `changed` is what the comparison of `tensors` found, if there was one.
    pub fn footprint(
        &mut self,
        launch: &Launch,
        tensors: &[(usize, Region)],
        mut recorded: Vec<Run>,
        changed: Vec<Run>,
    ) -> Footprint {
        recorded.extend(&launch.kernel.constants);
        let (recorded, changed) = (Footprint::from(recorded), Footprint::from(changed));
        if tensors.is_empty() {
            return recorded;
        }
        let mut runs = [recorded.runs(), changed.runs()].concat();
        for (offset, tensor) in tensors {
            // In a launch that works in place, the input's map would pass for an output.
            if tensor.rows().any(|row| recorded.touches(Use::Read, &row)) {
                continue;
            }
            let shape = Region {
                start: 0,
                ..tensor.clone()
            };
            let output = (launch.kernel.id, launch.geometry, *offset, shape);
            if tensor.rows().all(|row| changed.covers(Use::Write, &row)) {
                if self.0.len() == MOST_OUTPUTS {
                    self.0.clear();
                }
                self.0.insert(output);
                continue;
            }
            if tensor.rows().any(|row| changed.touches(Use::Write, &row)) {
                self.0.remove(&output);
            }
            let kind = if self.0.contains(&output) {
                Use::Write
            } else {
                Use::InferredWrite
            };
            runs.extend(tensor.rows().map(|row| Run::new(kind, row)));
        }
        runs.into()
    }
}

#[cfg(test)]
mod tests {
    use super::{Use::*, *};
    use crate::trace::{Fence, Handle};

    fn product() -> Launch {
        Launch {
            kernel: Arc::new(Kernel {
                id: 1,
                symbol: "product".into(),
                module: Handle(1),
                layout: Vec::new(),
                fence: Fence::None,
                constants: Vec::new(),
            }),
            geometry: [1; 7],
            parameters: Vec::new(),
            signature: Signature::new(0, &[], |_| false),
        }
    }

    #[test]
    fn a_launch_in_place_does_not_make_its_input_an_output() {
        let (launch, mut outputs) = (product(), Outputs::default());
        let (x, y) = (Region::new(0, 64, []), Region::new(100, 64, []));
        let read = vec![Run(Read, 0, 64)];
        let changed = vec![Run(Write, 0, 64)];
        let in_place = outputs.footprint(&launch, &[(0, x.clone())], read.clone(), changed);
        assert_eq!(in_place.runs(), [Run(Read, 0, 64), Run(Write, 0, 64)]);
        let apart = outputs.footprint(
            &launch,
            &[(0, x), (64, y)],
            read,
            vec![Run(Write, 100, 164)],
        );
        assert_eq!(apart.runs(), [Run(Read, 0, 64), Run(Write, 100, 164)]);
    }

    #[test]
    fn a_store_through_a_map_is_inferred_until_it_has_been_seen_to_change_all_bytes() {
        let (launch, mut outputs) = (product(), Outputs::default());
        let mut writes = |to: u64, changed: Range<u64>| {
            let tensors = [(0, Region::new(0, 64, [])), (64, Region::new(to, 64, []))];
            let (read, changed) = (vec![Run(Read, 0, 32)], vec![Run::new(Write, changed)]);
            outputs.footprint(&launch, &tensors, read, changed).runs()[1..].to_vec()
        };
        assert_eq!(writes(100, 0..0), [Run(InferredWrite, 100, 164)]);
        assert_eq!(
            writes(100, 100..116),
            [Run(Write, 100, 116), Run(InferredWrite, 100, 164)]
        );
        assert_eq!(writes(100, 100..164), [Run(Write, 100, 164)]);
        assert_eq!(writes(500, 0..0), [Run(Write, 500, 564)]);
        assert_eq!(
            writes(500, 500..516),
            [Run(Write, 500, 516), Run(InferredWrite, 500, 564)]
        );
        assert_eq!(writes(500, 0..0), [Run(InferredWrite, 500, 564)]);
    }
}
