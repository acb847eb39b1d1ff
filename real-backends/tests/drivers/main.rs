//! The same checks on each real driver. Every driver's tests are ignored, and fail without it.

mod gates;
mod host_tasks;
mod level_zero;
mod misuse;
mod rig;
mod stamps;
mod work;

use inflight_model::Api;
use inflight_real_backends::{Absent, names, open};
use rig::Rig;

/// A module of tests for the first device of `$api` whose name has `$name` in it.
macro_rules! driver {
    ($module:ident, $api:expr, $name:literal, $needs:literal: $($file:ident::$check:ident),* $(,)?) => {
        driver! { @all $module, $api, $name, $needs:
            work::mixes_agree_with_the_model,
            work::fills_and_copies_move_the_right_bytes,
            gates::a_gate_holds_its_command_and_dependants,
            gates::a_held_marker_still_covers_its_queue,
            gates::handles_can_be_dropped_behind_a_shut_gate,
            misuse::bad_ranges_are_refused,
            misuse::foreign_handles_are_refused,
            misuse::too_much_memory_is_no_fault_of_the_driver,
            $($file::$check),*
        }
    };
    (@all $module:ident, $api:expr, $name:literal, $needs:literal: $($file:ident::$check:ident),* $(,)?) => {
        mod $module {
            use super::*;
            $(
                #[test]
                #[ignore = $needs]
                fn $check() {
                    $file::$check(&Rig::open($api, $name));
                }
            )*
        }
    };
}

driver! { pocl, Api::OpenCl, "Portable Computing Language", "needs PoCL":
    work::a_users_kernel_runs_on_part_of_a_buffer,
    gates::a_kernel_spins_until_its_gate_opens,
    gates::a_spinning_kernel_gives_up_at_the_deadline,
    gates::a_failed_gate_fails_its_command,
    stamps::stamps_span_a_held_kernel,
}

driver! { intel_cpu, Api::OpenCl, "Intel(R) OpenCL", "needs Intel's CPU OpenCL":
    work::a_spir_v_kernel_runs,
    level_zero::the_spir_v_computes_mix,
    work::a_users_kernel_runs_on_part_of_a_buffer,
    gates::a_kernel_spins_until_its_gate_opens,
    gates::a_spinning_kernel_gives_up_at_the_deadline,
    stamps::stamps_span_a_held_kernel,
}

driver! { rusticl, Api::OpenCl, "rusticl", "needs Rusticl, with RUSTICL_ENABLE=llvmpipe":
    misuse::kernels_cannot_be_held,
}

driver! { nvidia_opencl, Api::OpenCl, "NVIDIA", "needs an NVIDIA GPU":
    work::a_users_kernel_runs_on_part_of_a_buffer,
    gates::a_failed_gate_fails_its_command,
    misuse::kernels_cannot_be_held,
}

driver! { cuda, Api::Cuda, "", "needs an NVIDIA GPU":
    work::a_users_kernel_runs_on_part_of_a_buffer,
    gates::a_kernel_spins_until_its_gate_opens,
    gates::a_spinning_kernel_gives_up_at_the_deadline,
    gates::a_reused_event_follows_its_new_command,
    host_tasks::a_host_task_takes_its_turn,
    host_tasks::a_host_task_may_drop_every_handle,
    stamps::stamps_span_a_held_kernel,
    stamps::stamps_can_be_asked_for_late,
}

driver! { dpcpp, Api::Sycl, "DPC++", "needs DPC++, as icpx or INFLIGHT_SYCL_CXX":
    gates::a_kernel_spins_until_its_gate_opens,
    gates::a_spinning_kernel_gives_up_at_the_deadline,
    host_tasks::a_host_task_takes_its_turn,
    host_tasks::a_host_task_may_drop_every_handle,
    stamps::stamps_span_a_held_kernel,
}

driver! { level_zero_immediate, Api::LevelZero, "immediate lists", "needs a Level Zero device":
    misuse::kernels_cannot_be_held,
    host_tasks::a_host_task_takes_its_turn,
    host_tasks::a_host_task_may_drop_every_handle,
    level_zero::dropped_buffers_are_freed_while_the_queue_is_busy,
    level_zero::events_are_reused_only_when_free,
    level_zero::the_spir_v_computes_mix,
    level_zero::transfers_span_several_staging_buffers,
    stamps::stamps_span_a_held_kernel,
}

driver! { level_zero_regular, Api::LevelZero, "regular lists", "needs a Level Zero device":
    misuse::kernels_cannot_be_held,
    host_tasks::a_host_task_takes_its_turn,
    host_tasks::a_host_task_may_drop_every_handle,
    level_zero::a_bad_module_is_refused_with_its_log,
    level_zero::dropped_buffers_are_freed_while_the_queue_is_busy,
    level_zero::events_are_reused_only_when_free,
    stamps::stamps_span_a_held_kernel,
}

#[test]
fn what_is_not_there_is_an_error() {
    assert_eq!(names(Api::Full), Err(Absent::NotBuilt));
    for api in [Api::Full, Api::Cuda, Api::OpenCl, Api::LevelZero] {
        let refusal = open(api, usize::MAX).err().unwrap().to_string();
        assert!(
            refusal.contains("no such device") || refusal.contains("no device"),
            "{refusal}"
        );
    }
}
