//! Pure functions of registers, applied to one thread or to many at once.

use std::array::from_fn;

/// The most operands that a formula takes.
pub const OPERANDS: usize = 4;

pub trait Formula: Send + Sync {
    fn one(&self, operands: [u64; OPERANDS]) -> u64;
    /// Each of `operands` is at least as long as `results`.
    fn many(&self, results: &mut [u64], operands: [&[u64]; OPERANDS]);
}

impl std::fmt::Debug for dyn Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Formula")
    }
}

/// `function` must not panic on any bits: it also runs on those of inactive threads.
pub fn formula<const N: usize>(
    function: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
) -> Box<dyn Formula> {
    Box::new(Lanewise(function))
}

struct Lanewise<const N: usize, F>(F);

impl<const N: usize, F: Fn([u64; N]) -> u64 + Copy + Send + Sync> Formula for Lanewise<N, F> {
    fn one(&self, operands: [u64; OPERANDS]) -> u64 {
        self.0(from_fn(|index| operands[index]))
    }

    fn many(&self, results: &mut [u64], operands: [&[u64]; OPERANDS]) {
        let ([a, b, c, d], function) = (operands, self.0);
        vectorised(
            #[inline(always)]
            move || {
                for ((((result, a), b), c), d) in results.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    let operands = [*a, *b, *c, *d];
                    *result = function(from_fn(|index| operands[index]));
                }
            },
        );
    }
}

/// Runs `work`, which must be inlined, compiled for AVX2 and FMA if the processor has them.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[allow(unsafe_code)]
        // SAFETY: the processor has both features.
        return unsafe { wide(work) };
    }
    work()
}
