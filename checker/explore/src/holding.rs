//! The state of a run that settles suspects, as RaceFuzzer does.
//!
//! A suspect is a conflict that synchronisation outside `explore` could order. The run holds the
//! thread or command of its first access for as long as anything else can go on. If the second
//! access is made meanwhile, nothing orders the two.

use crate::log::Identity;
use inflight_model::CommandId;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Default)]
pub(crate) struct Holding {
    /// The accesses and commands to hold. One that comes while another is held stays here.
    pending: FxHashSet<Identity>,
    /// What is held now, with its command unless it is an access of the host.
    held: Option<(Identity, Option<CommandId>)>,
    /// What was held first. Up to there, the run was the same as the one that it repeats.
    first: Option<Identity>,
    /// How many turns have gone to spinning threads since it was.
    spins: usize,
    /// The conflicts that came up, and whether the first access was held then.
    conflicts: FxHashMap<[Identity; 2], bool>,
}

impl Holding {
    pub fn new(pending: FxHashSet<Identity>) -> Self {
        Self {
            pending,
            ..Self::default()
        }
    }

    #[inline]
    pub fn is_pending(&self, identity: Identity) -> bool {
        !self.pending.is_empty() && self.pending.contains(&identity)
    }

    /// Whether to hold what has just made its accesses.
    pub fn begin(&mut self, identity: Identity, command: Option<CommandId>) -> bool {
        let begins = self.held.is_none() && self.pending.remove(&identity);
        if begins {
            self.first.get_or_insert(identity);
            (self.held, self.spins) = (Some((identity, command)), 0);
        }
        begins
    }

    pub fn held(&self) -> Option<Identity> {
        self.held.map(|held| held.0)
    }

    /// Lets go of what is held, and gives its command.
    pub fn end(&mut self) -> Option<CommandId> {
        self.held.take()?.1
    }

    /// Counts a turn that only a spinning thread could take.
    pub fn count_spin(&mut self) -> usize {
        self.spins += 1;
        self.spins
    }

    /// Whether a conflict of these two shows that nothing orders them.
    pub fn confirms(&mut self, pair: [Identity; 2]) -> bool {
        let confirms = self.held() == Some(pair[0]);
        if self.held.is_some() || !self.pending.is_empty() {
            *self.conflicts.entry(pair).or_default() |= confirms;
        }
        confirms
    }

    pub fn has_confirmed(&self, pair: [Identity; 2]) -> bool {
        self.conflicts.get(&pair) == Some(&true)
    }

    /// Whether `first` was held before `second` was made.
    pub fn has_held(&self, [first, second]: [Identity; 2]) -> bool {
        !self.is_pending(first) && !self.conflicts.contains_key(&[second, first])
    }

    /// Whether the hold of `first`, and no earlier one, is what kept `second` from being made.
    pub fn has_shown_order(&self, pair: [Identity; 2]) -> bool {
        self.has_held(pair) && (self.first == Some(pair[0]) || self.conflicts.contains_key(&pair))
    }
}
