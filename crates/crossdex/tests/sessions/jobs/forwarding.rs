//! `sessions forward`.

use crossdex_testkit::{Process, http};

use super::Shop;

#[test]
#[ignore = "needs real programs"]
fn forward_leads_to_a_server_that_it_starts_in_the_jobs_seal() {
    let Some(shop) = Shop::open("") else { return };
    shop.task("pass", "site", "-", &[]).succeeded();
    let local = crossdex_testkit::free_port().to_string();
    let words = [
        "sessions",
        "forward",
        "site",
        "8123",
        "--local",
        &local,
        "--",
        "python3",
        "-u",
        "-m",
        "http.server",
        "8123",
    ];
    let forward = Process::spawn(&mut shop.rig.crossdex(&words));
    forward.line_with("Serving HTTP");
    assert_eq!(
        http::send(&format!("http://127.0.0.1:{local}/work-site"), &[], None).text(),
        "fine\n"
    );
}
