//! The order in which schedules are tried.

use inflight_intercept::Schedule;

/// By default, this many queues at most are held one by one, and then this many runs are random.
const DEFAULT_QUEUES: u32 = 8;
const DEFAULT_RANDOM_RUNS: usize = 3;

/// The schedules after the first, for a program that used so many queues. `runs` counts the first.
pub fn later_schedules(queues: u32, runs: Option<usize>) -> impl Iterator<Item = Schedule> {
    let held = match (queues, runs) {
        // Holding the only queue is holding them all.
        (0 | 1, _) => 0,
        (_, None) => queues.min(DEFAULT_QUEUES),
        (_, Some(_)) => queues,
    };
    let count = runs.map_or(1 + held as usize + DEFAULT_RANDOM_RUNS, |runs| runs - 1);
    std::iter::once(Schedule::HoldAll)
        .chain((0..held).map(Schedule::Hold))
        .chain((1..).map(Schedule::Random))
        .take(count)
}

#[cfg(test)]
mod tests {
    use super::{Schedule::*, later_schedules};

    #[test]
    fn queues_are_held_one_by_one_and_then_at_random() {
        let later = |queues, runs| Vec::from_iter(later_schedules(queues, runs));
        assert_eq!(later(2, Some(1)), []);
        assert_eq!(later(2, Some(5)), [HoldAll, Hold(0), Hold(1), Random(1)]);
        assert_eq!(later(1, None), [HoldAll, Random(1), Random(2), Random(3)]);
        assert_eq!(later(64, None).len(), 12);
    }
}
