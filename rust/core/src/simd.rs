//! Eight lanes of `f64` on every instruction set, with the same bits on each.
//!
//! Only operations that IEEE 754 defines exactly are used, so a wider or narrower machine changes
//! the speed and nothing else.

use crate::{Error, Result};
pub use fearless_simd::prelude::*;
use fearless_simd::{Level, f64x8, i64x8, mask64x8, u32x8, u64x8};

pub const LANES: usize = 8;

/// The environment variable that caps the instruction set.
pub const ISA_VARIABLE: &str = "ESTIMAND_SIMD";

pub type Floats<S> = f64x8<S>;
pub type Words<S> = u64x8<S>;
pub type Halves<S> = u32x8<S>;
pub type Mask<S> = mask64x8<S>;

/// One array element in memory, for each of eight replications.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Row(pub [f64; LANES]);

impl Row {
    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn load<S: Simd>(self, s: S) -> Floats<S> {
        Floats::simd_from(s, self.0)
    }
}

impl<S: Simd> From<Floats<S>> for Row {
    #[inline(always)]
    fn from(values: Floats<S>) -> Self {
        Self(values.to_array())
    }
}

/// A word of random bits in memory, for each of eight replications.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub struct WordRow(pub [u64; LANES]);

impl WordRow {
    #[inline(always)]
    pub fn load<S: Simd>(self, s: S) -> Words<S> {
        Words::simd_from(s, self.0)
    }
}

impl<S: Simd> From<Words<S>> for WordRow {
    #[inline(always)]
    fn from(words: Words<S>) -> Self {
        Self(words.to_array())
    }
}

/// An instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable(fearless_simd::Fallback),
}

impl Isa {
    /// Every supported instruction set, widest first.
    pub fn supported() -> Vec<Self> {
        let level = Level::new();
        let found = [
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(Self::Neon),
            Some(Self::Portable(fearless_simd::Fallback::new())),
        ];
        found.into_iter().flatten().collect()
    }

