//! DigitalOcean's own SDK, unchanged, and the TUI, on our host over TLS.

use crossdex_testkit::{Process, Terminal, assert_has, programs, refusal};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

use crate::rig::{Rig, TOKEN, footer, versions};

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
    let trusting = [
        ("SSL_CERT_FILE", "ca.pem"),
        ("REQUESTS_CA_BUNDLE", "ca.pem"),
        ("NO_PROXY", "127.0.0.1"),
    ];
    let url = format!("https://127.0.0.1:{}", rig.port);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sessions/with_pydo.py");
    Process::run(
        rig.scratch
            .command(python)
            .args([script, &url, TOKEN])
            .envs(trusting),
    )
    .succeeded();

    rig.turn(&rig.session("work"), "apple");
    assert_has(
        &refusal(&mut rig.crossdex(&["sessions", "--url", &url])),
        &["certificate"],
    );
    assert_has(
        &Process::run(rig.crossdex(&["sessions", "--url", &url]).envs(trusting))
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
        tui.envs(trusting)
            .env("TOKEN", TOKEN)
            .env("HOME", rig.scratch.path("laptop")),
    );
    terminal.see("remembers apple.");
    terminal.see(&footer(&rig.scratch.path("project")));
}
