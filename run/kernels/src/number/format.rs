//! The binary floating-point formats, and rounding into them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    #[inline(always)]
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// Corrects `nearest`, the double nearest to a value that lies `error` above it.
    pub fn correct(self, nearest: f64, error: f64) -> f64 {
        match self {
            Self::Up if error > 0.0 => nearest.next_up(),
            Self::Down if error < 0.0 => nearest.next_down(),
            Self::Zero if nearest < 0.0 => Self::Up.correct(nearest, error),
            Self::Zero => Self::Down.correct(nearest, error),
            _ => nearest,
        }
    }
}

/// Like [`Rounding::correct`], but to the odd neighbour, which can be rounded again to a
/// narrower format with the result of rounding once.
pub fn round_to_odd(nearest: f64, error: f64) -> f64 {
    match nearest.to_bits() & 1 {
        0 if error > 0.0 => nearest.next_up(),
        0 if error < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent: u32,
    fraction: u32,
}

impl Format {
    pub const F16: Self = Self::new(5, 10);
    pub const BF16: Self = Self::new(8, 7);
    pub const F32: Self = Self::new(8, 23);
    pub const F64: Self = Self::new(11, 52);

    const fn new(exponent: u32, fraction: u32) -> Self {
        Self { exponent, fraction }
    }

    pub fn bits(self) -> u32 {
        1 + self.exponent + self.fraction
    }

    #[inline(always)]
    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    #[inline(always)]
    pub fn infinity(self) -> u64 {
        self.sign() - self.least_normal()
    }

    #[inline(always)]
    pub fn least_normal(self) -> u64 {
        1 << self.fraction
    }

    /// The canonical NaN.
    #[inline(always)]
    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    pub fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    #[inline(always)]
    pub fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    #[inline(always)]
    pub fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > self.infinity()
    }

    /// Replaces a subnormal number by a zero of its sign, if `ftz`.
    #[inline(always)]
    pub fn flush(self, bits: u64, ftz: bool) -> u64 {
        match ftz && self.magnitude(bits) < self.least_normal() {
            true => bits & self.sign(),
            false => bits,
        }
    }

    /// A number in the order of the values, with both zeros equal.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> i64 {
        let magnitude = self.magnitude(bits) as i64;
        if bits & self.sign() == 0 {
            magnitude
        } else {
            -magnitude
        }
    }

    /// The exact value.
    #[inline(always)]
    pub fn widen(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::BF16 => f32::from_bits((bits as u32) << 16).into(),
            _ => {
                let magnitude = self.magnitude(bits);
                let value = if magnitude >= self.infinity() {
                    f64::from_bits(Self::F64.infinity() | magnitude << (52 - self.fraction))
                } else if magnitude < self.least_normal() {
                    magnitude as f64 * power_of_two(1 - self.bias() - self.fraction as i32)
                } else {
                    let rebias = (1023 - self.bias() as u64) << 52;
                    f64::from_bits((magnitude << (52 - self.fraction)) + rebias)
                };
                if bits & self.sign() == 0 {
                    value
                } else {
                    -value
                }
            }
        }
    }

    /// Rounds `value` into this format.
    #[inline(always)]
    pub fn narrow(self, value: f64, rounding: Rounding) -> u64 {
        match (self, rounding) {
            (Self::F64, _) => value.to_bits(),
            _ if value.is_nan() => self.nan(),
            (Self::F32, Rounding::Nearest) => (value as f32).to_bits().into(),
            _ => self.round(value, rounding),
        }
    }

    fn round(self, value: f64, rounding: Rounding) -> u64 {
        let sign = if value.is_sign_negative() {
            self.sign()
        } else {
            0
        };
        if value.is_infinite() {
            return sign | self.infinity();
        }
        let bits = Self::F64.magnitude(value.to_bits());
        let exponent = (bits >> 52) as i32 - 1023 + self.bias();
        let significand = bits & ((1 << 52) - 1) | u64::from(bits >> 52 != 0) << 52;
        let dropped = (52 - self.fraction + (1 - exponent).max(0) as u32).min(63);
        let (kept, rest) = (significand >> dropped, significand & ((1 << dropped) - 1));
        let outward = rounding
            == if sign == 0 {
                Rounding::Up
            } else {
                Rounding::Down
            };
        let (increment, largest) = match rounding {
            Rounding::Nearest => (rest + (kept & 1) > 1 << (dropped - 1), self.infinity()),
            _ if outward => (rest != 0, self.infinity()),
            _ => (false, self.infinity() - 1),
        };
        // The leading bit of a normal significand, or a carry out of it, adds one to the exponent.
        let magnitude = (((exponent - 1).max(0) as u64) << self.fraction) + kept;
        sign | (magnitude + u64::from(increment)).min(largest)
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
