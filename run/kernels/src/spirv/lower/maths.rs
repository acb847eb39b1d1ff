//! The functions of OpenCL.std that work on each component by itself.
//!
//! Floating-point ones are computed in double precision and rounded once more.

use super::arithmetic::{binary, exact};
use crate::ir::float::{self, Modifiers};
use crate::ir::{Formula, formula, integer};
use crate::number::{Arithmetic, Format, Integer, Rounding, Type};
use spirv::OpenclStd100Op::{self as Function, *};
use std::f64::consts::PI;

/// The sine of `x` half turns and `quarters` more quarter turns. It is exact at multiples of a quarter.
fn sine_of_turns(x: f64, quarters: i64) -> f64 {
    let x = x % 2.0;
    let whole = (2.0 * x).round();
    let rest = (x - whole / 2.0) * PI;
    match (whole as i64 + quarters).rem_euclid(4) {
        0 | 2 if rest == 0.0 => {
            if quarters == 0 {
                0f64.copysign(x)
            } else {
                0.0
            }
        }
        0 => libm::sin(rest),
        1 => libm::cos(rest),
        2 => -libm::sin(rest),
        _ => -libm::cos(rest),
    }
}

fn root(x: f64, n: i32) -> f64 {
    if n == 0 || x < 0.0 && n % 2 == 0 {
        return f64::NAN;
    }
    // Near the ends of the range, the power below would overflow or lose bits.
    if x.is_finite() && x != 0.0 && !(1e-300..1e300).contains(&x.abs()) {
        let scale = 2f64.powi(if x.abs() < 1.0 { 100 } else { -100 });
        return root(x * scale, n) / root(scale, n);
    }
    let (magnitude, n_real) = (x.abs(), f64::from(n));
    let guess = libm::pow(magnitude, n_real.recip());
    // The exponent was rounded, which one step of Newton's method makes up for.
    let error = magnitude / libm::pow(guess, n_real) - 1.0;
    let root = if error.is_finite() {
        guess + guess * error / n_real
    } else {
        guess
    };
    if n % 2 == 0 { root } else { root.copysign(x) }
}

/// `pow` for bases that are not negative, with no special answers where `exp(y * log(x))` has none.
fn real_power(x: f64, y: f64) -> f64 {
    if (y * libm::log(x)).is_nan() {
        f64::NAN
    } else {
        libm::pow(x.abs(), y)
    }
}

fn of_one(function: Function) -> Option<fn(f64) -> f64> {
    Some(match function {
        acos => libm::acos,
        acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        acospi => |x| libm::acos(x) / PI,
        asin => libm::asin,
        asinh => libm::asinh,
        asinpi => |x| libm::asin(x) / PI,
        atan => libm::atan,
        atanh => libm::atanh,
        atanpi => |x| libm::atan(x) / PI,
        cbrt => libm::cbrt,
        ceil => f64::ceil,
        cos | half_cos | native_cos => libm::cos,
        cosh => libm::cosh,
        cospi => |x| sine_of_turns(x, 1),
        degrees => f64::to_degrees,
        erf => libm::erf,
        erfc => libm::erfc,
        exp | half_exp | native_exp => libm::exp,
        exp2 | half_exp2 | native_exp2 => libm::exp2,
        exp10 | half_exp10 | native_exp10 => libm::exp10,
        expm1 => libm::expm1,
        floor => f64::floor,
        lgamma | lgamma_r => libm::lgamma,
        log | half_log | native_log => libm::log,
        log2 | half_log2 | native_log2 => libm::log2,
        log10 | half_log10 | native_log10 => libm::log10,
        log1p => libm::log1p,
        logb => |x| {
            if x.is_finite() && x != 0.0 {
                libm::ilogb(x).into()
            } else {
                libm::log(x.abs())
            }
        },
        radians => f64::to_radians,
        rint => f64::round_ties_even,
        round => f64::round,
        rsqrt | half_rsqrt | native_rsqrt => |x| x.sqrt().recip(),
        sign => |x| {
            if x.is_nan() {
                0.0
            } else if x == 0.0 {
                x
            } else {
                x.signum()
            }
        },
        sin | half_sin | native_sin | sincos => libm::sin,
        sinh => libm::sinh,
        sinpi => |x| sine_of_turns(x, 0),
        tan | half_tan | native_tan => libm::tan,
        tanh => libm::tanh,
        tanpi => |x| sine_of_turns(x, 0) / sine_of_turns(x, 1),
        tgamma => libm::tgamma,
        trunc => f64::trunc,
        frexp => |x| libm::frexp(x).0,
        modf => |x| libm::modf(x).0,
        _ => return None,
    })
}

