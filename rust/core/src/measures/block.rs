//! The sums of one sheet: failures first, then every measure's ingredients.

use super::moments::total;
use super::sheet::{BLOCK_ROWS, Column, MISSING};
use super::*;
use crate::simd::*;

/// Columns to work in, kept from block to block.
pub struct Scratch {
    work: Box<[Column; 5]>,
    losses: Vec<Column>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { work: Box::new([MISSING; 5]), losses: Vec::new() }
    }
}

/// Writes a function of each row's index to a column.
macro_rules! fill {
    ($s:expr, $column:expr, |$row:ident| $value:expr) => {{
        let column: &mut Column = $column;
        vectorized!(
            $s,
            for $row in 0..BLOCK_ROWS {
                column[$row] = Row::from($value);
            }
        )
    }};
}

#[inline(always)]
fn known<S: Simd>(value: Floats<S>) -> Mask<S> {
    value.simd_eq(value)
}

/// The code of the first of [`FAULTS`] that an estimate has, or 0.
#[inline(always)]
fn fault<S: Simd>([value, se, _, lower, upper, pvalue]: [Floats<S>; FIELDS]) -> Floats<S> {
    let omitted = value.to_bits().simd_eq(OMITTED.to_bits());
    let faults = [
        !(value.is_finite() | omitted),
        se.simd_lt(0.0),
        lower.simd_gt(upper),
        pvalue.simd_lt(0.0) | pvalue.simd_gt(1.0),
        omitted & !(known(lower) | known(upper) | known(pvalue)),
    ];
    let mut code = splat(value.simd, 0.0);
    for (index, fault) in faults.into_iter().enumerate().rev() {
        code = choose(fault, (index + 1) as f64, code);
    }
    code
}

/// A quick test that settles the usual case: finite values, with at most SEs that are not negative.
fn plainly_sound<S: Simd>(s: S, [value, se, _, others @ ..]: [Option<&Column>; FIELDS]) -> bool {
    let value = value.unwrap_or(&MISSING);
    others.iter().all(Option::is_none)
        && vectorized!(s, {
            let mut sound = Mask::splat(s, true);
            for value in value {
                sound &= value.load(s).is_finite();
            }
            for se in se.map_or(&[][..], |se| se) {
                sound &= !se.load(s).simd_lt(0.0);
            }
            sound.all_true()
        })
}

/// The interval that was given, with a lone bound made one-sided; or else the one from `half`.
#[inline(always)]
fn interval<S: Simd>(
    value: Floats<S>,
    half: Floats<S>,
    lower: Floats<S>,
    upper: Floats<S>,
) -> [Floats<S>; 2] {
    let given = known(lower) | known(upper);
    [
        choose(given, choose(known(lower), lower, f64::NEG_INFINITY), value - half),
        choose(given, choose(known(upper), upper, f64::INFINITY), value + half),
    ]
}

/// The column's one value, if its first `len` are all equal.
pub(super) fn constant<S: Simd>(s: S, column: &Column, len: usize) -> Option<f64> {
    let first = column[0].0[0];
    let same = vectorized!(s, {
        let mut differences = Words::splat(s, 0);
        for row in &column[..len / LANES] {
            differences |= row.load(s).to_bits() ^ first.to_bits();
        }
        differences.simd_eq(0).all_true()
    });
    let mut rest = (len - len % LANES..len).map(|index| column[index / LANES].0[index % LANES]);
    (same && rest.all(|value| value.to_bits() == first.to_bits())).then_some(first)
}

pub(super) struct Block<'a, S> {
    pub s: S,
    pub record: &'a Record,
    pub sheet: &'a mut Sheet,
    pub first: u64,
    pub len: usize,
}

