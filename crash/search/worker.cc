#include "crash/search/worker.h"

#include "fusefs/ipc/fields.h"
#include "iosched/linux_disk.h"
#include "rig/sandbox.h"

namespace clogfs::crash {
namespace {

// A state may be too large for a message, and so comes in a file.
void Serve(const Trials& trials, const Channel& asker) {
  rig::LeaveTheNetwork();
  for (Channel::Enclosures enclosed; asker.Receive(Channel::kForever, &enclosed);) {
    try {
      const auto state = FromJson<State>(Json::parse(rig::ReadFile(enclosed.file.ProcPath())));
      asker.Send({{"failure", ToJson(trials.Try(state))}});
    } catch (const std::exception& error) {
      asker.SendProblem(Problem::From(error));
    }
  }
}

}  // namespace

Worker::Worker(const Trials& trials, std::pair<Channel, Channel> ends)
    : process_([&] { Serve(trials, ends.second); }), channel_(std::move(ends.first)) {}

std::optional<Failure> Worker::Try(const State& state) const {
  const Descriptor file = NewMemoryFile("state");
  LinuxFileFrom(file.Duplicate(), "a state")->Write(0, JsonText(ToJson(state)));
  channel_.Send(Json::object(), file.get());
  const std::optional<Json> answer = channel_.Receive(Channel::kForever);
  if (!answer) throw Problem("a process that checks the states has died");
  return FromJson<std::optional<Failure>>(answer->at("failure"));
}

}  // namespace clogfs::crash
