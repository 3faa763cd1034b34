#include "tests/sim/model.h"

#include <algorithm>

namespace clogfs::sim {

Model::Model() {
  for (FileModel& file : files) file.pages.fill({Version{}});
}

void Model::Restamp(PageStamps& content, size_t first_sector, size_t sectors) {
  for (size_t i = 0; i < sectors; ++i) content.at(first_sector + i) = ++last_stamp;
}

const Version& Model::Newest(FileIndex file, PageNumber page) const {
  return files.at(file).pages.at(page).back();
}

bool Model::Changing(FileIndex file, PageNumber page) const {
  return Newest(file, page).done == kNever;
}

bool Model::Changing(FileIndex file) const {
  const auto& pages = files.at(file).pages;
  return std::any_of(pages.begin(), pages.end(),
                     [](const auto& versions) { return versions.back().done == kNever; });
}

void Model::Begin(FileIndex file, PageNumber page, const PageStamps& content,
                  InodeNumber damaged_under) {
  const Version version{
      .content = content, .begun = NextTick(), .done = kNever, .damaged_under = damaged_under};
  files.at(file).pages.at(page).push_back(version);
}

void Model::Finish(FileIndex file, PageNumber page) {
  std::vector<Version>& versions = files.at(file).pages.at(page);
  versions.at(versions.size() - 2).superseded = versions.back().done = NextTick();
}

void Model::Reset(FileIndex file, PageNumber page, const PageStamps& content,
                  InodeNumber damaged_under) {
  files.at(file).pages.at(page) = {{.content = content, .damaged_under = damaged_under}};
  files.at(file).logged_under = files.at(file).recorded_under = kNoInode;
}

void Model::NoteDamage(FileIndex file, PageNumber page, InodeNumber marker) {
  Version& version = files.at(file).pages.at(page).back();
  if (!version.Damaged()) version.damaged_under = marker;
  NextTick();
}

void Model::NoteFault() {
  faulted = true;
  steady_marker = kNoInode;
  for (FileModel& file : files) {
    for (std::vector<Version>& versions : file.pages) {
      versions.back().interrupted |= versions.back().done == kNever;
    }
  }
}

void Model::NotePowerCut() {
  lost_power = true;
  faulted = false;
}

void Model::NoteSteady(InodeNumber marker) {
  if (faulted) return;
  steady_marker = marker;
  for (FileModel& file : files) file.recorded_under = file.logged_under;
}

bool Model::MayServe(FileIndex file, PageNumber page, const PageStamps& found, size_t sectors,
                     Tick from, Tick to, InodeNumber marker) const {
  const std::vector<Version>& versions = files.at(file).pages.at(page);
  return std::any_of(versions.begin(), versions.end(), [&](const Version& version) {
    if (version.begun > to || version.superseded <= from) return false;
    if (version.interrupted && version.done > from) return true;
    if (version.Damaged() && version.damaged_under != marker) return true;
    return std::equal(found.begin(), found.begin() + sectors, version.content.begin());
  });
}

}  // namespace clogfs::sim
