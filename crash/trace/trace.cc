#include "crash/trace/trace.h"

#include "clogengine/base/encoding.h"
#include "fusefs/ipc/fields.h"

namespace clogfs::crash {
namespace {

constexpr Position kOperationsAtOnce = 2048;
constexpr uint64_t kLargestFile = uint64_t{1} << 62;

}  // namespace

Trace::Trace(Manifest manifest, std::unique_ptr<File> operations, std::unique_ptr<File> data)
    : manifest_(std::move(manifest)),
      operations_(std::move(operations)),
      data_(std::move(data)),
      data_bytes_(data_->Stat().st_size) {
  if (manifest_.format != Manifest::kFormat) throw Malformed("another release has written it");
  if (!std::ranges::is_sorted(
          std::array{manifest_.base, manifest_.start, manifest_.end, manifest_.size}) ||
      manifest_.size != operations_->Stat().st_size / sizeof(Operation))
    throw Malformed("some of its operations are missing");
}

Trace Trace::Open(Directory& folder) try {
  return {FromJson<Manifest>(Json::parse(ReadWhole(*folder.Open(kManifestFile, Access::kRead)))),
          folder.Open(kOperationsFile, Access::kRead), folder.Open(kDataFile, Access::kRead)};
} catch (const Json::exception&) {
  throw Malformed("its manifest is damaged");
}

std::vector<Operation> Trace::Load(Position begin, Position end) const {
  if (end > manifest_.size || begin >= end) throw Malformed("a state lies beyond its end");
  std::vector<Operation> operations(end - begin);
  const size_t size = operations.size() * sizeof(Operation);
  operations_->Read(begin * sizeof(Operation), size)
      .copy(reinterpret_cast<char*>(operations.data()), size);
  for (const Operation& one : operations) {
    if (one.kind > Operation::kStatement || one.actor >= manifest_.actors.size() ||
        std::max({one.offset, one.size, one.payload}) > kLargestFile)
      throw Malformed("an operation is damaged");
  }
  return operations;
}

void Trace::Forward(Position begin, Position end, const Visitor& visit) const {
  while (begin < end) {
    for (const Operation& one : Load(begin, std::min(end, begin + kOperationsAtOnce)))
      visit(begin++, one);
  }
}

void Trace::Backward(Position begin, Position end, const Visitor& visit) const {
  while (begin < end) {
    const std::vector<Operation> some = Load(end - std::min(end - begin, kOperationsAtOnce), end);
    for (size_t i = some.size(); i-- > 0;) visit(--end, some[i]);
  }
}

Bytes Trace::Read(uint64_t payload, uint64_t size) const {
  if (payload + size > data_bytes_) throw Malformed("some of its data is missing");
  return data_->Read(payload, size);
}

}  // namespace clogfs::crash
