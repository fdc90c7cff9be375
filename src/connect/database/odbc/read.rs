//! Fetches a result in blocks.

use std::num::NonZeroUsize;

use bumpalo::Bump;
use odbc_api::buffers::TextRowSet;
use odbc_api::{Cursor, DataType, Error};

use super::{BLOCK_BYTES, kind};
use crate::connect::database::values::from_hex;
use crate::connect::database::{Receiver, failed};
use crate::diagnostic::Result;
use crate::sql::Kind;
use crate::value::Value;

/// A result with a wider column is fetched a row at a time.
const WIDEST: usize = 32 << 10;

fn is_binary(ty: &DataType) -> bool {
    matches!(ty, DataType::Binary { .. } | DataType::Varbinary { .. } | DataType::LongVarbinary { .. })
}

#[inline]
pub fn value<'c>(cell: Option<&'c [u8]>, ty: &DataType, arena: &'c Bump) -> Result<Value<'c>> {
    match cell {
        None => Ok(Value::Null),
        Some(hex) if is_binary(ty) => Ok(Value::Binary(arena.alloc_slice_copy(&from_hex(hex).unwrap_or(hex.into())))),
        Some(text) => std::str::from_utf8(text).map(Value::String).map_err(|_| {
            failed("the driver gives text that is not UTF-8")
                .remedy("set the driver's character set, as NLS_LANG=.AL32UTF8 does for Oracle")
        }),
    }
}

pub fn fetch(mut cursor: impl Cursor, receiver: &mut dyn Receiver) -> Result<()> {
    let mut describe = || -> std::result::Result<(Vec<String>, Vec<DataType>), Error> {
        let columns = 1..=cursor.num_result_cols()? as u16;
        columns.map(|column| Ok((cursor.col_name(column)?, cursor.col_data_type(column)?))).collect()
    };
    let (names, types) = describe().map_err(failed)?;
    receiver.columns(names)?;
    let width = |ty: &DataType| match kind(*ty) {
        Kind::Text if format!("{ty:?}").contains("Long") => None,
        Kind::Text => ty.utf8_len().map(NonZeroUsize::get).filter(|&bytes| bytes <= WIDEST),
        Kind::Integer | Kind::Date => Some(47),
        _ if is_binary(ty) => None,
        _ => Some(160),
    };
    if let Some(widths) = types.iter().map(width).collect::<Option<Vec<_>>>() {
        let rows = (BLOCK_BYTES / widths.iter().sum::<usize>().max(1)).clamp(1, 2048);
        let mut blocks =
            cursor.bind_buffer(TextRowSet::from_max_str_lens(rows, widths).map_err(failed)?).map_err(failed)?;
        while let Some(block) = blocks.fetch_with_truncation_check(true).map_err(failed)? {
            let (arena, mut values) = (Bump::new(), Vec::with_capacity(types.len()));
            for row in 0..block.num_rows() {
                values.clear();
                for (column, ty) in types.iter().enumerate() {
                    values.push(value(block.at(column, row), ty, &arena)?);
                }
                receiver.row(&values)?;
            }
        }
        return Ok(());
    }
    let mut cells = vec![(false, Vec::new()); types.len()];
    while let Some(mut row) = cursor.next_row().map_err(failed)? {
        for (column, (present, text)) in (1..).zip(&mut cells) {
            *present = row.get_text(column, text).map_err(failed)?;
        }
        let arena = Bump::new();
        let values = cells.iter().zip(&types).map(|((present, text), ty)| value(present.then_some(text), ty, &arena));
        receiver.row(&values.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(())
}
