//! Failures of tasks and kernels, injected faults, and the loss of the device.

use crate::{Form, both_forms, fails, fails_with};
use inflight_explore::{Explorer, explore};
use inflight_model::{Rule, backend::Error};
use inflight_runtime::{Device, Result, Status, TaskResult};

#[test]
fn a_panic_of_a_task_or_kernel_fails_the_run_unless_the_program_hears_of_it() {
    both_forms(Rule::Expectation, |device, form| {
        let queue = device.queue()?;
        queue.host_task(|| panic!("in a task"))?;
        while form == Form::Fixed && queue.take_errors()?.is_empty() {}
        Ok(())
    });
    both_forms(Rule::Expectation, |device, form| {
        let launched = device
            .queue()?
            .run(&device.rust_kernel(|_| panic!("in a kernel"))?, &[])?;
        assert!(form == Form::Buggy || launched.wait().is_err());
        Ok(())
    });
}

#[test]
fn a_poll_that_ignores_failure_is_endless_only_under_a_fault() {
    let program = |form| {
        move |device: &Device| -> TaskResult {
            let filled = device.queue()?.fill(&device.buffer::<u8>(1)?, 1)?;
            let is_done = |status| {
                status == Status::Complete || status == Status::Failed && form == Form::Fixed
            };
            while !is_done(filled.status()?) {}
            Ok(filled.wait()?)
        }
    };
    explore(program(Form::Buggy));
    let failure = fails_with(
        Explorer::new().faults(1).assume_device_survives(),
        Rule::EndlessPoll,
        program(Form::Buggy),
    );
    assert!(
        failure
            .report
            .to_string()
            .contains("fill c0 (injected fault)")
    );
    Explorer::new()
        .faults(1)
        .check(program(Form::Fixed))
        .assert_passed();
}

#[test]
fn an_error_path_that_skips_a_wait_is_found_by_a_fault() {
    let program = |device: &Device| -> TaskResult {
        let (queue, staging) = (device.queue()?, device.host_buffer_from(&[1u8])?);
        let upload = || {
            queue.copy(&staging, &device.buffer(1)?)?;
            queue.copy(&staging, &device.buffer(1)?)?.wait()
        };
        let result = upload();
        staging.write(&[0])?;
        Ok(result?)
    };
    explore(program);
    let failure = fails_with(Explorer::new().faults(1), Rule::Race, program);
    assert!(
        failure
            .report
            .to_string()
            .contains("refused (injected fault)")
    );
}

#[test]
fn an_error_of_a_task_fails_the_run_unless_the_program_hears_of_it() {
    let (failure, _) = both_forms(Rule::Expectation, |device, form| {
        let (loader, compute) = (device.queue()?, device.queue()?);
        let loaded = loader.host_task(|| Err("no such file".into()))?;
        compute.after([&loaded]).marker()?.wait()?;
        assert!(form == Form::Buggy || loader.wait().is_err());
        Ok(())
    });
    let summary = failure.report.summary;
    assert!(
        summary.ends_with("never heard of: no such file"),
        "{summary}"
    );
}

#[test]
fn a_program_may_stop_at_the_first_error_but_must_hear_of_newer_work() {
    let program = |goes_on: bool| {
        move |device: &Device| -> TaskResult {
            let queues = [device.queue()?, device.queue()?];
            for queue in &queues {
                queue.host_task(|| Err("old".into()))?;
            }
            assert!(queues.iter().try_for_each(|queue| queue.wait()).is_err());
            if goes_on {
                queues[0].host_task(|| Err("new".into()))?;
            }
            Ok(())
        }
    };
    explore(program(false));
    let failure = fails(Rule::Expectation, program(true));
    assert!(failure.report.summary.ends_with("new"));
}

#[test]
fn a_task_may_pass_on_an_injected_fault() {
    let outcome = Explorer::new().faults(1).check(|device| {
        let other = device.clone();
        (device.queue()?).host_task(move || Ok(other.buffer::<u8>(1).map(drop)?))?;
        Ok(())
    });
    assert!(outcome.assert_passed().runs > 3);
}

fn attempt(device: &Device) -> Result<()> {
    let cell = device.buffer::<u8>(1)?;
    device.queue()?.fill(&cell, 1)?.wait()?;
    assert_eq!(cell.to_vec()?, [1]);
    Ok(())
}

#[test]
fn recovery_on_a_new_queue_needs_a_device_that_survives() {
    let program = |device: &Device| -> TaskResult {
        attempt(device).or_else(|_| attempt(device)).unwrap();
        Ok(())
    };
    let faulty = Explorer::new().faults(1);
    let failure = fails_with(faulty, Rule::Expectation, program);
    assert!(failure.report.to_string().contains("the device is lost"));
    (faulty.assume_device_survives().check(program)).assert_passed();
    let passes_it_on = |device: &Device| Ok(attempt(device).or_else(|_| attempt(device))?);
    faulty.check(passes_it_on).assert_passed();
}

#[test]
fn retrying_on_a_lost_device_is_endless() {
    let faulty = Explorer::new().faults(1).endless_after(20);
    let failure = fails_with(faulty, Rule::EndlessPoll, |device| {
        while attempt(device).is_err() {}
        Ok(())
    });
    assert!(failure.report.summary.contains("20 refusals"));
    let gives_up = faulty.check(|device| {
        while let Err(Error::Driver { .. }) = attempt(device) {}
        Ok(())
    });
    gives_up.assert_passed();
}

#[test]
fn a_loss_fails_unrelated_work_and_skips_its_tasks_but_undoes_nothing() {
    fails_with(Explorer::new().faults(1), Rule::Expectation, |device| {
        let cells = device.buffer::<u8>(3)?;
        let fill = |at| device.queue()?.fill(&cells.slice(at..=at)?, 1);
        let (done, first, second) = (fill(0)?, fill(1)?, fill(2)?);
        done.wait()?;
        let outcomes = [&first, &second, &done].map(|event| event.wait().is_ok());
        assert_ne!(outcomes, [false, false, true]);
        Ok(())
    });
    let outcome = Explorer::new().faults(1).check(|device| {
        let (queue, flag) = (device.queue()?, device.host_buffer_from(&[0u8])?);
        let (filled, raised) = (queue.fill(&device.buffer::<u8>(1)?, 1)?, flag.clone());
        let early = filled.status()?;
        let task = queue.host_task(move || Ok(raised.write(&[1])?))?;
        let has_run = task.wait().is_ok();
        assert_eq!(flag.to_vec()?, [u8::from(has_run)]);
        // As in the model, a task that has not started fails with the device, whatever came before.
        let is_filled = filled.wait().is_ok();
        assert!(is_filled || !has_run && early != Status::Complete);
        Ok(())
    });
    outcome.assert_passed();
}
