#include "lab/stand_in.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"
#include "lab/rig.h"

namespace clogfs::lab {
namespace {

Descriptor Open(const std::string& path, int flags) {
  return Descriptor(Checked(open(path.c_str(), flags, 0600), "open", path));
}

void BecomePostmaster(const Path& data) {
  Checked(setgroups(0, nullptr) | setgid(ClusterUser().gid) | setuid(ClusterUser().uid),
          "become the cluster's user");
  prctl(PR_SET_DUMPABLE, 1);  // As after an exec.
  current_path(data);
  AppendToFile("postmaster.pid", std::to_string(getpid()) + "\n");
  RewriteControlFile();
}

void RunPostmaster(const std::vector<Descriptor>& outputs,
                   const std::function<Samples(size_t)>& work) {
  std::array<int, 2> starting_line{};
  Checked(pipe(starting_line.data()), "create a pipe");
  std::list<Process> backends;
  for (size_t i = 0; i < outputs.size(); ++i) {
    backends.emplace_back([&] {
      close(starting_line[1]);
      char nothing = 0;
      Checked(read(starting_line[0], &nothing, 1), "wait for the others");
      const Samples samples = work(i);
      Checked(write(outputs[i].get(), samples.data(), samples.size() * sizeof(double)), "report");
    });
  }
  close(starting_line[1]);
  for (Process& backend : backends) {
    if (backend.Wait() != 0) throw Problem("a stand-in backend failed");
  }
}

}  // namespace

void RewriteControlFile() {
  const Bytes image = ReadFile(kControlFilePath);
  const Descriptor control = Open(kControlFilePath, O_RDWR);
  Checked(write(control.get(), image.data(), image.size()), "write", kControlFilePath);
  Checked(fsync(control.get()), "sync", kControlFilePath);
}

std::vector<Samples> RunBackends(const Path& data, size_t backends,
                                 const std::function<Samples(size_t backend)>& work) {
  std::vector<Descriptor> outputs;
  while (outputs.size() < backends) {
    outputs.emplace_back(Checked(memfd_create("samples", 0), "create a file for samples"));
  }
  Process postmaster([&] {
    BecomePostmaster(data);
    RunPostmaster(outputs, work);
    std::filesystem::remove("postmaster.pid");
  });
  if (postmaster.Wait() != 0) throw Problem("the stand-in server failed in " + data.native());

  std::vector<Samples> measured;
  for (const Descriptor& output : outputs) {
    const Bytes bytes = ReadFile(output.ProcPath());
    Samples& samples = measured.emplace_back(bytes.size() / sizeof(double));
    bytes.copy(reinterpret_cast<char*>(samples.data()), bytes.size());
  }
  return measured;
}

SlruCalls::SlruCalls(const Path& folder, bool fsyncs)
    // Relative to the data directory, as the server has it.
    : folder_(folder.lexically_relative(std::filesystem::current_path())),
      fsyncs_(fsyncs),
      page_(kPageBytes, '\x55') {
  // Mostly committed and some aborted, so that it compresses about as a real page does.
  Dice dice(getpid());
  for (int i = 0; i < 800; ++i) page_[dice.Between(0, kPageBytes - 1)] = '\x59';
}

std::string SlruCalls::PathOf(uint32_t segment) const {
  return folder_ + "/" + SegmentName({Slru::kXact, segment});
}

void SlruCalls::Fsync(const Descriptor& file) const {
  if (fsyncs_) Checked(fsync(file.get()), "sync a file in", folder_);
}

void SlruCalls::WritePage(uint64_t page, bool with_fsync) {
  ++page_[page % kPageBytes];
  const Descriptor file = Open(PathOf(page / kPagesPerSegment), O_RDWR | O_CREAT);
  Checked(pwrite(file.get(), page_.data(), kPageBytes, page % kPagesPerSegment * kPageBytes),
          "write a page in", folder_);
  if (with_fsync) Fsync(file);
}

void SlruCalls::ReadPage(uint64_t page) {
  const Descriptor file = Open(PathOf(page / kPagesPerSegment), O_RDONLY);
  if (pread(file.get(), page_.data(), kPageBytes, page % kPagesPerSegment * kPageBytes) !=
      kPageBytes) {
    throw Problem("could not read a whole page in " + folder_);
  }
}

// A checkpoint passes over a segment that has been removed meanwhile.
void SlruCalls::FsyncSegment(uint32_t segment) const {
  const Descriptor file(open(PathOf(segment).c_str(), O_RDWR));
  if (!file && errno == ENOENT) return;
  Checked(file.get(), "open", PathOf(segment));
  Fsync(file);
}

std::vector<uint32_t> SlruCalls::ListSegments() const {
  std::vector<uint32_t> segments;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    segments.push_back(std::stoul(entry.path().filename(), nullptr, 16));
  }
  std::ranges::sort(segments);
  return segments;
}

void SlruCalls::RemoveSegment(uint32_t segment) const {
  Checked(unlink(PathOf(segment).c_str()), "remove", PathOf(segment));
}

void SlruCalls::FsyncDirectory() const { Fsync(Open(folder_, O_RDONLY)); }

}  // namespace clogfs::lab
