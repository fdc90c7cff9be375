//! An export's names as names in SQL, Python, YAML and the file system.

use std::collections::HashSet;

/// What PostgreSQL, DuckDB, Spark or Python keeps for itself.
const RESERVED: &str = "all analyse analyze and anti any array as asc asof assert async asymmetric at authorization await between \
    binary both break by case cast check class collate collation column columns concurrently constraint continue create cross \
    current_catalog current_date current_role current_schema current_time current_timestamp current_user def default deferrable \
    del desc describe distinct do elif else end except false fetch filter finally for foreign freeze from full glob global grant \
    group having if ilike import in initially inner intersect interval into is isnull join lambda lateral leading left like limit \
    localtime localtimestamp minus natural nonlocal not notnull null offset on only or order outer over overlaps pass pivot \
    placing positional powercenter primary qualify raise references return returning right select semi session session_user show \
    similar some summarize symmetric system_user table tablesample then to trailing true try union unique unpack unpivot user \
    using variadic verbose when where while window with yield";

fn is_reserved(word: &str) -> bool {
    RESERVED.split_whitespace().any(|known| known == word)
}

/// Lower-case letters and digits of ASCII, with one `_` for each run of other characters.
pub fn word(name: &str) -> String {
    let parts: Vec<_> = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|part| !part.is_empty()).collect();
    parts.join("_").to_ascii_lowercase()
}

/// At most `length` characters of an ASCII name, of which the last tell it from others.
pub fn shortened(name: &str, length: usize) -> String {
    if name.len() <= length {
        name.into()
    } else {
        format!("{}_{:06x}", &name[..length - 7], crc32fast::hash(name.as_bytes()) >> 8)
    }
}

/// A name that needs no quotes anywhere.
pub fn plain(name: &str) -> String {
    match shortened(&word(name), 56) {
        name if is_reserved(&name) => name + "_",
        name if name.starts_with(|it: char| it.is_ascii_alphabetic()) => name,
        name => format!("x{name}"),
    }
}

/// `name`, or that with a number, which is then taken.
pub fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut names = std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}_{number}")));
    names.find(|name| taken.insert(name.clone())).expect("some number is free")
}

/// A table's or a column's own name, in the lower case that PostgreSQL folds it to.
pub fn exact(name: &str, quote: char) -> String {
    let name = name.to_lowercase();
    let is_plain = name.starts_with(|it: char| it.is_ascii_lowercase())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if is_plain && !is_reserved(&name) {
        name
    } else {
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }
}

/// A string as Python, Jinja, YAML and JSON all read it.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Text for one line of a comment, in any of these languages.
pub fn remark(text: &str) -> String {
    text.replace(|it: char| it.is_control() || "{}\"\\`".contains(it), " ")
}
