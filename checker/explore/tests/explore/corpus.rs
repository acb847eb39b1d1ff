//! Ordering bugs from public reports, each reduced to its mechanism and run buggy and fixed.
//! Those that involve an allocator are in `pools`. The reductions are model-written.

use crate::{Form, both_forms, increment};
use inflight_explore::Failure;
use inflight_model::Rule;
use inflight_runtime::{Buffer, Device, Event, HostBuffer, Queue, Result, Status};

/// The summary must name these parties in this order, and the advice must offer `wait`.
#[track_caller]
pub fn assert_names(failure: &Failure, parts: &[&str], wait: &str) {
    let mut rest = failure.report.summary.as_str();
    for part in parts {
        let found = rest.split_once(part);
        rest = found
            .unwrap_or_else(|| panic!("no {part:?} in {}", failure.report))
            .1;
    }
    assert!(failure.report.next[0].contains(wait), "{}", failure.report);
}

/// vllm-project/vllm#45704: the scheduler's own count is taken as proof that a kernel has ended.
#[test]
fn b1_bookkeeping_is_no_wait() {
    let (failure, fixed) = both_forms(Rule::Race, |device, form| {
        let (compute, offload) = (device.queue()?, device.queue()?);
        let (tokens, block) = (device.buffer_from(&[1u32; 4])?, device.buffer::<u32>(4)?);
        let cache = device.host_buffer::<u32>(4)?;
        let step = compute.run(&increment(device)?, &[tokens.reads(), block.writes()])?;
        let tokens_computed = tokens.len();
        if tokens_computed == block.len() {
            let proof = (form == Form::Fixed).then_some(&step);
            offload.after(proof).copy(&block, &cache)?.wait()?;
        }
        assert_eq!(cache.to_vec()?, [2; 4]);
        Ok(())
    });
    assert_names(&failure, &["kernel", "writes", "copy", "reads"], ".after(");
    assert_eq!((failure.run, fixed.runs), (1, 1));
}

/// pytorch/pytorch#144535: the hook that joins the reduction stream is skipped.
#[test]
fn b2_skipped_hook_never_joins_the_reduction() {
    let (failure, _) = both_forms(Rule::Race, |device, form| {
        let (main, reduction, kernel) = (device.queue()?, device.queue()?, increment(device)?);
        let local = device.buffer::<u32>(2)?;
        let (gradient, weights) = (device.buffer::<u32>(2)?, device.buffer::<u32>(2)?);
        let backward = main.fill(&local, 3)?;
        let args = [local.reads(), gradient.writes()];
        let reduced = reduction.after([&backward]).run(&kernel, &args)?;
        let final_hook = || main.after([&reduced]).barrier();
        if form == Form::Fixed {
            final_hook()?;
        }
        main.run(&kernel, &[gradient.reads(), weights.writes()])?
            .wait()?;
        assert_eq!(weights.to_vec()?, [5; 2]);
        Ok(())
    });
    assert_names(
        &failure,
        &["kernel", "writes", "kernel", "reads"],
        ".after(",
    );
}

/// triton-lang/triton#10312: a helper moves to a new stream without waiting for its caller's.
#[test]
fn b3_new_stream_does_not_follow_the_callers() {
    let (failure, _) = both_forms(Rule::Race, |device, form| {
        let (caller, kernel) = (device.queue()?, increment(device)?);
        let (seed, input) = (device.buffer_from(&[0u32; 4])?, device.buffer::<u32>(4)?);
        caller.run(&kernel, &[seed.reads(), input.writes()])?;

        let (side, output) = (device.queue()?, device.buffer::<u32>(4)?);
        if form == Form::Fixed {
            side.after([&caller.marker()?]).barrier()?;
        }
        side.run(&kernel, &[input.reads(), output.writes()])?
            .wait()?;
        assert_eq!(output.to_vec()?, [2; 4]);
        Ok(())
    });
    assert_names(
        &failure,
        &["kernel", "writes", "kernel", "reads"],
        ".after(",
    );
}

/// vllm-project/vllm#36013: the host reads a pinned result with no wait after the copy.
#[test]
fn b11_host_reads_a_pinned_result_early() {
    let (failure, _) = both_forms(Rule::Race, |device, form| {
        let (queue, count) = (device.queue()?, device.buffer::<u32>(1)?);
        let pinned = device.host_buffer_from(&[0u32])?;
        for step in 1..=2 {
            queue.fill(&count, step)?;
            let copied = queue.copy(&count, &pinned)?;
            if form == Form::Fixed {
                copied.wait()?;
            }
            assert_eq!(pinned.to_vec()?, [step]);
        }
        Ok(())
    });
    assert_names(
        &failure,
        &["copy", "writes", "host", "reads"],
        "event.wait()",
    );
}

