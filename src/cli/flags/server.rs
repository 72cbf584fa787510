//! Where requests are sent.

use super::flag::Flag;
use crate::cli::values;
use crate::transport::parse_header;

pub(super) fn flags() -> Vec<Flag> {
    vec![
        Flag::value("url", "URL", values::text, |o| &mut o.spec.server.url)
            .short('u')
            .secret()
            .help("The server, with or without the scheme, /v1 or the endpoint's path"),
        Flag::list("replica-url", "URL", values::text, |o| &mut o.spec.server.replica_urls)
            .secret()
            .help("Spread the requests over several servers, in place of --url; once for each"),
        Flag::optional_choice("route", "ROUTE", |o| &mut o.spec.server.route)
            .help("How requests are spread over those servers [default: sticky]"),
        Flag::optional_choice("api", "API", |o| &mut o.spec.server.api)
            .help("The server's dialect [default: that of the endpoint in --url, or chat]"),
        Flag::optional("served-model-name", "NAME", values::text, |o| {
            &mut o.spec.server.served_model_name
        })
        .help("The model's name in the API [default: --model, or the server's only model]"),
        Flag::optional("context-length", "N", values::tokens, |o| &mut o.spec.server.context_length)
            .help("The most tokens of a prompt and its answer [default: what the server states]"),
        Flag::optional("api-key", "KEY", values::text, |o| &mut o.spec.server.api_key)
            .secret()
            .not_in_reports()
            .with(|arg| arg.allow_hyphen_values(true))
            .help("The server's key [default: $OPENAI_API_KEY]"),
        Flag::list("header", "HEADER", parse_header, |o| &mut o.spec.server.headers)
            .secret()
            .help("An extra header, as 'Name: value' or Name=value; repeatable"),
        Flag::optional("affinity-header", "NAME", values::text, |o| {
            &mut o.spec.server.affinity_header
        })
        .help("Send the conversation's id in this header, for a router"),
        Flag::path("ca-file", "FILE", |o| &mut o.spec.server.ca_file)
            .help("Trust the certificates in this PEM file too"),
        Flag::switch("insecure", |o| &mut o.spec.server.insecure).help("Accept any certificate"),
        Flag::optional("proxy", "URL", values::text, |o| &mut o.spec.server.proxy).secret().help(
            "An http:// proxy; '' for none [default: the proxy variables, except for this machine]",
        ),
        Flag::optional("launch", "COMMAND", values::text, |o| &mut o.spec.server.launch)
            .secret()
            .help("Start the server with this shell command, keep its log, and stop it afterwards"),
        Flag::optional("ready-timeout", "TIME", values::time, |o| &mut o.spec.server.ready_timeout)
            .help(
                "How long to wait for the server to come up, or back [default: 30s, or 10m with --launch]",
            ),
        Flag::switch_off("no-test-connection", |o| &mut o.spec.server.test_connection)
            .help("Send no probe request before the run"),
        Flag::value("connect-timeout", "TIME", values::positive_time, |o| {
            &mut o.spec.server.connect_timeout
        })
        .help("Time to open a connection"),
        Flag::optional("read-timeout", "TIME", values::positive_time, |o| {
            &mut o.spec.server.read_timeout
        })
        .help("Longest silence within a request [default: none]"),
        Flag::value("request-timeout-sec", "TIME", values::positive_time, |o| {
            &mut o.spec.server.request_timeout
        })
        .help("Time for a whole request; raised to 0.2 s for each requested token"),
        Flag::value("max-retries", "N", values::integer, |o| &mut o.spec.server.max_retries)
            .with(|arg| arg.env("MULTITURN_BENCH_MAX_RETRIES").hide_env(true))
            .help("Try a failed request again, with back-off; every attempt is a record"),
        Flag::optional("max-error-rate", "SHARE", values::share, |o| {
            &mut o.spec.server.max_error_rate
        })
        .help("Stop with exit code 1 when over this share of requests fails, such as 0.05 or 5%"),
        Flag::switch("debug", |o| &mut o.spec.display.debug)
            .help("Log every request and each event of its reply"),
    ]
}
