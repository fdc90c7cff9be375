//! How long a call's string, or how large its number, can be.

use super::sql::{Size, Sql};
use crate::expr::Call;
use crate::value::Type;

/// `arguments` ends with the call's constants. The size is the result's before any check that it fits its type.
pub fn of_call(call: &Call, arguments: &[Sql]) -> Size {
    let size = |at: usize| arguments.get(at).map_or(Size::default(), |it| it.size);
    let constant = |at: usize| arguments.get(at).and_then(|it| it.text.parse::<u32>().ok());
    let both = |a: Option<u32>, b: Option<u32>, join: fn(u32, u32) -> u32| Some(join(a?, b?));
    let (first, from) = (size(0), arguments.first().map_or(Type::Null, |it| it.ty));
    let length = |digits| Size { digits, scale: Some(0) };
    let reads_exponent = from == Type::String && (call.name == "TO_FLOAT" || constant(1) == Some(1));
    match call.name {
        "SUBSTR" => length(both(first.digits, constant(2), u32::min).or(first.digits).or(constant(2))),
        "LPAD" | "RPAD" | "cut" => length(constant(1)),
        "LTRIM" | "RTRIM" | "UPPER" | "LOWER" | "INITCAP" | "REVERSE" | "ABS" | "null as zero" => first,
        "REPLACECHR" => size(1),
        "REPLACESTR" if size(arguments.len() - 1).within(1) => size(1),
        "CHR" | "SIGN" | "DATE_COMPARE" => Size::whole(1),
        "LENGTH" | "INSTR" => Size::whole(first.digits.map_or(9, |digits| digits.max(1).ilog10() + 1)),
        "GET_DATE_PART" => Size::whole(if arguments[2].text.ends_with("second'") { 9 } else { 4 }),
        "MD5" => Size::whole(32),
        "SHA256" => Size::whole(64),
        "-" if arguments.len() == 1 => first,
        "+" | "-" => Size { digits: first.max(size(1)).digits.map(|digits| digits + 1), ..first.max(size(1)) },
        "*" => Size {
            digits: both(first.digits, size(1).digits, u32::saturating_add),
            scale: both(first.scale, size(1).scale, u32::saturating_add),
        },
        "/" => Size { digits: first.digits.filter(|_| constant(1).is_some_and(|by| by > 0)), scale: None },
        "%" | "MOD" => Size { digits: size(1).digits, ..first.max(size(1)) },
        "GREATEST" | "LEAST" => arguments.iter().map(|it| it.size).fold(first, Size::max),
        "to double" | "TO_FLOAT" if reads_exponent => Size::default(),
        "to double" | "TO_FLOAT" | "TO_DECIMAL" if from == Type::String => {
            Size { digits: first.digits, scale: constant(1).filter(|&scale| scale == 0 && call.name == "TO_DECIMAL") }
        }
        "to double" | "TO_FLOAT" | "TO_DECIMAL" => Size { scale: first.scale.filter(|&scale| scale == 0), ..first },
        "to integer" | "to count" | "TO_INTEGER" | "TO_BIGINT" => length(first.digits),
        "ROUND" | "TRUNC" | "FLOOR" | "CEIL" if from.is_number() => {
            let is_whole = arguments.len() == 1 || constant(1) == Some(0) || first.scale == Some(0);
            Size {
                digits: first.digits.map(|digits| digits + u32::from(call.name != "TRUNC")),
                scale: is_whole.then_some(0),
            }
        }
        "to string" if first.scale == Some(0) && first.within(15) && from.is_number() => {
            length(first.digits.map(|digits| digits + 2))
        }
        "to string" if from == Type::Double || from.is_integer() => Size::whole(34),
        _ => Size::default(),
    }
}

/// What an integer type bounds a size to.
pub fn of_type(ty: Type, size: Size) -> Size {
    let most = ty.range().end().ilog10() + 1;
    if ty.is_integer() { Size::whole(size.digits.map_or(most, |digits| digits.min(most))) } else { size }
}
