//! Keyed random streams and the samplers that read them.
//!
//! Every variate takes a fixed number of words from its stream, and a rejected candidate is
//! retried on a hash of them. So element `i` of a draw depends on neither the draw's length nor the
//! neighbouring lanes.

mod alone;
mod backlog;
mod bits;
mod continuous;
mod discrete;
mod fill;
mod gamma;
mod law;
mod stream;
mod ziggurat;

pub use alone::draw_one;
pub use backlog::Backlog;
pub use bits::Bits;
pub use fill::{Stage, fill};
pub use law::{Law, MAX_PARAMETERS};
pub use stream::{CHUNK, Key, STREAM_STATE, Source};

use crate::simd::*;
use std::cell::Cell;

/// Changes whenever a seed would give other draws.
pub const STREAM_VERSION: u32 = 2;

/// A distribution, ready to draw from: its parameters and whatever follows from them.
///
/// Invalid parameters give NaN, and never an endless loop.
pub trait Sampler<S: Simd>: Copy {
    const PARAMETERS: usize;
    /// The words that each variate takes.
    const WORDS: usize;
    /// Whether it settles every lane from one word, so that the words need not be kept.
    const DIRECT: bool = false;
    fn new(parameters: [Floats<S>; MAX_PARAMETERS]) -> Self;
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S>;

    /// A way to the same variates that is so simple that the stream stays in registers beside it.
    /// It takes one word.
    #[inline(always)]
    fn short_cut(self) -> Option<Self> {
        None
    }
}

/// Work that is written once for any sampler; [`Law::apply`] supplies the sampler.
pub trait WithSampler<S: Simd> {
    fn call<D: Sampler<S>>(self);
}

/// The most words that a variate takes.
const MAX_WORDS: usize = 4;
/// One step of the inside-out Fisher-Yates shuffle: `new` takes a picked place, whose holder moves
/// to the end.
#[inline(always)]
pub fn shuffle_step<T: Copy>(end: &Cell<T>, picked: &Cell<T>, new: T) {
    end.set(picked.get());
    picked.set(new);
}