impl<S: Simd> Block<'_, S> {
    /// `errors` receives each row's index and errors. Failed results are erased from the sheet.
    pub fn sums(&mut self, scratch: &mut Scratch, mut errors: impl FnMut(usize, &Column)) -> Sums {
        let (s, record) = (self.s, self.record);
        self.sheet.truncate(self.len);
        let mut sums = Sums { replications: self.len as u64, ..Sums::empty(record) };
        for (index, estimator) in record.estimators.iter().enumerate() {
            self.erase_failures(index, estimator, &mut scratch.work[0], &mut sums);
        }
        let weights = record.weight.map(|column| self.sheet.column(column));
        scratch.losses.resize(sums.cells.len(), MISSING);
        let mut row = 0;
        for (index, cell) in record.cells().enumerate() {
            let loss = &mut scratch.losses[index];
            for component in 0..cell.size {
                sums.rows[row] = self.row(cell, component, weights, &mut scratch.work);
                let (error, squared) = (&scratch.work[0], &mut *loss);
                errors(row, error);
                if cell.size > 1 || cell.loss.is_some() || !record.pairs.is_empty() {
                    vectorized!(
                        s,
                        for (squared, error) in squared.iter_mut().zip(error) {
                            let before = if component == 0 { Row::default() } else { *squared };
                            *squared = fma(error.load(s), error.load(s), before.load(s)).into();
                        }
                    );
                }
                row += 1;
            }
            // Otherwise both follow from the row's own moments.
            if cell.size > 1 || cell.loss.is_some() {
                let given = cell.loss.map(|column| self.sheet.column(column));
                sums.cells[index] = Moments::of(s, loss, given.unwrap_or(loss), weights);
                given.inspect(|given| *loss = **given);
            }
        }
        for (moments, &(a, b)) in sums.pairs.iter_mut().zip(&record.pairs) {
            let (a, b) = (&scratch.losses[a], &scratch.losses[b]);
            fill!(s, &mut scratch.work[0], |row| a[row].load(s) - b[row].load(s));
            *moments = Moments::of(s, &scratch.work[0], b, weights);
        }
        sums
    }

    fn constant(&self, column: usize) -> Option<f64> {
        let scan = || {
            self.sheet
                .present(column)
                .map_or(Some(f64::NAN), |values| constant(self.s, values, self.len))
        };
        self.sheet.filled(column).or_else(scan)
    }

    fn fields(&self, cell: &Cell, component: usize) -> [Option<&Column>; FIELDS] {
        std::array::from_fn(|field| self.sheet.present(cell.first + field * cell.size + component))
    }

    fn erase_failures(
        &mut self,
        index: usize,
        estimator: &Estimator,
        codes: &mut Column,
        sums: &mut Sums,
    ) {
        let s = self.s;
        let sound = |cell: &Cell| {
            (0..cell.size).all(|component| plainly_sound(s, self.fields(cell, component)))
        };
        if self.sheet.filled(estimator.status) == Some(0.0) && estimator.cells.iter().all(sound) {
            return;
        }
        *codes = *self.sheet.column(estimator.status);
        for (cell, component) in
            estimator.cells.iter().flat_map(|cell| (0..cell.size).map(move |i| (cell, i)))
        {
            let fields = self.fields(cell, component);
            let (fields, codes) = (fields.map(|field| field.unwrap_or(&MISSING)), &mut *codes);
            vectorized!(
                s,
                for (row, code) in codes.iter_mut().enumerate() {
                    let at = inlined!(|field: usize| fields[field][row].load(s));
                    let found = fault([at(0), at(1), at(2), at(3), at(4), at(5)]);
                    *code = choose(truthy(code.load(s)), code.load(s), found).into();
                }
            );
        }
        if constant(s, codes, self.len) == Some(0.0) {
            return;
        }
        for (position, code) in
            sheet::values(codes, self.len).enumerate().filter(|(_, code)| *code != 0.0)
        {
            let count = self.record.weight.map_or(1.0, |column| self.sheet.get(column, position));
            sums.add_failure(
                (index, code as u64),
                Failure { count, replication: self.first + position as u64 },
            );
            self.sheet.set(estimator.status, position, code);
            for cell in &estimator.cells {
                for column in (cell.first..cell.first + FIELDS * cell.size).chain(cell.loss) {
                    self.sheet.set(column, position, f64::NAN);
                }
            }
        }
    }

    /// Leaves the errors in `work[0]`.
    fn row(
        &self,
        cell: &Cell,
        component: usize,
        weights: Option<&Column>,
        work: &mut [Column; 5],
    ) -> RowSums {
        let s = self.s;
        let [error, other, half, lower, upper] = work;
        let fields = self.fields(cell, component);
        let [value, se, df, given_lower, given_upper, pvalue] =
            fields.map(|field| field.unwrap_or(&MISSING));
        let truth = cell.truth.map(|first| self.sheet.column(first + component));
        let fixed_truth = cell
            .truth
            .map_or(Some(0.0), |first| self.constant(first + component))
            .filter(|truth| truth.is_finite());
        let mut sums = RowSums::default();

        if let Some(truth) = fixed_truth {
            fill!(s, error, |row| value[row].load(s) - truth);
        } else {
            let truth = truth.unwrap_or(&MISSING);
            fill!(s, error, |row| choose(
                truth[row].load(s).is_finite(),
                value[row].load(s) - truth[row].load(s),
                f64::NAN
            ));
        }
        let error = &*error;
        fill!(s, other, |row| error[row].load(s).abs());
        if let Some(truth) = fixed_truth {
            // Taken about the values, which keep their digits where the truth is far away.
            let moments = Moments::of(s, value, other, weights);
            sums.error = Moments { x: moments.x - truth, ..moments };
            sums.estimate = Moments { y: truth, yy: 0.0, xy: 0.0, xxy: 0.0, ..moments };
        } else {
            sums.error = Moments::of(s, error, other, weights);
            sums.estimate = Moments::of(s, value, truth.unwrap_or(&MISSING), weights);
        }
        if fields[1..].iter().all(Option::is_none) {
            return sums;
        }

        if fields[Field::Se as usize].is_some() {
            fill!(s, other, |row| se[row].load(s) * se[row].load(s));
            sums.error_and_se = Moments::of(s, error, other, weights);
            let Moments { n, y, yy, .. } = sums.error_and_se;
            let all_paired = weights.is_none() && n == self.len as f64;
            sums.se = if all_paired {
                Moments { n, x: y, xx: yy, ..Moments::default() }
            } else {
                Moments::of(s, other, other, weights)
            };
        }
        let critical = &*self.record.critical;
        if let Some(df) = self.constant(cell.column(Field::Df, component)) {
            let critical = critical.scalar(df);
            fill!(s, half, |row| se[row].load(s) * critical);
        } else {
            fill!(s, half, |row| se[row].load(s) * critical.at(df[row].load(s)));
        }
        let (half, truth) = (&*half, truth.unwrap_or(&MISSING));
        let widths = &mut *other;
        sums.counts = vectorized!(s, {
            let mut counts = [splat(s, 0.0); 5];
            for row in 0..BLOCK_ROWS {
                let bounds = interval(
                    value[row].load(s),
                    half[row].load(s),
                    given_lower[row].load(s),
                    given_upper[row].load(s),
                );
                (lower[row], upper[row]) = (bounds[0].into(), bounds[1].into());
                widths[row] = (bounds[1] - bounds[0]).into();
            }
            let weight = inlined!(|row: usize| weights
                .map_or(Row::splat(1.0), |weights| weights[row])
                .load(s));
            for row in 0..BLOCK_ROWS {
                let (lower, upper, truth) =
                    (lower[row].load(s), upper[row].load(s), truth[row].load(s));
                counts[0] += masked(known(lower) & known(truth), weight(row));
                counts[1] += masked(upper.simd_lt(truth), weight(row));
                counts[2] += masked(lower.simd_gt(truth), weight(row));
            }
            for row in 0..BLOCK_ROWS {
                let (size, half, pvalue) =
                    (value[row].load(s).abs(), half[row].load(s), pvalue[row].load(s));
                // An estimate of exactly 0 ± 0 is no evidence against 0.
                let implied = !known(pvalue) & size.simd_ge(half) & size.simd_gt(0.0);
                counts[3] += masked(known(pvalue) | known(size + half), weight(row));
                counts[4] += masked(pvalue.simd_le(critical.alpha) | implied, weight(row));
            }
            [
                total(counts[0]),
                total(counts[1]),
                total(counts[2]),
                total(counts[3]),
                total(counts[4]),
            ]
        });
        sums.width = Moments::of(s, other, other, weights);
        sums
    }
}
