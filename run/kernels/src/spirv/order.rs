//! Orders a function's basic blocks so that threads that diverge meet again.
//!
//! The interpreter runs the earliest threads first. So a block must follow all that lead to it, and
//! a loop must come whole before what follows it. SPIR-V promises neither.

use crate::error::Parsed;

/// The blocks that block 0 reaches, in a weak topological order. `spend` is told of the work.
pub fn order(
    successors: &[Vec<usize>],
    mut spend: impl FnMut(usize) -> Parsed<()>,
) -> Parsed<Vec<usize>> {
    let mut order = reverse_postorder(successors);
    let (mut positions, mut predecessors) = (
        vec![0; successors.len()],
        vec![Vec::new(); successors.len()],
    );
    for (position, &block) in order.iter().enumerate() {
        positions[block] = position;
        successors[block]
            .iter()
            .for_each(|&next| predecessors[next].push(block));
    }
    // The header of the innermost loop, of those seen so far, that each block belongs to.
    let mut loops = vec![usize::MAX; successors.len()];
    for header in order.clone() {
        let (start, mut pending) = (positions[header], predecessors[header].clone());
        let mut end = start;
        while let Some(block) = pending.pop() {
            if positions[block] > start && std::mem::replace(&mut loops[block], header) != header {
                end = end.max(positions[block]);
                spend(predecessors[block].len())?;
                pending.extend(&predecessors[block]);
            }
        }
        spend(end - start)?;
        order[start + 1..=end].sort_by_key(|&block| loops[block] != header);
        (start..=end).for_each(|position| positions[order[position]] = position);
    }
    Ok(order)
}

fn reverse_postorder(successors: &[Vec<usize>]) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; successors.len()]);
    let mut stack = vec![(0, successors[0].iter().rev())];
    is_seen[0] = true;
    while let Some((block, rest)) = stack.last_mut() {
        match rest.find(|&&next| !std::mem::replace(&mut is_seen[next], true)) {
            Some(&next) => stack.push((next, successors[next].iter().rev())),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}
