//! Correct scenarios of unusual shapes, each of about as many steps as it is asked for.

pub type Shape = fn(usize) -> String;

pub const SHAPES: [(&str, Shape); 8] = [
    ("256 queues", wide),
    ("wait lists of 64", dense),
    ("ranges of one buffer", ranges),
    ("readers and barriers", readers),
    ("a host that polls", polls),
    ("queries of held work", held),
    ("a gate every 100 steps", gates),
    ("blocks of 4 threads", threads),
];

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

/// Visits each number below `count` once, in no order that a cache or a tree could like.
fn scattered(at: usize, count: usize) -> usize {
    at * 2_147_483_647 % count
}

fn wide(steps: usize) -> String {
    let queues = lines(256, |q| format!("queue q{q} in-order\nbuffer x{q} 64"));
    let command = |at: usize| {
        let earlier = at.checked_sub(1 + scattered(at, 600));
        let after = earlier.map(|earlier| format!(" after e{earlier}"));
        let after = after.filter(|_| at.is_multiple_of(3)).unwrap_or_default();
        format!("e{at} = q{0}.kernel writes x{0}{after}", at % 256)
    };
    queues + &lines(steps, command)
}

/// Sixteen names in a wait list count as one step.
fn dense(steps: usize) -> String {
    let queues = lines(16, |q| format!("queue q{q} out-of-order"));
    let command = |at: usize| {
        let after = (at.saturating_sub(64)..at).map(|earlier| format!(" after e{earlier}"));
        format!("e{at} = q{}.kernel{}", at % 16, after.collect::<String>())
    };
    queues + &lines(steps / 4, command)
}

fn ranges(steps: usize) -> String {
    let start = |at| 8 * scattered(at, steps);
    let fill = |at| format!("q.fill x[{}..{}] with 3", start(at), start(at) + 8);
    let (bytes, fills) = (8 * steps, lines(steps, fill));
    format!("queue q out-of-order\nbuffer x {bytes}\n{fills}")
}

fn readers(steps: usize) -> String {
    let command = |at: usize| match at % 1000 {
        999 => "q.barrier".to_owned(),
        _ => format!("q.kernel reads x writes y[{}..{}]", 8 * at, 8 * at + 8),
    };
    let (bytes, commands) = (8 * steps, lines(steps, command));
    format!("queue q out-of-order\nbuffer x 64\nbuffer y {bytes}\n{commands}")
}

fn polls(steps: usize) -> String {
    let round = |at| {
        format!(
            "e{at} = q{}.kernel writes x\nstatus e{at}\npoll e{at}",
            at % 2
        )
    };
    let rounds = lines(steps / 3, round);
    format!("queue q0 in-order\nqueue q1 in-order\nbuffer x 64\n{rounds}")
}

fn held(steps: usize) -> String {
    let round = |at| {
        format!(
            "e{at} = q.kernel after h\nexpect status e{at} is not complete\nexpect q is not empty"
        )
    };
    let rounds = lines(steps / 3, round);
    format!("queue q out-of-order\ngate g\nh = q.kernel held-by g\n{rounds}")
}

fn gates(steps: usize) -> String {
    let waits = "\nq.kernel\nwait q".repeat(49);
    let round = |at| format!("gate g{at}\nq.kernel held-by g{at}\nopen g{at}{waits}");
    format!("queue q in-order\n{}", lines(steps / 100, round))
}

fn threads(steps: usize) -> String {
    let queues = lines(4, |q| format!("queue q{q} in-order"));
    let block = lines(4, |q| format!("t{0}: q{q}.kernel\nt{0}: wait q{q}", q + 1));
    queues + &format!("{block}flush q0\n").repeat(steps / 9)
}
