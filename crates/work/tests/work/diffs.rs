//! A diff's files one at a time, and diffs that are too long.

use crossdex_session::DiffScope;

use crate::rig::Rig;

#[test]
fn each_file_alone_is_as_git_has_it_in_the_whole() {
    let rig = Rig::new();
    rig.sh("seq 50 > moved; seq 9 > folder; mkdir tree; seq 5 > tree/a; echo x > link; echo y > '*'; git add .; git commit -qm files");
    let job = rig.job("job");
    rig.turn(
        &job,
        "mv moved \"$(printf 'mov\\377d')\"; rm -r folder tree link; mkdir folder; echo in > folder/a; echo file > tree; ln -s tree link; echo z >> '*'; printf '\\0' > data",
    );
    let whole = job.diff(false).unwrap();
    let of_git = rig.sh(&format!(
        "git -c core.quotePath=false diff --find-renames {} {}",
        whole.from, whole.tree
    ));
    assert_eq!(
        String::from_iter(whole.files.iter().map(|file| &*file.patch)).trim(),
        of_git.trim()
    );
    assert_eq!(whole.files.len(), 8);
    for (place, file) in whole.files.iter().enumerate() {
        let scope = DiffScope {
            file: Some(place),
            from: Some(whole.from.clone()),
            tree: Some(whole.tree.clone()),
            ..DiffScope::default()
        };
        assert_eq!(
            job.diff_in(&scope, None, false).unwrap().files,
            std::slice::from_ref(file)
        );
        assert_eq!(file.is_binary, file.path == "data");
    }
}

#[test]
fn huge_file_hides_no_other() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo one > a; seq 1500000 > huge; echo two > z");
    let diff = job.diff(false).unwrap();
    let ends: Vec<_> = diff
        .files
        .iter()
        .map(|file| file.patch.lines().last())
        .collect();
    assert_eq!(ends, [Some("+one"), None, Some("+two")]);
    assert_eq!(
        diff.warnings,
        ["the diff is over 8 MiB, so 1 files are only listed"]
    );
}
