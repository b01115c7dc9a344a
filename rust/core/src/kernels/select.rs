//! Sorting and selecting one lane at a time, for arrays too long for a network.

use super::Job;
use crate::simd::*;
use std::ops::RangeInclusive;

/// An integer that orders as NumPy orders floats.
fn to_key(value: f64) -> i64 {
    let bits = if value.is_nan() { i64::MAX } else { (value + 0.0).to_bits() as i64 };
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn from_key(key: i64) -> f64 {
    f64::from_bits(if key < 0 { key ^ i64::MAX } else { key } as u64)
}

pub fn sort(job: Job) {
    each_lane(job, |key, _| key, from_key);
}

pub fn argsort(job: Job) {
    each_lane(job, |key, row| (key, row), |(_, row)| row as f64);
}

#[inline(never)]
fn each_lane<T: Copy + Ord>(job: Job, entry: impl Fn(i64, usize) -> T, result: impl Fn(T) -> f64) {
    let (out, source) = (job.strip(0), job.strip(1));
    for lane in 0..LANES {
        let read = |row| entry(to_key(source.clamped(row, lane).get()), row);
        let mut entries: Vec<T> = (0..job.len).map(read).collect();
        entries.sort_unstable();
        for (row, entry) in entries.into_iter().enumerate() {
            out.clamped(row, lane).set(result(entry));
        }
    }
}

/// Writes only these ranks, by the method of Floyd and Rivest (1975): a sample brackets them, and one
/// pass over all the lanes discards the rest. Says whether it could, which NaN or bad luck prevents.
#[inline(always)]
pub fn select<S: Simd>(s: S, job: Job, windows: &[RangeInclusive<usize>]) -> bool {
    let (out, source, n) = (job.strip(0), job.strip(1), job.len);
    let size = (libm::cbrt(n as f64).powi(2) as usize / 2).max(1);
    let margin = 2 * size.isqrt() + 2;
    let mut samples = [const { Vec::new() }; LANES];
    for index in 0..size {
        // A prime stride visits every part of the array without falling into step with its period.
        let row = source.at(index * 2_654_435_761 % n).get();
        samples.iter_mut().zip(row.0).for_each(|(sample, value)| sample.push(to_key(value)));
    }
    for window in windows {
        let ends = [
            (window.start() * size / n).checked_sub(margin),
            Some(window.end() * size / n + margin),
        ];
        let mut bracket = [Row::splat(f64::NEG_INFINITY), Row::splat(f64::INFINITY)];
        for (bound, rank) in bracket.iter_mut().zip(ends) {
            for (bound, sample) in bound.0.iter_mut().zip(&mut samples) {
                if let Some(rank) = rank.filter(|&rank| rank < size) {
                    *bound = from_key(*sample.select_nth_unstable(rank).1);
                }
            }
        }
        let (low, high) = (bracket[0].load(s), bracket[1].load(s));
        let (mut below, mut numbers) = (splat(s, 0.0), Mask::splat(s, true));
        let mut inside = [const { Vec::new() }; LANES];
        for start in (0..n).step_by(256) {
            let (mut buffers, mut lens) = ([[0.0; 256]; LANES], [0usize; LANES]);
            for row in start..n.min(start + 256) {
                let (value, lanes) = (source.get(s, row), source.at(row).get().0);
                below += masked(value.simd_lt(low), 1.0);
                numbers &= value.simd_eq(value);
                let within = (value.simd_ge(low) & value.simd_le(high)).to_bitmask() as usize;
                for lane in 0..LANES {
                    buffers[lane][lens[lane] % 256] = lanes[lane];
                    lens[lane] += within >> lane & 1;
                }
            }
            for (inside, (buffer, len)) in inside.iter_mut().zip(buffers.iter().zip(lens)) {
                inside.extend(buffer[..len].iter().map(|&value| to_key(value)));
            }
        }
        for (lane, keys) in inside.iter_mut().enumerate() {
            let skipped = below[lane] as usize;
            if numbers.any_false()
                || skipped > *window.start()
                || skipped + keys.len() <= *window.end()
            {
                return false;
            }
            let (first, last) = (window.start() - skipped, window.end() - skipped);
            keys.select_nth_unstable(last);
            keys[..=last].select_nth_unstable(first);
            keys[first..=last].sort_unstable();
            for (rank, &key) in window.clone().zip(&keys[first..]) {
                out.clamped(rank, lane).set(from_key(key));
            }
        }
    }
    true
}
