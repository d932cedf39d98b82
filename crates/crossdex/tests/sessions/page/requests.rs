//! The page of requests.

use crossdex_testkit::{Browser, Value, json};

use super::{in_a_browser, opened};
use crate::rig::Rig;

const DAY_MS: u64 = 86_400_000;

fn cells(browser: &Browser, table: &str) -> Vec<Vec<String>> {
    let rows = browser.evaluate(&format!("[...document.querySelectorAll('{table} tbody tr')].map((row) => [...row.cells].map((cell) => cell.textContent))"));
    serde_json::from_value(rows).unwrap()
}

fn add_requests(rig: &Rig) {
    let store = rusqlite::Connection::open(rig.scratch.path("home/crossdex/sessions.db")).unwrap();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let add = |model: &str, days_ago: u64, outcome: &str, tokens: u64, cost: f64| {
        let insert = "INSERT INTO requests VALUES ('00000000' || lower(hex(randomblob(12))), ?, ?, NULL, NULL, ?, ?, 0, 0, 0, ?, 9, NULL, '[]', NULL, NULL)";
        store
            .execute(
                insert,
                (
                    now - 60_000 - days_ago * DAY_MS,
                    model,
                    outcome,
                    tokens,
                    cost,
                ),
            )
            .unwrap();
    };
    (0..60).for_each(|number| {
        add(
            &format!("cheap-{}", number % 6),
            number % 4 / 2 * 3,
            "answered",
            9000,
            0.000_01,
        )
    });
    add("dearest", 0, "answered", 1, 0.000_7);
    add("cut", 0, "cancelled", 0, 0.000_2);
    add("ancient", 20, "answered", 900_000, 5.0);
}

#[test]
#[ignore = "needs real programs"]
fn tables_equal_usage_and_every_model_is_named() {
    in_a_browser(|rig, browser| {
        opened(rig, browser, "work");
        rig.turn("work", "apple");
        rig.sessions(&["send", "work", "FAIL now"]);
        browser.see("The turn failed");
        add_requests(rig);
        browser.click("#to-requests");
        ["dearest $0.0007", "cut $0.0002"]
            .into_iter()
            .for_each(|text| browser.see(text));
        for (table, by) in [("#by-model", "model"), ("#by-session", "thread")] {
            let printed = rig.run(&["usage", "--days", "7", "--by", by]);
            let lines: Vec<_> = printed
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
                .collect();
            let rows = cells(browser, table);
            assert_eq!(rows.len(), lines.len() - 2);
            for row in rows {
                assert!(
                    lines.iter().any(|line| line.contains(&row[0])
                        && line.contains(&row[1..].join(" ").replace(',', ""))),
                    "{row:?} in {printed}"
                );
            }
        }
        let drawn = "[[...document.querySelectorAll('svg text')].every((text) => text.getBBox().x >= 0), [...document.querySelectorAll('polyline')].every((line) => line.points.length == 1)]";
        assert_eq!(browser.evaluate(drawn), json!([true, true]));
        browser.press(Browser::PAGE_DOWN);
        browser.wait_until("main.scrollTop > 0");
        browser.check_usable();

        let colour = || -> Value {
            browser.evaluate("[...document.querySelectorAll('.legend li')].find((one) => one.textContent.includes('dearest')).className")
        };
        let before = colour();
        browser.click("#days-30");
        browser.see("ancient $5.00");
        assert_eq!(
            [colour(), browser.evaluate("document.activeElement.id")],
            [before, json!("days-30")]
        );
        browser.click("#older");
        browser.wait_until("document.querySelectorAll('#latest tbody').length == 15");
        browser.click("#failures");
        browser.wait_until("document.querySelectorAll('#latest tbody').length == 1");
        let failed = cells(browser, "#latest").remove(0);
        assert_eq!([&failed[1], &failed[3]], ["work", "401"]);
        browser.resize(390, 700);
        browser.prefer("dark");
        browser.check_usable();
        browser.click(".totals a");
        browser
            .wait_until("main.scrollTop > 0 && latest.getBoundingClientRect().top < innerHeight");
        let scrolled = browser.evaluate("main.scrollTop");
        browser.click("#latest td a");
        browser.see("The turn failed");
        browser.evaluate("history.back()");
        browser.wait_until(&format!("main.scrollTop == {scrolled}"));
    });
}
