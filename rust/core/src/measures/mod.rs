//! Streaming, mergeable summaries of what the estimators returned.
//!
//! Each replication is a record of numbers, laid out by a [`Record`]. A [`Sheet`] holds the records
//! of one block of replications, from the engine or from anywhere else. Its sums are a leaf of a
//! binary tree on the block's index, so the total has the same bits in whatever order, and on
//! whatever machines, the blocks were run.

mod block;
mod moments;
mod order;
mod record;
mod sheet;
mod stretch;
mod sums;
mod tally;

pub use block::Scratch;
pub use moments::Moments;
pub use order::OrderStatistics;
pub use record::*;
pub use sheet::{BLOCK, Sheet};
pub use stretch::{Kept, Stretch, by_block};
pub use sums::{Failure, Forest, RowSums, Sums};
pub use tally::{HEAD, Part, Tally, Whole, order_statistics};
