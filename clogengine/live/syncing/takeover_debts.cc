#include "clogengine/live/syncing/takeover_debts.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "clogengine/base/encoding.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

constexpr uint64_t kUnderWay = ~uint64_t{0};

// Workers of other releases read this too. The 49th bit of a segment's number goes beside the page.
uint64_t PlaceOf(PageId page) {
  const auto [slru, number] = page.segment;
  return number << 16 | static_cast<uint64_t>(slru) << 8 | number >> 48 << 7 | page.page;
}

PageId PageAt(uint64_t place) {
  return {{static_cast<Slru>(place >> 8 & 0xFF), place >> 16 | (place >> 7 & 1) << 48},
          static_cast<PageNumber>(place & 0x7F)};
}

uint64_t HalvesOf(ByteView page) {
  const size_t half = std::min<size_t>(page.size(), kPageBytes / 2);
  return uint64_t{Crc32c(page.substr(0, half))} << 32 | Crc32c(page.substr(half));
}

// The worker may die between any two of these stores.
void BeginWrite(OwedPage& owed, ByteView image) {
  owed.coming = HalvesOf(image);
  owed.serial = kUnderWay;
}

void EndWrite(OwedPage& owed) {
  owed.written = owed.coming.load();
  owed.was_written = true;
}

bool IsAsWritten(const OwedPage& owed, ByteView found) {
  const uint64_t halves = HalvesOf(found);
  const auto half_is_right = [&](uint64_t mask) {
    return ((halves ^ owed.written) & mask) == 0 || ((halves ^ owed.coming) & mask) == 0;
  };
  return !owed.was_written || (half_is_right(0xFFFFFFFF) && half_is_right(~uint64_t{0xFFFFFFFF}));
}

}  // namespace

// The keeper's descriptors report, once, any error that a filesystem has had since the mount.
class TakeoverDebts::WholeFilesystems final : public Syncable {
 public:
  WholeFilesystems(const NativeFiles& files, TakeoverDebts& debts) : files_(files), debts_(debts) {}

  SyncTarget BeginSync() override {
    try {
      Sync();
    } catch (const std::system_error& error) {
      const Handover& handover = debts_.handover_;
      if (handover.unlogged_changes || handover.unlogged_serial > handover.settled_serial) {
        debts_.NoteLost(error.what());
        throw;
      }
      spdlog::warn("{}; what the log names has been written again", error.what());
      Sync();
    }
    return {files_.global.get(), SyncTarget::Kind::kDirectory};
  }

  void Sync() const {
    std::set<dev_t> synced;
    const auto sync = [&](Directory& directory) {
      if (synced.insert(directory.Stat(".").value().st_dev).second) directory.SyncFilesystem();
    };
    sync(*files_.global);
    for (const auto& [slru, directory] : files_.slrus) sync(*directory);
  }

 private:
  const NativeFiles& files_;
  TakeoverDebts& debts_;
};

TakeoverDebts::TakeoverDebts(Handover& handover, const NativeFiles& files, GroupCommit& group)
    : handover_(handover),
      group_(group),
      filesystems_(std::make_shared<WholeFilesystems>(files, *this)),
      had_lost_names_(handover.lost_names),
      had_unlisted_(handover.unlisted_under_way > 0 ||
                    handover.unlisted_serial > handover.settled_serial),
      last_serial_(std::max<uint64_t>(handover.settled_serial, handover.unlisted_serial)) {
  for (uint32_t i = 0; i < handover_.pages_in_use; ++i) {
    OwedPage& owed = handover_.pages.at(i);
    if (owed.serial <= handover_.settled_serial) {
      free_.push_back(&owed);
      continue;
    }
    owed.serial = kUnderWay;
    listed_[PageAt(owed.place)] = &owed;
  }
  if (handover_.unlisted_under_way > 0) handover_.unlisted_serial = ++last_serial_;
  handover_.unlisted_under_way = 0;
  if (had_unlisted_) group_.MarkDirty(filesystems_);
}

OwedPage* TakeoverDebts::List(PageId page) {
  if (const auto known = listed_.find(page); known != listed_.end()) return known->second;
  if (free_.empty() && handover_.pages_in_use == handover_.pages.size()) return nullptr;
  if (free_.empty()) free_.push_back(&handover_.pages.at(handover_.pages_in_use++));
  OwedPage* owed = free_.back();
  free_.pop_back();
  owed->was_written = false;
  owed->place = PlaceOf(page);
  return listed_[page] = owed;
}

void TakeoverDebts::Unlist(std::map<PageId, OwedPage*>::iterator entry) {
  entry->second->serial = 0;
  free_.push_back(entry->second);
  listed_.erase(entry);
}

void TakeoverDebts::Forget(PageId page) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = listed_.find(page); entry != listed_.end()) Unlist(entry);
}

void TakeoverDebts::Write(PageId page, ByteView image, const Change& write) {
  std::unique_lock lock(mutex_);
  OwedPage* owed = List(page);
  if (owed != nullptr) BeginWrite(*owed, image);
  lock.unlock();
  if (owed == nullptr) return ChangeUnlisted(write);
  const auto give_serial = [&] {
    lock.lock();
    owed->serial = ++last_serial_;
  };
  try {
    write();
  } catch (const std::system_error&) {
    owed->was_written = false;  // Any part of it may have been, and its writer is told so.
    give_serial();
    throw;
  }
  EndWrite(*owed);
  give_serial();
}

