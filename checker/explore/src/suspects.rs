//! Settles the suspects of a run, by repeating it with their first accesses held.

use crate::{
    execution::{self, Program},
    explain,
    findings::Finding,
    holding::Holding,
    log::{Identity, Label, Site},
    outcome::Unfinished,
    panics::Mode,
    run::Run,
    search::{Loop, Search, Strategy},
    watchdog::{self, Patience, Shared},
};
use inflight_races::Conflict;
use inflight_report::Report;
use rustc_hash::FxHashSet;
use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

/// A run that is blocked for this long while an access is held waits for a lock of `std`.
const BLOCKED: Duration = Duration::from_secs(1);

/// The source lines of a suspect.
type Lines = [Option<Site>; 2];

/// What a run that held accesses has shown.
struct Evidence {
    holding: Holding,
    endless: FxHashSet<Loop>,
    /// Its own first race.
    report: Option<Report>,
}

#[derive(Default)]
pub(crate) struct Suspects {
    /// Every pair that was found to be ordered.
    ordered: FxHashSet<Lines>,
    /// The accesses among them. Other schedules hold these again, but not in a run of their own.
    accesses: FxHashSet<[Identity; 2]>,
    /// Those that are under one lock of `std`. Holding them blocks a real thread for ever, so it is
    /// done only once.
    locked: FxHashSet<Lines>,
}

impl Suspects {
    pub fn ordered(&self) -> usize {
        self.ordered.len()
    }

    /// The report of a real race among the suspects of `run`, if there is one.
    pub fn settle(
        &mut self,
        run: &mut Run,
        program: &Program,
        shared: &Arc<Shared>,
        patience: Patience,
    ) -> Result<Option<Report>, Unfinished> {
        let lines =
            |it: &Conflict<Label>| [&it.earlier, &it.later].map(|it| run.log[it.label.row].site);
        let first = |it: &Conflict<Label>| it.earlier.label.identity;
        let mut open: Vec<_> = run.findings.suspects().iter().collect();
        let (script, mut other_race) = (run.search.script(), None);
        loop {
            open.retain(|it| !self.locked.contains(&lines(it)));
            if open.is_empty() {
                return Ok(other_race);
            }
            let mut search = Search::new(Strategy::Repeat(script.clone()));
            search.endless().clone_from(run.search.endless());
            let pending = open.iter().map(|it| first(it)).collect();
            let evidence = match hold(run, search, pending, program, shared, patience) {
                Ok(evidence) => evidence,
                Err(silence) => {
                    let held = shared.held.lock().ok().and_then(|mut held| held.take());
                    let held = held.ok_or(Unfinished::Silent(silence))?;
                    let blocked = open
                        .iter()
                        .filter(|it| first(it) == held)
                        .map(|it| lines(it));
                    self.locked.extend(blocked);
                    self.ordered.extend(&self.locked);
                    continue;
                }
            };
            *run.search.endless() = evidence.endless;
            other_race = other_race.or(evidence.report);
            let pair = |it: &Conflict<Label>| [first(it), it.later.label.identity];
            let pairs = open.iter().map(|it| pair(it));
            (self.accesses).extend(pairs.filter(|it| evidence.holding.has_shown_order(*it)));
            let is_settled = |it: &Conflict<Label>| {
                evidence.holding.has_held(pair(it)) && self.accesses.contains(&pair(it))
            };
            if let Some(at) = open
                .iter()
                .position(|it| evidence.holding.has_confirmed(pair(it)))
            {
                other_race = Some(explain::report(run, &Finding::Race(open[at].clone())));
                open.truncate(at);
            } else if !open.iter().any(|it| is_settled(it)) {
                // Up to the first of them, the run should have been the same.
                return other_race.map(Some).ok_or(Unfinished::Nondeterministic);
            }
            let settled = open.extract_if(.., |it| is_settled(it));
            self.ordered.extend(settled.map(lines));
        }
    }
}

/// Makes one run like `run`, on a real thread of its own.
fn hold(
    run: &Run,
    search: Search,
    pending: FxHashSet<Identity>,
    program: &Program,
    shared: &Arc<Shared>,
    patience: Patience,
) -> Result<Evidence, Duration> {
    let (settings, program, theirs) = (run.settings, program.clone(), shared.clone());
    let patience = Patience {
        asleep: BLOCKED,
        ..patience
    };
    _ = shared.held.lock().map(|mut held| held.take());
    watchdog::watch(shared, patience, move || {
        let (mut run, (sender, receiver)) = (Run::new(settings, search, &theirs), mpsc::channel());
        run.holding = Holding::new(pending);
        run.findings.delay();
        execution::execute(&program, Mode::Keep, run, move |mut run| {
            _ = sender.send(Evidence {
                report: run.findings.first().map(|it| explain::report(&run, it)),
                endless: std::mem::take(run.search.endless()),
                holding: run.holding,
            });
            None
        });
        receiver.recv().expect("the run has ended")
    })
}
