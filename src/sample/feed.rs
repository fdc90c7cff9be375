//! A dataset's rows on their way to its file or table, a few at a time.

use bumpalo::Bump;

use super::Sample;
use super::copies::Pick;
use crate::diagnostic::Result;
use crate::value::{Owned, Value};

pub struct Feed<'s> {
    sample: &'s Sample<'s>,
    dataset: usize,
    picks: Box<dyn Iterator<Item = Pick> + 's>,
}

impl Sample<'_> {
    /// The rows that a dataset has in the root.
    pub fn count(&self, dataset: usize) -> usize {
        match &self.copies {
            Some((copies, rows)) => copies.counts(dataset, *rows).iter().sum(),
            None => self.datasets.all[dataset].rows.len(),
        }
    }

    pub(super) fn feed(&self, dataset: usize) -> Feed<'_> {
        let picks = match &self.copies {
            Some((copies, rows)) => copies.picks(&self.datasets, dataset, *rows),
            None => Box::new((0..self.count(dataset)).map(|row| (row, 0))),
        };
        Feed { sample: self, dataset, picks }
    }
}

impl<'s> Feed<'s> {
    fn row<'a>(&self, (row, round): Pick, arena: &'a Bump) -> Vec<Value<'a>>
    where
        's: 'a,
    {
        let dataset = &self.sample.datasets.all[self.dataset];
        let Some((copies, _)) = &self.sample.copies else {
            return dataset.rows[row].1.iter().map(Owned::get).collect();
        };
        let ((serial, hand), columns) = (copies.origin(self.dataset, row), dataset.columns.iter().enumerate());
        columns.map(|(at, column)| copies.cell(serial, (hand, at), column.ty.datatype, round, arena)).collect()
    }

    /// Hands the next `count` rows to `take`, which is called at least once.
    pub fn pour(
        &mut self,
        mut count: usize,
        at_once: usize,
        mut take: impl FnMut(&[Vec<Value<'_>>]) -> Result<()>,
    ) -> Result<()> {
        let mut arena = Bump::new();
        loop {
            arena.reset();
            let picks: Vec<_> = self.picks.by_ref().take(count.min(at_once)).collect();
            take(&picks.into_iter().map(|pick| self.row(pick, &arena)).collect::<Vec<_>>())?;
            count = count.saturating_sub(at_once);
            if count == 0 {
                return Ok(());
            }
        }
    }
}
