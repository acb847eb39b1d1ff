//! The kernels that have a host version: those of the real backend's `mix.cl`.

use inflight_model::{Nanos, mix};
use inflight_simulator::{Address, BadAddress, Progress, Run};

/// One launch. It is called until it has ended.
pub(crate) type Body = Box<dyn FnMut(&mut Run<'_>) -> Result<Progress, BadAddress> + Send>;

pub(crate) struct HostKernel {
    name: &'static str,
    pub argument_sizes: &'static [usize],
    /// Makes a launch of the arguments' bytes, which are laid end to end.
    pub launch: fn(&[u8]) -> Body,
}

const KERNELS: &[HostKernel] = &[
    HostKernel {
        name: "inflight_mix",
        argument_sizes: &[8, 8, 32, 4],
        launch: |mut arguments| {
            let mix = Mix::parse(&mut arguments);
            Box::new(move |run| mix.run(run))
        },
    },
    HostKernel {
        name: "inflight_mix_held",
        argument_sizes: &[8, 8, 32, 4, 8, 8, 8, 8],
        launch: mix_held,
    },
];

pub(crate) fn find(name: &str) -> Option<&'static HostKernel> {
    KERNELS.iter().find(|kernel| kernel.name == name)
}

/// Takes the next `N` little-endian numbers of `size` bytes each.
fn take<const N: usize>(arguments: &mut &[u8], size: usize) -> [u64; N] {
    [(); N].map(|()| {
        let bytes = arguments.split_off(..size).unwrap_or_default();
        bytes
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte))
    })
}

struct Mix {
    output: (Address, usize),
    input: (Address, usize),
    salt: u8,
}

impl Mix {
    fn parse(arguments: &mut &[u8]) -> Self {
        let [output, input, output_start, written, input_start, read] = take(arguments, 8);
        let [salt] = take(arguments, 4);
        Self {
            output: (
                Address(output).offset(output_start as usize),
                written as usize,
            ),
            input: (
                Address(input).offset(input_start as usize),
                read.min(written) as usize,
            ),
            salt: salt as u8,
        }
    }

    fn run(&self, run: &mut Run<'_>) -> Result<Progress, BadAddress> {
        let mut read = |(start, len)| {
            let mut bytes = vec![0; len];
            if len > 0 {
                run.read(start, &mut bytes)?;
            }
            Ok(bytes)
        };
        let (input, mut output) = (read(self.input)?, read(self.output)?);
        if !output.is_empty() {
            mix(&mut output, &input, self.salt);
            run.write(self.output.0, &output)?;
        }
        Ok(Progress::Done(
            Nanos::micros(2) + Nanos(output.len() as u64 / 64),
        ))
    }
}

fn mix_held(mut arguments: &[u8]) -> Body {
    let mix = Mix::parse(&mut arguments);
    let [ticket, patience] = take(&mut arguments, 4).map(|word| word as u32);
    let [gate, ticks, departures] = take(&mut arguments, 8).map(Address);
    let mut began = None;
    Box::new(move |run| {
        let now = run.load(ticks, 4)? as u32;
        let is_shut = (run.load(gate, 4)? as u32)
            .wrapping_sub(ticket)
            .cast_signed()
            < 0;
        if is_shut && now.wrapping_sub(*began.get_or_insert(now)) < patience {
            return Ok(Progress::Spinning);
        }
        let departed = run.load(departures, 4)?;
        run.store(departures, 4, departed + 1)?;
        mix.run(run)
    })
}
