//! The wording of findings.

use crate::{
    Address, Freeing, Placement, Site, Touch,
    channel::{self, Finding, Record},
    memory::{Block, Deed},
    ticket::Party,
};
use inflight_model::{Api, Rule, Verdict};
use inflight_report::{Report, Row, Timeline};
use rustc_hash::FxHashSet;
use std::{
    fmt::Display,
    ops::Range,
    sync::{LazyLock, Mutex, PoisonError},
};

const HOST: &str = "host";
/// An address this far past an allocation is taken to be an overrun of it.
const NEARBY_BYTES: usize = 64 << 10;

/// A party and what it did to some bytes.
pub(crate) type Doing<'a> = (&'a Party, Deed);

pub(crate) struct Findings {
    api: Api,
    pub queue_names: Vec<String>,
    /// A loop makes the same mistake many times, and one report of it is enough.
    seen: FxHashSet<(Rule, Site, Site)>,
}

fn finding(api: Api, rule: Rule, summary: String) -> Finding {
    let report = Report {
        rule,
        verdict: Verdict::Violation,
        summary,
        timeline: Timeline::default(),
        next: Vec::new(),
    };
    let stacks = Vec::new();
    Finding {
        api,
        report,
        stacks,
        kernels: Vec::new(),
        waiter: None,
    }
}

trait Rows {
    fn row(&mut self, lane: &str, text: String, site: &Site, marked: bool);
    fn allocation_row(&mut self, block: Option<&Block>);
}

impl Rows for Finding {
    fn row(&mut self, lane: &str, text: String, site: &Site, marked: bool) {
        let lane = self.report.timeline.lane(lane);
        self.report.timeline.rows.push(Row {
            lane,
            text,
            marked,
            ..Row::default()
        });
        self.stacks.push(site.stack());
    }

    fn allocation_row(&mut self, block: Option<&Block>) {
        if let Some(Block { site, .. }) = block {
            self.row(HOST, site.name().into(), site, false);
        }
    }
}

/// Whether this is the first time that `what` is said of a call.
fn is_first(site: &Site, what: &str) -> bool {
    static SAID: LazyLock<Mutex<FxHashSet<(Site, String)>>> = LazyLock::new(Mutex::default);
    let mut said = SAID.lock().unwrap_or_else(PoisonError::into_inner);
    said.insert((site.clone(), what.into()))
}

pub(crate) fn misuse(api: Api, site: Site, what: String) {
    if is_first(&site, &what) {
        let mut finding = finding(api, Rule::ApiMisuse, format!("{} {what}.", site.name()));
        finding.row(HOST, site.name().into(), &site, true);
        channel::send(&Record::Finding(finding));
    }
}

pub(crate) fn unsupported(site: Site, what: String) {
    if is_first(&site, &what) {
        let stack = site.stack();
        channel::send(&Record::Unsupported { what, stack });
    }
}

fn verb(deed: Deed) -> &'static str {
    match deed {
        Deed::Touch(Touch::Read) => "reads",
        Deed::Touch(Touch::Write) => "writes",
        Deed::Touch(Touch::AtomicRead) => "atomically reads",
        Deed::Use => "uses",
        Deed::Touch(Touch::AtomicWrite) => "atomically writes",
        Deed::Allocate => "allocates",
        Deed::Free(_) => "frees",
    }
}

fn noun(block: &Block) -> String {
    let placement = match block.allocation.placement {
        Placement::Device => "device",
        Placement::StreamOrdered => "stream-ordered",
        Placement::Pinned | Placement::Registered => "pinned",
    };
    format!(
        "a {placement} allocation of {} bytes",
        block.allocation.size
    )
}

fn title(party: &Party) -> String {
    match &party.kernel {
        Some(name) => format!("kernel `{name}`"),
        None => party.site.name().into(),
    }
}

