#pragma once

namespace clogfs {

// As pg_ctl has them, where it can. These are a promise to users.
enum class ExitCode {
  kDone = 0,
  kFailed = 1,  // Or damage was found.
  kUsage = 2,
  kNotMounted = 3,
  kNoDataDirectory = 4,
};

}  // namespace clogfs
