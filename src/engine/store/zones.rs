//! An index over the pages of a cache that serves every comparison operator.

use std::cmp::Ordering;

use crate::plan::Operator;
use crate::value::short;

const FAN_OUT: usize = 4;

/// What one part of a cached key must be, against the probe's.
pub struct Condition<'k> {
    /// Whether a lesser, an equal and a greater one pass.
    passes: [bool; 3],
    head: u128,
    probe: &'k [u8],
}

impl<'k> Condition<'k> {
    #[inline(always)]
    pub fn new(operator: Operator, probe: &'k [u8]) -> Self {
        let passes = match operator {
            Operator::Equal => [false, true, false],
            Operator::NotEqual => [true, false, true],
            Operator::Less => [true, false, false],
            Operator::LessOrEqual => [true, true, false],
            Operator::Greater => [false, false, true],
            Operator::GreaterOrEqual => [false, true, true],
        };
        Self { passes, head: short::head(probe), probe }
    }

    #[inline(always)]
    pub fn order(&self, cached: &[u8]) -> Ordering {
        self.order_of(short::head(cached), cached)
    }

    /// No key is a prefix of another, so a short one is equal if its head is.
    #[inline(always)]
    fn order_of(&self, head: u128, cached: &[u8]) -> Ordering {
        if self.probe.len() > 16 && head == self.head { cached.cmp(self.probe) } else { head.cmp(&self.head) }
    }

    #[inline(always)]
    pub fn holds(&self, cached: &[u8]) -> bool {
        self.passes[(self.order(cached) as isize + 1) as usize]
    }

    #[inline(always)]
    fn may_hold(&self, [least, greatest]: &[Bound; 2]) -> bool {
        let [least, greatest] = [least, greatest].map(|bound| self.order_of(bound.head, &bound.long));
        let [less, equal, greater] = self.passes;
        less & least.is_lt() | equal & least.is_le() & greatest.is_ge() | greater & greatest.is_gt()
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Bound {
    head: u128,
    /// All of it, if its head is not.
    long: Box<[u8]>,
}

/// The least and greatest value of each part of the key, over a page or over several zones.
#[derive(Clone, Default)]
pub struct Zone(Vec<[Bound; 2]>);

impl Zone {
    pub fn include<'k>(&mut self, parts: impl Iterator<Item = &'k [u8]>) {
        let bound =
            |part: &[u8]| Bound { head: short::head(part), long: if part.len() > 16 { part } else { &[] }.into() };
        self.widen(parts.map(bound));
    }

    fn widen(&mut self, bounds: impl Iterator<Item = Bound>) {
        for (number, bound) in bounds.enumerate() {
            match self.0.get_mut(number) {
                None => {
                    self.0.reserve_exact(1);
                    self.0.push([bound.clone(), bound]);
                }
                Some([least, _]) if bound < *least => *least = bound,
                Some([_, greatest]) if bound > *greatest => *greatest = bound,
                Some(_) => {}
            }
        }
    }

    #[inline(always)]
    fn may_match(&self, conditions: &[Condition<'_>]) -> bool {
        self.0.iter().zip(conditions).fold(true, |all, (bounds, condition)| all & condition.may_hold(bounds))
    }
}

/// A tree of zones, by level. The first level has one for each page.
pub struct Zones(Vec<Vec<Zone>>);

impl Zones {
    pub fn new(pages: Vec<Zone>) -> Self {
        let mut levels = vec![pages];
        while let Some(level) = levels.last().filter(|level| level.len() > FAN_OUT) {
            let cover = |zones: &[Zone]| {
                let mut cover = Zone::default();
                for zone in zones {
                    (0..2).for_each(|end| cover.widen(zone.0.iter().map(|bounds| bounds[end].clone())));
                }
                cover
            };
            levels.push(level.chunks(FAN_OUT).map(cover).collect());
        }
        Self(levels)
    }

    /// The first page from `from` on that may hold a match.
    pub fn next_page(&self, conditions: &[Condition<'_>], from: usize) -> Option<usize> {
        self.descend(self.0.len() - 1, 0, conditions, from)
    }

    fn descend(&self, level: usize, first: usize, conditions: &[Condition<'_>], from: usize) -> Option<usize> {
        let zones = &self.0[level];
        let start = first.max(from >> (FAN_OUT.ilog2() as usize * level));
        let mut candidates = (start..zones.len().min(first + FAN_OUT)).filter(|&at| zones[at].may_match(conditions));
        match level {
            0 => candidates.next(),
            _ => candidates.find_map(|at| self.descend(level - 1, at * FAN_OUT, conditions, from)),
        }
    }
}
