//! Scalar functions that the host supplies, such as SciPy's special functions.
//!
//! They are slow, and their arguments are often a few counts, so recent results are remembered.

use super::{Context, Instruction, MAX_ARGUMENTS};
use crate::memory::{Strip, lane};
use crate::simd::LANES;

pub trait Foreign: Send + Sync {
    fn arguments(&self) -> usize;
    /// Each argument is as long as `out`.
    fn call(&self, arguments: &[Vec<f64>], out: &mut [f64]);
}

const PLACE_BITS: u32 = 11;

/// The function's address, then the bits of its arguments.
type Call = [u64; MAX_ARGUMENTS + 1];

#[derive(Clone, Copy)]
enum Answer {
    Known(f64),
    /// It will be at this place among the results of the job in hand.
    Asked(usize),
}

/// The last call with each hash. It must not outlive the functions.
#[derive(Default)]
pub struct Recent(Vec<(Call, Answer)>);

pub(super) fn foreign(
    function: &dyn Foreign,
    instruction: &Instruction,
    context: &Context,
    recent: &mut Recent,
) {
    let (count, address) = (function.arguments(), std::ptr::from_ref(function).addr() as u64);
    recent.0.resize(1 << PLACE_BITS, (Call::default(), Answer::Known(0.0)));
    instruction.each_job(context, |_, job| {
        let operands: [Strip; MAX_ARGUMENTS + 1] =
            std::array::from_fn(|slot| job.strip(slot.min(count)));
        let (mut asked, mut waiting) = (vec![Vec::new(); count], Vec::new());
        for element in 0..job.len * LANES {
            let number = |slot: usize| lane(operands[slot].at(element / LANES), element % LANES);
            let (mut call, mut hash) = ([address; MAX_ARGUMENTS + 1], address);
            for (bits, slot) in call[1..].iter_mut().zip(1..=count) {
                *bits = number(slot).get().to_bits();
                hash = (hash.rotate_left(32) ^ *bits).wrapping_mul(0x9e3779b97f4a7c15);
            }
            let entry = (hash >> (64 - PLACE_BITS)) as usize;
            if recent.0[entry].0 != call {
                recent.0[entry] = (call, Answer::Asked(asked[0].len()));
                asked
                    .iter_mut()
                    .zip(&call[1..])
                    .for_each(|(all, &bits)| all.push(f64::from_bits(bits)));
            }
            match recent.0[entry].1 {
                Answer::Known(value) => number(0).set(value),
                Answer::Asked(place) => waiting.push((number(0), entry, place)),
            }
        }
        let mut results = vec![0.0; asked[0].len()];
        function.call(&asked, &mut results);
        for (target, entry, place) in waiting {
            target.set(results[place]);
            if matches!(recent.0[entry].1, Answer::Asked(last) if last == place) {
                recent.0[entry].1 = Answer::Known(results[place]);
            }
        }
    });
}
