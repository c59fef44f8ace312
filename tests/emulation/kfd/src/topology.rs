//! The tree of files under `/sys` from which the runtime learns of the machine: node 0 is the CPU, and the GPUs follow.
//!
//! The GPUs have few compute units, since programs size their grids by that number and every wave is interpreted.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io, thread};

use cutover_amdgpu_emulator::Chip;

use crate::settings::SETTINGS;

pub const VRAM_BYTES: u64 = 8 << 30;
const FIRST_RENDER_MINOR: usize = 128;
/// The most wave-synchronisation slots that a cooperative queue can ask for.
const GWS_SLOTS: u64 = 64;
const COMPUTE_UNITS: u64 = 8;
const SHADER_ENGINES: u64 = 2;
pub const HOST_BYTES: u64 = 16 << 30;
const FIRST_GPU_ID: u32 = 1000;

const SYSTEM_HEAP: u64 = 0;
const HOST_VISIBLE_HEAP: u64 = 1;
const HOST_INVISIBLE_HEAP: u64 = 2;

/// Bits of `HSA_CAPABILITY`.
const AQL_DOORBELLS: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;
const SHARED_VIRTUAL_MEMORY: u64 = 1 << 27;
const QUEUE_EXCEPTIONS: u64 = 1 << 29;

/// One of the GPUs, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu(usize);

impl Gpu {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..SETTINGS.gpus).map(Self)
    }

    pub fn with_id(id: u32) -> Option<Self> {
        Self::all().find(|gpu| gpu.id() == id)
    }

    pub fn with_render_minor(minor: usize) -> Option<Self> {
        Self::all().find(|gpu| FIRST_RENDER_MINOR + gpu.0 == minor)
    }

    pub fn index(self) -> usize {
        self.0
    }

    /// What requests call it.
    pub fn id(self) -> u32 {
        FIRST_GPU_ID + self.0 as u32
    }

    fn node(self) -> u64 {
        self.0 as u64 + 1
    }
}

/// The facts in which the chips differ. The runtime takes other paths for a host-visible heap, so one has each kind.
pub struct Model {
    /// libdrm's `AMDGPU_FAMILY_*`.
    pub family: u32,
    target_version: u64,
    pci_device: u64,
    firmware: u64,
    wave_lanes: u64,
    simds_per_unit: u64,
    waves_per_simd: u64,
    heap: u64,
    capabilities: u64,
}

pub fn model() -> Model {
    match SETTINGS.chip {
        Chip::Gfx1100 => Model {
            family: 145,
            target_version: 110_000,
            pci_device: 0x744c,
            firmware: 550,
            wave_lanes: 32,
            simds_per_unit: 2,
            waves_per_simd: 16,
            heap: HOST_INVISIBLE_HEAP,
            capabilities: 0,
        },
        Chip::Gfx942 => Model {
            family: 141,
            target_version: 90_402,
            pci_device: 0x74a1,
            // From 177 on, the firmware takes scratch back by another protocol.
            firmware: 150,
            wave_lanes: 64,
            simds_per_unit: 4,
            waves_per_simd: 8,
            heap: HOST_VISIBLE_HEAP,
            capabilities: SRAM_ECC,
        },
    }
}

/// The folder that stands for the topology's root. The first process that needs it writes it.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let tree = Tree::of_machine();
        let folder = SETTINGS.cached("topology", &tree.0);
        // The move fails if another process was quicker.
        if !folder.exists()
            && let Err(error) = tree.write(&folder)
            && !folder.exists()
        {
            fatal!("cannot write {}: {error}", folder.display());
        }
        folder
    });
    &FOLDER
}

/// Paths and their contents.
struct Tree(Vec<(String, String)>);

