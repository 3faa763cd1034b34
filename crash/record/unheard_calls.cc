#include "crash/record/unheard_calls.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>

#include <thread>

#include "crash/stage/stage.h"
#include "fusefs/mounts/mount_rows.h"
#include "rig/call_filter.h"

namespace clogfs::crash {
namespace {

Descriptor OpenRoot() { return Descriptor(open(kRoot.c_str(), O_RDONLY | O_CLOEXEC)); }

// In doubt it is, since to miss a sync would raise a false alarm.
bool IsOnOurFilesystem(pid_t thread, int fd) {
  const Descriptor file(
      open(fmt::format("/proc/{}/fd/{}", thread, fd).c_str(), O_PATH | O_CLOEXEC));
  return file ? DeviceOf(file) == DeviceOf(OpenRoot()) : errno != ENOENT;
}

}  // namespace

// These threads are made before the filter, which would hold up their own calls.
UnheardCalls::UnheardCalls(TraceWriter& trace, std::function<void()> await_writeback)
    : trace_(trace), await_writeback_(std::move(await_writeback)) {
  std::thread(&UnheardCalls::Flush, this).detach();
  std::promise<Descriptor> listener;
  std::thread([this, installed = listener.get_future().share()] {
    installed.wait();
    if (installed.get()) AnswerSyncs(installed.get());
  }).detach();
  try {
    listener.set_value(Descriptor(rig::FilterCalls({SYS_sync, SYS_syncfs}, SECCOMP_RET_USER_NOTIF,
                                                   SECCOMP_FILTER_FLAG_NEW_LISTENER)));
  } catch (const std::system_error&) {
    listener.set_value({});
    throw;
  }
}

void UnheardCalls::FlushMappings() {
  const std::lock_guard lock(asking_);
  asked_.release();
  flushed_.acquire();
}

void UnheardCalls::Flush() {
  asked_.acquire();
  for (const Descriptor root = OpenRoot();; asked_.acquire()) {
    syncfs(root.get());
    await_writeback_();
    flushed_.release();
  }
}

// The machine's other filesystems are spared a sync.
void UnheardCalls::AnswerSyncs(const Descriptor& listener) {
  while (true) {
    seccomp_notif call{};
    if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    seccomp_notif_resp answer{.id = call.id};
    if (call.data.nr == SYS_sync || IsOnOurFilesystem(call.pid, call.data.args[0])) {
      FlushMappings();
      trace_.Append({Operation::kSyncAll, trace_.ActorNamed(rig::NameOfProcess(call.pid))});
    } else {
      answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    }
    ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

}  // namespace clogfs::crash