fn of_two(function: Function) -> Option<fn(f64, f64) -> f64> {
    Some(match function {
        atan2 => libm::atan2,
        atan2pi => |y, x| libm::atan2(y, x) / PI,
        fdim => libm::fdim,
        fmod => |x, y| x % y,
        hypot => libm::hypot,
        maxmag => |x, y| {
            if x.abs() > y.abs() {
                x
            } else if y.abs() > x.abs() {
                y
            } else {
                x.max(y)
            }
        },
        minmag => |x, y| {
            if x.abs() < y.abs() {
                x
            } else if y.abs() < x.abs() {
                y
            } else {
                x.min(y)
            }
        },
        pow => libm::pow,
        powr | half_powr | native_powr => real_power,
        remainder | remquo => libm::remainder,
        step => |edge, x| if x < edge { 0.0 } else { 1.0 },
        _ => return None,
    })
}

/// `format` is that of the first operand or, for `nan`, of the result.
pub fn of_floats(function: Function, format: Format) -> Option<Formula> {
    let (ty, modifiers) = (Type::Float(format), Modifiers::plain(format));
    let with_integer = |function: fn(f64, i32) -> f64| {
        formula(move |[x, n]| modifiers.result(function(format.widen(x), n as i32)))
    };
    let of_three = |function: fn([f64; 3]) -> f64| {
        formula(move |operands| modifiers.result(function(operands.map(|x| format.widen(x)))))
    };
    Some(match function {
        sqrt | half_sqrt | native_sqrt => exact(Arithmetic::SquareRoot, format),
        half_recip | native_recip => exact(Arithmetic::Reciprocal, format),
        half_divide | native_divide => exact(Arithmetic::Divide, format),
        fma | mad => exact(Arithmetic::MultiplyAdd, format),
        fmin | fmin_common => float::extreme(ty, modifiers, true, false),
        fmax | fmax_common => float::extreme(ty, modifiers, false, false),
        fabs => formula(move |[x]| format.magnitude(x)),
        copysign => float::copy_sign(format),
        nan => formula(move |[_]| format.nan()),
        ldexp => with_integer(libm::scalbn),
        pown => with_integer(|x, n| libm::pow(x, n.into())),
        rootn => with_integer(root),
        fclamp => of_three(|[x, least, most]| x.max(least).min(most)),
        mix => of_three(|[x, y, share]| x + (y - x) * share),
        smoothstep => of_three(|[from, to, x]| {
            let t = ((x - from) / (to - from)).clamp(0.0, 1.0);
            t * t * (3.0 - 2.0 * t)
        }),
        ilogb => formula(move |[x]| {
            if format.is_nan(x) {
                i32::MAX as u64
            } else {
                libm::ilogb(format.widen(x)) as u64
            }
        }),
        fract => formula(move |[x]| match format.widen(x) {
            x if x.is_nan() => format.nan(),
            x if x.is_infinite() || x == 0.0 => format.narrow(0f64.copysign(x), Rounding::Nearest),
            x => modifiers.result(x - x.floor()).min(format.one() - 1),
        }),
        nextafter => formula(move |[x, y]| match (format.rank(x), format.rank(y)) {
            _ if format.is_nan(x) || format.is_nan(y) => format.nan(),
            (from, to) if from == to => y,
            (0, _) => y & format.sign() | 1,
            (from, to) if (from < to) == (from > 0) => x.wrapping_add(1),
            _ => x.wrapping_sub(1),
        }),
        _ => match of_one(function) {
            Some(function) => float::function(ty, modifiers, function),
            None => binary(format, of_two(function)?),
        },
    })
}

