//! Keeps passwords out of all that offcenter prints or writes about a job.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock, RwLock};

use aho_corasick::AhoCorasick;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};

use crate::diagnostic::{Diagnostic, Result};

pub const MASK: &str = "****";

/// A shorter value is hidden only where its place gives it away, or every message would be riddled.
const SHORTEST: usize = 4;

/// Longest first, so that one secret inside another leaves nothing over.
static KNOWN: RwLock<BTreeSet<(Reverse<usize>, String)>> = RwLock::new(BTreeSet::new());

const SECRET_SIGNS: &str = "pass,pw,psw,secret,token,senha,credential,key";
const SECRET_WORD: &str = "password|passwd|passphrase|pwd|secret|token|senha|credential|api[_-]?key|access[_-]?key|\
    private[_-]?key|(?:\\b|_)(?:pass|pw|psw|pswd)(?:\\b|_)|(?-i:[a-z]Pass\\b|PASS\\b)";

/// Compiling a pattern takes longer than a small session does, so each comes after signs: a text must hold one from
/// each list between semicolons.
/// Each pattern has the secret as its last group. `WORD` is one word of a shell, and `LINE` the rest of one command.
/// `STDIN` is a command that reads a password from its input.
#[rustfmt::skip]
const PLACES: [(&str, &str); 24] = [
    // In capitals these two are abbreviations as often as programs, so a service or an option must follow.
    ("exp ,imp ;/", r#"\b(?:exp|imp) +[\w$#]+/("[^"]*"|[^\s@/"']+)(?:@| +\w+=)"#),
    ("://;@", r"[a-z][a-z0-9+.-]*://[^\s/:@]*:([^\s]+)@"),
    ("pwd,password;=", r"(?:^|[;:])\s*(?:pwd|password)\s*=\s*(\{(?:[^}]|\}\})*\}|[^;\n]+;)"),
    ("SECRET;$;=", r#"(?m)^\s*[\w.]*\$[\w$]*(?:SECRET)\w*=([^\r\n]+)"#),
    ("SECRET;=", r#"(?:SECRET)\w*["']?\s*=\s*(WORD)"#),
    ("SECRET;\";:", r#"(?:SECRET)\w*"\s*:\s*("(?:[^"\\]|\\.)*")"#),
    ("SECRET,/pd,-pd;-,/", r"(?:^|\s)(?:--?|/)(?:[\w-]*(?:password|passwd|passphrase|pwd|secret|token|api-?key)|pass|pw|pd)(?::|[ \t]+)(WORD)"),
    ("sqlplus,sqlldr,sqlcl,exp,imp,rman,conn,userid,jdbc;/", r#"(?:\b(?:sqlplus|sqlldr|sqlcl|expdp|impdp|(?-i:exp|imp)|(?:exp|imp)\.exe|rman|connect|conn)\b(?:LINE)[ ="']|userid=|jdbc:oracle:\w+:)[\w$#]+/("[^"]*"|[^\s@/"']+)(?:[@\s"']|$)"#),
    ("mysql,mariadb,sshpass,7z,rar; -p, -hp", r"\b(?:mysql\w*|mariadb\w*|sshpass|7z[ar]?|rar|unrar)\b(?:LINE) (?-i:-h?p)([^\s-]\S*)"),
    ("sqlcmd,isql,osql,bcp; -p", r"\b(?:sqlcmd|isql|osql|bcp)\b(?:LINE) (?-i:-P) *(WORD)"),
    ("zip; -", r"\b(?:zip|unzip)\b(?:LINE) (?-i:-[a-z0-9]*P) *(WORD)"),
    ("net ;use", r#"\bnet +use\b(?:LINE)(?:"\\\\[^"\n]*"| \\\\[^\s;&|]+)(?: +/[^\s;&|]+)* +("[^"\n]*"|[^\s/*;&|<>"][^\s;&|]*)"#),
    ("net ;user", r#"\bnet +user +[^\s;&|]+ +("[^"\n]*"|[^\s/*;&|<>"][^\s;&|]*)"#),
    ("echo,printf;|", r#"\b(?:echo|printf)(?: +-[ne]+| +["']?%s\S*)* +("[^"\n]*"|'[^'\n]*'|[^|;&\n]*[^|;&\s]) *\|(?:LINE)(?:STDIN)"#),
    ("<<<", r"(?:STDIN)(?:LINE)<<< *(WORD)"),
    ("openssl", r"\bopenssl\b(?:LINE) -k +(WORD)"),
    ("pass:", r#"\s-pass(?:in|out) +("pass:[^"\n]*"|'pass:[^'\n]*'|pass:[^\s;&|]+)"#),
    ("smb,rpcclient,winexe;%", r#"\b(?:smb\w+|rpcclient|winexe)\b(?:LINE) (?:-U|--user\w*)[ =]*["']?[^\s%]+%(WORD)"#),
    ("ldap; -w", r"\bldap\w+\b(?:LINE) (?-i:-w) *(WORD)"),
    ("storepass,keypass", r"\s-(?:src|dest|new)?(?:store|key)pass +(WORD)"),
    ("pmrep", r"\bpmrep\b(?:LINE) (?-i:-x) +(WORD)"),
    ("curl,lftp", r#"\b(?:curl|lftp)\b(?:LINE) (?:-u|--user)[ =]*["']?[^\s:,]+[:,]([^\s"']+)"#),
    ("identified,using,.logon", r#"(?:\bidentified\s+by|\buser\s+\S+\s+using|\.logon\s+[^\s,]+\s*,)\s*(WORD)"#),
    ("authorization,x-api-key", r#"\b(?:authorization:\s*(?:bearer\s+|basic\s+)?|x-api-key:\s*)([^\s"']+)"#),
];

fn pattern(text: &str) -> Regex {
    let word = r#""[^"\n]*"|'[^'\n]*'|[^\s;&|"'`]+"#;
    let stdin =
        r"--pass\w*-(?:fd[ =]0|stdin)|-pass\w* +stdin|\bpasswd +--stdin|\bsudo +(?-i:-S)|\bkinit\b|\bchpasswd\b";
    let text =
        text.replace("STDIN", stdin).replace("WORD", word).replace("LINE", r"[^;|\n]*?").replace("SECRET", SECRET_WORD);
    Regex::new(&format!("(?i){text}")).expect("a valid pattern")
}

/// Whether a parameter's, an option's or a variable's name says that its value is secret.
pub fn is_secret_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern("SECRET"));
    // Most names are ruled out without compiling the pattern.
    static PARTS: LazyLock<AhoCorasick> = LazyLock::new(|| any_of(SECRET_SIGNS.split(',')));
    PARTS.is_match(name) && NAME.is_match(name)
}

/// Makes [`mask`] hide this value wherever it appears.
pub fn remember(secret: &str) {
    let secret = secret.trim();
    if secret.len() >= SHORTEST {
        KNOWN.write().unwrap().insert((Reverse(secret.len()), secret.into()));
    }
}

/// For a process that reads one unrelated input after another.
pub(crate) fn forget() {
    KNOWN.write().unwrap().clear();
}

/// `text` with its passwords, and every remembered value, replaced by [`MASK`].
pub fn mask(text: &str) -> String {
    static PATTERNS: [OnceLock<Regex>; PLACES.len()] = [const { OnceLock::new() }; _];
    // `-p` is a password to most programs, but not to these.
    static DASH_P: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let others = r"\b(?:mkdir|rmdir|cp|scp|ssh|sftp|rsync|psql|pg_\w+|install|tar|ps|ls|unzip|sqlcmd)\b[^;&|\n]*$";
        [r"(?:^|[ \t])(?-i:-p)[ \t]+(WORD)", others].map(pattern)
    });
    let mut text = KNOWN.read().unwrap().iter().fold(text.to_owned(), |text, (_, secret)| text.replace(secret, MASK));
    if !may_hold_secret(&text) {
        return text;
    }
    let hide = |found: &Captures| {
        let (whole, secret) = (found.get_match(), found.get(1).expect("a group for the secret"));
        let end = secret.end() - usize::from(secret.as_str().ends_with(';')) - whole.start();
        format!("{}{MASK}{}", &whole.as_str()[..secret.start() - whole.start()], &whole.as_str()[end..])
    };
    let lower = text.to_ascii_lowercase();
    for ((signs, place), compiled) in PLACES.iter().zip(&PATTERNS) {
        if signs.split(';').all(|list| alternatives(list).any(|sign| lower.contains(sign))) {
            text = compiled.get_or_init(|| pattern(place)).replace_all(&text, hide).into_owned();
        }
    }
    if !text.contains("-p ") && !text.contains("-p\t") {
        return text;
    }
    let [flag, others] = &*DASH_P;
    let hide_unless_harmless = |found: &Captures| {
        let before = text[..found.get_match().start()].rsplit('\n').next().unwrap_or_default();
        if others.is_match(before) { found[0].to_owned() } else { hide(found) }
    };
    flag.replace_all(&text, hide_unless_harmless).into_owned()
}

fn alternatives(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').flat_map(|sign| if sign == "SECRET" { SECRET_SIGNS } else { sign }.split(','))
}

/// One quick look, which rules out most texts.
fn may_hold_secret(text: &str) -> bool {
    static FIRST_SIGNS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        any_of(PLACES.iter().flat_map(|(signs, _)| signs.split(';').take(1)).flat_map(alternatives).chain(["-p"]))
    });
    FIRST_SIGNS.is_match(text)
}

fn any_of<'s>(signs: impl Iterator<Item = &'s str>) -> AhoCorasick {
    AhoCorasick::builder().ascii_case_insensitive(true).prefilter(false).build(signs).expect("a short list")
}

/// Replaces each `${VAR}` with that variable of the environment, which is secret from then on.
/// Before the `@` of a URL, or after its `?`, a value is percent-encoded, so it may hold any character.
pub fn from_environment(text: &str) -> Result<String> {
    let credentials = text.find("://").zip(text.rfind('@')).map_or(0..0, |(start, end)| start..end);
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (name, after))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        let mut value = std::env::var(name).map_err(|_| {
            Diagnostic::new("undefined-variable", format!("the environment has no variable {name}"))
                .remedy(format!("export {name} before the run"))
        })?;
        remember(&value);
        let at = text.len() - rest.len() + before.len();
        if credentials.contains(&at) || text[..at].contains("://") && text[..at].contains('?') {
            value = utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string();
            remember(&value);
        }
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn passwords_are_hidden_and_the_rest_is_kept() {
        let secret = regex::Regex::new("«[^»]*»").unwrap();
        for marked in [
            "sqlplus -s etl/«t1ger»@ORCL @load.sql",
            "sqlplus etl/«t1ger» @/opt/load.sql",
            "sqlldr userid=etl/«t1ger»@ORCL control=a/b.ctl",
            "exp etl/«t1ger»; EXP ETL/«T1GER»@ORCL; IMP ETL/«T1GER» FILE=a.dmp",
            "EXP LNDNG/TKOFF",
            "pmcmd startworkflow -u me -p «t1ger» -f F -paramfile a.par wf",
            "pmcmd startworkflow -u me -p «'t1 ger'» -pv NAME wf",
            "mkdir -p out; tool -p «t1ger»",
            "mysql -u me -p«t1ger» db",
            "sqlcmd -U me -P «t1ger» -i a.sql",
            "tool --password=«t1ger» --password-file x",
            "tool --db-password «t1ger» go",
            "PGPASSWORD=«t1ger» psql -p 5432",
            "curl -u me:«t1ger» -H 'Authorization: Bearer «abc.def»' x",
            "postgres://me:«t1@g/er»@db:5432/x?sslmode=require",
            "postgres://db:5432/x?password=«t1ger»&user=me",
            "odbc:DSN=x;PWD=«{t1;ger}»;UID=me",
            "odbc:DSN=x;Password=«t1 ger»;UID=me",
            "$$DB_PASSWORD=«t1 ger»",
            "db2 connect to D user me using «t1ger»",
            "zip -P «t1ger» a.zip b; unzip -oP «t1ger» a.zip",
            r"net use Z: \\srv\x «t1ger» /user:bob",
            r#"net use Z: "\\srv\x y" /user:bob «t1ger»"#,
            "echo «t1ger» | gpg --batch --passphrase-fd 0 x",
            "printf '%s' «'t1|ger'» | docker login --password-stdin",
            "gpg --passphrase-fd 0 x <<< «t1ger»",
            "openssl enc -k «t1ger» -in x; openssl rsa -passin «pass:t1ger»",
            "smbclient //a/b -U bob%«t1ger» -c ls",
            "ldapsearch -D me -w «t1ger»; keytool -storepass «t1ger»",
            r"zip -r a.zip b; net use Z: \\srv\x /delete; echo hi | gpg -e; openssl enc -kfile k",
            "cp -p a/b c; ls -1 in/*.csv; passenger=3; bypass=1; sftp://me@host:22/in",
        ] {
            let hidden = secret.replace_all(marked, "****");
            assert_eq!(mask(&marked.replace(['«', '»'], "")), hidden);
        }
    }
}
