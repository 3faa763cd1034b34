#include "crash/trace/trace_writer.h"

#include "clogengine/base/encoding.h"
#include "fusefs/ipc/fields.h"

namespace clogfs::crash {
namespace {

constexpr size_t kBufferBytes = 256 * kKiB;
constexpr mode_t kFileMode = 0644;

}  // namespace

TraceWriter::TraceWriter(Directory& folder)
    : folder_(folder),
      operations_(folder.Create(kOperationsFile, kFileMode)),
      data_(folder.Create(kDataFile, kFileMode)) {}

Position TraceWriter::Append(Operation operation, ByteView payload) {
  const std::lock_guard lock(mutex_);
  if (is_finished_) return position_;
  if (new_data_.size() + new_operations_.size() >= kBufferBytes) Flush();
  if (!payload.empty()) {
    operation.size = payload.size();
    operation.payload = data_bytes_;
    new_data_ += payload;
    data_bytes_ += payload.size();
  }
  if (operation.kind == Operation::kZero) zeros_ += operation.size;
  Put(new_operations_, operation);
  return ++position_;
}

void TraceWriter::Flush() {
  data_->Write(data_bytes_ - new_data_.size(), new_data_);
  operations_->Write(position_ * sizeof(Operation) - new_operations_.size(), new_operations_);
  new_data_.clear();
  new_operations_.clear();
}

ActorId TraceWriter::ActorNamed(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (name.empty() || (actors_.size() > UINT16_MAX && !actors_.contains(name))) return 0;
  return actors_.try_emplace(name, actors_.size()).first->second;
}

Position TraceWriter::position() const {
  const std::lock_guard lock(mutex_);
  return position_;
}

uint64_t TraceWriter::bytes_recorded() const {
  const std::lock_guard lock(mutex_);
  return data_bytes_ + zeros_ + position_ * sizeof(Operation);
}

void TraceWriter::Finish(Manifest manifest) {
  const std::lock_guard lock(mutex_);
  is_finished_ = true;
  Flush();
  manifest.size = position_;
  manifest.actors.resize(actors_.size());
  for (const auto& [name, id] : actors_) manifest.actors[id] = name;
  folder_.Create(kManifestFile, kFileMode)->Write(0, JsonText(ToJson(manifest), 2) + "\n");
}

}  // namespace clogfs::crash
