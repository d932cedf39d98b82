//! Opening PostgreSQL, and moving between stores.

use crossdex_testkit::{Postgres, assert_has, eventually, refusal};

use crate::rig::{Rig, on_newest, versions};

#[test]
#[ignore = "needs real programs"]
fn copy_there_and_back_keeps_everything() {
    let Some(postgres) = Postgres::new() else {
        return;
    };
    on_newest(|rig| {
        let (id, token) = (
            rig.session("work"),
            rig.run(&["token", "add", "ci", "--scope", "watch"]),
        );
        rig.turn("work", "WORK please");
        rig.send_large_image(&id, 1);
        rig.sessions(&["pause", "work"]);
        eventually(
            || rig.run(&["usage", "--csv"]).contains(",4,0,").then_some(()),
            || rig.run(&["usage"]),
        );
        let state = |rig: &Rig| {
            assert_eq!(
                rig.api_as(&token, "GET", "/v2/agents/sessions", &[], "")
                    .status(),
                200
            );
            [
                rig.sessions(&["export", &id]),
                rig.sessions(&["export", &id, "--json"]),
                rig.run(&["usage", "--by", "day,model,thread,token"]),
            ]
        };
        let (before, first) = (state(rig), rig.scratch.path("home/crossdex/sessions.db"));
        let [first, url, last] = [first.to_str().unwrap(), &postgres.url(), "last.db"];
        for [from, to] in [[first, url], [url, last]] {
            assert_has(
                &refusal(&mut rig.crossdex(&["store", "copy", from, to])),
                &["host is using"],
            );
            rig.end_host(15);
            assert_has(
                &rig.run(&["store", "copy", from, to]),
                &["verified: 1 sessions", "1 tokens", "4 requests"],
            );
            assert_has(
                &refusal(&mut rig.crossdex(&["store", "copy", from, to])),
                &["empty store"],
            );
            rig.start_with(
                rig.serve_command()
                    .args(["--store", to])
                    .env("PGPASSWORD", Postgres::PASSWORD),
            );
            rig.scratch.write(
                "home/crossdex/config.toml",
                format!("store = 'sqlite:{to}'").replace("sqlite:postgres", "postgres"),
            );
            assert_eq!(state(rig), before);
            rig.sessions(&["rm", &rig.session("another")]);
        }
        assert_has(&rig.turn("work", "cherry"), &["remembers WORK+SAY+cherry."]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn tls_is_verified_and_a_newer_schema_is_refused() {
    let Some((postgres, rig)) = Postgres::new().zip(versions().first().map(Rig::new)) else {
        return;
    };
    let list = |query: &str| {
        rig.crossdex(&[
            "token",
            "list",
            "--store",
            &format!("{}?{query}", postgres.url()),
        ])
    };
    assert_has(&refusal(&mut list("sslmode=require")), &["TLS"]);
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    postgres.write("data/server.crt", &made.cert.pem());
    postgres.write("data/server.key", &made.signing_key.serialize_pem());
    postgres.write(
        "data/pg_hba.conf",
        "hostssl all all 127.0.0.1/32 scram-sha-256\n",
    );
    postgres.stop();
    postgres.start("-c ssl=on");
    let untrusted = refusal(&mut list("sslmode=require"));
    assert!(
        untrusted.contains("sslrootcert") && !untrusted.contains(Postgres::PASSWORD),
        "{untrusted}"
    );
    let trusting = format!(
        "sslmode=verify-full&sslrootcert={}",
        rig.scratch.write("ca.pem", made.cert.pem()).display()
    );
    assert_has(
        &crossdex_testkit::Process::run(&mut list(&trusting))
            .succeeded()
            .stdout,
        &["no named tokens"],
    );
    postgres.query("INSERT INTO migrations VALUES (999)");
    assert_has(&refusal(&mut list(&trusting)), &["a newer crossdex"]);
}
