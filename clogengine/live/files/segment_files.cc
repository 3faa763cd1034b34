#include "clogengine/live/files/segment_files.h"

namespace clogfs {
namespace {

PageSet PagesBefore(uint64_t offset) {
  return (uint64_t{1} << PagesIn(std::min(offset, kSegmentBytes))) - 1;
}

// A bad sector spoils only its own page, and writing that page makes the drive replace the sector.
NativeSegment ReadAroundBadSectors(TrackedFile& file) {
  const uint64_t size = std::min<uint64_t>(file.Stat().st_size, kSegmentBytes);
  NativeSegment native{Bytes()};
  for (PageNumber page = 0; page < PagesIn(size); ++page) {
    try {
      *native.content += file.Read(page * kPageBytes, kPageBytes);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::io_error) throw;
      native.content->append(PageLength(size, page), '\0');
      native.damaged.set(page);
    }
  }
  return native;
}

}  // namespace

PageSet PagesTouched(uint64_t offset, size_t size) {
  return PagesBefore(offset + size) & ~PagesBefore(offset - offset % kPageBytes);
}

std::shared_ptr<TrackedFile> SegmentFiles::OpenByName(SegmentId segment) {
  NativeDirectory& directory = DirectoryOf(segment);
  const std::string name = SegmentName(segment);
  std::shared_ptr<TrackedFile> file = directory.OpenIfPresent(name, Access::kRead);
  if (!file || file->Stat().st_ino == directory.Stat(name).value_or(FileStatus{}).st_ino)
    return file;
  directory.CloseReplacedFiles();
  return directory.OpenIfPresent(name, Access::kRead);
}

NativeSegment SegmentFiles::Examine(const Recorded& recorded) {
  NativeSegment native;
  if (const std::shared_ptr<TrackedFile> file = OpenByName(recorded.segment)) {
    const FileStatus before = file->Stat();
    try {
      native.content = file->Read(0, kSegmentBytes);
    } catch (const std::system_error&) {
      native = ReadAroundBadSectors(*file);
    }
    if (StampOf(file->Stat()) == StampOf(before)) native.status = before;
  }
  const ByteView found = native.content ? *native.content : ByteView();
  native.damaged |= DamagedPages(recorded.summary, found);
  return native;
}

void SegmentFiles::Write(SegmentId segment, TrackedFile& file, uint64_t offset,
                         const SharedBytes& data) {
  const auto write = [&] { file.Write(offset, data); };
  const PageSet touched = PagesTouched(offset, data->size());
  const auto write_unlisted = [&] {
    debts_.ChangeUnlisted([&] {
      for (const PageNumber page : Numbers(touched)) debts_.Forget({segment, page});
      write();
    });
  };
  if (touched.count() != 1 || offset + data->size() > kSegmentBytes) return write_unlisted();
  const PageId page{segment, static_cast<PageNumber>(offset / kPageBytes)};
  if (data->size() == kPageBytes) return debts_.Write(page, *data, write);
  // Even a server's page can come in two parts.
  const size_t start = offset % kPageBytes;
  Bytes image = file.Read(offset - start, kPageBytes);
  image.resize(std::max(image.size(), start + data->size()));
  // A short page would no longer match its CRC once a write further on has filled it with zeros.
  if (image.size() < kPageBytes) return write_unlisted();
  debts_.Write(page, image.replace(start, data->size(), *data), write);
}

void SegmentFiles::Accept(SegmentId segment) {
  MarkDirty(segment);
  DirectoryOf(segment).ForgetLostName(SegmentName(segment));
}

}  // namespace clogfs
