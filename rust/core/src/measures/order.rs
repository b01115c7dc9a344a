//! What needs the errors themselves: medians, and the weight of the tails.

/// The number of standard errors that the interval behind a median's SE spans on each side.
const SPAN: f64 = 1.96;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrderStatistics {
    /// The median error, and its Monte Carlo SE.
    pub median: [f64; 2],
    pub median_absolute: [f64; 2],
    /// Hill's estimate of the tails' power, and how many errors it rests on.
    pub tail_index: [f64; 2],
}

impl OrderStatistics {
    pub const LEN: usize = 6;

    /// The errors may be in any order, and hold no NaN.
    pub fn of(errors: &[f64]) -> Self {
        let median = median(errors, |error| error);
        Self {
            median,
            median_absolute: self::median(errors, f64::abs),
            tail_index: tail_index(errors, median[0]),
        }
    }

    pub fn to_array(self) -> [f64; Self::LEN] {
        let Self { median: [a, b], median_absolute: [c, d], tail_index: [e, f] } = self;
        [a, b, c, d, e, f]
    }
}

/// The SE is read off the distribution-free interval between two order statistics.
fn median(errors: &[f64], key: impl Fn(f64) -> f64) -> [f64; 2] {
    let n = errors.len();
    if n == 0 {
        return [f64::NAN; 2];
    }
    let reach = SPAN * (n as f64).sqrt() / 2.0;
    let low = ((n - 1) as f64 / 2.0 - reach).round().max(0.0) as usize;
    let window = ranked(errors, key, low, n - 1 - low);
    let last = window.len() - 1;
    let middle = window[last / 2].midpoint(window[last.div_ceil(2)]);
    [middle, (window[last] - window[0]) / last as f64 * (n as f64).sqrt() / 2.0]
}

fn tail_index(errors: &[f64], centre: f64) -> [f64; 2] {
    let (n, k) = (errors.len(), errors.len().isqrt());
    if n <= k {
        return [f64::NAN, 0.0];
    }
    let largest = ranked(errors, |error| (error - centre).abs(), n - 1 - k, n - 1);
    let logs: f64 = largest[1..].iter().map(|value| libm::log(value / largest[0])).sum();
    [if largest[0] > 0.0 { k as f64 / logs } else { f64::INFINITY }, k as f64]
}

/// The keys of ranks `low..=high`, sorted.
fn ranked(values: &[f64], key: impl Fn(f64) -> f64, low: usize, high: usize) -> Vec<f64> {
    // A sample brackets the ranks, so that one cheap pass discards most of the values.
    const SAMPLE: usize = 1024;
    let n = values.len();
    let mut bracket = [f64::NEG_INFINITY, f64::INFINITY];
    if n > 8 * SAMPLE {
        let mut sample: Vec<_> = (0..SAMPLE).map(|index| key(values[index * n / SAMPLE])).collect();
        sample.sort_unstable_by(f64::total_cmp);
        let margin = 2 * SAMPLE.isqrt();
        let at = |rank: Option<usize>| rank.and_then(|rank| sample.get(rank)).copied();
        let ends = [(low * SAMPLE / n).checked_sub(margin), Some(high * SAMPLE / n + margin)];
        bracket = std::array::from_fn(|end| at(ends[end]).unwrap_or(bracket[end]));
    }
    let mut inside = Vec::new();
    let mut below = collect(values, &key, bracket, &mut inside);
    if below > low || below + inside.len() <= high {
        (below, inside) = (0, values.iter().map(|&value| key(value)).collect());
    }
    inside.select_nth_unstable_by(high - below, f64::total_cmp);
    inside.truncate(high - below + 1);
    inside.select_nth_unstable_by(low - below, f64::total_cmp);
    inside.drain(..low - below);
    inside.sort_unstable_by(f64::total_cmp);
    inside
}

/// Collects the keys within the bracket, and counts those below it, without branching on them.
fn collect(
    values: &[f64],
    key: impl Fn(f64) -> f64,
    [low, high]: [f64; 2],
    inside: &mut Vec<f64>,
) -> usize {
    let (mut below, mut buffer) = (0, [0.0; 256]);
    for chunk in values.chunks(buffer.len()) {
        let mut len = 0;
        for &value in chunk {
            let key = key(value);
            buffer[len % 256] = key;
            len += usize::from((key >= low) & (key <= high));
            below += usize::from(key < low);
        }
        inside.extend_from_slice(&buffer[..len]);
    }
    below
}
