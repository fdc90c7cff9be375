//! A DECODE of many constants, as one look in a table.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::lower::node;
use crate::expr::{Call, Column, Context, Expr, Kernel, Op, Outcome, RowError};
use crate::value::{Owned, Value, short};

/// With fewer, comparing each in turn is as quick.
const FEWEST: usize = 4;

/// Searches and their results. Its arguments are the value and the default.
struct DecodeTable(HashTable<(Owned, Owned)>);

/// `operands` are the value, the searches with their results, and the default.
pub fn decode(operands: Vec<Expr>) -> Expr {
    let constant = |expr: &Expr| if let Op::Literal(value) = &expr.op { Some(value.clone()) } else { None };
    // A default that is computed must not be for the rows that match.
    if let [value, arms @ .., default] = &operands[..]
        && arms.len() >= 2 * FEWEST
        && matches!(default.op, Op::Literal(_) | Op::Port(_))
        && let Some(constants) = arms.iter().map(constant).collect::<Option<Vec<_>>>()
    {
        let mut table = HashTable::<(Owned, Owned)>::with_capacity(constants.len());
        for [search, result] in constants.as_chunks().0 {
            let entry = table.entry(hash(&search.get()), |it| it.0.get() == search.get(), |it| hash(&it.0.get()));
            entry.or_insert((search.clone(), result.clone()));
        }
        let call = Call { constants: arms.to_vec(), ..Call::of("DECODE", Arc::new(DecodeTable(table))) };
        return node(Op::Call(call), vec![value.clone(), default.clone()]);
    }
    node(Op::Decode, operands)
}

#[inline(always)]
fn hash(value: &Value<'_>) -> u64 {
    let state = FixedState::default();
    match *value {
        Value::String(text) if text.len() <= 16 => state.hash_one(short::head(text.as_bytes())),
        Value::String(text) => state.hash_one(text),
        Value::Integer(n) => state.hash_one(n),
        Value::Double(n) => state.hash_one((n + 0.0).to_bits()),
        Value::Decimal(n) => state.hash_one(n),
        Value::Date(date) => state.hash_one(date),
        Value::Null | Value::Binary(_) => 0,
    }
}

impl DecodeTable {
    #[inline(always)]
    fn result<'a>(&'a self, value: &Value<'_>, default: &Value<'a>) -> Value<'a> {
        self.0.find(hash(value), |(search, _)| search.get() == *value).map_or(*default, |(_, result)| result.get())
    }
}

impl Kernel for DecodeTable {
    fn row<'a>(&'a self, arguments: &[Value<'a>], _: &Context<'a>) -> Outcome<'a> {
        Ok(self.result(&arguments[0], &arguments[1]))
    }

    fn column<'a>(
        &'a self,
        arguments: &[Column<'a>],
        rows: &[u32],
        out: &mut [Value<'a>],
        _: &Context<'a>,
        _: &mut Vec<(u32, Box<RowError>)>,
    ) {
        rows.iter().for_each(|&row| out[row as usize] = self.result(arguments[0].at(row), arguments[1].at(row)));
    }
}
