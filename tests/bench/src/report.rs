//! The results, as a Markdown table.

use std::time::Duration;
use std::{fmt, fs, thread};

use anyhow::Result;

use crate::contender::Contender;
use crate::workload::Workload;

pub struct Measurements {
    pub contender: Contender,
    /// The least time of each workload.
    pub kernels: Vec<Duration>,
    pub empty_launch: Duration,
    pub start_up: Duration,
    pub cold_compile: Duration,
    pub peak_bytes: usize,
}

pub struct Report {
    machine: String,
    kernels: Vec<&'static str>,
    buffer_bytes: usize,
    columns: Vec<Measurements>,
}

impl Report {
    pub fn new(workloads: &[Workload], columns: Vec<Measurements>) -> Result<Self> {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let cpu = model.map_or("Unnamed CPU", |(_, name)| name);
        Ok(Self {
            machine: format!("{cpu}, {} hardware threads", thread::available_parallelism()?),
            kernels: workloads.iter().map(|workload| workload.name).collect(),
            buffer_bytes: workloads.iter().flat_map(Workload::buffers).map(|buffer| buffer.initial.len()).sum(),
            columns,
        })
    }

    /// Cutover's speed at a kernel over that of the fastest other contender, if both sides ran.
    fn speed_ratio(&self, kernel: usize) -> Option<f64> {
        let least_time = |ours: bool| {
            let side = self.columns.iter().filter(|column| column.contender.is_ours() == ours);
            side.map(|column| column.kernels[kernel]).min()
        };
        Some(least_time(false)?.div_duration_f64(least_time(true)?))
    }

    pub fn geometric_mean(&self) -> Option<f64> {
        let logarithms = (0..self.kernels.len()).map(|kernel| self.speed_ratio(kernel).map(f64::ln));
        Some((logarithms.sum::<Option<f64>>()? / self.kernels.len() as f64).exp())
    }

    fn row(
        &self,
        f: &mut fmt::Formatter<'_>,
        label: &str,
        cell: impl Fn(&Measurements) -> String,
        last: &str,
    ) -> fmt::Result {
        write!(f, "| {label:<32} |")?;
        self.columns.iter().try_for_each(|column| write!(f, " {:>15} |", cell(column)))?;
        writeln!(f, " {last:>20} |")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio = |ratio: Option<f64>| ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
        let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
        let mebibytes = |bytes: usize| (bytes >> 20).to_string();

        writeln!(f, "{}\n", self.machine)?;
        self.row(f, "", |column| column.contender.to_string(), "speed / fastest peer")?;
        self.row(f, "---", |_| "--:".into(), "--:")?;
        for (kernel, name) in self.kernels.iter().enumerate() {
            let time = |column: &Measurements| format!("{:.2}", milliseconds(column.kernels[kernel]));
            self.row(f, &format!("{name}, ms"), time, &ratio(self.speed_ratio(kernel)))?;
        }
        self.row(f, "geometric mean", |_| String::new(), &ratio(self.geometric_mean()))?;
        self.row(
            f,
            "empty launch and wait, µs",
            |column| format!("{:.1}", milliseconds(column.empty_launch) * 1e3),
            "",
        )?;
        self.row(f, "start-up, ms", |column| column.start_up.as_millis().to_string(), "")?;
        self.row(f, "cold compile, ms", |column| column.cold_compile.as_millis().to_string(), "")?;
        self.row(f, "peak memory, MiB", |column| mebibytes(column.peak_bytes), "")?;
        let own = |column: &Measurements| mebibytes(column.peak_bytes.saturating_sub(self.buffer_bytes));
        self.row(f, "peak memory less buffers, MiB", own, "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(times: &[(Contender, [u64; 2])]) -> Report {
        let column = |&(contender, milliseconds): &(Contender, [u64; 2])| Measurements {
            contender,
            kernels: milliseconds.map(Duration::from_millis).to_vec(),
            empty_launch: Duration::ZERO,
            start_up: Duration::ZERO,
            cold_compile: Duration::ZERO,
            peak_bytes: 0,
        };
        let columns = times.iter().map(column).collect();
        Report { machine: String::new(), kernels: vec!["a", "b"], buffer_bytes: 0, columns }
    }

    #[test]
    fn each_kernel_is_compared_with_its_own_fastest_peer() {
        let report = report(&[(Contender::Cutover, [1, 8]), (Contender::Intel, [8, 9]), (Contender::Pocl, [30, 4])]);
        assert_eq!([report.speed_ratio(0), report.speed_ratio(1)], [Some(8.0), Some(0.5)]);
        assert!((report.geometric_mean().unwrap() - 2.0).abs() < 1e-12);
    }

    #[test]
    fn there_is_no_ratio_without_both_sides() {
        assert_eq!(report(&[(Contender::Cutover, [1, 1])]).geometric_mean(), None);
        assert_eq!(report(&[(Contender::Intel, [1, 1]), (Contender::Pocl, [2, 2])]).geometric_mean(), None);
    }
}