impl Findings {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            queue_names: Vec::new(),
            seen: FxHashSet::default(),
        }
    }

    fn lane(&self, party: &Party) -> &str {
        party
            .queue
            .map_or(HOST, |queue| &self.queue_names[queue.index()])
    }

    fn subject(&self, party: &Party) -> String {
        match party.queue {
            Some(_) => format!("{} on {}", title(party), self.lane(party)),
            None => title(party),
        }
    }

    fn is_new(&mut self, rule: Rule, first: &Party, second: &Party) -> bool {
        // After a fault, a program cleans up work that it can no longer wait for.
        !crate::device::is_shown_lost()
            && self
                .seen
                .insert((rule, first.site.clone(), second.site.clone()))
    }

    /// Two deeds on `bytes` of an allocation, or of pageable memory, that are not ordered as they
    /// must be.
    pub fn conflict(&mut self, block: Option<&Block>, bytes: Range<usize>, mut both: [Doing; 2]) {
        both.sort_by_key(|(party, _)| (party.position, party.queue));
        let [(first, first_deed), (second, second_deed)] = both;
        let rule = match (first_deed, second_deed) {
            (Deed::Touch(_), Deed::Touch(_)) => Rule::Race,
            _ => Rule::UseAfterFree,
        };
        if !self.is_new(rule, first, second) {
            return;
        }
        let object = match block {
            Some(block) if bytes.len() == 1 => format!("byte {} of {}", bytes.start, noun(block)),
            Some(block) => format!("bytes {bytes:?} of {}", noun(block)),
            None => format!("{} bytes of pageable memory", bytes.len()),
        };
        let is_late = matches!(first_deed, Deed::Free(_));
        let summary = format!(
            "{} {} {object}, {} {} {} {}.{}",
            self.subject(first),
            verb(first_deed),
            if is_late { "and then" } else { "and" },
            self.subject(second),
            verb(second_deed),
            if bytes.len() == 1 { "it" } else { "them" },
            if is_late {
                ""
            } else {
                " Nothing orders the two."
            },
        );
        let mut finding = finding(self.api, rule, summary);
        finding.allocation_row(block.filter(|_| first_deed != Deed::Allocate));
        for (party, deed) in both {
            let text = format!("{} {}", title(party), verb(deed));
            finding.row(self.lane(party), text, &party.site, true);
        }
        if second_deed == Deed::Free(Freeing::MayWait) {
            finding.report.verdict = Verdict::NonPortable;
            finding.report.summary += " The free may wait for the device, but need not.";
        }
        if !is_late {
            finding.report.next.push(self.missing_wait(first, second));
        }
        channel::send(&Record::Finding(finding));
    }

    fn missing_wait(&self, first: &Party, second: &Party) -> String {
        let (after, before) = (self.subject(first), title(second));
        let how = match (self.api, second.queue) {
            (Api::Cuda, Some(_)) => "cuEventRecord, then cuStreamWaitEvent",
            (Api::Cuda, None) => "cuStreamSynchronize or cuEventSynchronize",
            (_, Some(_)) => "an event or a barrier",
            (_, None) => "an event or a fence",
        };
        match second.queue {
            Some(_) => format!(
                "missing: {before} on {} must wait for {after} ({how})",
                self.lane(second)
            ),
            None => format!("missing: the host must first wait for {after} ({how})"),
        }
    }

    /// An access at `address` that no allocation holds. `before` is the nearest one below it.
    pub fn out_of_bounds(
        &mut self,
        party: &Party,
        what: impl Display,
        before: Option<&Block>,
        address: Option<Address>,
    ) {
        if !self.is_new(Rule::OutOfBounds, party, party) {
            return;
        }
        let near = before.zip(address).and_then(|(block, address)| {
            let offset = address.since(block.allocation.start);
            (offset < block.allocation.size + NEARBY_BYTES).then_some((block, offset))
        });
        let place = match near {
            Some((block, offset)) => format!(" It starts at offset {offset} of {}.", noun(block)),
            None if address.is_some() => " No live allocation is near.".into(),
            None => String::new(),
        };
        let summary = format!("{}: {what}.{place}", self.subject(party));
        let mut finding = finding(self.api, Rule::OutOfBounds, summary);
        finding.allocation_row(near.map(|near| near.0));
        finding.row(self.lane(party), title(party), &party.site, true);
        channel::send(&Record::Finding(finding));
    }

    pub fn in_kernel(&self, rule: Rule, party: &Party, what: impl Display) {
        let mut finding = finding(self.api, rule, format!("{}: {what}.", self.subject(party)));
        finding.row(self.lane(party), title(party), &party.site, true);
        channel::send(&Record::Finding(finding));
    }

    /// A call that does not end, and the commands in its way with what each is waiting for.
    pub fn stuck(&self, rule: Rule, ending: &str, call: &Site, stuck: &[(Party, &str)]) -> Finding {
        let cause = match stuck.first() {
            Some((party, why)) => format!("{} {why}", self.subject(party)),
            None => "no submitted command sets what it waits for".into(),
        };
        let mut finding = finding(
            self.api,
            rule,
            format!("{} {ending}: {cause}.", call.name()),
        );
        for (party, why) in stuck {
            let text = format!("{} {why}", title(party));
            finding.row(self.lane(party), text, &party.site, true);
        }
        finding.row(HOST, call.name().into(), call, true);
        finding
    }
}
