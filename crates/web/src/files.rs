//! The page's own files, which are built into the program.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &[u8]); 17] = [
    ("/ui", HTML, include_bytes!("../page/index.html")),
    ("/ui/style.css", CSS, include_bytes!("../page/style.css")),
    ("/ui/review.css", CSS, include_bytes!("../page/review.css")),
    (
        "/ui/icon.svg",
        "image/svg+xml",
        include_bytes!("../page/icon.svg"),
    ),
    (
        "/ui/icon.png",
        "image/png",
        include_bytes!("../page/icon.png"),
    ),
    (
        "/ui/manifest.json",
        "application/manifest+json",
        include_bytes!("../page/manifest.json"),
    ),
    (
        "/ui/worker.js",
        SCRIPT,
        include_bytes!("../page/worker/worker.js"),
    ),
    ("/ui/dom.js", SCRIPT, include_bytes!("../page/dom.js")),
    ("/ui/forms.js", SCRIPT, include_bytes!("../page/forms.js")),
    ("/ui/host.js", SCRIPT, include_bytes!("../page/host.js")),
    ("/ui/list.js", SCRIPT, include_bytes!("../page/list.js")),
    ("/ui/main.js", SCRIPT, include_bytes!("../page/main.js")),
    (
        "/ui/notices.js",
        SCRIPT,
        include_bytes!("../page/notices.js"),
    ),
    ("/ui/review.js", SCRIPT, include_bytes!("../page/review.js")),
    (
        "/ui/session.js",
        SCRIPT,
        include_bytes!("../page/session.js"),
    ),
    (
        "/ui/sign-in.js",
        SCRIPT,
        include_bytes!("../page/sign-in.js"),
    ),
    ("/ui/views.js", SCRIPT, include_bytes!("../page/views.js")),
];

pub(crate) fn routes<State: Clone + Send + Sync + 'static>() -> Router<State> {
    FILES
        .iter()
        .fold(Router::new(), |routes, &(path, kind, bytes)| {
            routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], bytes)))
        })
}
