fn main() -> std::process::ExitCode {
    convbench::main()
}
