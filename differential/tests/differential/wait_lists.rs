//! The suite names a wait list that is lost on any one path of a backend.

use inflight_differential::run_suite;
use inflight_model::{
    Api, Backend, Feature, Kind, Nanos, Place, QueueOptions, Route, Rule, Status,
    backend::{Description, Event, Result, Submission, Work},
};
use inflight_sim_backend::{Sim, SimOptions};

/// Whether a command loses its wait list, given whether its queue profiles.
type Loses = fn(&Submission<'_, Forgetful>, bool) -> bool;

struct Forgetful(Sim, Loses);

/// Passes methods on to the simulator as they are.
macro_rules! same {
    ($($name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($arg: $type),*) -> $result { self.0.$name($($arg),*) })*
    };
}

impl Backend for Forgetful {
    type Queue = (<Sim as Backend>::Queue, bool);
    type Event = <Sim as Backend>::Event;
    type Buffer = <Sim as Backend>::Buffer;
    type Gate = <Sim as Backend>::Gate;
    type Kernel = <Sim as Backend>::Kernel;

    same! {
        describe() -> &Description;
        create_buffer(place: Place, bytes: usize) -> Result<Self::Buffer>;
        read(buffer: &Self::Buffer, at: usize, into: &mut [u8]) -> Result<()>;
        write(buffer: &Self::Buffer, at: usize, from: &[u8]) -> Result<()>;
        create_gate() -> Result<Self::Gate>;
        open_gate(gate: &Self::Gate) -> Result<()>;
        wait(event: &Self::Event) -> Result<()>;
        status(event: &Self::Event) -> Result<Status>;
        stamps(event: &Self::Event) -> Result<inflight_model::Stamps>;
        virtual_now() -> Option<Nanos>;
        open_gate_at(gate: &Self::Gate, when: Nanos) -> Result<()>;
        sleep(duration: Nanos) -> Result<()>;
    }

    fn create_queue(&self, options: QueueOptions) -> Result<Self::Queue> {
        Ok((self.0.create_queue(options)?, options.profiling))
    }

    fn flush(&self, queue: &Self::Queue) -> Result<()> {
        self.0.flush(&queue.0)
    }

    fn finish(&self, queue: &Self::Queue) -> Result<()> {
        self.0.finish(&queue.0)
    }

    fn submit(
        &self,
        queue: &Self::Queue,
        mut command: Submission<'_, Self>,
    ) -> Result<Option<Self::Event>> {
        if self.1(&command, queue.1) {
            command.after = &[];
        }
        command.forward((&self.0, &queue.0), Ok, Ok, Ok, Ok, Ok)
    }
}

fn copies(command: &Submission<'_, Forgetful>, places: [Place; 2]) -> bool {
    matches!(command.work, Work::Copy { from, to } if [from, to].map(|it| it.buffer.place()) == places)
}

/// CUDA's queues are all in order, so only another queue's event can be lost.
fn broken_rules(loses: Loses) -> Vec<Rule> {
    let unused = Feature::Emptiness | Feature::FaultingKernels;
    let options = SimOptions::eager(Api::Cuda.contract().without(unused));
    let results = run_suite(|| Ok(Forgetful(Sim::new(options), loses))).unwrap();
    let violations = results.violations();
    violations.map(|(_, found)| found.report.rule).collect()
}

/// `Forgetful` has none of the optional methods, although its contract has their features.
#[test]
fn a_backend_with_only_the_required_methods_passes_the_suite() {
    let unused = Feature::Emptiness | Feature::FaultingKernels;
    let options = SimOptions::eager(Api::Cuda.contract().without(unused));
    let results = run_suite(|| Ok(Forgetful(Sim::new(options), |_, _| false))).unwrap();
    results.assert_passed();
    assert!(
        results.to_string().contains("skipped: no prefetches"),
        "{results}"
    );
}

#[test]
fn a_wait_list_that_one_path_loses_is_named() {
    use Place::{Device, Host};
    assert_eq!(broken_rules(|_, _| false), Vec::<Rule>::new());
    let paths: [(&str, Loses); 10] = [
        ("kernel", |it, _| it.work.kind() == Kind::Kernel),
        ("copy", |it, _| copies(it, [Device, Device])),
        ("upload", |it, _| copies(it, [Host, Device])),
        ("download", |it, _| copies(it, [Device, Host])),
        (
            "fill",
            |it, _| matches!(it.work, Work::Fill { to, .. } if !to.is_empty()),
        ),
        ("host task", |it, _| it.work.kind() == Kind::HostTask),
        ("shortcut", |it, _| it.route == Route::Shortcut),
        ("profiled", |_, profiling| profiling),
        ("held", |it, _| it.hold.is_some()),
        ("eventless", |it, _| matches!(it.event, Event::None)),
    ];
    let lost_order = Rule::DepsBeforeStart | Rule::BarrierFences | Rule::HostTaskOrdered;
    let is_named = |loses| {
        broken_rules(loses)
            .into_iter()
            .any(|rule| lost_order.contains(rule))
    };
    let missed = paths.iter().filter(|(_, loses)| !is_named(*loses));
    assert_eq!(missed.map(|(path, _)| *path).collect::<Vec<_>>(), [""; 0]);
}
