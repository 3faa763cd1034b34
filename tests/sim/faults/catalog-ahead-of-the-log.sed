# A flush takes the cache's newest images, whose records may not be synced.
# file: clogengine/state/second_copy.cc
# test: Promises.HoldAtEveryCrashPointOfUpToThreeOperations
# says: promise 4
s/update\.Add\((.*)\);/LogRecord ahead = \1;\
if (auto* pages = std::get_if<PagesRecord>(\&ahead)) {\
  PageNumber page = pages->first_page;\
  for (SharedBytes\& image : pages->images) {\
    if (SharedBytes newest = CachedPage({pages->segment, page++})) image = newest;\
  }\
}\
update.Add(ahead);/
