#include "tests/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>

namespace clogfs::test {

Bytes Noise(size_t size, unsigned seed) {
  std::mt19937 random(seed);
  Bytes bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

Descriptor OpenFile(const Path& path, int flags) {
  return Descriptor(Checked(open(path.c_str(), flags | O_CLOEXEC, 0600), "open", path.native()));
}

void WriteFile(const Path& path, ByteView content) {
  OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC);
  WriteAt(path, 0, content);
}

void WriteAt(const Path& path, uint64_t offset, ByteView data) {
  const Descriptor file = OpenFile(path, O_WRONLY | O_CREAT);
  for (size_t done = 0; done < data.size();) {
    done += Checked(pwrite(file.get(), &data[done], data.size() - done, offset + done), "write",
                    path.native());
  }
}

void FlipBit(const Path& path, uint64_t offset) {
  WriteAt(path, offset, Bytes(1, static_cast<char>(ReadFile(path).at(offset) ^ 1)));
}

std::vector<std::string> NamesIn(const Path& folder) {
  std::vector<std::string> names;
  if (!exists(folder)) return names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

Listing ListTree(const Path& folder) {
  Listing listing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const Path& path = entry.path();
    struct stat status {};
    Checked(lstat(path.c_str(), &status), "stat", path.native());
    std::string text = fmt::format("mode {:o}", status.st_mode);
    if (S_ISLNK(status.st_mode)) text += ", to " + read_symlink(path).native();
    if (S_ISREG(status.st_mode)) {
      text +=
          fmt::format(", {} bytes, hash {:x}", status.st_size, std::hash<Bytes>()(ReadFile(path)));
    }
    listing[path.lexically_relative(folder)] = text;
  }
  return listing;
}

std::string Differences(const Listing& expected, const Listing& actual) {
  std::string lines;
  for (const auto& [path, wanted] : expected) {
    const auto found = actual.find(path);
    const std::string got = found == actual.end() ? "nothing" : found->second;
    if (got != wanted) lines += fmt::format("{}: expected {}; found {}\n", path, wanted, got);
  }
  for (const auto& [path, got] : actual) {
    if (!expected.contains(path)) lines += fmt::format("{}: unexpected ({})\n", path, got);
  }
  return lines;
}

}  // namespace clogfs::test
