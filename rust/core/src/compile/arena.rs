//! Hands out runs of rows, reusing the lowest that are free so that the working set stays small.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Arena {
    /// Start to length. No two runs touch.
    free: BTreeMap<usize, usize>,
    pub rows: usize,
}

impl Arena {
    pub fn take(&mut self, len: usize) -> usize {
        // Looking further would make long unrolled loops quadratic.
        const SEARCHED: usize = 64;
        let fits = self.free.iter().take(SEARCHED).find(|(_, room)| **room >= len);
        let at_end =
            || self.free.last_key_value().filter(|(start, room)| **start + **room == self.rows);
        let (start, room) =
            fits.or_else(at_end).map_or((self.rows, 0), |(start, room)| (*start, *room));
        self.free.remove(&start);
        if room > len {
            self.free.insert(start + len, room - len);
        }
        self.rows = self.rows.max(start + len);
        start
    }

    pub fn give_back(&mut self, mut start: usize, mut len: usize) {
        len += self.free.remove(&(start + len)).unwrap_or(0);
        if let Some((&before, &room)) = self.free.range(..start).next_back()
            && before + room == start
        {
            (start, len) = (before, len + room);
        }
        self.free.insert(start, len);
    }
}
