//! Who may use a listener.

use std::os::unix::fs::PermissionsExt;

use crossdex_testkit::{Fake, Scratch};

use crate::{Server, serve_command, task};

#[test]
fn token_variable_guards_the_gateway_routes_unless_no_auth() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(serve_command(&scratch, &fake).env("CROSSDEX_TOKEN", "open-sesame"));
    for (authorization, status) in [
        ("", 401),
        ("Bearer open", 401),
        ("Basic open-sesame", 401),
        ("bearer open-sesame", 200),
    ] {
        let headers = [("authorization", authorization)];
        assert_eq!(
            [
                server.get("/models", &headers).status(),
                server.post(&headers, &task()).status()
            ],
            [status; 2]
        );
    }
    assert_eq!(
        (server.get("/healthz", &[]).status(), fake.requests().len()),
        (200, 1)
    );
    drop(server);
    let open = Server::start(
        serve_command(&scratch, &fake)
            .arg("--no-auth")
            .env("CROSSDEX_TOKEN", "open-sesame"),
    );
    assert_eq!(
        [
            open.get("/models", &[]).status(),
            open.get("/models", &[("origin", "https://page.test")])
                .status()
        ],
        [200, 403]
    );
}

#[test]
fn off_loopback_the_stored_token_is_needed() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    assert!(
        Server::start(&mut serve_command(&scratch, &fake))
            .url
            .starts_with("http://127.0.0.1:")
    );
    let token = scratch.read("home/crossdex/token");
    assert_eq!(
        scratch
            .path("home/crossdex/token")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let server = Server::start(serve_command(&scratch, &fake).args(["--host", "0.0.0.0"]));
    assert_eq!(server.get("/models", &[]).status(), 401);
    assert_eq!(
        server
            .get(
                "/models",
                &[
                    ("authorization", &format!("Bearer {token}")),
                    ("host", "box.test")
                ]
            )
            .status(),
        200
    );
    assert!(!server.process.stdout().contains(&token));
}

#[test]
fn foreign_origin_or_host_is_forbidden() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(
        serve_command(&scratch, &fake).args(["--public-url", "https://gateway.test"]),
    );
    let token = format!("Bearer {}", scratch.read("home/crossdex/token"));
    for (headers, status) in [
        (vec![("origin", &*server.url)], 200),
        (vec![("host", "localhost:4444")], 200),
        (vec![("host", "[::1]:4444")], 200),
        (
            vec![("host", "gateway.test"), ("origin", "https://gateway.test")],
            401,
        ),
        (
            vec![
                ("host", "gateway.test"),
                ("origin", "https://gateway.test"),
                ("authorization", &token),
            ],
            200,
        ),
        (vec![("x-forwarded-for", "192.0.2.1")], 401),
        (vec![("origin", "http://127.0.0.1:1")], 403),
        (vec![("origin", "null")], 403),
        (vec![("origin", "http://gateway.test")], 403),
        (vec![("host", "localhost.page.test")], 403),
        (
            vec![("host", "page.test"), ("origin", "http://page.test")],
            403,
        ),
    ] {
        assert_eq!(
            server.get("/models", &headers).status(),
            status,
            "{headers:?}"
        );
    }
}

#[test]
fn no_auth_opens_the_public_name_too() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(serve_command(&scratch, &fake).args([
        "--public-url",
        "https://gateway.test",
        "--no-auth",
    ]));
    assert_eq!(
        server.get("/models", &[("host", "gateway.test")]).status(),
        200
    );
}
