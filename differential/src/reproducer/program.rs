//! A plan's steps as the functions of a reproducer.

use super::{
    checks::{Checks, answer},
    dialect::{
        Dialect, Submission, address, buffer, event, extent, gate, graph, inert, mapped, queue,
        task,
    },
    opencl,
    outline::{NOTHING, Outline},
};
use inflight_model::{
    BufferId, CommandId, GateId, GraphId, Hold, Kind, Nanos, Place, QueueId, Span, Target,
    ThreadId, Watched,
};
use inflight_scenario::{Action, Command, Form, Op, Scenario, Then, blocks};
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Program<'a> {
    pub dialect: &'a dyn Dialect,
    pub outline: &'a Outline<'a>,
    pub checks: Checks<'a>,
}

fn function(signature: &str, statements: &[String]) -> String {
    let lines = statements
        .iter()
        .flat_map(|statement| statement.split('\n'));
    let body: Vec<String> = lines
        .map(|line| format!("    {line}").trim_end().to_owned())
        .collect();
    format!(
        "\nstatic {signature} {{\n{}\n}}\n",
        body.join("\n").trim_matches('\n')
    )
}

/// The event whose callback an action sets.
fn watched(action: Action) -> Option<Watched> {
    match action {
        Action::Callback(id, _) => Some(Watched::Event(id)),
        Action::GateCallback(id, _) => Some(Watched::Gate(id)),
        _ => None,
    }
}

/// The variable that counts the calls of a callback.
fn calls(watched: Watched) -> String {
    match watched {
        Watched::Event(id) => format!("calls_for_{}", event(id)),
        Watched::Gate(id) => format!("calls_for_gate{}", id.0 + 1),
    }
}

/// At least one, which marks a gate as having a timer.
fn microseconds(delay: Nanos) -> u64 {
    delay.0.div_ceil(1000).max(1)
}

