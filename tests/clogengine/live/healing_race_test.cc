// Healing amid writes, on real threads, real files and RocksDB. It is meant for ThreadSanitizer
// too: scripts/sanitize.sh thread race_tests.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <future>

#include "clogengine/audit/report/gate.h"
#include "iosched/linux_disk.h"
#include "tests/files.h"
#include "tests/sim/cluster.h"

namespace clogfs::test {
namespace {

constexpr uint32_t kSegments = 3;
constexpr uint32_t kPages = 8 * kSegments;
constexpr uint32_t kWriters = 2;
constexpr int kMostAttempts = 20;
constexpr uint64_t kLeastHeals = 200;
constexpr uint64_t kLeastWrites = 1500;

std::string NameOf(uint32_t page) { return SegmentName({Slru::kXact, page % kSegments}); }
uint64_t OffsetOf(uint32_t page) { return page / kSegments * kPageBytes; }

Bytes Image(uint32_t page, uint32_t version) {
  Bytes image;
  Put(image, version);
  Put(image, page);
  while (image.size() < kPageBytes) image += image;
  return image;
}

// A write or a barrier may fail if its file is removed again while it is being restored.
void Persist(const std::function<void()>& request) {
  for (int attempt = 1;; ++attempt) {
    try {
      return request();
    } catch (const std::system_error&) {
      if (attempt == kMostAttempts) throw;
    }
  }
}

class Race : public testing::Test {
 protected:
  Race() {
    spdlog::set_level(spdlog::level::off);
    create_directory(data_ / "global");
    WriteFile(data_ / kControlFilePath, sim::ControlImage({}));
    NativeFiles files{OpenLinuxDirectory(data_.path()), OpenLinuxDirectory(data_ / "global")};
    files.control = files.data->Open(kControlFilePath, Access::kReadWrite);
    for (const Slru slru : SlrusOf(sim::kSimVersion)) {
      const Path folder = data_ / SlruPath(slru, sim::kSimVersion);
      create_directories(folder);
      files.slrus[slru] = OpenLinuxDirectory(folder);
    }
    for (uint32_t page = 0; page < kPages; ++page) {
      WriteAt(Native(page), OffsetOf(page), Image(page, 0));
    }
    watch_ = MakeLinuxNativeWatch(files);
    engine_.emplace(
        EngineWorld{sim::kSimVersion, files, *disk_, RocksDbOpener(data_.path()), clock_, servers_,
                    kernel_cache_, *watch_, handover_,
                    [](const ControlFile&) { return WalOutcomes(); },
                    MakeInspector({data_.path(), sim::kSimVersion}, RocksDbOpener(data_.path()))},
        EngineSettings{.mode = Mode::kCheckpoint,
                       .log_bytes = 4 * kMiB,
                       .cache_bytes = kPages * kPageBytes,
                       .log_full_timeout = std::chrono::minutes(1),
                       .scrub_bytes_per_second = 1024 * kMiB,
                       .scrub_interval = {}});
    servers_.Start();
    engine_->gate().Read(servers_.postmaster(), 0, kControlFileBytes);
    Checkpoint();
    Scrub();
  }

  Path Native(uint32_t page) const { return data_ / "pg_xact" / NameOf(page); }
  SlruDirectory& Xact() { return engine_->directory(Slru::kXact); }

  void Scrub() {
    const uint64_t passes = engine_->Status().scrub.passes;
    while (engine_->Status().scrub.passes < passes + 2) engine_->Maintain();
  }

  void Checkpoint() {
    engine_->gate().Write(servers_.backend(), 0, sim::ControlImage({.checkpoint = ++checkpoints_}));
    engine_->gate().Fsync();
  }

  // Each page has one writer.
  void Write(uint32_t page) {
    const uint32_t version = ++begun_[page];
    Persist([&] {
      Xact().Write(servers_.backend(), NameOf(page), OffsetOf(page), Image(page, version));
    });
    done_[page] = version;
  }

  void Read(uint32_t page) {
    const uint32_t oldest = done_[page];
    const Bytes served = Xact().Read(NameOf(page), OffsetOf(page), kPageBytes);
    const auto version = GetAt<uint32_t>(served, 0);
    EXPECT_TRUE(served == Image(page, version));
    EXPECT_GE(version, oldest);
    EXPECT_LE(version, begun_[page]);
  }

  // Beneath the engine, and with no regard for its locks. A page that could be right would be kept.
  void Damage(sim::Random& random) {
    const Bytes zeros(kPageBytes, '\0');
    const uint32_t page = random.Below(kPages);
    if (random.OneIn(8)) {
      remove(Native(page));
    } else if (const Descriptor file(open(Native(page).c_str(), O_WRONLY)); file.get() >= 0) {
      Checked(random.OneIn(8) ? ftruncate(file.get(), OffsetOf(page))
                              : pwrite(file.get(), zeros.data(), zeros.size(), OffsetOf(page)),
              "damage", NameOf(page));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }

  const ScratchFolder data_;
  const std::unique_ptr<Disk> disk_ = MakePoolDisk();
  SystemClock clock_;
  sim::SimServers servers_;
  sim::SimKernelCache kernel_cache_;
  std::unique_ptr<NativeWatch> watch_;
  Handover handover_;
  std::optional<Engine> engine_;
  uint64_t checkpoints_ = 0;
  std::array<std::atomic<uint32_t>, kPages> begun_{};
  std::array<std::atomic<uint32_t>, kPages> done_{};
};

TEST_F(Race, HealingNeverPutsAnOlderPageOverANewerOne) {
  std::atomic<bool> over = false;
  std::atomic<bool> callers_gone = false;
  std::vector<std::future<void>> threads;
  const auto repeat = [&](const std::function<void(sim::Random&)>& step) {
    threads.push_back(std::async(std::launch::async, [&over, step, seed = threads.size()] {
      const std::shared_ptr<void> end_all(nullptr, [&](void* /*unused*/) { over = true; });
      for (sim::Random random(seed); !over; std::this_thread::yield()) step(random);
    }));
  };
  std::thread maintenance([&] {
    while (!callers_gone) engine_->Maintain();
  });
  for (uint32_t writer = 0; writer < kWriters; ++writer) {
    repeat([this, writer](sim::Random& random) {
      Write(random.Below(kPages / kWriters) * kWriters + writer);
    });
    repeat([this](sim::Random& random) { Read(random.Below(kPages)); });
  }
  repeat([this](sim::Random& random) { Damage(random); });
  repeat([this](sim::Random& /*random*/) {
    Persist([this] { Checkpoint(); });
    engine_->Status();
  });

  const Counters& counters = engine_->counters();
  const auto enough = [&] {
    return over || (counters.pages_healed >= kLeastHeals && counters.page_writes >= kLeastWrites);
  };
  EXPECT_TRUE(rig::Eventually(enough, std::chrono::minutes(10)));
  over = true;
  for (const std::future<void>& thread : threads) thread.wait();
  callers_gone = true;
  maintenance.join();
  for (std::future<void>& thread : threads) thread.get();

  Scrub();
  EXPECT_EQ(counters.adoptions, 1U);
  for (uint32_t page = 0; page < kPages; ++page) {
    EXPECT_TRUE(PageOf(ReadFile(Native(page)), page / kSegments) == Image(page, done_[page]))
        << page;
  }
}

}  // namespace
}  // namespace clogfs::test
