//! A file's place, fields and layout, as the classes of `runtime/spark/files.py`.

use crate::connect::{CodePage, flat_file};
use crate::plan::{self, Field, Storage, Structure};
use crate::settings::{FileFormat, Header, Layout, Service};
use crate::translate::code::{Code, call, flag, list, string, strings};
use crate::translate::lower::FileOutput;
use crate::value::{PortType, Type};

pub fn path(path: &std::path::Path) -> Code {
    string(&plan::marked(&path.to_string_lossy(), |name| format!("{{{name}:name}}")))
}

pub fn field(name: &str, ty: PortType, field: &Field, format: &FileFormat, place: usize) -> Code {
    let signed = |signed| if signed { "signed " } else { "" };
    let kind = match (field.storage, ty.datatype) {
        _ if field.is_file_name => "file".into(),
        (Storage::Zoned { signed: true, leading_sign: true }, _) => "leading zoned".into(),
        (Storage::Zoned { signed: it, .. }, _) => format!("{}zoned", signed(it)),
        (Storage::Packed { signed: it }, _) => format!("{}packed", signed(it)),
        (Storage::Binary { signed: it }, _) => format!("{}binary", signed(it)),
        (_, Type::String) => "text".into(),
        (_, Type::Date) => "date".into(),
        _ => "number".to_owned(),
    };
    let (at, width) = if format.layout == Layout::Fixed { (field.offset, field.width) } else { (place, 0) };
    let scale = if field.storage == Storage::Text { 0 } else { ty.scale as usize };
    let numbers =
        [("at", at), ("width", width), ("scale", scale)].into_iter().filter_map(|(name, n)| Code::from(n).named(name));
    call("Field", [string(name)].into_iter().chain((kind != "text").then(|| string(&kind))).chain(numbers))
}

/// `as_needed` is `None` for a source, and says of a target whether it quotes as RFC 4180 does.
pub fn layout(
    service: &Service,
    format: &FileFormat,
    fields: &[Field],
    structure: &Structure,
    as_needed: Option<bool>,
) -> Code {
    let is_mainframe = *structure == Structure::Mainframe;
    let (code_page, line_end) =
        (CodePage::named(&format.code_page).expect("checked"), flat_file::line_end(format, service));
    let character = |name: &str, it: Option<char>| it.and_then(|it| string(&it.to_string()).named(name));
    let stored = || fields.iter().filter(|it| !it.is_file_name);
    let has_lines = as_needed.is_some() || !stored().any(|it| it.storage.is_binary());
    let common = [
        (code_page.standard_name() != "UTF-8").then(|| string(code_page.standard_name()).after("encoding=")),
        Code::from(format.skip_rows).named("skip_rows").filter(|_| as_needed.is_none()),
        (line_end != "\n" || !has_lines).then(|| string(if has_lines { &line_end } else { "" }).after("line_end=")),
        flag("nul_ends_text", as_needed.is_none() && (format.truncate_string_null || is_mainframe)),
    ];
    if format.layout == Layout::Fixed {
        let own = [
            Code::from(stored().map(|it| it.offset + it.width).max().unwrap_or(0)).named("width"),
            (format.pad_bytes != 1).then(|| format!("bytes_between={}", format.pad_bytes).into()),
            flag("line_sequential", format.line_sequential),
            character("null", flat_file::null_character(format, &code_page)),
            flag("repeats_null", format.repeat_null_character),
            flag("strips_blanks", format.strip_trailing_blanks),
            flag("is_mainframe", is_mainframe),
        ];
        return call("Fixed", own.into_iter().chain(common).flatten());
    }
    let all = as_needed.map_or_else(|| flat_file::source_delimiters(format, &code_page), |_| format.delimiters.clone());
    let delimiters = if format.delimiters_as_and { vec![all] } else { all.chars().map(String::from).collect() };
    let own = [
        (delimiters != [","]).then(|| strings(delimiters).after("delimiters=")),
        flag("several_as_one", format.consecutive_delimiters_as_one && as_needed.is_none()),
        character("quote", format.quote),
        character("escape", if as_needed == Some(true) { Some('"') } else { format.escape }),
        flag("keeps_escape", format.keep_escape && format.escape.is_some()),
        flag("has_one_column", as_needed.is_none() && stored().count() == 1),
        flag("quotes_as_needed", as_needed == Some(true)),
    ];
    call("Delimited", own.into_iter().chain(common).flatten())
}

pub fn write_file(service: &Service, step: Code, file: &FileOutput) -> Code {
    let (target, fields): (_, Vec<Field>) = (&file.target, file.columns.iter().map(|it| it.field.clone()).collect());
    let options = [
        string(&file.header).named("header").filter(|_| target.header == Header::Names),
        flag("appends", target.append),
        string(file.order.as_deref().unwrap_or_default()).named("order"),
        flag("is_named", file.is_named),
    ];
    let columns = list(file.columns.iter().map(|it| field(&it.name, it.ty, &it.field, &target.format, 0)));
    let described = call("Target", [path(&file.path), columns].into_iter().chain(options.into_iter().flatten()));
    call(
        "session.write_file",
        [
            step,
            string(&file.instance),
            described,
            layout(service, &target.format, &fields, &target.structure, Some(target.table_as_csv)),
        ],
    )
}
