//! Chromium or Firefox, through its WebDriver.

use std::path::Path;

use base64::Engine;
use serde_json::{Value, json};

use crate::{Process, Scratch, eventually, free_port, http, programs};

const QUIET: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage";
const MOST_TABS: usize = 200;
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const TAB: &str = "\u{e004}";
    pub const DOWN: &str = "\u{e015}";
    pub const PAGE_DOWN: &str = "\u{e00f}";

    /// All that is not on loopback goes to the scratch's stand-in for the internet.
    pub fn new(scratch: &Scratch) -> Option<Self> {
        let (chromium, driver, port) = (
            programs::system("chromium")?,
            programs::system("chromedriver")?,
            free_port(),
        );
        let driver = Process::spawn(scratch.command(driver).arg(format!("--port={port}")));
        driver.line_with("started successfully");
        let mut arguments: Vec<_> = QUIET.split_whitespace().map(str::to_owned).collect();
        arguments.push(format!("--proxy-server=127.0.0.1:{}", scratch.outside.port));
        // Chromium does not start as root otherwise.
        arguments.extend(
            rustix::process::geteuid()
                .is_root()
                .then(|| "--no-sandbox".to_owned()),
        );
        let options = json!({ "goog:chromeOptions": { "binary": chromium, "args": arguments }, "goog:loggingPrefs": { "browser": "ALL" } });
        let browser = Self::start(driver, port, options);
        browser.resize(1280, 800);
        Some(browser)
    }

    /// It has none of Chromium's own tools: no resizing, screenshots or complaints.
    pub fn firefox(scratch: &Scratch) -> Option<Self> {
        let ((firefox, driver), [port, marionette, socket]) =
            (programs::firefox()?, [(); 3].map(|()| free_port()));
        let ports = [
            format!("--port={port}"),
            format!("--marionette-port={marionette}"),
            format!("--websocket-port={socket}"),
        ];
        let driver = Process::spawn(scratch.command(driver).args(ports));
        driver.line_with("Listening on");
        let outside = format!("127.0.0.1:{}", scratch.outside.port);
        let proxy = json!({ "proxyType": "manual", "httpProxy": outside, "sslProxy": outside });
        Some(Self::start(
            driver,
            port,
            json!({ "moz:firefoxOptions": { "binary": firefox, "args": ["-headless"] }, "proxy": proxy }),
        ))
    }

    fn start(driver: Process, port: u16, mut options: Value) -> Self {
        options["acceptInsecureCerts"] = true.into();
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
        };
        let made = browser.call("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session += &format!("/{}", made["sessionId"].as_str().unwrap());
        browser
    }

    fn try_call(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response = http::send(
            &format!("{}{path}", self.session),
            &[],
            Some(&body.to_string()),
        );
        if response.status() == 200 {
            Ok(response.json()["value"].take())
        } else {
            Err(response.json())
        }
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        self.try_call(path, body).unwrap()
    }

    /// A command of Chromium's own tools.
    pub fn devtools(&self, command: &str, params: Value) -> Value {
        self.call(
            "/goog/cdp/execute",
            json!({ "cmd": command, "params": params }),
        )
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url }));
    }

    /// To another view of the page that is open.
    pub fn go(&self, view: &str) {
        self.evaluate(&format!("location.hash = {}", json!(view)));
    }

    pub fn reload(&self) {
        self.call("/refresh", json!({}));
    }

    /// Each in a window of its own, so that all stay in sight.
    pub fn open_another(&self, url: &str) {
        let handle = self.call("/window/new", json!({ "type": "window" }))["handle"].take();
        self.call("/window", json!({ "handle": handle }));
        self.open(url);
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        eventually(
            || (self.evaluate(&format!("Boolean({condition})")) == true).then_some(()),
            || format!("{condition} is false in:\n{}", self.text()),
        );
    }

    /// Fails on all that axe-core finds, and on a page that is wider than its window.
    #[track_caller]
    pub fn check_usable(&self) {
        assert_eq!(self.evaluate("[document.documentElement, document.querySelector('main')].some((all) => all.scrollWidth > all.clientWidth)"), false);
        let Some(axe) = programs::axe() else { return };
        let run = "return axe.run().then(({ violations }) => violations \
            .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`))";
        let script = format!("{};\n{run}", std::fs::read_to_string(axe).unwrap());
        assert_eq!(
            self.call("/execute/sync", json!({ "script": script, "args": [] })),
            json!([])
        );
    }

    /// Whatever is at that point of the window.
    pub fn tap(&self, point: &Value) {
        let actions = json!([{ "type": "pointerMove", "x": point[0], "y": point[1] }, { "type": "pointerDown", "button": 0 }, { "type": "pointerUp", "button": 0 }]);
        self.call(
            "/actions",
            json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }),
        );
    }

    #[track_caller]
    pub fn retype(&self, selector: &str, keys: &str) {
        self.act(selector, "clear", &json!({}));
        self.type_in(selector, keys);
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.call(
            "/execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    /// What is shown.
    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText")
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn see(&self, text: &str) {
        eventually(
            || self.text().contains(text).then_some(()),
            || {
                format!(
                    "{text:?} is not in:\n{}\n{:?}",
                    self.text(),
                    self.complaints()
                )
            },
        );
    }

    /// Once the element is there and can be used.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: &Value) {
        let attempt = || {
            let found = self
                .try_call(
                    "/element",
                    json!({ "using": "css selector", "value": selector }),
                )
                .ok()?;
            self.try_call(
                &format!("/element/{}/{action}", found[ELEMENT].as_str()?),
                body.clone(),
            )
            .ok()
        };
        eventually(attempt, || {
            format!("{selector} cannot be used in:\n{}", self.text())
        });
    }

    /// A control that has just moved takes no click, so one that lands beside it is made again.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        let watch = "const [selector] = arguments;
            removeEventListener('click', window.watchClick, true);
            window.hasMissed = false;
            window.watchClick = ({ isTrusted, target }) => window.hasMissed = isTrusted && !target.closest(selector);
            addEventListener('click', window.watchClick, { capture: true, once: true });";
        let attempt = || {
            self.call(
                "/execute/sync",
                json!({ "script": watch, "args": [selector] }),
            );
            self.act(selector, "click", &json!({}));
            (self.evaluate("window.hasMissed") != true).then_some(())
        };
        eventually(attempt, || format!("no click reaches {selector}"));
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, keys: &str) {
        self.act(selector, "value", &json!({ "text": keys }));
    }

    /// Presses Tab until the focus is on such an element.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let selector = json!(selector);
        self.wait_until(&format!(
            "[...document.querySelectorAll({selector})].some((one) => one.checkVisibility())"
        ));
        let is_there =
            || self.evaluate(&format!("document.activeElement.matches({selector})")) == true;
        let has_arrived = (0..MOST_TABS).any(|_| {
            is_there() || {
                self.press(Self::TAB);
                false
            }
        });
        assert!(
            has_arrived,
            "Tab does not reach {selector} in:\n{}",
            self.text()
        );
    }

    /// Uses a link, a button, a fold or a box to tick, with the keyboard alone.
    #[track_caller]
    pub fn operate(&self, selector: &str) {
        self.tab_to(selector);
        let is_a_box = self.evaluate("document.activeElement.type == 'checkbox'") == true;
        self.press(if is_a_box { " " } else { Self::ENTER });
    }

    /// Types into a field, or picks the option that starts so, with the keyboard alone.
    #[track_caller]
    pub fn write(&self, selector: &str, keys: &str) {
        self.tab_to(selector);
        self.press(keys);
    }

    /// The same in place of what the field has. Tab selects all that, if it comes from elsewhere.
    #[track_caller]
    pub fn rewrite(&self, selector: &str, keys: &str) {
        self.press(Self::TAB);
        self.write(selector, keys);
    }

    /// Wherever the focus is.
    pub fn press(&self, keys: &str) {
        let stroke =
            |key: char| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let actions: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.call(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keyboard", "actions": actions }] }),
        );
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1.5, "mobile": width < 600 });
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn prefer(&self, scheme: &str) {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
    }

    pub fn screenshot(&self, file: &Path) {
        let image = self.devtools("Page.captureScreenshot", json!({}));
        std::fs::write(
            file,
            base64::engine::general_purpose::STANDARD
                .decode(image["data"].as_str().unwrap())
                .unwrap(),
        )
        .unwrap();
    }

    /// Script errors and breaches of the content security policy since the last call.
    pub fn complaints(&self) -> Vec<String> {
        let log = self.call("/se/log", json!({ "type": "browser" }));
        let severe = log
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["level"] == "SEVERE" && entry["source"] != "network");
        severe.map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        http::request("DELETE", &self.session, &[], None);
    }
}