impl Tree {
    fn of_machine() -> Self {
        let mut tree = Self(vec![("generation_id".into(), "1\n".into())]);
        tree.table("system_properties".into(), &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]);
        tree.add_cpu();
        Gpu::all().for_each(|gpu| tree.add_gpu(gpu));
        tree
    }

    fn add_cpu(&mut self) {
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        self.0.push(("nodes/0/gpu_id".into(), "0\n".into()));
        self.table(
            "nodes/0/properties".into(),
            &[("cpu_cores_count", cores), ("mem_banks_count", 1), ("io_links_count", SETTINGS.gpus as u64)],
        );
        self.add_memory(0, SYSTEM_HEAP, HOST_BYTES);
        Gpu::all().for_each(|gpu| self.add_link(0, gpu.index(), gpu.node()));
    }

    fn add_gpu(&mut self, gpu: Gpu) {
        let (node, model) = (gpu.node(), model());
        let first_simd = 0x8000_0000 + node * 0x1000;
        self.0.push((format!("nodes/{node}/gpu_id"), format!("{}\n", gpu.id())));
        self.table(
            format!("nodes/{node}/properties"),
            &[
                ("simd_count", COMPUTE_UNITS * model.simds_per_unit),
                ("mem_banks_count", 1),
                ("caches_count", 2),
                ("io_links_count", 1),
                ("simd_id_base", first_simd),
                ("max_waves_per_simd", model.waves_per_simd),
                ("lds_size_in_kb", 64),
                ("num_gws", GWS_SLOTS),
                ("wave_front_size", model.wave_lanes),
                ("array_count", SHADER_ENGINES),
                ("simd_arrays_per_engine", 1),
                ("cu_per_simd_array", COMPUTE_UNITS / SHADER_ENGINES),
                ("simd_per_cu", model.simds_per_unit),
                ("max_slots_scratch_cu", 32),
                ("gfx_target_version", SETTINGS.claimed_target.unwrap_or(model.target_version)),
                ("vendor_id", 0x1002),
                ("device_id", model.pci_device),
                ("location_id", node << 8),
                ("drm_render_minor", (FIRST_RENDER_MINOR + gpu.index()) as u64),
                ("num_sdma_engines", 2),
                ("num_sdma_queues_per_engine", 6),
                ("num_cp_queues", 24),
                ("max_engine_clk_fcompute", 2000),
                ("fw_version", model.firmware),
                ("capability", AQL_DOORBELLS | SHARED_VIRTUAL_MEMORY | QUEUE_EXCEPTIONS | model.capabilities),
                ("unique_id", 0xe0e0_0000_0000_0000 | node),
                ("num_xcc", 1),
            ],
        );
        self.add_memory(node, model.heap, VRAM_BYTES);
        self.add_link(node, 0, 0);
        for (index, kilobytes) in [(0, 32), (1, 4096)] {
            const DATA_OF_COMPUTE_UNITS: u64 = 0b1001;
            self.table(
                format!("nodes/{node}/caches/{index}/properties"),
                &[
                    ("processor_id_low", first_simd),
                    ("level", index + 1),
                    ("size", kilobytes),
                    ("cache_line_size", 128),
                    ("type", DATA_OF_COMPUTE_UNITS),
                ],
            );
        }
    }

    fn add_memory(&mut self, node: u64, heap: u64, bytes: u64) {
        self.table(
            format!("nodes/{node}/mem_banks/0/properties"),
            &[("heap_type", heap), ("size_in_bytes", bytes), ("width", 384), ("mem_clk_max", 1250)],
        );
    }

    fn add_link(&mut self, from: u64, index: usize, to: u64) {
        const PCI_EXPRESS: u64 = 2;
        self.table(
            format!("nodes/{from}/io_links/{index}/properties"),
            &[("type", PCI_EXPRESS), ("node_from", from), ("node_to", to), ("weight", 20), ("flags", 1)],
        );
    }

    fn table(&mut self, path: String, rows: &[(&str, u64)]) {
        self.0.push((path, rows.iter().map(|(name, value)| format!("{name} {value}\n")).collect()));
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        let draft = tempfile::tempdir_in(&SETTINGS.cache)?;
        for (path, text) in &self.0 {
            let path = draft.path().join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, text)?;
        }
        fs::rename(draft.path(), folder)
    }
}
