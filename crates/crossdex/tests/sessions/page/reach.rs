//! Other ways to the page: Firefox, a reverse proxy, and a QR code.

use crossdex_testkit::{Browser, Process, eventually, free_port, programs};

use super::jobs::main_path;
use super::link;
use crate::rig::{Rig, on_newest, versions};

fn behind(public_url: &str) -> Option<Rig> {
    let mut rig = Rig::new(versions().first()?);
    rig.start_with(rig.serve_command().args(["--public-url", public_url]));
    Some(rig)
}

#[test]
#[ignore = "needs real programs"]
fn main_path_works_in_firefox() {
    on_newest(|rig| {
        if let Some(browser) = Browser::firefox(&rig.scratch) {
            browser.open(&link(rig));
            main_path(rig, &browser);
        }
    });
}

#[test]
#[ignore = "needs real programs"]
fn main_path_works_over_tls_behind_nginx_with_and_without_websockets() {
    for upgrading in [
        "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;",
        "",
    ] {
        let port = free_port();
        let Some((nginx, rig)) =
            programs::system("nginx").zip(behind(&format!("https://127.0.0.1:{port}")))
        else {
            return;
        };
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        rig.scratch.write("proxy/cert", made.cert.pem());
        rig.scratch
            .write("proxy/key", made.signing_key.serialize_pem());
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temp;"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid pid; error_log stderr; events {{}} http {{ access_log off; {folders} \
             server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert; ssl_certificate_key key; \
             location / {{ proxy_pass http://127.0.0.1:{}; proxy_http_version 1.1; proxy_set_header Host $http_host; {upgrading} }} }} }}",
            rig.port
        );
        let config = rig.scratch.write("proxy/nginx.conf", config);
        let _proxy = Process::spawn(
            rig.scratch
                .command(nginx)
                .arg("-p")
                .arg(rig.scratch.path("proxy"))
                .arg("-c")
                .arg(config),
        );
        eventually(
            || std::net::TcpStream::connect(("127.0.0.1", port)).ok(),
            || "nginx did not start".to_owned(),
        );
        let Some(browser) = Browser::new(&rig.scratch) else {
            return;
        };
        browser.resize(390, 760);
        browser.open(&link(&rig));
        main_path(&rig, &browser);
        assert_eq!(browser.evaluate("location.protocol"), "https:");
    }
}

#[test]
#[ignore = "needs real programs"]
fn status_draws_the_link_only_for_a_public_address() {
    on_newest(|rig| assert!(!rig.run(&["status"]).contains('█')));
    let Some(rig) = behind("https://box.example.com") else {
        return;
    };
    let status = rig.run(&["status"]);
    let rows: Vec<Vec<char>> = status
        .lines()
        .filter(|line| line.starts_with(['█', '▀']))
        .map(|line| line.chars().collect())
        .collect();
    let is_light = |x: usize, y: usize| ['█', ['▀', '▄'][y % 2]].contains(&rows[y / 2][x]);
    let mut picture =
        rqrr::PreparedImage::prepare_from_bitmap(rows[0].len() * 4, rows.len() * 8, |x, y| {
            !is_light(x / 4, y / 4)
        });
    let (_, read) = picture.detect_grids()[0].decode().unwrap();
    assert!(read.starts_with("https://box.example.com/ui#code=") && status.contains(&read));
}
