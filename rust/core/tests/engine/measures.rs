use crate::{AWKWARD, bits, seeded};
use estimand_core::math::student::CriticalValues;
use estimand_core::measures::*;
use estimand_core::simd::Isa;
use proptest::prelude::*;
use std::sync::{Arc, LazyLock};

/// The model's status, the truth, the estimator's status and its fields.
const WIDTH: usize = 3 + FIELDS;
static CRITICAL: LazyLock<Arc<CriticalValues>> = LazyLock::new(|| CriticalValues::new(0.05).into());

fn tally() -> Tally {
    let cells = vec![Cell { first: 3, size: 1, truth: Some(1), loss: None }];
    let estimators = vec![Estimator { status: 2, cells }];
    let critical = CRITICAL.clone();
    Tally::new(Record { width: WIDTH, estimators, pairs: vec![], weight: None, critical }, 0)
        .unwrap()
}

fn records(pairs: &[(f64, f64)]) -> Vec<f64> {
    let nan = f64::NAN;
    pairs
        .iter()
        .flat_map(|&(value, truth)| [0.0, truth, 0.0, value, 1.0, nan, nan, nan, nan])
        .collect()
}

fn pairs(most: usize) -> impl Strategy<Value = Vec<(f64, f64)>> {
    prop::collection::vec(((-2.0..2.0).prop_map(f64::exp), -1.0..1.0), 2..most)
}

fn naive_moments(pairs: &[(f64, f64)]) -> Moments {
    let n = pairs.len() as f64;
    let (x, y) = pairs.iter().fold((0.0, 0.0), |(x, y), pair| (x + pair.0 / n, y + pair.1 / n));
    let sum = |a, b| pairs.iter().map(|pair| (pair.0 - x).powi(a) * (pair.1 - y).powi(b)).sum();
    let (xx, xxx, xxxx) = (sum(2, 0), sum(3, 0), sum(4, 0));
    Moments { n, x, xx, xxx, xxxx, y, yy: sum(0, 2), xy: sum(1, 1), xxy: sum(2, 1) }
}

fn close(found: Moments, wanted: Moments, tolerance: f64) -> bool {
    let mut pairs = found.to_array().into_iter().zip(wanted.to_array());
    pairs.all(|(a, b)| (a - b).abs() <= tolerance * (b.abs() + wanted.n))
}

fn all_bits(tally: &Tally) -> Vec<u64> {
    let order = tally.order_statistics(0).to_array();
    bits(&[&tally.sums().rows[0].to_vec()[..], &order].concat())
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn merged_moments_are_those_of_the_whole(pairs in pairs(200), cut in 0..200usize) {
        let (left, right) = pairs.split_at(cut.min(pairs.len()));
        let merged = naive_moments(left).merged(naive_moments(right));
        prop_assert!(close(merged, naive_moments(&pairs), 1e-12));
    }

    #[test]
    fn a_tally_has_the_naive_moments_far_from_zero_too(pairs in pairs(5000), far: bool) {
        let shift = if far { 1e9 } else { 0.0 };
        let moved: Vec<_> = pairs.iter().map(|&(x, y)| (x + shift, y + shift)).collect();
        let tally = tally();
        tally.add_records(Isa::supported()[0], 0, &records(&moved)).unwrap();
        let RowSums { estimate, error, counts, .. } = tally.sums().rows[0];
        let centred = Moments { x: estimate.x - shift, y: estimate.y - shift, ..estimate };
        let tolerance = if far { 1e-5 } else { 1e-12 };
        prop_assert!(close(centred, naive_moments(&pairs), tolerance));
        let errors: Vec<_> = moved.iter().map(|(x, y)| (x - y, (x - y).abs())).collect();
        prop_assert!(close(error, naive_moments(&errors), 1e-12));
        let above = errors.iter().filter(|error| error.0 > 1.959963984540054).count();
        prop_assert_eq!([counts[0], counts[2]], [pairs.len() as f64, above as f64]);
    }

    #[test]
    fn blocks_give_the_same_bits_in_any_order_on_any_instruction_set(
        pairs in pairs(7 * BLOCK),
        order in Just((0..7).collect::<Vec<usize>>()).prop_shuffle(),
    ) {
        let (records, isas) = (records(&pairs), Isa::supported());
        let (in_order, shuffled) = (tally(), tally());
        in_order.add_records(isas[0], 0, &records).unwrap();
        for block in order {
            let records = records.chunks(BLOCK * WIDTH).nth(block).unwrap_or_default();
            shuffled.add_records(isas[block % isas.len()], (block * BLOCK) as u64, records).unwrap();
        }
        prop_assert_eq!(all_bits(&shuffled), all_bits(&in_order));
    }

    #[test]
    fn a_forest_holds_one_tree_for_each_binary_digit_and_no_block_twice(
        order in (1..300u64).prop_flat_map(|blocks| Just((0..blocks).collect::<Vec<_>>()).prop_shuffle()),
    ) {
        let leaf = || Sums { replications: 1, ..Sums::default() };
        let mut forest = Forest::default();
        for &block in &order {
            forest.insert(block, 0, leaf()).unwrap();
            prop_assert!(forest.insert(order[0], 0, leaf()).is_err());
        }
        prop_assert_eq!(forest.trees().count() as u32, order.len().count_ones());
        prop_assert!(forest.trees().all(|(_, height, sums)| sums.replications == 1 << height));
    }

    #[test]
    fn any_numbers_are_tallied_or_counted_as_failures(
        rows in prop::collection::vec(prop::array::uniform7(prop::sample::select(&AWKWARD[..])), 1..200),
    ) {
        let records: Vec<_> =
            rows.iter().flat_map(|row| [&[0.0, row[6], 0.0], &row[..6]].concat()).collect();
        let failed = |&&[value, se, _, lower, upper, p, _]: &&[f64; 7]| {
            !value.is_finite() || se < 0.0 || lower > upper || p.is_sign_negative() && p != 0.0 || p > 1.0
        };
        let tallies = Isa::supported().into_iter().map(|isa| {
            let tally = tally();
            tally.add_records(isa, 0, &records).unwrap();
            let failures: f64 = tally.sums().failures.values().map(|failure| failure.count).sum();
            (failures as usize, all_bits(&tally))
        });
        let tallies: Vec<_> = tallies.collect();
        prop_assert_eq!(tallies[0].0, rows.iter().filter(failed).count());
        prop_assert!(tallies.iter().all(|other| *other == tallies[0]));
    }

    /// A period in the errors can mislead the sample that brackets the median.
    #[test]
    fn medians_are_those_of_a_full_sort(len in 1..30_000usize, period in 1..60usize, ties: bool) {
        let error = |index: usize| {
            (index % period) as f64 - 7.0 + if ties { 0.0 } else { (index as f64).sin() }
        };
        let errors: Vec<_> = (0..len).map(error).collect();
        let median = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            values[(len - 1) / 2].midpoint(values[len / 2])
        };
        let found = OrderStatistics::of(&errors);
        prop_assert_eq!(found.median_absolute[0], median(errors.iter().map(|x| x.abs()).collect()));
        prop_assert_eq!(found.median[0], median(errors));
    }
}

#[test]
fn records_that_do_not_fit_are_refused() {
    let (tally, isa) = (tally(), Isa::supported()[0]);
    assert!(tally.add_records(isa, 0, &[0.0; WIDTH + 1]).is_err());
    assert!(tally.add_records(isa, u64::MAX - 1023, &[0.0; WIDTH]).is_err());
    assert!(Tally::new(Record { width: WIDTH - 1, ..tally.record.clone() }, 0).is_err());
}