/// The result that `function` stores through its last operand, if it has one.
pub fn second_result(function: Function, format: Format) -> Option<Formula> {
    Some(match function {
        sincos => of_floats(cos, format)?,
        fract => of_floats(floor, format)?,
        modf => of_floats(trunc, format)?,
        frexp => formula(move |[x]| libm::frexp(format.widen(x)).1 as u64),
        lgamma_r => formula(move |[x]| libm::lgamma_r(format.widen(x)).1 as u64),
        remquo => {
            formula(move |[x, y]| (libm::remquo(format.widen(x), format.widen(y)).1 % 128) as u64)
        }
        _ => return None,
    })
}

/// `bits` is the width of the first operand.
pub fn of_integers(function: Function, bits: u32) -> Option<Formula> {
    let is_signed = matches!(
        function,
        s_abs
            | s_abs_diff
            | s_add_sat
            | s_hadd
            | s_rhadd
            | s_clamp
            | s_mad_hi
            | s_mad_sat
            | s_max
            | s_min
            | s_mul_hi
            | s_sub_sat
            | s_mad24
            | s_mul24
    );
    let int = Integer::new(bits, is_signed);
    // These get the exact values, and their results are cut to the type.
    let of_two = |function: fn(Integer, i128, i128) -> u64| {
        formula(move |[a, b]| function(int, int.value(a), int.value(b)))
    };
    let of_three = |function: fn(Integer, [i128; 3]) -> u64| {
        formula(move |operands| function(int, operands.map(|x| int.value(x))))
    };
    Some(match function {
        s_abs => integer::absolute(int),
        u_abs => integer::offset(0),
        s_min | u_min => integer::minimum(int),
        s_max | u_max => integer::maximum(int),
        s_mul_hi | u_mul_hi => integer::multiply_high(int),
        s_mul24 | u_mul24 => integer::multiply(),
        s_mad24 | u_mad24 => integer::multiply_add(),
        clz => integer::leading_zeros(int),
        popcount => integer::count_ones(int),
        ctz => formula(move |[a]| a.trailing_zeros().min(bits).into()),
        rotate => formula(move |[a, b]| {
            let (a, amount) = (a & int.mask, ((b & int.mask) % u64::from(bits)) as u32);
            a << amount | a.unbounded_shr(bits - amount)
        }),
        s_upsample | u_upsample => {
            formula(move |[high, low]| high.unbounded_shl(bits) | low & int.mask)
        }
        s_abs_diff | u_abs_diff => of_two(|_, a, b| a.abs_diff(b) as u64),
        s_add_sat | u_add_sat => of_two(|int, a, b| int.saturate(a + b)),
        s_sub_sat | u_sub_sat => of_two(|int, a, b| int.saturate(a - b)),
        s_hadd | u_hadd => of_two(|_, a, b| ((a + b) >> 1) as u64),
        s_rhadd | u_rhadd => of_two(|_, a, b| ((a + b + 1) >> 1) as u64),
        s_clamp | u_clamp => of_three(|_, [x, least, most]| x.max(least).min(most) as u64),
        s_mad_hi | u_mad_hi => of_three(|int, [a, b, c]| {
            ((a.wrapping_mul(b) >> int.bits) as u64).wrapping_add(c as u64)
        }),
        s_mad_sat | u_mad_sat => {
            of_three(|int, [a, b, c]| int.saturate(a.saturating_mul(b).saturating_add(c)))
        }
        _ => return None,
    })
}
