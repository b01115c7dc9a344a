//! One SFC64 generator for each (key, replication, chunk), eight to a vector.
//!
//! A function's key is a cryptographic hash of the seed, the scenario and the function. Two of the
//! generator's state words come from their own words of the key through the SplitMix64 mixer, and
//! the third joins its word of the key to both of those half mixed. So two streams share a state
//! only if 192 independent bits collide. On AVX2 this takes a sixth of the instructions of
//! Threefry-4x64, which decides the speed of small data sets.

use crate::memory::Strip;
use crate::simd::*;
use std::convert::identity;
use std::ops::Range;

/// A long draw takes a fresh stream after this many elements.
pub const CHUNK: usize = 1024;

/// The rows that a saved stream takes.
pub const STREAM_STATE: usize = 3;

/// Odd constants from the square roots of primes. They differ by word, so that no step in the
/// replication can cancel a step in the chunk.
const REPLICATION_STEPS: [u64; 3] = [0x6a09e667f3bcc909, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b];
const CHUNK_STEPS: [u64; 3] = [0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f];
pub(super) const GOLDEN: u64 = 0x9e3779b97f4a7c15;

/// The output function of SplitMix64 (Steele, Lea and Flood 2014), for an array of words or vectors:
/// the words half way, and at the end. It takes each step for them all, so that they overlap.
macro_rules! mix {
    ($words:expr, $constant:expr) => {{
        let mut words = $words;
        mix!(words, word, *word ^ *word >> 30);
        mix!(words, word, *word * $constant(0xbf58476d1ce4e5b9_u64));
        mix!(words, word, *word ^ *word >> 27);
        let half_way = words;
        mix!(words, word, *word * $constant(0x94d049bb133111eb_u64));
        mix!(words, word, *word ^ *word >> 31);
        (half_way, words)
    }};
    ($words:ident, $word:ident, $step:expr) => {
        for $word in &mut $words {
            *$word = $step;
        }
    };
}

/// What a word is hashed for. Each purpose gives an unrelated word.
#[derive(Clone, Copy)]
pub(super) enum Hash {
    Retry,
    Spare,
}

#[inline(always)]
pub(super) fn rehash<S: Simd>(words: Words<S>, purpose: Hash) -> Words<S> {
    mix!([words + CHUNK_STEPS[purpose as usize]], identity).1[0]
}

pub(super) fn mix(word: u64) -> u64 {
    mix!([std::num::Wrapping(word)], std::num::Wrapping).1[0].0
}

/// Names a family of streams, one for each replication and chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub [u64; 3]);

impl Key {
    /// The key of a function's draw number `ordinal`.
    pub fn draw(self, ordinal: u64) -> Self {
        Self(self.0.map(|word| mix(word.wrapping_add(ordinal.wrapping_mul(GOLDEN)))))
    }
}

/// Doty-Humphrey's small fast chaotic generator.
struct Sfc64<S: Simd> {
    state: [Words<S>; 3],
    counter: S::u64s,
}

impl<S: Simd> Sfc64<S> {
    #[inline(always)]
    fn peek(&self) -> Words<S> {
        let [a, b, _] = self.state;
        a + Words::from_fn(a.simd, inlined!(|lane| self.counter[lane % S::u64s::LEN])) + b
    }

    #[inline(always)]
    fn next(&mut self) -> Words<S> {
        let ([_, b, c], word) = (self.state, self.peek());
        self.counter += 1;
        self.state = [b ^ b >> 11, c + (c << 3), (c << 24 | c >> 40) + word];
        word
    }
}

/// The words of one stream after another, for eight consecutive replications at a time.
#[derive(Clone, Copy)]
pub struct Source<S: Simd> {
    state: [Words<S>; 3],
    /// How many words the current stream has given, and how many each gives.
    used: usize,
    per_stream: usize,
    /// What the next stream's state is mixed from, in its first lane, and the step to the one after.
    seeds: [u64; 3],
    steps: [u64; 3],
}

