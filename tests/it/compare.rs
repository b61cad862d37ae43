//! `warpline compare`

use serde_json::Value;

use crate::support::Folder;

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn json_has_every_workload_with_its_times() {
    let report = Folder::new().run("compare --size 20 --repeat 2 --engine simd --threads 1 --json").status(0).json();
    assert!(names(&report["workloads"]).into_iter().eq(warpline::workloads::ALL.iter().map(|workload| workload.name)));
    assert_eq!((&report["host"]["threads"], names(&report["sweeps"]).len()), (&1.into(), 0));
    for row in report["workloads"].as_array().unwrap() {
        assert_eq!((names(&row["sides"]), &row["rounds"]), (vec!["scalar", "wide", "simd"], &2.into()));
        let [scalar, wide, simd] = [0, 1, 2].map(|side| row["sides"][side]["seconds"].as_f64().unwrap());
        assert_eq!(row["scalar_seconds"], scalar);
        assert_eq!(row["native_seconds"], scalar.min(wide));
        assert_eq!(row["emulated_seconds"], simd);
    }
}

#[test]
fn warp_efficiency_counts_idle_lanes() {
    let efficiency = |size: u32| {
        let report = Folder::new().run(&format!("compare saxpy --size {size} --repeat 1 --json")).status(0).json();
        report["workloads"][0]["warp_efficiency"].as_f64().unwrap()
    };
    assert_eq!(efficiency(256), 1.0);
    // Eight warps issue the 11 instructions around the body, and one thread issues the 9 of the body.
    assert!((efficiency(1) - (256.0 * 11.0 + 9.0) / (32.0 * (8.0 * 11.0 + 9.0))).abs() < 1e-12);
}

#[test]
fn warp_efficiency_is_the_profilers() {
    let compared = Folder::new().run("compare mandelbrot --size 40 --repeat 1 --json").status(0).json();
    let profiled = Folder::new().run("profile mandelbrot --size 40 --json").status(0).json();
    let efficiency = |row: &Value| row["warp_efficiency"].as_f64().unwrap();
    assert!((efficiency(&compared["workloads"][0]) - efficiency(&profiled["launches"][0])).abs() < 1e-12);
}

#[test]
fn a_sweep_gives_a_table_and_a_chart() {
    let folder = Folder::new();
    folder.run("compare --sweep paths --engine simd --repeat 1 --html page.html").status(0).says(&["paths in a warp"]);
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    assert_eq!((page.matches("<polyline").count(), page.matches("<circle").count()), (3, 3 * 6));
}

#[test]
fn a_matrix_selects_the_workloads_that_read_one() {
    let folder = Folder::new();
    folder.write("a.mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n");
    let report = folder.run("compare --matrix a.mtx --engine simd --repeat 1 --json").status(0).json();
    assert_eq!(names(&report["workloads"]), ["spmv_thread", "spmv_warp", "bfs"]);
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let folder = Folder::new();
    folder.run("compare saxy").status(2).says(&["saxpy"]);
    folder.run("compare saxpy sgemm --size 1000000000").status(2).says(&["the size of sgemm"]);
    folder.run("compare --html missing/page.html").status(2).says(&["missing/page.html"]);
    folder.run("compare --matrix missing.mtx").status(2).says(&["cannot read missing.mtx"]);
}
