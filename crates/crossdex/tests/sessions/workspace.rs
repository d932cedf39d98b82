//! Exec, upload and download.

use crossdex_testkit::{assert_has, http, json};

use crate::manifests::created;
use crate::rig::{KEY, TOKEN, on_newest};

/// Each entry is a name, and content or `-> target`.
fn archive(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in entries {
        let (mut header, target) = (tar::Header::new_old(), content.strip_prefix("-> "));
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let content = if target.is_some() { "" } else { content };
        header.set_entry_type(if target.is_some() {
            tar::EntryType::Symlink
        } else {
            tar::EntryType::Regular
        });
        target
            .iter()
            .for_each(|target| header.set_link_name_literal(target).unwrap());
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
#[ignore = "needs real programs"]
fn files_and_archives_go_in_and_out_and_commands_run() {
    on_newest(|rig| {
        let (session, _) = created(rig, "env: { MINE: yes }");
        let base = format!("/sessions/{}", session["session_id"].as_str().unwrap());
        let upload = |query: &str, headers: &[_], body: &[u8]| {
            rig.api(
                "POST",
                &format!("{base}/workspace/upload?{query}"),
                headers,
                body,
            )
        };
        let download = |query: &str| {
            rig.api(
                "GET",
                &format!("{base}/workspace/download?{query}"),
                &[],
                "",
            )
        };
        let digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(
            upload(
                "path=/workspace/a/b.txt",
                &[("x-content-sha256", digest)],
                b"abc"
            )
            .json()["bytes_written"],
            3
        );
        assert_eq!(
            upload("path=a/b.txt", &[("x-content-sha256", digest)], b"other").status(),
            400
        );
        assert_eq!(
            download("path=a/b.txt").text(),
            format!("abcDOWSSHA1{digest}\n")
        );
        assert_eq!(
            [download("path=none").status(), download("path=a").status()],
            [404, 400]
        );
        let tools = archive(&[
            ("bin/hi", "#!/bin/sh\necho hi $MINE; env >&2; exit 3"),
            ("hi", "-> bin/hi"),
        ]);
        assert_eq!(upload("path=a&is_archive=true", &[], &tools).status(), 200);

        let exec = |body: crossdex_testkit::Value| {
            rig.api(
                "POST",
                &format!("{base}/sandbox/exec"),
                &[],
                body.to_string(),
            )
            .json()
        };
        let ran = exec(json!({ "argv": ["./hi"], "workdir": "/workspace/a" }));
        assert_eq!(
            (&ran["exit_code"], &ran["stdout"]),
            (&json!(3), &json!("hi yes\n"))
        );
        assert!(!ran.to_string().contains(TOKEN) && !ran.to_string().contains(KEY));
        assert_eq!(
            exec(json!({ "argv": ["sleep", "100"], "timeout_seconds": 1 }))["exit_code"],
            124
        );
        assert_eq!(
            exec(json!({ "argv": ["no-such-program"] }))["exit_code"],
            127
        );
        let packed = download("path=a&as_archive=true").bytes();
        let mut packed = tar::Archive::new(&packed[..packed.len() - 73]);
        let names: Vec<_> = packed
            .entries()
            .unwrap()
            .map(|entry| entry.unwrap().path().unwrap().display().to_string())
            .collect();
        assert_has(&names.join(" "), &["b.txt", "bin/hi"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn no_path_link_or_entry_leaves_the_workspace() {
    on_newest(|rig| {
        let (session, workspace) = created(rig, "name: work");
        let (base, outside) = (
            format!("/sessions/{}", session["session_id"].as_str().unwrap()),
            rig.scratch.path("project"),
        );
        let private = rig.scratch.write("project/private", "not to be read");
        std::os::unix::fs::symlink(&outside, workspace.join("out")).unwrap();
        std::os::unix::fs::symlink(&private, workspace.join("file")).unwrap();
        for path in [
            "../x",
            "/workspace/../x",
            "a/../../x",
            "out/private",
            "out/new/x",
            "file",
            private.to_str().unwrap(),
        ] {
            for (method, route) in [("POST", "upload"), ("GET", "download")] {
                assert_eq!(
                    rig.api(
                        method,
                        &format!("{base}/workspace/{route}?path={path}"),
                        &[],
                        "x"
                    )
                    .status(),
                    403,
                    "{route} {path}"
                );
            }
            let exec = json!({ "argv": ["true"], "workdir": path }).to_string();
            assert_eq!(
                rig.api("POST", &format!("{base}/sandbox/exec"), &[], exec)
                    .status(),
                403
            );
        }
        let absolute = format!("-> {}", outside.display());
        for entries in [
            &[("good", "x"), ("../x", "x")][..],
            &[(private.to_str().unwrap(), "x")],
            &[("out/x", "x")],
            &[("link", &absolute), ("link/x", "x")],
            &[("here", "-> ."), ("here/up", "-> ..")],
        ] {
            let status = rig
                .api(
                    "POST",
                    &format!("{base}/workspace/upload?is_archive=true"),
                    &[],
                    archive(entries),
                )
                .status();
            assert_eq!(status, 403, "{entries:?}");
        }
        let packed = rig
            .api(
                "GET",
                &format!("{base}/workspace/download?as_archive=true"),
                &[],
                "",
            )
            .bytes();
        assert!(
            !String::from_utf8_lossy(&packed).contains("not to be read")
                && !workspace.join("good").exists()
        );
        assert_eq!(
            rig.scratch
                .files("project")
                .into_values()
                .collect::<Vec<_>>(),
            [b"not to be read"]
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn staged_upload_must_be_whole_and_its_url_ends_with_it() {
    on_newest(|rig| {
        let (session, workspace) = created(rig, "name: work");
        let base = format!(
            "/sessions/{}/workspace/transfers",
            session["session_id"].as_str().unwrap()
        );
        let begun = rig
            .api(
                "POST",
                &base,
                &[],
                r#"{"direction":"upload","path":"f","size_bytes":3}"#,
            )
            .json();
        let post = |step: &str, body: &str| {
            rig.api(
                "POST",
                &format!("{base}/{}/{step}", begun["transfer_id"].as_str().unwrap()),
                &[],
                body,
            )
        };
        let url = post("part-upload-urls", r#"{"part_numbers":[1]}"#).json()["part_urls"][0]["upload_url"].take();
        let put = |bytes: &[u8]| {
            http::request("PUT", url.as_str().unwrap(), &[], Some(bytes))
                .unwrap()
                .status()
        };
        assert_eq!(
            [
                put(b"ab"),
                post("commit", "").status(),
                put(b"abc"),
                post("commit", "").status(),
                put(b"xyz")
            ],
            [200, 400, 200, 200, 404]
        );
        assert_eq!(
            (
                std::fs::read(workspace.join("f")).unwrap(),
                &post("cancel", "").json()["aborted"]
            ),
            (b"abc".to_vec(), &json!(false))
        );
        assert_eq!(
            rig.api(
                "POST",
                &base,
                &[],
                r#"{"direction":"upload","path":"f","size_bytes":9999999999}"#
            )
            .status(),
            413
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn link_that_is_swapped_in_meanwhile_leads_nothing_outside() {
    on_newest(|rig| {
        let files = format!("/sessions/{}/workspace", rig.session("work"));
        rig.scratch.write("tmp/outside/private", "top secret");
        let (folder, link) = (
            rig.scratch.path("project/inner"),
            rig.scratch.path("project/link"),
        );
        std::fs::create_dir(&folder).unwrap();
        std::os::unix::fs::symlink(rig.scratch.path("tmp/outside"), &link).unwrap();
        let names: Vec<_> = (0..20)
            .map(|number| format!("inner/file-{number}"))
            .collect();
        let packed = archive(
            &names
                .iter()
                .map(|name| (name.as_str(), "x"))
                .collect::<Vec<_>>(),
        );
        std::thread::scope(|scope| {
            let transfers = scope.spawn(|| {
                for round in 0..400 {
                    // On a busy machine the link may be in place for many rounds in a row.
                    let has_arrived = |place: &std::path::Path| place.join("file-0").exists();
                    if round >= 40 && (has_arrived(&folder) || has_arrived(&link)) {
                        break;
                    }
                    rig.api(
                        "POST",
                        &format!("{files}/upload?path=.&is_archive=true"),
                        &[],
                        &packed,
                    );
                    let mut lines = rig
                        .api(
                            "GET",
                            &format!("{files}/download?path=.&as_archive=true"),
                            &[],
                            "",
                        )
                        .lines();
                    assert!(!lines.any(|line| line.contains("top secret")));
                }
            });
            // An upload is refused whole if it meets the link, so only pauses let one begin to write.
            let pauses = (0..15).map(|power| std::time::Duration::from_micros(1 << power));
            for pause in pauses.cycle().take_while(|_| !transfers.is_finished()) {
                std::thread::sleep(pause);
                rustix::fs::renameat_with(
                    rustix::fs::CWD,
                    &folder,
                    rustix::fs::CWD,
                    &link,
                    rustix::fs::RenameFlags::EXCHANGE,
                )
                .unwrap();
            }
        });
        assert_eq!(rig.scratch.files("tmp/outside").len(), 1);
        assert!(
            rig.scratch.files("project").len() > 1,
            "no upload got through"
        );
    });
}