/// cupy/cupy#7820: a download that is documented to block does so only on the default stream.
#[test]
fn b12_download_blocks_only_on_the_default_stream() {
    fn get(
        from: &Buffer<u32>,
        on: &Queue,
        is_default: bool,
        form: Form,
    ) -> Result<HostBuffer<u32>> {
        let out = on.device().host_buffer(from.len())?;
        let copied = on.copy(from, &out)?;
        if is_default || form == Form::Fixed {
            copied.wait()?;
        }
        Ok(out)
    }
    let (failure, _) = both_forms(Rule::Race, |device, form| {
        let (input, kernel) = (device.buffer_from(&[1u32; 2])?, increment(device)?);
        for is_default in [true, false] {
            let (queue, output) = (device.queue()?, device.buffer::<u32>(2)?);
            queue.run(&kernel, &[input.reads(), output.writes()])?;
            assert_eq!(get(&output, &queue, is_default, form)?.to_vec()?, [2; 2]);
        }
        Ok(())
    });
    assert_names(
        &failure,
        &["copy", "writes", "host", "reads"],
        "event.wait()",
    );
}

/// chelsea0x3b/cudarc#340: a safe upload gives its pinned source back while the copy is pending.
#[test]
fn b13_upload_lets_go_of_its_source() {
    let (failure, _) = both_forms(Rule::Race, |device, form| {
        let (queue, on_device) = (device.queue()?, device.buffer::<u32>(4)?);
        let pinned = device.host_buffer_from(&[1u32, 2, 3, 4])?;
        let uploaded = queue.copy(&pinned, &on_device)?;
        if form == Form::Fixed {
            uploaded.wait()?;
        }
        pinned.slice(3..)?.write(&[9])?;
        let back = device.host_buffer::<u32>(4)?;
        queue.copy(&on_device, &back)?.wait()?;
        assert_eq!(back.to_vec()?, [1, 2, 3, 4]);
        Ok(())
    });
    assert_names(
        &failure,
        &["copy", "reads bytes 12..16", "host", "writes"],
        "event.wait()",
    );
}

/// ggml-org/llama.cpp#8897: the next batch rewrites an input that the last upload has yet to read.
#[test]
fn b14_next_batch_overwrites_the_input() {
    let (failure, _) = both_forms(Rule::Race, |device, form| {
        let (queue, input) = (device.queue()?, device.host_buffer::<u32>(1)?);
        let batches = device.buffer::<u32>(3)?;
        let mut upload: Option<Event> = None;
        for batch in 0..3 {
            if let (Some(upload), Form::Fixed) = (&upload, form) {
                upload.wait()?;
            }
            input.write(&[batch as u32])?;
            upload = Some(queue.copy(&input, &batches.slice(batch..=batch)?)?);
        }
        queue.wait()?;
        assert_eq!(batches.to_vec()?, [0, 1, 2]);
        Ok(())
    });
    assert_names(
        &failure,
        &["copy", "reads", "host", "writes"],
        "event.wait()",
    );
}

/// celerity/celerity-runtime#263: two commands finish between two polls, so the later one is seen
/// to finish first, and the scheduler asserts that this cannot be.
#[test]
fn b22_later_command_is_seen_to_finish_first() {
    fn schedule(device: &Device, form: Form) -> inflight_runtime::TaskResult {
        let (lane, kernel) = (device.queue()?, increment(device)?);
        let [input, x, y, z] = [(); 4].map(|()| device.buffer_from(&[0u32]));
        let (input, x, y, z) = (input?, x?, y?, z?);
        let k1 = lane.run(&kernel, &[input.reads(), x.writes()])?;
        let k3 = lane.run(&kernel, &[input.reads(), z.writes()])?;
        let mut in_flight = vec![("k1", k1), ("k3", k3)];
        let mut k2 = None;
        while !in_flight.is_empty() {
            in_flight.retain(|(_, event)| event.status() != Ok(Status::Complete));
            if k2.is_none() {
                // K2 needs K1. While K1 is in flight, K2 may join its lane.
                let is_in_flight = |name| in_flight.iter().any(|entry| entry.0 == name);
                if is_in_flight("k1") && form == Form::Buggy {
                    assert!(
                        is_in_flight("k3"),
                        "the lane's last command has retired first"
                    );
                }
                k2 = Some(lane.run(&kernel, &[x.reads(), y.writes()])?);
            }
        }
        lane.wait()?;
        assert_eq!(y.to_vec()?, [2]);
        Ok(())
    }
    let (failure, fixed) = both_forms(Rule::Expectation, schedule);
    let rows = failure.report.timeline.rows.iter();
    let seen: Vec<_> = rows
        .map(|row| &row.text)
        .filter(|text| text.starts_with("sees"))
        .collect();
    assert_eq!(seen, ["sees c0 submitted", "sees c1 complete"]);
    assert!(failure.report.summary.contains("has retired first"));
    assert_eq!(fixed.polls, Some(2));
}
