#include "crash/trace/operation.h"

#include "clogengine/base/encoding.h"

namespace clogfs::crash {
namespace {

void PutText(Bytes& out, const std::string& text) {
  Put<uint16_t>(out, text.size());
  out += text;
}

std::string GetText(Decoder& in) { return std::string(in.Take(in.Get<uint16_t>())); }

}  // namespace

std::string StatementInWords(uint64_t line, const std::string& text) {
  return (line == 0 ? "the statement" : "line " + std::to_string(line)) + " (" + text + ")";
}

Bytes Encode(const Entries& entries) {
  Bytes payload;
  for (const Entry& entry : entries) {
    Put(payload, entry.folder);
    PutText(payload, entry.name);
    Put(payload, entry.node);
  }
  return payload;
}

Bytes Encode(const Description& description) {
  Bytes payload;
  Put(payload, description.mode);
  Put(payload, description.owner);
  Put(payload, description.group);
  PutText(payload, description.target);
  return payload;
}

// A kept trace may come from anywhere, and is replayed by root.
Entries DecodeEntries(ByteView payload) {
  Entries entries;
  for (Decoder in(payload); !in.Done();) {
    entries.push_back({in.Get<NodeId>(), GetText(in), in.Get<NodeId>()});
    const std::string& name = entries.back().name;
    if (name.empty() || name == "." || name == ".." ||
        name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      throw Malformed("a name leads out of its folder");
  }
  if (entries.empty()) throw Malformed("a change of names has none");
  return entries;
}

Description DecodeDescription(ByteView payload) {
  Decoder in(payload);
  Description description{in.Get<mode_t>(), in.Get<uid_t>(), in.Get<gid_t>(), GetText(in)};
  const mode_t mode = description.mode;
  if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
    throw Malformed("a file is of no known type");
  return description;
}

}  // namespace clogfs::crash
