//! The buffer contents that a race-free scenario determines.

use super::{Op, Scenario};
use inflight_model::{CommandId, Span, history::Digest, mix};

/// The digest that Inflight's own histories give for some bytes.
pub fn digest(bytes: &[u8]) -> Digest {
    // 53 bits survive a JSON reader that keeps numbers as doubles.
    Digest(xxhash_rust::xxh3::xxh3_64(bytes) >> 11)
}

/// Every buffer, with commands applied one at a time.
pub(super) struct Contents {
    buffers: Vec<Vec<u8>>,
    input: Vec<u8>,
}

impl Contents {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            buffers: scenario
                .buffers
                .iter()
                .map(|buffer| vec![0; buffer.bytes])
                .collect(),
            input: Vec::new(),
        }
    }

    pub fn bytes(&mut self, span: Span) -> &mut [u8] {
        &mut self.buffers[span.buffer.index()][span.range()]
    }

    pub fn apply(&mut self, scenario: &Scenario, id: CommandId, op: &Op) {
        if let Op::Replay(graph) = op {
            for (at, op) in scenario.graphs[graph.index()].ops.iter().enumerate() {
                self.apply(scenario, CommandId::at(at), op);
            }
        }
        let (input, Some(output)) = op.operands() else {
            return;
        };
        self.input.clear();
        if let Some(input) = input {
            self.input
                .extend_from_slice(&self.buffers[input.buffer.index()][input.range()]);
        }
        let output = &mut self.buffers[output.buffer.index()][output.range()];
        match op {
            Op::Copy { .. } => output.copy_from_slice(&self.input),
            Op::Fill { value, .. } => output.fill(*value),
            _ => mix(output, &self.input, Scenario::salt(id)),
        }
    }
}
