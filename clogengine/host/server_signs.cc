#include "clogengine/host/server_signs.h"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <filesystem>

#include "clogengine/base/encoding.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kSharedMemoryHeaderBytes = 128;
// These keep a look to a few milliseconds.
constexpr size_t kMostWalFilesTried = 4096;
constexpr size_t kMostTableFilesTried = 1024;

// The data directory's device and inode, as the header of the server's shared memory has them.
Bytes IdentityOf(Directory& directory) {
  const FileStatus status = directory.Stat(".").value_or(FileStatus{});
  Bytes identity;
  Put(identity, status.st_dev);
  Put(identity, status.st_ino);
  return identity;
}

// The test that a starting server makes too.
bool SharedMemoryIsAttached(Directory& data, const PostmasterFile& file) {
  shmid_ds segment{};
  if (!file.shared_memory || shmctl(file.shared_memory->id, IPC_STAT, &segment) != 0 ||
      segment.shm_nattch == 0 ||
      segment.shm_perm.__key != static_cast<key_t>(file.shared_memory->key)) {
    return false;
  }
  const Bytes identity = IdentityOf(data);
  const void* memory = shmat(file.shared_memory->id, nullptr, SHM_RDONLY);
  if (reinterpret_cast<intptr_t>(memory) == -1) return false;
  const ByteView header(static_cast<const char*>(memory),
                        std::min(segment.shm_segsz, kSharedMemoryHeaderBytes));
  const bool ours = header.find(identity) != ByteView::npos;
  shmdt(memory);
  return ours;
}

// Whether the file came here with a snapshot of another data directory, which is within sight.
bool IsCopied(Directory& data, const PostmasterFile& file) try {
  const std::unique_ptr<Directory> named = OpenLinuxDirectory(file.data_directory);
  const std::optional<PostmasterFile> original = ReadPostmasterFile(*named);
  return original && original->run == file.run && IdentityOf(*named) != IdentityOf(data);
} catch (const std::system_error&) {
  return false;
}

// A datagram socket cannot connect to the server's, so the server notices nothing. But the error
// tells whether anyone is bound there, in any network namespace.
bool SocketIsBound(Directory& data, const PostmasterFile& file) try {
  if (file.socket_folder.empty()) return false;
  const std::unique_ptr<Directory> folder =
      OpenLinuxDirectory(std::filesystem::path(ProcPathOf(data)) / file.socket_folder);
  const std::optional<PostmasterFile> lock =
      ReadPostmasterFile(*folder, file.socket_name + ".lock");
  if (!lock || lock->run != file.run || IsCopied(data, file)) return false;

  sockaddr_un address{.sun_family = AF_UNIX};
  (ProcPathOf(*folder) + "/" + file.socket_name)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
         errno == EPROTOTYPE;
} catch (const std::system_error&) {
  return false;
}

// The kernel refuses a read lease while anyone has the file open for writing, so a backup that
// reads it does not count. A server that opens it meanwhile waits until the lease is given back.
bool LeaseIsRefused(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  // That open would send us SIGIO, which kills. SIGURG is ignored.
  if (!file || fcntl(file.get(), F_SETSIG, SIGURG) != 0) return false;
  if (fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0) {
    fcntl(file.get(), F_SETLEASE, F_UNLCK);
    return false;
  }
  // A file with two names may be another cluster's too, as after pg_upgrade --link.
  FileStatus status{};
  return errno == EAGAIN && fstat(file.get(), &status) == 0 && status.st_nlink == 1;
}

// The paths of what is named by a number, as WAL segments, databases and tables are. That leaves
// out pg_control.
std::vector<std::string> NumberedIn(const std::string& folder, mode_t type) {
  std::vector<std::string> paths;
  try {
    for (const DirectoryEntry& entry : OpenLinuxDirectory(folder)->List(".")) {
      const bool numbered = entry.name.find_first_not_of("0123456789ABCDEF") == std::string::npos;
      if (numbered && (entry.type == type || entry.type == 0)) {
        paths.push_back(folder + "/" + entry.name);
      }
    }
  } catch (const std::system_error&) {
    // The other folders may still tell.
  }
  return paths;
}

bool FilesAreOpenForWriting(Directory& data, PostgresVersion version) {
  const std::string root = ProcPathOf(data) + "/";
  // Nobody writes this one. Some filesystems, such as NFS, refuse every lease.
  if (LeaseIsRefused(root + "PG_VERSION")) return false;
  const auto any_in = [](const std::string& folder, size_t most) {
    std::vector<std::string> paths = NumberedIn(folder, S_IFREG);
    // Catalogs have the lowest numbers, and recycled WAL segments the highest.
    std::sort(paths.begin(), paths.end(), [](const std::string& a, const std::string& b) {
      return a.size() != b.size() ? a.size() < b.size() : a < b;
    });
    paths.resize(std::min(paths.size(), most));
    return std::any_of(paths.begin(), paths.end(), LeaseIsRefused);
  };
  if (any_in(root + "global", kMostTableFilesTried) ||
      any_in(root + wal::Folder(version), kMostWalFilesTried)) {
    return true;
  }
  const std::vector<std::string> databases = NumberedIn(root + "base", S_IFDIR);
  return databases.size() <= kMostTableFilesTried &&
         std::any_of(databases.begin(), databases.end(), [&](const std::string& database) {
           return any_in(database, kMostTableFilesTried / databases.size());
         });
}

}  // namespace

bool KernelShowsServer(Directory& data, PostgresVersion version, const PostmasterFile& file) {
  return SharedMemoryIsAttached(data, file) || SocketIsBound(data, file) ||
         FilesAreOpenForWriting(data, version);
}

}  // namespace clogfs
