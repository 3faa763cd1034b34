// What clogfs reads of PostgreSQL's: pg_control and postmaster.pid.

#include <limits>

#include "clogengine/headroom.h"
#include "clogengine/postmaster_file.h"
#include "tests/fuzz/targets.h"
#include "tests/sim/cluster.h"

namespace clogfs::fuzz {
namespace {

struct CrcPlace {
  PostgresVersion version;
  size_t offset;
};

// One for each layout.
constexpr std::array<CrcPlace, 6> kCrcPlaces = {{{kPostgres94, 240},
                                                 {kPostgres95, 256},
                                                 {kPostgres10, 288},
                                                 {kPostgres11, 280},
                                                 {kPostgres13, 288},
                                                 {kPostgres18, 292}}};

uint32_t CrcAsOf94(ByteView data) {
  uint32_t crc = 0xFFFFFFFF;
  for (const char byte : data) {
    uint32_t row = static_cast<uint8_t>(crc >> 24 ^ byte);
    for (int round = 0; round < 8; ++round) row = row % 2 != 0 ? row / 2 ^ 0xEDB88320 : row / 2;
    crc = crc << 8 ^ row;
  }
  return crc ^ 0xFFFFFFFF;
}

Bytes Sealed(ByteView fields, CrcPlace place) {
  Bytes image(fields.substr(0, place.offset));
  Put(image, place.version < kPostgres95 ? CrcAsOf94(image) : Crc32c(image));
  return image;
}

std::vector<Bytes> ControlSeeds() {
  const Bytes image =
      sim::ControlImage({.state = ClusterState::kInProduction, .checkpoint = 9, .redo = 8});
  std::vector<Bytes> seeds;
  seeds.reserve(kCrcPlaces.size());
  for (const CrcPlace place : kCrcPlaces) seeds.push_back(Sealed(image, place));
  return seeds;
}

bool ParseAsEachLayout(ByteView input) {
  bool accepted = false;
  for (const CrcPlace place : kCrcPlaces) {
    const Bytes sealed = Sealed(input, place);
    const bool long_enough = input.size() >= place.offset;
    const bool sound = long_enough && input.starts_with(sealed);
    Require(ParseControlFile(input, place.version).has_value() == sound,
            "an image is accepted exactly if its CRC holds");
    accepted |= sound;
    if (!long_enough) continue;
    const std::optional<ControlFile> control = ParseControlFile(sealed, place.version);
    Require(control && control->system_id == GetAt<uint64_t>(input, 0), "any fields are parsed");
    const SpaceUsed used = SpaceUsedBy(*control, control->timeline);
    for (const std::optional<double> share : {used.xids, used.multixacts, used.members}) {
      Require(!share || (*share >= 0 && *share <= 1), "a share lies between 0 and 1");
    }
  }
  return accepted;
}

std::vector<Bytes> PidSeeds() { return {"4121\n/srv/pg/main\n", "-77\n", "2147483647"}; }

bool ParsePid(ByteView input) {
  constexpr int64_t kTooLarge = int64_t{std::numeric_limits<pid_t>::max()} + 1;
  int64_t number = 0;
  for (const char digit : input.substr(input.starts_with('-') ? 1 : 0)) {
    if (digit < '0' || digit > '9') break;
    number = std::min(10 * number + (digit - '0'), kTooLarge);
  }
  const pid_t pid = ParsePostmasterFile(input).pid;
  Require(pid == number % kTooLarge, "the PID is the leading number, or 0 if that is no PID");
  return pid != 0;
}

}  // namespace

Target ControlFileTarget() { return {"pg_control", ControlSeeds, ParseAsEachLayout}; }
Target PostmasterPidTarget() { return {"postmaster_pid", PidSeeds, ParsePid}; }

}  // namespace clogfs::fuzz
