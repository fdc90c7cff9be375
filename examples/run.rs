use offcenter::{Diagnostic, Job, Root};

fn main() -> Result<(), Diagnostic> {
    let root = Root::open("samples/split-by-group")?;
    let outcome = root.run(Job::Default, &[])?;
    for session in outcome.sessions {
        for target in &session.targets {
            println!("{}: {} rows in {} files", target.instance, target.rows, target.files.len());
        }
        session.failure.map_or(Ok(()), Err)?;
    }
    Ok(())
}