impl Program<'_> {
    fn scenario(&self) -> &Scenario {
        self.outline.plan.scenario()
    }

    /// The variables, the bodies of host tasks and threads, and last `run`.
    pub fn text(&self) -> String {
        let (scenario, steps) = (self.scenario(), self.outline.steps());
        let mut text = self.variables();
        for id in (0..scenario.commands.len()).map(CommandId::at) {
            text.extend(self.host_task(id));
        }
        text.extend((0..steps.len()).filter_map(|at| self.callback(at)));
        let (mut run, mut first) = (self.set_up(), 0);
        for block in blocks(steps) {
            let range = first..first + block.len();
            first = range.end;
            if block[0].thread == ThreadId::MAIN {
                let taken = range.filter(|&at| steps[at].action != NOTHING);
                run.extend(taken.map(|at| self.step(at)));
                continue;
            }
            let mut names = Vec::new();
            for thread in block
                .iter()
                .map(|step| step.thread)
                .collect::<BTreeSet<_>>()
            {
                let mut body = vec![
                    self.dialect.enter_thread().into(),
                    "pthread_barrier_wait(&starting_line);".into(),
                ];
                body.extend(
                    range
                        .clone()
                        .filter(|&at| steps[at].thread == thread)
                        .map(|at| self.step(at)),
                );
                body.push("return unused;".into());
                let name = format!("{thread}_from_step{}", range.start + 1);
                text += &function(&format!("void *{name}(void *unused)"), &body);
                names.push(name);
            }
            let list = format!("threads{}", range.start + 1);
            run.push(format!(
                "\nvoid *(*const {list}[])(void *) = {{{}}};",
                names.join(", ")
            ));
            run.push(format!("run_together({}, {list});", names.len()));
        }
        run.extend(self.clear_away());
        text + &function("void run(void)", &run)
    }

    fn variables(&self) -> String {
        let (scenario, types) = (self.scenario(), self.dialect.types());
        let queues = (0..scenario.queues.len()).map(|at| (types.queue, queue(QueueId::at(at))));
        let buffers = (0..scenario.buffers.len()).map(BufferId::at).map(|id| {
            if self.is_on_host(id) {
                ("unsigned char *", buffer(id))
            } else {
                (types.buffer, buffer(id))
            }
        });
        let events = self.events().map(|id| (types.event, event(id)));
        let answers = self
            .outline
            .steps()
            .iter()
            .enumerate()
            .filter_map(|(at, step)| match step.action {
                Action::Status(..) | Action::Empty(..) | Action::Poll(_) => {
                    Some(("int", answer(at)))
                }
                Action::Wait(_) if !self.outline.is_healthy(at) => Some(("int", answer(at))),
                Action::Stamps(_) => Some(("struct stamps", answer(at))),
                _ => None,
            });
        let graphs = self.graphs().map(|id| (types.graph, graph(id)));
        let others = scenario.steps.iter().filter_map(|step| match step.action {
            Action::Submit(id) if let Op::Map(range) = scenario.command(id).op => {
                Some(("unsigned char *", mapped(range.buffer)))
            }
            Action::Receive(id) => Some(("int", format!("has_{}", event(id)))),
            action => watched(action).map(|watched| ("int", calls(watched))),
        });
        let times = ["before", "after"]
            .iter()
            .filter(|_| self.checks.times_steps);
        let times =
            times.map(|name| ("int64_t", format!("{name}[{}]", self.outline.steps().len())));
        let answers = answers
            .chain(times)
            .chain(graphs)
            .chain(BTreeSet::from_iter(others));
        let mut by_type = BTreeMap::<_, Vec<_>>::new();
        for (kind, name) in queues.chain(buffers).chain(events).chain(answers) {
            let (kind, star) = kind
                .strip_suffix(" *")
                .map_or((kind, ""), |kind| (kind, "*"));
            by_type
                .entry(kind)
                .or_default()
                .push(format!("{star}{name}"));
        }
        let declare = |(kind, names): (_, Vec<_>)| format!("static {kind} {};\n", names.join(", "));
        "\n".to_owned() + &String::from_iter(by_type.into_iter().map(declare))
    }

    fn events(&self) -> impl Iterator<Item = CommandId> {
        let commands = &self.scenario().commands;
        (0..commands.len())
            .filter(|&at| commands[at].event.is_some())
            .map(CommandId::at)
    }

    fn is_on_host(&self, buffer: BufferId) -> bool {
        self.scenario().buffers[buffer.index()].place == Place::Host
    }

    fn host_task(&self, id: CommandId) -> Option<String> {
        let command = self.scenario().command(id);
        let Op::HostTask { input, output, .. } = command.op else {
            return None;
        };
        let mut body = vec!["(void)unused;".into()];
        body.extend(self.checks.of_task(id));
        if let Some(Hold::During(holder)) = command.hold {
            body.push(format!("wait_until_open({});", gate(holder)));
        }
        body.extend(output.map(|_| {
            format!(
                "mix({}, {}, {});",
                extent(output),
                extent(input),
                Scenario::salt(id)
            )
        }));
        body.push(format!("STORE(ran[{}], 1);", id.0 + 1));
        Some(function(&format!("void {}(void *unused)", task(id)), &body))
    }

    /// The callback that a step sets. Only OpenCL has them.
    fn callback(&self, at: usize) -> Option<String> {
        let action = self.outline.steps()[at].action;
        let checks = self.checks.of_callback(at, watched(action)?);
        let then = match action {
            Action::Callback(_, Then::Open(id)) => Some(format!("open_gate({});", gate(id))),
            _ => None,
        };
        let drops = matches!(
            action,
            Action::Callback(_, Then::Drop) | Action::GateCallback(_, true)
        );
        let (signature, body) =
            opencl::callback(&format!("callback{}", at + 1), checks, then, drops);
        Some(function(&signature, &body))
    }

    fn graphs(&self) -> impl Iterator<Item = GraphId> {
        (0..self.scenario().graphs.len()).map(GraphId::at)
    }

    fn record(&self, id: GraphId) -> String {
        let (scenario, thread) = (self.scenario(), ThreadId::MAIN);
        let graph = &scenario.graphs[id.index()];
        let commands = Vec::from_iter(graph.ops.iter().map(|&op| Command::new(graph.queue, op)));
        let recorded = (0..).map(CommandId).zip(&commands);
        let recorded = recorded.map(|(id, command)| Submission {
            scenario,
            id,
            command,
            thread,
        });
        self.dialect.record(id, &Vec::from_iter(recorded))
    }

    fn is_received(&self, id: CommandId) -> bool {
        self.has_step(Action::Receive(id))
    }

    fn has_step(&self, action: Action) -> bool {
        self.scenario()
            .steps
            .iter()
            .any(|step| step.action == action)
    }

    /// Where the host finds a range at a step, unless that takes a transfer.
    fn host_address(&self, at: usize, span: Span) -> Option<String> {
        match self.outline.mapping(at, span.buffer) {
            Some(range) => Some(format!(
                "{} + {}",
                mapped(span.buffer),
                span.start - range.start
            )),
            None => self.is_on_host(span.buffer).then(|| address(span)),
        }
    }

    fn set_up(&self) -> Vec<String> {
        let scenario = self.scenario();
        let mut lines = vec!["step = \"setting up\";".to_owned()];
        let tasks = || {
            scenario
                .commands
                .iter()
                .filter(|it| it.op.kind() == Kind::HostTask)
        };
        lines.extend(tasks().next().map(|_| "memset(ran, 0, sizeof ran);".into()));
        let throws = tasks().any(|task| task.op.fails());
        lines.extend(throws.then(|| "memset(delivered, 0, sizeof delivered);".into()));
        lines.extend(self.gates().map(|id| format!("create_gate({});", gate(id))));
        for (at, declared) in scenario.queues.iter().enumerate() {
            lines.push(self.dialect.create_queue(QueueId::at(at), declared));
        }
        for (at, declared) in self.scenario().buffers.iter().enumerate() {
            let id = BufferId::at(at);
            let function = if self.is_on_host(id) {
                "allocate_host"
            } else {
                "allocate"
            };
            lines.push(format!("{} = {function}({});", buffer(id), declared.bytes));
            lines.push(self.write(0, scenario.whole(id), 0));
        }
        lines.extend(self.graphs().map(|id| self.record(id)));
        let received = self.events().filter(|&id| self.is_received(id));
        lines.extend(received.map(|id| format!("has_{} = 0;", event(id))));
        lines
    }

    fn clear_away(&self) -> Vec<String> {
        let scenario = self.scenario();
        let is_kept = |action: &Action| !self.has_step(*action);
        let is_current = |id: &CommandId| {
            scenario
                .commands
                .iter()
                .all(|command| command.reuses != Some(*id))
                && !self.has_step(Action::Callback(*id, Then::Drop))
        };
        let events = self.events().filter(is_current).map(Target::Event);
        let queues = (0..scenario.queues.len())
            .map(QueueId::at)
            .map(Target::Queue);
        let buffers = (0..scenario.buffers.len())
            .map(BufferId::at)
            .map(Action::Free);
        let releases = events
            .chain(queues)
            .map(Action::Drop)
            .chain(buffers)
            .filter(is_kept);
        let mut lines = vec![
            "\nstep = \"clearing away\";".into(),
            self.join_timers().into(),
        ];
        lines.extend(self.graphs().map(|id| self.dialect.release_graph(id)));
        lines.extend(releases.map(|action| self.release(action)));
        let gates = self
            .gates()
            .filter(|&id| !self.has_step(Action::GateCallback(id, true)));
        lines.extend(gates.map(|id| self.dialect.destroy_gate(id)));
        lines.retain(|line| !line.is_empty());
        lines
    }

    fn gates(&self) -> impl Iterator<Item = GateId> {
        (0..self.scenario().gates.len()).map(GateId::at)
    }

    fn join_timers(&self) -> &'static str {
        let mut steps = self.scenario().steps.iter();
        let has_timers = steps.any(|step| matches!(step.action, Action::OpenAfter(..)));
        if has_timers { "join_timers();" } else { "" }
    }

    fn release(&self, action: Action) -> String {
        match action {
            Action::Free(id) if self.is_on_host(id) => format!("free_host({});", buffer(id)),
            Action::Free(id) => format!("free_device({});", buffer(id)),
            Action::Drop(target) => self.dialect.release(self.scenario(), target),
            _ => String::new(),
        }
    }

    fn write(&self, at: usize, span: Span, value: u8) -> String {
        let (name, start, size) = (buffer(span.buffer), span.start, span.len());
        match self.host_address(at, span) {
            Some(address) => format!("memset({address}, {value}, {size});"),
            None if size == 0 => String::new(),
            None => format!(
                "{{ static unsigned char bytes[{size}]; memset(bytes, {value}, {size}); upload({name}, {start}, bytes, {size}); }}"
            ),
        }
    }

    fn read(&self, at: usize, span: Span) -> String {
        let (Some(expected), size @ 1..) = (self.outline.plan.expected(at), span.len()) else {
            return String::new();
        };
        let check = |bytes: &str| {
            format!(
                "EXPECT(hash({bytes}, {size}) == {:#x}u, \"the bytes are wrong\");",
                expected.0
            )
        };
        let Some(address) = self.host_address(at, span) else {
            let (name, start, check) = (
                buffer(span.buffer),
                span.start,
                check(&format!("bytes{at}")),
            );
            return format!(
                "static unsigned char bytes{at}[{size}];\ndownload({name}, {start}, bytes{at}, {size});\n{check}"
            );
        };
        check(&address)
    }

    fn set_callback(&self, at: usize, event: &str, watched: Watched) -> String {
        let (calls, number) = (calls(watched), at + 1);
        format!(
            "{calls} = 0;\nCALL(clSetEventCallback({event}, CL_COMPLETE, callback{number}, &{calls}));"
        )
    }

    fn step(&self, at: usize) -> String {
        let (scenario, step, is) = (self.scenario(), self.outline.steps()[at], answer(at));
        let query = |target| match target {
            Target::Event(id) => format!("{is} = status_of({});", event(id)),
            Target::Queue(id) => format!("{is} = is_empty({});", queue(id)),
        };
        let mut lines = vec![format!(
            "step = \"{}\";",
            inert(&scenario.action_text(step.action).to_string())
        )];
        lines.extend(
            self.outline
                .causes_failure(step.action)
                .then(|| "STORE(failure_caused, 1);".into()),
        );
        let note_time = |name| {
            self.checks
                .times_steps
                .then(|| format!("{name}[{at}] = now();"))
        };
        lines.extend(note_time("before"));
        lines.push(match step.action {
            Action::Submit(id) => self.dialect.submit(&Submission {
                scenario,
                id,
                command: scenario.command(id),
                thread: step.thread,
            }),
            Action::Flush(id) => self.dialect.flush(id),
            Action::Open(id) => format!("open_gate({});", gate(id)),
            Action::OpenAfter(id, delay) => {
                format!("open_gate_after({}, {});", gate(id), microseconds(delay))
            }
            Action::Fail(id) => format!("fail_gate({});", gate(id)),
            // The call that submitted it has waited.
            Action::Wait(Target::Event(id)) if scenario.command(id).form == Form::Blocking => {
                String::new()
            }
            Action::Callback(id, _) => self.set_callback(at, &event(id), Watched::Event(id)),
            Action::GateCallback(id, _) => {
                self.set_callback(at, &format!("user_event({})", gate(id)), Watched::Gate(id))
            }
            Action::AwaitCallback(watched) => format!("wait_for_callback(&{});", calls(watched)),
            Action::Receive(id) => format!("while (!LOAD(has_{})) {{}}", event(id)),
            Action::Wait(target) if self.outline.is_healthy(at) => {
                format!("{};", self.dialect.wait(target))
            }
            Action::Wait(target) => format!("{is} = {};", self.dialect.wait(target)),
            Action::Poll(target) => query(target),
            Action::Status(id, _) => query(Target::Event(id)),
            Action::Empty(id, _) => query(Target::Queue(id)),
            Action::Stamps(id) => {
                let profiling = scenario.queues[scenario.command(id).queue.index()]
                    .options
                    .profiling;
                format!("{is} = stamps_of({}, {});", event(id), u8::from(profiling))
            }
            Action::Errors(id) => format!("take_errors({});", queue(id)),
            Action::Read(span) => self.read(at, span),
            Action::Write(span, value) => self.write(at, span, value),
            Action::Sleep(delay) => format!("usleep({});", microseconds(delay)),
            Action::Drop(Target::Event(_)) => self.release(step.action),
            // OpenCL leaves a release undefined while a command waits on an unset user event.
            Action::Drop(_) | Action::Free(_) => {
                format!("{}\n{}", self.join_timers(), self.release(step.action))
                    .trim()
                    .into()
            }
        });
        lines.extend(note_time("after"));
        lines.extend(self.checks.of_answer(at));
        lines.extend(match step.action {
            Action::Poll(target @ Target::Event(_)) => Some(format!(
                "for (int was; (was = {is}) < COMPLETE;) {{\n    {}\n    EXPECT({is} >= was, \"the status moved back\");\n}}",
                query(target)
            )),
            Action::Submit(id) if self.is_received(id) => Some(format!("STORE(has_{}, 1);", event(id))),
            Action::Poll(target) => Some(format!("while (!{is}) {}", query(target))),
            _ => None,
        });
        lines.extend(note_time("after").filter(|_| matches!(step.action, Action::Poll(_))));
        lines.extend(self.checks.of_proof(at));
        lines.retain(|line| !line.is_empty());
        format!("\n{}", lines.join("\n"))
    }
}