void TakeoverDebts::Replace(const std::vector<SegmentId>& segments, bool only_removes,
                            const Change& change) {
  const auto forget_and_change = [&] {
    for (const SegmentId segment : segments) {
      for (PageNumber page = 0; page < kPagesPerSegment; ++page) Forget({segment, page});
    }
    change();
  };
  if (!only_removes) return ChangeUnlisted(forget_and_change);
  try {
    forget_and_change();
  } catch (const std::system_error&) {
    ChangeUnlisted([] {});
    throw;
  }
}

void TakeoverDebts::ChangeUnlisted(const Change& change) {
  ++handover_.unlisted_under_way;
  const std::shared_ptr<void> at_the_end(nullptr, [this](void*) {
    const std::lock_guard lock(mutex_);
    handover_.unlisted_serial = ++last_serial_;
    --handover_.unlisted_under_way;
  });
  change();
}

void TakeoverDebts::NoteUnlogged() {
  const std::lock_guard lock(mutex_);
  handover_.unlogged_serial = handover_.unlisted_serial.load();
}

uint64_t TakeoverDebts::Mark() {
  const std::lock_guard lock(mutex_);
  return last_serial_;
}

void TakeoverDebts::Settle(uint64_t mark) {
  const std::lock_guard lock(mutex_);
  if (mark <= handover_.settled_serial) return;
  handover_.settled_serial = mark;
  for (auto entry = listed_.begin(); entry != listed_.end();) {
    const auto next = std::next(entry);
    if (entry->second->serial <= mark) Unlist(entry);
    entry = next;
  }
}

void TakeoverDebts::SyncEverythingNow() try {
  filesystems_->Sync();
} catch (const std::system_error& error) {
  // It may be of any file on the filesystem, and would not keep a server from starting natively.
  spdlog::warn("{}", error.what());
  filesystems_->Sync();
}

void TakeoverDebts::WriteControl(ByteView image, const Change& write) {
  if (!OwesControl()) handover_.control.was_written = false;
  BeginWrite(handover_.control, image);
  write();
  EndWrite(handover_.control);
}

std::vector<PageId> TakeoverDebts::Inherited() {
  const std::lock_guard lock(mutex_);
  std::vector<PageId> pages;
  for (const auto& [page, owed] : listed_) {
    if (owed->serial == kUnderWay) pages.push_back(page);
  }
  return pages;
}

bool TakeoverDebts::Accepts(PageId page, ByteView found) {
  const std::lock_guard lock(mutex_);
  const auto entry = listed_.find(page);
  return entry != listed_.end() && IsAsWritten(*entry->second, found);
}

bool TakeoverDebts::WasUnderWay(PageId page, ByteView found) {
  const std::lock_guard lock(mutex_);
  const auto entry = listed_.find(page);
  // A write is logged before it is listed.
  return entry != listed_.end() ? IsAsWritten(*entry->second, found) : !had_unlisted_;
}

bool TakeoverDebts::AcceptsControl(ByteView found) const {
  return IsAsWritten(handover_.control, found);
}

void TakeoverDebts::UnlistInherited() {
  std::vector<PageId> pages = Inherited();
  std::erase_if(pages, [this](PageId page) { return lost_pages_.contains(page); });
  if (!pages.empty()) OweEverything();
  for (const PageId page : pages) Forget(page);
}

void TakeoverDebts::OweEverything() {
  ChangeUnlisted([this] { group_.MarkDirty(filesystems_); });
}

Clock::Date TakeoverDebts::NamesSettled() const {
  return Clock::Date(std::chrono::nanoseconds(handover_.names_settled_ns));
}

void TakeoverDebts::SettleNames(Clock::Date before) {
  handover_.names_settled_ns = std::chrono::nanoseconds(before.time_since_epoch()).count();
}

void TakeoverDebts::NoteLost(const std::string& why) {
  if (handover_.lost_writes.exchange(true)) return;
  spdlog::error("writes of an earlier worker are lost: {}. A running server must replay its WAL",
                why);
}

void TakeoverDebts::NoteLost(PageId page, const std::string& why) {
  NoteLost(why);
  const std::lock_guard lock(mutex_);
  lost_pages_.insert(page);
}

void TakeoverDebts::ForgetLost() {
  std::unique_lock lock(mutex_);
  const std::set<PageId> pages = std::exchange(lost_pages_, {});
  lock.unlock();
  for (const PageId page : pages) Forget(page);
  handover_.lost_writes = handover_.lost_names = false;
}

void TakeoverDebts::RequireNoneLostOf(SegmentId segment, PageSet pages) {
  if (!AnyLost()) return;
  const std::lock_guard lock(mutex_);
  for (const PageNumber page : Numbers(pages)) {
    if (lost_pages_.contains({segment, page})) ThrowErrno(EIO, "read a page that has lost writes");
  }
}

void TakeoverDebts::RequireNoneLost() const {
  if (AnyLost()) ThrowLost();
}

void TakeoverDebts::ThrowLost() { ThrowErrno(EIO, "sync the lost writes of an earlier worker"); }

}  // namespace clogfs
