//! Each rule as a premise and a conclusion, about a program and what its host saw.

use super::{Ending, Job, Program, run::Observed};
use crate::machine::{Audit, program::members};
use enumset::enum_set;
use inflight_model::{Contract, Feature, Rule::*, Rules, Status, backend::Error};

/// The rules that only the simulated device carries.
pub const RULES: Rules = enum_set!(
    WaitPublishes
        | WaitSnapshots
        | DropKeepsWork
        | SubmitReturns
        | EmptyPublishes
        | StampsOrdered
        | SubmitInCall
        | OneTimebase
        | StampsKeepPace
        | CallbackOnce
        | CallbackNotEarly
        | StampsFollowDeps
        | ProfilingOptIn
        | StampsWhenReady
        | ErrorOnce
        | ErrorRouting
        | ThrowCompletes
        | ValidCallSucceeds
        | ZeroBytesAccepted
);

pub fn audit(contract: &Contract, program: &Program, observed: &Observed) -> Audit {
    let (mut audit, refusal) = (Audit::default(), &observed.refusal);
    let copies = (program.commands.iter()).any(|command| command.job == Job::EmptyCopy);
    audit.claim(ValidCallSucceeds, true, refusal.is_none());
    audit.claim(
        SubmitReturns,
        program.is_held,
        !matches!(refusal, Some((Error::WouldHang, Some(_)))),
    );
    audit.claim(
        ZeroBytesAccepted,
        copies,
        !matches!(refusal, Some((_, Some(Job::EmptyCopy)))),
    );
    if refusal.is_none() {
        data(&mut audit, program, observed);
        stamps(&mut audit, contract, program, observed);
        errors(&mut audit, program, observed);
        callbacks(&mut audit, contract, program, observed);
    }
    audit
}

fn data(audit: &mut Audit, program: &Program, observed: &Observed) {
    let mut expected = Vec::new();
    for (command, seen) in program.commands.iter().zip(&observed.commands) {
        let input = members(command.after).last();
        let input = input.map_or(0, |id| expected[id.index()]);
        let (is_kernel, salt) = (command.job == Job::Kernel, expected.len() as u8 + 1);
        expected.push(if is_kernel { input + salt } else { 0 });
        let (rule, is_awaited) = match program.ending {
            Ending::WaitOnEvents | Ending::WaitOnQueues => (WaitPublishes, true),
            Ending::PollUntilEmpty => (EmptyPublishes, true),
            Ending::DropAll => (DropKeepsWork, true),
            Ending::RecordAgain => (
                WaitSnapshots,
                input != 0 && expected.len() == program.commands.len(),
            ),
        };
        audit.claim(
            rule,
            is_kernel && is_awaited,
            Some(&seen.output) == expected.last(),
        );
    }
}

fn stamps(audit: &mut Audit, contract: &Contract, program: &Program, observed: &Observed) {
    if let Some(early) = &observed.early_stamps {
        let due = match contract.stamps_block {
            true => Error::WouldHang,
            false => Error::NotReady,
        };
        audit.claim(StampsWhenReady, true, *early == Err(due));
    }
    for (command, seen) in program.commands.iter().zip(&observed.commands) {
        let Some(answer) = &seen.stamps else { continue };
        let is_off = *answer == Err(Error::ProfilingOff);
        audit.claim(ProfilingOptIn, true, is_off != program.profiling);
        audit.claim(StampsWhenReady, program.profiling, answer.is_ok());
        let Ok(stamps) = answer else { continue };
        let ([before, after], first) = (seen.call, stamps.submit.unwrap_or(stamps.start));
        audit.claim(
            StampsOrdered,
            true,
            [first, stamps.start, stamps.end].is_sorted(),
        );
        let is_inside = stamps
            .submit
            .is_some_and(|at| [before, at, after].is_sorted());
        audit.claim(SubmitInCall, contract.promises(SubmitInCall), is_inside);
        audit.claim(
            OneTimebase,
            true,
            before <= first && stamps.end <= observed.end,
        );
        audit.claim(
            StampsKeepPace,
            true,
            stamps.end - stamps.start <= observed.end - before,
        );
        for id in members(command.after) {
            let earlier = observed.commands[id.index()].stamps.clone();
            let follows = matches!(earlier, Some(Ok(earlier)) if earlier.end <= stamps.start);
            audit.claim(StampsFollowDeps, true, follows);
        }
    }
}

fn errors(audit: &mut Audit, program: &Program, observed: &Observed) {
    let throws = (program.commands.iter()).any(|command| command.job == Job::Thrower);
    for (at, (command, seen)) in program.commands.iter().zip(&observed.commands).enumerate() {
        let Some(status) = &seen.status else { continue };
        audit.claim(ThrowCompletes, throws, *status == Ok(Status::Complete));
        let own = (observed.errors.iter()).filter(|(_, error)| error.0 == at.to_string());
        let queues: Vec<usize> = own.map(|(queue, _)| *queue).collect();
        audit.claim(ErrorOnce, !queues.is_empty(), queues.len() == 1);
        audit.claim(
            ErrorRouting,
            command.job == Job::Thrower,
            queues.contains(&command.queue),
        );
    }
}

fn callbacks(audit: &mut Audit, contract: &Contract, program: &Program, observed: &Observed) {
    let has_them = contract.has(Feature::Callbacks);
    for (at, seen) in observed.commands.iter().enumerate() {
        let calls = seen.calls.lock().unwrap();
        let has_finished = matches!(seen.status, Some(Ok(Status::Complete)));
        audit.claim(CallbackOnce, has_them && has_finished, calls.len() == 1);
        audit.claim(
            CallbackNotEarly,
            has_them && program.is_held && at == 0,
            !calls.contains(&true),
        );
    }
}
