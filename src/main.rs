#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Windows gives the first thread an eighth of the stack that the limits on nesting count on.
    let thread = std::thread::Builder::new().name("main".into()).stack_size(8 << 20).spawn(offcenter::cli::main);
    thread.expect("a thread").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
