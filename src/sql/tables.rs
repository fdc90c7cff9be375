//! Finds the tables that SQL names. It goes by words, so it also reads what does not parse.

use super::text::{Piece, pieces};

/// Names, with their dots and without their quotes, and single other characters.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut open) = (Vec::<String>::new(), false);
    for (piece, text) in pieces(text) {
        let text = match piece {
            Piece::Code => text,
            Piece::Name => &text[1..text.len() - usize::from(text.len() > 1 && text.ends_with(['"', ']']))],
            Piece::Literal => "'",
            Piece::Comment => " ",
        };
        for character in text.chars() {
            let is_of_name = piece == Piece::Name || character.is_alphanumeric() || "_$#.@".contains(character);
            match words.last_mut() {
                Some(word) if open && is_of_name => word.push(character),
                _ => words.extend((is_of_name || !character.is_whitespace()).then(|| character.into())),
            }
            open = is_of_name;
        }
    }
    words
}

/// Each table without its schema, and whether the statement changes it.
pub fn named_tables(text: &str) -> Vec<(String, bool)> {
    #[derive(Default, Clone, Copy)]
    struct Level {
        /// FROM also stands in `EXTRACT(... FROM ...)`.
        is_query: bool,
        in_from: bool,
    }
    let words = words(text);
    let upper: Vec<String> = words.iter().map(|word| word.to_uppercase()).collect();
    let word = |at: usize| upper.get(at).map_or("", String::as_str);
    let (mut tables, mut outer, mut level) = (Vec::new(), Vec::new(), Level::default());
    // The next word is a table, and whether it is written.
    let mut expected = None;
    for (at, written_as) in words.iter().enumerate() {
        match (word(at), expected.take()) {
            ("(", table) => {
                let inner = Level { is_query: false, in_from: table == Some(false) };
                outer.push(std::mem::replace(&mut level, inner));
                expected = table;
            }
            (")", _) => level = outer.pop().unwrap_or_default(),
            ("SELECT" | "WITH", _) => level = Level { is_query: true, in_from: level.in_from && word(at + 1) == "(" },
            ("FROM" | "TABLE" | "INTO" | "ONLY", Some(written)) if word(at + 1) != "(" => expected = Some(written),
            ("FROM", None) if level.is_query && word(at.wrapping_sub(1)) != "DISTINCT" => {
                (level.in_from, expected) = (true, Some(false))
            }
            ("JOIN", _) => expected = Some(false),
            ("USING", _) if word(0) == "MERGE" => expected = Some(false),
            ("INSERT" | "UPDATE" | "DELETE" | "MERGE" | "TRUNCATE", _) if at == 0 => {
                (level.is_query, expected) = (true, Some(true))
            }
            (",", _) if level.in_from => expected = Some(false),
            ("WHERE" | "GROUP" | "ORDER" | "HAVING" | "CONNECT" | "START" | "SET" | "QUALIFY" | "FOR", _) => {
                level.in_from = false
            }
            // A schema that is a parameter with no value leaves only its dot.
            (name, Some(written))
                if name.trim_start_matches('.').starts_with(|it: char| it.is_alphabetic() || "_$#".contains(it)) =>
            {
                let name = written_as.split('@').next().and_then(|it| it.rsplit('.').next()).unwrap_or_default();
                tables.extend((written || word(at + 1) != "(").then(|| (name.to_owned(), written)));
            }
            _ => {}
        }
    }
    let subqueries = upper.windows(3).filter(|it| it[1] == "AS" && it[2] == "(").map(|it| it[0].as_str());
    let others: Vec<&str> = subqueries.chain(["DUAL", "SYSDUMMY1"]).collect();
    tables.retain(|(name, _)| !others.iter().any(|other| other.eq_ignore_ascii_case(name)));
    tables
}

#[test]
fn tables_are_told_from_other_names() {
    for (sql, expected) in [
        (
            "SELECT a, EXTRACT(YEAR FROM d) FROM s.A x, \"B b\", (SELECT 1, 2 FROM dual) y, C@far ORDER BY a, b",
            "A|B b|C",
        ),
        ("WITH w AS (SELECT * FROM [dbo].[A]) SELECT 'from X' FROM (w JOIN B ON f(1, k) = 2) -- from Y", "A|B"),
        ("DELETE FROM A WHERE k IN (SELECT k FROM B WITH (NOLOCK), C)", "A!|B|C"),
        ("INSERT INTO A (k, v) SELECT k, v FROM TABLE(f(1))", "A!"),
        ("MERGE INTO A USING B ON (1 = 1) WHEN MATCHED THEN UPDATE SET a = 1, b = 2", "A!|B"),
        ("SELECT .A.k FROM .A, ..B JOIN \"\".C ON 1 = 1", "A|B|C"),
        ("truncate table $$S.A", "A!"),
    ] {
        let found = named_tables(sql).into_iter().map(|(name, written)| name + if written { "!" } else { "" });
        assert_eq!(found.collect::<Vec<_>>().join("|"), expected, "{sql}");
    }
}
