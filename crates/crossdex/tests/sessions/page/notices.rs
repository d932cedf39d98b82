//! Web Push, against a fake push service. The browser's own WebCrypto decrypts each notice and checks its signature.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crossdex_testkit::{Browser, Value, json};

use super::{at_both_widths, job, look};

/// In place of the browser's own service, which is on the internet. It defines `read`, by RFC 8291 and RFC 8292.
const SUBSCRIBING: &str = r#"(async (endpoint) => {
  const { subtle } = crypto, bytes = (text) => new TextEncoder().encode(text), curve = { name: "ECDH", namedCurve: "P-256" };
  const encoded = (data) => btoa(String.fromCharCode(...new Uint8Array(data))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const decoded = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (sign) => sign.charCodeAt(0));
  const pair = await subtle.generateKey(curve, true, ["deriveBits"]), auth = crypto.getRandomValues(new Uint8Array(16));
  const own = new Uint8Array(await subtle.exportKey("raw", pair.publicKey));
  const subscription = { toJSON: () => ({ endpoint, keys: { p256dh: encoded(own), auth: encoded(auth) } }), unsubscribe: async () => true };
  let hostsKey;
  PushManager.prototype.subscribe = async (wanted) => (hostsKey = wanted.applicationServerKey, subscription);
  PushManager.prototype.getSubscription = async () => subscription;
  const hkdf = async (key, salt, info, length) => subtle.deriveBits({ name: "HKDF", hash: "SHA-256", salt, info }, await subtle.importKey("raw", key, "HKDF", false, ["deriveBits"]), length * 8);
  window.read = async ({ head, body }) => {
    const [, signed, claims, signature, key] = head.match(/authorization: vapid t=([\w-]+\.([\w-]+))\.([\w-]+), k=([\w-]+)/);
    const signer = await subtle.importKey("raw", decoded(hostsKey), { name: "ECDSA", namedCurve: "P-256" }, false, ["verify"]);
    const isSigned = await subtle.verify({ name: "ECDSA", hash: "SHA-256" }, signer, decoded(signature), bytes(signed));
    const { aud, exp } = JSON.parse(new TextDecoder().decode(decoded(claims))), left = exp - Date.now() / 1000;
    if (!(isSigned && key == hostsKey && aud == new URL(endpoint).origin && left > 0 && left < 86400 && /\nttl: \d/.test(head))) return head;
    const all = new Uint8Array(body), salt = all.slice(0, 16), theirs = all.slice(21, 86);
    const shared = await subtle.deriveBits({ name: "ECDH", public: await subtle.importKey("raw", theirs, curve, false, []) }, pair.privateKey, 256);
    const secret = await hkdf(shared, auth, new Uint8Array([...bytes("WebPush: info\0"), ...own, ...theirs]), 32);
    const cipher = await subtle.importKey("raw", await hkdf(secret, salt, bytes("Content-Encoding: aes128gcm\0"), 16), "AES-GCM", false, ["decrypt"]);
    const plain = await subtle.decrypt({ name: "AES-GCM", iv: await hkdf(secret, salt, bytes("Content-Encoding: nonce\0"), 12) }, cipher, all.slice(86));
    return JSON.parse(new TextDecoder().decode(plain).replace(/\x02\0*$/, ""));
  };
})"#;

/// Gives its address, and each request's head and body. It is away for the first.
fn push_service() -> (String, Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/a-phone", listener.local_addr().unwrap());
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for (number, socket) in listener.incoming().flatten().enumerate() {
            let mut reader = BufReader::new(&socket);
            let lines = reader
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let head = Vec::from_iter(lines).join("\n");
            let length = head
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap()];
            reader.read_exact(&mut body).unwrap();
            let status = if number == 0 { 503 } else { 201 };
            write!(&socket, "HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n").unwrap();
            if number > 0 && sender.send(json!({ "head": head, "body": body })).is_err() {
                return;
            }
        }
    });
    (address, requests)
}

fn next_notice(browser: &Browser, requests: &Receiver<Value>) -> Value {
    browser.evaluate(&format!(
        "read({})",
        requests.recv_timeout(Duration::from_secs(90)).unwrap()
    ))
}

#[test]
#[ignore = "needs real programs"]
fn phone_that_asked_is_told_names_alone_until_its_key_is_revoked() {
    at_both_widths(|rig, browser| {
        assert_eq!(
            browser.devtools("Page.getInstallabilityErrors", json!({}))["installabilityErrors"],
            json!([])
        );
        let (endpoint, requests) = push_service();
        let origin = browser.evaluate("location.origin");
        browser.devtools(
            "Browser.grantPermissions",
            json!({ "origin": origin, "permissions": ["notifications"] }),
        );
        browser.evaluate(&format!("{SUBSCRIBING}({})", json!(endpoint)));
        rig.commit();
        job(rig, "unasked", "touch a", &[]);
        browser.operate("#notify");
        look(browser, &["also with the page closed"]);

        let id = rig.session("work");
        rig.turn("work", "a turn of a conversation");
        rig.sessions(&["send", "work", "ASK a private matter"]);
        let notice = next_notice(browser, &requests);
        assert_eq!(
            notice,
            json!({ "text": "work needs an approval", "view": format!("#/sessions/{id}") })
        );
        rig.end_host(15);
        rig.start();
        job(rig, "red", "touch private", &["--check", "false"]);
        assert_eq!(
            next_notice(browser, &requests)["text"],
            "red has failed its check"
        );

        browser.devtools("ServiceWorker.enable", json!({}));
        // Chromium numbers its workers from 0, and has a few of its own.
        for worker in 0..10 {
            browser.devtools("ServiceWorker.deliverPushMessage", json!({ "origin": origin, "registrationId": worker.to_string(), "data": notice.to_string() }));
        }
        let shown = "navigator.serviceWorker.getRegistration('ui/').then((worker) => worker.getNotifications()).then((all) => all.map((one) => [one.title, one.data]))";
        let wanted = json!([[notice["text"], notice["view"]]]);
        crossdex_testkit::eventually(
            || (browser.evaluate(shown) == wanted).then_some(()),
            || browser.evaluate(shown).to_string(),
        );

        rig.run(&["token", "revoke", "browser"]);
        job(rig, "untold", "touch b", &[]);
        assert!(requests.recv_timeout(Duration::from_secs(1)).is_err());
    });
}