    /// The widest instruction set, or the one that [`ISA_VARIABLE`] names.
    pub fn chosen() -> Result<Self> {
        let supported = Self::supported();
        let wanted = std::env::var(ISA_VARIABLE).unwrap_or_default();
        let fits = |isa: &&Self| wanted.is_empty() || isa.name().eq_ignore_ascii_case(&wanted);
        supported.iter().find(fits).copied().ok_or_else(|| {
            let names: Vec<_> = supported.iter().map(|isa| isa.name()).collect();
            let names = names.join(", ");
            Error::Invalid(format!("{ISA_VARIABLE} is {wanted:?}, but this processor has {names}"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable(_) => "portable",
        }
    }
}

/// Evaluates the expression with `$s` bound to the token of an [`Isa`].
macro_rules! dispatch {
    ($isa:expr, $s:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx512($s) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx2($s) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Isa::Neon($s) => $body,
            $crate::simd::Isa::Portable($s) => $body,
        }
    };
}
pub(crate) use dispatch;

/// Compiles a block as a function of its own, with the instructions of `$s` enabled.
macro_rules! vectorized {
    ($s:expr, $body:expr) => {
        $s.vectorize(
            #[inline(always)]
            move || $body,
        )
    };
}
pub(crate) use vectorized;

/// A closure that is always inlined: one that is not loses its caller's instruction set.
macro_rules! inlined {
    ($($closure:tt)+) => {
        std::convert::identity(#[inline(always)] $($closure)+)
    };
}
pub(crate) use inlined;

#[inline(always)]
pub fn splat<S: Simd>(s: S, value: f64) -> Floats<S> {
    Floats::splat(s, value)
}

/// [`Floats`], or as many of its lanes as one register holds.
pub trait Vector<S: Simd>: SimdFloat<S, Element = f64> {}

impl<S: Simd, V: SimdFloat<S, Element = f64>> Vector<S> for V {}

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma<S: Simd, V: Vector<S>>(a: V, b: impl SimdInto<V, S>, c: impl SimdInto<V, S>) -> V {
    #[inline(never)]
    fn by_lane<S: Simd, V: Vector<S>>(a: V, b: V, c: V) -> V {
        V::from_fn(a.token(), |lane| a[lane].mul_add(b[lane], c[lane]))
    }
    let s = a.token();
    let (b, c) = (b.simd_into(s), c.simd_into(s));
    // The library's emulation, inlined at every use, would multiply the size of the binary.
    if matches!(s.level(), Level::Fallback(_)) { by_lane(a, b, c) } else { a.mul_add_precise(b, c) }
}

/// Whether `min` and `max` give their second argument where there is a tie or a NaN.
#[inline(always)]
fn extremes_favour_second<S: Simd>(s: S) -> bool {
    cfg!(target_arch = "x86_64") && !matches!(s.level(), Level::Fallback(_))
}

#[inline(always)]
fn nan_where_nan<S: Simd>(value: Floats<S>, other: Floats<S>) -> Floats<S> {
    Floats::from_bits(value.to_bits() | ones_where(other.simd_ne(other)))
}

/// NaN if either is, and `x` in a tie.
#[inline(always)]
pub fn minimum<S: Simd>(x: Floats<S>, y: Floats<S>) -> Floats<S> {
    nan_where_nan(
        if extremes_favour_second(x.simd) { y.min(x) } else { choose(y.simd_lt(x), y, x) },
        y,
    )
}

#[inline(always)]
pub fn maximum<S: Simd>(x: Floats<S>, y: Floats<S>) -> Floats<S> {
    nan_where_nan(
        if extremes_favour_second(x.simd) { y.max(x) } else { choose(y.simd_gt(x), y, x) },
        y,
    )
}

/// `yes` where the mask holds, `no` elsewhere; either may be a plain number.
#[inline(always)]
pub fn choose<S: Simd>(
    mask: Mask<S>,
    yes: impl SimdInto<Floats<S>, S>,
    no: impl SimdInto<Floats<S>, S>,
) -> Floats<S> {
    let s = mask.token();
    mask.select(yes.simd_into(s), no.simd_into(s))
}

/// Every bit set where the mask holds, and none elsewhere.
#[inline(always)]
pub fn ones_where<S: Simd>(mask: Mask<S>) -> Words<S> {
    mask.to_vector().bitcast()
}

/// `value` where the mask holds, zero elsewhere.
#[inline(always)]
pub fn masked<S: Simd>(mask: Mask<S>, value: impl SimdInto<Floats<S>, S>) -> Floats<S> {
    // A blend with zero would cost AVX2 a second comparison.
    let value = value.simd_into(mask.token());
    Floats::from_bits(ones_where(mask) & value.to_bits())
}

/// The same bits as signed integers, which AVX2 can compare directly.
#[inline(always)]
pub fn signed_bits<S: Simd>(words: Words<S>) -> i64x8<S> {
    words.bitcast()
}

/// Python's truth of a number: NaN is true.
#[inline(always)]
pub fn truthy<S: Simd>(value: Floats<S>) -> Mask<S> {
    value.simd_ne(0.0)
}

/// Adding this rounds a number below 2^51 to an integer, which is left in the low bits.
pub const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// Applies a scalar function to each lane.
#[inline(always)]
pub fn by_lane<S: Simd>(s: S, value: impl FnMut(usize) -> f64) -> Floats<S> {
    Row(std::array::from_fn(value)).load(s)
}

/// Like `std::array::from_fn`, but sure to be inlined.
#[inline(always)]
pub fn each<T: Copy, const N: usize>(item: impl Fn(usize) -> T) -> [T; N] {
    let mut items = [item(0); N];
    for (slot, place) in items.iter_mut().enumerate().skip(1) {
        *place = item(slot);
    }
    items
}

/// The lanes whose bits are set.
#[inline(always)]
pub fn lanes_of(mut bits: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

/// Keeps `fast` where it is `valid`, and computes the few other lanes one by one.
#[inline(always)]
pub fn patched<S: Simd>(fast: Floats<S>, valid: Mask<S>, slow: impl Fn(usize) -> f64) -> Floats<S> {
    #[cold]
    #[inline(never)]
    fn patch(row: &mut Row, valid: u64, slow: impl Fn(usize) -> f64) {
        lanes_of(!valid as u8).for_each(|lane| row.0[lane] = slow(lane));
    }
    if valid.all_true() {
        return fast;
    }
    let mut row = fast.into();
    patch(&mut row, valid.to_bitmask(), slow);
    row.load(fast.simd)
}

/// The entries of a table that the low bits of each word name. `N` is a power of two.
#[inline(always)]
pub fn lookup<S: Simd, const N: usize>(s: S, table: &[f64; N], words: &WordRow) -> Floats<S> {
    // SAFETY: a reference is valid for a read. Volatile, since the optimiser would otherwise move
    // each lane from a vector register, which is slower than loading it.
    let index = inlined!(|lane: usize| unsafe { std::ptr::read_volatile(&words.0[lane]) });
    by_lane(s, inlined!(|lane: usize| table[index(lane) as usize % N]))
}

/// The low and the high half of each word. Lane `i` is beside lane `i + 4`, which needs no shuffle.
#[inline(always)]
pub fn halves<S: Simd>(words: Words<S>) -> (Halves<S>, Halves<S>) {
    const LOW: u64 = u32::MAX as u64;
    let (first, second) = words.split();
    ((first & LOW | second << 32).bitcast(), (first >> 32 | second & !LOW).bitcast())
}

/// Whole numbers from 0 up to 2^32, as integers.
#[inline(always)]
pub fn to_halves<S: Simd>(numbers: Floats<S>) -> Halves<S> {
    halves((numbers + ROUNDER).to_bits()).0
}