impl<S: Simd> Source<S> {
    /// The chunks of a draw in turn, from this element on. A variate takes `words`.
    #[inline(always)]
    pub fn chunks(s: S, key: Key, first: u64, element: usize, words: usize) -> Self {
        let seed = |i: usize| {
            let chunk = (element.div_ceil(CHUNK) as u64).wrapping_mul(CHUNK_STEPS[i]);
            first.wrapping_mul(REPLICATION_STEPS[i]).wrapping_add(chunk).wrapping_add(key.0[i])
        };
        Self {
            state: [Words::splat(s, 0); 3],
            used: (element.wrapping_sub(1) % CHUNK + 1) * words,
            per_stream: CHUNK * words,
            seeds: [seed(0), seed(1), seed(2)],
            steps: CHUNK_STEPS,
        }
    }

    /// A draw of `len` elements, at most a chunk, for one group of replications after another.
    #[inline(always)]
    pub fn groups(s: S, key: Key, first: u64, len: usize, words: usize) -> Self {
        let steps = REPLICATION_STEPS.map(|step| step.wrapping_mul(LANES as u64));
        Self {
            used: len * words,
            per_stream: len * words,
            steps,
            ..Self::chunks(s, key, first, 0, words)
        }
    }

    #[inline(always)]
    fn start_stream(&mut self) {
        let s = self.state[0].simd;
        let seeds = inlined!(|i: usize| {
            Words::from_fn(s, |lane| (lane as u64).wrapping_mul(REPLICATION_STEPS[i]))
                + self.seeds[i]
        });
        let (half_way, [first, b]) = mix!([seeds(0), seeds(1)], identity);
        // The stream starts with `a + b + 1`, so a draw of one word needs only one of the mixings.
        (self.state, self.used) = ([first - b, b, (half_way[0] ^ half_way[1]) + seeds(2)], 0);
        for (seed, step) in self.seeds.iter_mut().zip(self.steps) {
            *seed = seed.wrapping_add(step);
        }
    }

    #[inline(always)]
    fn run_stream(
        &mut self,
        places: Range<usize>,
        halves: bool,
        take: &mut impl FnMut(usize, Words<S>),
    ) {
        let s = self.state[0].simd;
        // One register counts for all the lanes.
        let counter = S::u64s::splat(s, (self.used >> usize::from(halves)) as u64 + 1);
        let mut generator = Sfc64 { state: self.state, counter };
        let is_split = halves && self.used % 2 == 1;
        self.used += places.len();
        if halves {
            let turned = inlined!(|word: Words<S>| word << 32 | word >> 32);
            let mut place = places.start;
            if is_split {
                take(place, turned(generator.next()));
                place += 1;
            }
            for _ in 0..(places.end - place) / 2 {
                let word = generator.next();
                take(place, word);
                take(place + 1, turned(word));
                place += 2;
            }
            if place < places.end {
                take(place, generator.peek());
            }
        } else {
            for place in places {
                take(place, generator.next());
            }
        }
        self.state = generator.state;
    }

    /// Gives `take` the next `count` words, each with its place among them. With `halves`, each
    /// comes a second time with its halves swapped, for variates that need only the low half.
    #[inline(always)]
    pub fn each_word(&mut self, count: usize, halves: bool, mut take: impl FnMut(usize, Words<S>)) {
        if self.per_stream == 1 {
            // With the state thrown away, half of the mixing is left out.
            let unused = self.state;
            for place in 0..count {
                self.start_stream();
                self.run_stream(place..place + 1, false, &mut take);
                self.state = unused;
            }
            return;
        }
        let mut done = 0;
        while done < count {
            if self.used == self.per_stream {
                self.start_stream();
            }
            let end = count.min(done + self.per_stream - self.used);
            self.run_stream(done..end, halves, &mut take);
            done = end;
        }
    }

    /// A function of its own, so that the state is sure of its registers.
    #[inline(never)]
    pub fn fill<const HALVES: bool>(&mut self, words: &mut [WordRow]) {
        vectorized!(self.state[0].simd, {
            let mut own = *self;
            own.each_word(
                words.len(),
                HALVES,
                inlined!(|place: usize, word: Words<S>| words[place] = word.into()),
            );
            *self = own;
        })
    }

    /// The state as rows, to be carried from one tile to the next.
    #[inline(always)]
    pub fn save(&self, rows: Strip) {
        for (row, &words) in self.state.iter().enumerate() {
            rows.set(row, Floats::from_bits(words));
        }
    }

    #[inline(always)]
    pub fn restore(&mut self, rows: Strip) {
        for (row, words) in self.state.iter_mut().enumerate() {
            *words = rows.get(words.simd, row).to_bits();
        }
    }
}
