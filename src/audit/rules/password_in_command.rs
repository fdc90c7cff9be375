use super::{Check, Rule, Severity};
use crate::settings::secrets::{MASK, mask};

pub const RULE: Rule = Rule {
    code: "password-in-command",
    severity: Severity::High,
    title: "A password is written in a command",
    doc: "Everyone who can read the repository, an export, a session's log or the list of processes can read it. A \
        password that comes from a parameter or the environment is not reported.",
    remedy: "Change the password, and take it from an environment variable or a wallet.",
    check: Check::Command(check),
};

fn check(line: &str) -> Option<String> {
    let masked = mask(line);
    let (mut kept, mut is_literal) = (masked.split(MASK), false);
    let mut rest = line.strip_prefix(kept.next()?)?;
    for after in kept {
        let end = if after.is_empty() { rest.len() } else { rest.find(after)? };
        let hidden = rest[..end].trim_matches(['"', '\'']);
        is_literal |= !hidden.is_empty() && !hidden.starts_with(['$', '%', '`', '*']);
        rest = &rest[end + after.len()..];
    }
    is_literal.then_some(masked)
}
