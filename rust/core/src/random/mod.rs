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
mod integers;
mod law;
mod stream;
mod ziggurat;

pub use alone::draw_one;
pub use backlog::Backlog;
pub use bits::Bits;
pub use fill::{Stage, fill};
pub use integers::{Integers, hurried_positions};
pub use law::{Law, MAX_PARAMETERS};
pub use stream::{CHUNK, Key, STREAM_STATE, Source};

use crate::simd::*;

/// Changes whenever a seed would give other draws.
pub const STREAM_VERSION: u32 = 3;

/// A distribution, ready to draw from: its parameters and whatever follows from them.
///
/// Invalid parameters give NaN, and never an endless loop.
pub trait Sampler<S: Simd>: Copy {
    const PARAMETERS: usize;
    /// The words that each variate takes.
    const WORDS: usize;
    /// Whether it settles every lane from one word, so that the words need not be kept.
    const DIRECT: bool = false;
    /// Whether it makes do with the low half of one word, and a hash of the whole.
    const HALVES: bool = false;
    fn new(parameters: [Floats<S>; MAX_PARAMETERS]) -> Self;
    fn sample(&self, bits: &mut Bits<S>) -> Floats<S>;
}

/// Work that is written once for any sampler; [`Law::apply`] supplies the sampler.
pub trait WithSampler<S: Simd> {
    fn call<D: Sampler<S>>(self);
}

/// The most words that a variate takes.
const MAX_WORDS: usize = 4;
