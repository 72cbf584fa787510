//! TLS, proxies, and keeping secrets.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use crate::support::*;

/// With a self-signed certificate for `localhost`, which is saved as `ca.pem`.
fn tls_server(bench: &Bench, marked_as_authority: bool) -> Mock {
    let mut params = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
    if marked_as_authority {
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    }
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap();
    bench.write("ca.pem", certificate.pem());
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(key.serialize_der().into());
    #[allow(deprecated, reason = "it is the provider that the product is built with")]
    let provider = rustls::crypto::ring::default_provider().into();
    let config = Arc::new(
        rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key)
            .unwrap(),
    );
    let wrap = move |socket| -> Box<dyn Stream> {
        Box::new(rustls::StreamOwned::new(
            rustls::ServerConnection::new(config.clone()).unwrap(),
            socket,
        ))
    };
    Mock::listen(0, wrap, |request, wire| wire.answer(request))
}

#[test]
fn a_self_signed_certificate_needs_to_be_named_or_waived() {
    let bench = Bench::with_turns(&[3]);
    for marked_as_authority in [false, true] {
        let server = tls_server(&bench, marked_as_authority);
        let url = format!("https://localhost:{}", server.port);
        let refusal = bench.start(&url, "--ready-timeout 1h").wait().expect_code(1).stderr;
        ["self-signed", "--ca-file", "--insecure"]
            .into_iter()
            .for_each(|part| assert_has(&refusal, part));
        let wrong_name = bench
            .start(&url.replace("localhost", "127.0.0.1"), "--ca-file ca.pem")
            .wait()
            .expect_code(1);
        assert_has(&wrong_name.stderr, "not valid for name");

        for flags in ["--ca-file ca.pem", "--insecure"] {
            bench.replay(&url, flags);
            assert_eq!(bench.column("outcome"), ["ok"; 3]);
            assert_eq!(bench.summary()["client"]["clock"] == "kernel", cfg!(target_os = "linux"));
        }
        tls_server(&bench, marked_as_authority);
        bench.start(&url, "--ca-file ca.pem").wait().expect_code(1);
    }
}

/// Tunnels every connection to this port on loopback, and reports each request's head.
fn tunnelling_proxy(port: u16) -> (String, Receiver<String>) {
    let (listener, (heads_out, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let _ = heads_out
                .send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"));
            client.write_all(b"HTTP/1.1 200 Connection established\r\nvia: test\r\n\r\n").unwrap();
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    (address, heads)
}

#[test]
fn tls_goes_through_a_proxy_in_a_tunnel() {
    let bench = Bench::with_turns(&[2]);
    let server = tls_server(&bench, false);
    let (proxy, heads) = tunnelling_proxy(server.port);
    bench.replay(
        &format!("https://localhost:{}", server.port),
        &format!("--ca-file ca.pem --proxy http://me:pw@{proxy}"),
    );
    let head = heads.recv().unwrap();
    assert_has(&head, &format!("CONNECT localhost:{}", server.port));
    assert_has(&head, "Proxy-Authorization: Basic bWU6cHc=");
    assert!(!server.requests()[1].headers.contains_key("proxy-authorization"));
    assert_eq!(bench.summary()["client"]["clock"] == "kernel", cfg!(target_os = "linux"));
}

#[test]
fn a_proxy_variable_is_used_and_printed_but_never_for_loopback() {
    let (bench, proxy, local) = (Bench::with_turns(&[1]), Mock::healthy(), Mock::healthy());
    let with_variable = |url: &str| {
        let mut command = bench.command(&format!("-i in.json -m ./model -u {url}"));
        command.env("HTTP_PROXY", &proxy.url);
        Running::start(command).wait().expect_code(0).stderr
    };
    assert!(!with_variable(&local.url).contains("proxy"));
    assert_eq!((local.count(), proxy.all_requests().len()), (1, 0));
    // The mock answers in the server's place, so this name is never looked up.
    assert_has(&with_variable("server.invalid:8000"), &format!("Using the proxy {}", proxy.url));
    assert_eq!(proxy.requests()[0].path, "http://server.invalid:8000/v1/chat/completions");
}

#[test]
fn a_planted_key_appears_nowhere_even_when_the_server_echoes_it() {
    let echo =
        |request: &Request| format!("{} {:?} {}", request.path, request.headers, request.body);
    let server = Mock::handling_all(move |request, wire| match request.number {
        _ if request.method == "GET" => wire.reply("200 OK", json!({"version": echo(request)})),
        1 => wire.reply(
            &format!("500 Oops\r\nx-echo: {}", request.headers["x-team"]),
            "x".repeat(480) + &request.headers["x-team"],
        ),
        2 => wire.stream(event(json!({"error": {"message": echo(request)}}))),
        3 => wire.stream(format!("data: {}\n\n", echo(request))),
        4 => wire.stall(),
        _ => wire.stream(token(&echo(request)) + &ending(3)),
    });
    let bench = Bench::with_turns(&[1; 5]);
    let run = bench.start(
        &format!("'{}/v1?key=PLANTED%2Fquery'", server.url),
        "--api-key PLANTED-flag --header 'X-Team: PLANTED/header' --extra-args '{\"api_key\": \"PLANTED-body\"}' \
         --launch 'echo PLANTED-flag --hf-token PLANTED-launch; sleep 600' \
         --debug -v --print-content --verify-output --read-timeout 3 -o run/out.json --stats-json-output run/stats.json",
    );
    wait_until("the last request", || server.count() == 5);
    let arguments = |id: u32| {
        std::process::Command::new("ps")
            .args(["-ww", "-o", "args=", "-p", &id.to_string()])
            .output()
            .unwrap()
            .stdout
    };
    let mut seen: Vec<String> =
        run.children().into_iter().map(|id| String::from_utf8(arguments(id)).unwrap()).collect();
    assert!(seen.iter().any(|line| line.contains("worker")));

    let ended = run.wait().expect_code(3);
    assert_eq!(
        bench.column("outcome"),
        ["ok", "http_error", "stream_error", "bad_response", "timeout"]
    );
    assert_has(&echo(&server.requests()[0]), "PLANTED-flag");
    assert_has(&bench.read("run/server.log"), "*** --hf-token ***");
    seen.extend([ended.stdout, ended.stderr]);
    seen.extend(
        fs::read_dir(bench.path("run"))
            .unwrap()
            .map(|file| fs::read_to_string(file.unwrap().path()).unwrap()),
    );
    seen.iter().for_each(|text| assert!(!text.contains("PLANT"), "{text}"));
}

#[test]
fn a_password_in_the_url_is_sent_and_never_shown() {
    let server = Mock::handling_all(|request, wire| {
        wire.reply("401 No", format!("not {} or PLANTED@pw", request.headers["authorization"]))
    });
    let url = server.url.replace("//", "//me:PLANTED%40pw@");
    let log = Bench::with_turns(&[1]).start(&url, "").wait().expect_code(1).stderr;
    assert_eq!(server.all_requests()[0].headers["authorization"], "Basic bWU6UExBTlRFREBwdw==");
    assert_has(&log, "HTTP 401: not Basic *** or ***");
    assert!(!log.contains("PLANT"), "{log}");
}
