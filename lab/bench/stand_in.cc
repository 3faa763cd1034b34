#include "lab/bench/stand_in.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"
#include "lab/dice.h"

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
  const Bytes image = ReadFile(kControlFilePath);
  const Descriptor control = Open(kControlFilePath, O_RDWR);
  Checked(write(control.get(), image.data(), image.size()), "write", kControlFilePath);
  Checked(fsync(control.get()), "sync", kControlFilePath);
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

std::vector<Samples> RunBackends(Stage& stage, size_t backends,
                                 const std::function<Samples(size_t backend)>& work) {
  std::vector<Descriptor> outputs;
  while (outputs.size() < backends) {
    outputs.emplace_back(Checked(memfd_create("samples", 0), "create a file for samples"));
  }
  Process postmaster([&] {
    BecomePostmaster(stage.cluster().data());
    RunPostmaster(outputs, work);
    std::filesystem::remove("postmaster.pid");
  });
  if (postmaster.Wait() != 0) throw Problem("the stand-in server failed on " + stage.name());

  std::vector<Samples> measured;
  for (const Descriptor& output : outputs) {
    const Bytes bytes = ReadFile(output.ProcPath());
    Samples& samples = measured.emplace_back(bytes.size() / sizeof(double));
    bytes.copy(reinterpret_cast<char*>(samples.data()), bytes.size());
  }
  return measured;
}

SlruCalls::SlruCalls(const Stage& stage, Slru slru)
    // Relative to the data directory, as the server has it.
    : folder_(stage.SlruFolder(slru).lexically_relative(std::filesystem::current_path())),
      fsyncs_(stage.fsyncs()),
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

void SlruCalls::FsyncSegment(uint32_t segment) const { Fsync(Open(PathOf(segment), O_RDWR)); }

void SlruCalls::FsyncDirectory() const { Fsync(Open(folder_, O_RDONLY)); }

}  // namespace clogfs::lab
