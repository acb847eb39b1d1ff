//! Injected faults: a refused call, a failed command, or the loss of the device.

use super::{
    footprint::Resource,
    log::{Act, Site},
    run::{Finding, Run},
};
use inflight_model::{
    Access, CommandId, Kind,
    backend::{Error, Result},
};
use inflight_sim_backend::Chooser;

pub(super) const LOST: &str = "the device is lost (an injected fault)";

#[derive(Default)]
pub(super) struct Faults {
    pub struck: u32,
    is_lost: bool,
    /// Calls that were refused because the device is lost.
    pub retries: u32,
}

impl Run {
    /// Whether an injected fault strikes here.
    #[inline]
    pub fn fault_strikes(&mut self) -> bool {
        let strikes =
            self.faults.struck < self.settings.branching.faults && self.search.choose(2) == 1;
        let access = if strikes { Access::Write } else { Access::Read };
        self.footprint.touch(Resource::Faults, access);
        self.faults.struck += u32::from(strikes);
        strikes
    }

    /// Lets an injected fault refuse a call.
    #[inline]
    pub fn may_refuse(&mut self, call: &'static str, act: Act, site: Site) -> Result<()> {
        if !self.fault_strikes() {
            return Ok(());
        }
        self.record(Some(site), act);
        let answer = "an injected refusal".into();
        Err(Error::Driver { call, answer })
    }

    /// Lets the device be lost just before a call that needs it.
    #[inline]
    pub fn may_lose(&mut self, site: Site) -> Result<()> {
        self.may_lose_work(site);
        self.expect_device(site)
    }

    /// Lets the device be lost, and with it all its work that is not known to have finished.
    #[inline]
    pub fn may_lose_work(&mut self, site: Site) {
        if self.settings.branching.losses && !self.faults.is_lost && self.fault_strikes() {
            self.lose(site);
        }
    }

    #[cold]
    fn lose(&mut self, site: Site) {
        self.faults.is_lost = true;
        self.footprint.touch(Resource::Device, Access::Write);
        self.record(Some(site), Act::Loss);
        for (at, command) in self.commands.iter_mut().enumerate() {
            if !command.is_finished && !command.is_summary && command.kind != Kind::HostTask {
                command.cause.get_or_insert(CommandId::at(at));
            }
        }
    }

    /// Refuses a call that needs the device, if that is lost.
    #[inline]
    pub fn expect_device(&mut self, site: Site) -> Result<()> {
        match self.faults.is_lost {
            true => Err(self.refuse_as_lost(site)),
            false => Ok(()),
        }
    }

    #[cold]
    fn refuse_as_lost(&mut self, site: Site) -> Error {
        let row = self.record(Some(site), Act::RefusedAsLost);
        self.faults.retries += 1;
        if self.faults.retries >= self.settings.endless_after {
            self.find(Finding::EndlessRetry(row));
            self.threads.halt();
        }
        Error::Failed(LOST.into())
    }
}
