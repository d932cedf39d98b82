//! DigitalOcean's own SDK, unchanged, and the TUI, on our host over TLS.

use std::path::Path;

use crossdex_testkit::{Postgres, Process, Terminal, assert_has, programs, refusal};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

use crate::rig::{Rig, TOKEN, footer, versions};

const TRUSTING: [(&str, &str); 3] = [
    ("SSL_CERT_FILE", "ca.pem"),
    ("REQUESTS_CA_BUNDLE", "ca.pem"),
    ("NO_PROXY", "127.0.0.1"),
];

fn write_certificates(rig: &Rig) {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "Test authority");
    (authority.is_ca, authority.key_usages) = (
        IsCa::Ca(BasicConstraints::Unconstrained),
        vec![KeyUsagePurpose::KeyCertSign],
    );
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (mut server, key) = (
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(),
        KeyPair::generate().unwrap(),
    );
    server.use_authority_key_identifier_extension = true;
    rig.scratch.write(
        "project/cert.pem",
        server.signed_by(&key, &authority).unwrap().pem(),
    );
    rig.scratch.write("project/key.pem", key.serialize_pem());
    rig.scratch.write("project/ca.pem", authority.pem());
}

fn run_script(rig: &Rig, python: &Path, name: &str) {
    let script = format!(
        "{}/tests/sessions/sdk/{name}.py",
        env!("CARGO_MANIFEST_DIR")
    );
    let url = format!("https://127.0.0.1:{}", rig.port);
    Process::run(
        rig.scratch
            .command(python)
            .args(["-B", &script, &url, TOKEN])
            .envs(TRUSTING),
    )
    .succeeded();
}

/// Runs a script on SQLite and on PostgreSQL. `after` looks at what the script cannot see.
fn on_both_stores(script: &str, after: impl Fn(&Rig)) {
    let (Some(codex), Some(python), Some(postgres), Some(_)) = (
        versions().into_iter().next(),
        programs::python(),
        Postgres::new(),
        programs::system("bwrap"),
    ) else {
        return;
    };
    for store in [None, Some(postgres.url())] {
        println!("on {store:?}");
        let mut rig = Rig::new(&codex);
        write_certificates(&rig);
        let mut serve = rig.serve_command();
        serve.args(["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
        rig.start_with(serve.envs(store.map(|url| ("CROSSDEX_STORE", url))));
        run_script(&rig, &python, script);
        after(&rig);
    }
}

#[test]
#[ignore = "needs real programs"]
fn sdk_drives_triggers() {
    on_both_stores("triggers", |_| {});
}

#[test]
#[ignore = "needs real programs"]
fn sdk_drives_checkpoints_rollbacks_and_forks() {
    on_both_stores("checkpoints", |rig| {
        let after_the_return = rig.model.last_request().to_string();
        assert!(after_the_return.contains("banana") && !after_the_return.contains("damson"));
    });
}

#[test]
#[ignore = "needs real programs"]
fn sdk_drives_saved_configs() {
    on_both_stores("configs", |_| {});
}

#[test]
#[ignore = "needs real programs"]
fn sdk_gets_what_a_manifest_names_or_a_refusal() {
    on_both_stores("manifests", |rig| {
        let request = rig.model.last_request().to_string();
        assert_has(
            &request,
            &[
                "baking/SKILL.md",
                "Tool to read notes",
                "a note from the server",
            ],
        );
        assert!(!request.contains("Tool to burn") && !request.contains("key-of-the-notes"));
    });
}

#[test]
#[ignore = "needs real programs"]
fn sdk_reaches_a_port_in_a_seal_and_streams_commands() {
    on_both_stores("ports", |_| {});
}

#[test]
#[ignore = "needs real programs"]
fn sdk_and_tui_work_over_tls() {
    let (Some(codex), Some(python)) = (versions().into_iter().next(), programs::python()) else {
        return;
    };
    let mut rig = Rig::new(&codex);
    write_certificates(&rig);
    assert_has(
        &refusal(
            rig.serve_command()
                .args(["--tls-cert", "ca.pem", "--tls-key", "key.pem"]),
        ),
        &["does not fit"],
    );
    rig.start_with(
        rig.serve_command()
            .args(["--tls-cert", "cert.pem", "--tls-key", "key.pem"]),
    );
    let url = format!("https://127.0.0.1:{}", rig.port);
    run_script(&rig, &python, "life");

    rig.turn(&rig.session("work"), "apple");
    assert_has(
        &refusal(&mut rig.crossdex(&["sessions", "--url", &url])),
        &["certificate"],
    );
    assert_has(
        &Process::run(rig.crossdex(&["sessions", "--url", &url]).envs(TRUSTING))
            .succeeded()
            .stdout,
        &["work"],
    );
    let mut tui = rig.scratch.command(&codex.path);
    tui.args([
        "resume",
        "work",
        "--remote",
        &url.replace("https", "wss"),
        "--remote-auth-token-env",
        "TOKEN",
    ]);
    let terminal = Terminal::spawn(
        tui.envs(TRUSTING)
            .env("TOKEN", TOKEN)
            .env("HOME", rig.scratch.path("laptop")),
    );
    terminal.see("remembers apple.");
    terminal.see(&footer(&rig.scratch.path("project")));
}
